"""The check of a command's output paths, before any work is done, and the saving of figures."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from qstkit.cli.write_errors import defer_write_error
from qstkit.errors import DataError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def validate_outputs(
    inputs: Iterable[str | None], outputs: Iterable[tuple[str | None, Sequence[str]]]
) -> None:
    """Reject an output that is unwritable, lacks one of its suffixes, or is used twice."""
    from qstkit import storage

    used_paths = {Path(path).resolve() for path in inputs if path}
    for path, suffixes in outputs:
        if path is not None:
            storage.check_destination(path, suffixes)
            if Path(path).resolve() in used_paths:
                raise DataError(f"{path} is already read or written by this command")
            used_paths.add(Path(path).resolve())


def save_figure(draw: Callable[[Figure], None], path: str) -> None:
    """Write the figure that ``draw`` fills; a write error is reported only at the end."""
    from qstkit import storage
    from qstkit.analysis.plots.style import PaperFigure

    draw(figure := PaperFigure(layout="constrained"))
    with defer_write_error(), storage.replace_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=300)
