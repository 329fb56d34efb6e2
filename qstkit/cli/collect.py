"""``qstkit collect``: finish a run from its record."""

import json
import shlex
from pathlib import Path
from typing import Any

import click

from qstkit.cli.options import json_option, postselect_option
from qstkit.cli.terminal import create_progress_bar, replace_control_characters
from qstkit.errors import DataError


@click.command("collect")
@click.argument("record")
@click.option("--save", metavar="FILE", help="Save the counts with their circuit (.json, .h5).")
@click.option(
    "--timeout", type=click.FloatRange(min=0), metavar="T", help="The timeout in seconds."
)
@click.option("--partial", is_flag=True, help="Return the available counts if jobs are missing.")
@postselect_option
@json_option
def command(record: str, save: str | None, as_json: bool, **collect_options: Any) -> None:
    """Wait for a submitted run and fetch its counts; no job is sent."""
    from qstkit import collect, storage

    if save is not None:
        storage.check_destination(save, storage.SUFFIXES)
        if Path(save).resolve() == Path(record).resolve():
            raise DataError(f"--save would replace the record {record}; name another file")
    with create_progress_bar("Collecting jobs") as progress_bar:
        counts = collect(record, progress=progress_bar, **collect_options)
    if save is not None:
        counts.save(save)
    members = counts if isinstance(counts, list) else [counts]
    origin = members[0].origin
    if as_json:
        origin_values = {key: value for key, value in origin.to_record().items() if key != "qpy"}
        sizes = {"qubits": members[0].n, "settings": len(members[0]), "members": len(members)}
        click.echo(json.dumps({**origin_values, **sizes, "file": save}))
        return
    lines = [
        f"{counts!r} from {origin.backend}, physical qubits {list(origin.physical_qubits or ())}",
        *(f"Note: {note}" for note in origin.notes),
        f"Fit them with: qstkit fit {shlex.quote(save)}"
        if save
        else "They are kept in the record; --save FILE writes them for qstkit fit.",
    ]
    click.echo(replace_control_characters("\n".join(lines)))
