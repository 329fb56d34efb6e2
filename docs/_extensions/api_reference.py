"""A Sphinx extension that writes one API page for each package with an ``__init__.pyi``."""

import importlib
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from sphinx.application import Sphinx

import qstkit
from qstkit.data import Dataset, ReadoutModel
from qstkit.solvers import Solver

OUTPUT_DIRECTORY = "reference/generated"
# The methods of these interfaces are for contributors, except those that users call too.
INTERFACES = Dataset, ReadoutModel, Solver
USER_MEMBERS = {"circuit", "describe", "dims", "listed", "n", "save", "take"}
INTERNAL_MEMBERS = {"to_record", "from_record"}


def list_packages() -> list[ModuleType]:
    """Return the packages that have an ``__init__.pyi``, in order of depth and then of name."""
    root = Path(qstkit.__file__).parent
    names = [path.parent.relative_to(root.parent).parts for path in root.rglob("__init__.pyi")]
    names.sort(key=lambda parts: (len(parts), parts))
    return [importlib.import_module(".".join(parts)) for parts in names]


def list_members(cls: type) -> list[str]:
    """Return the public methods and properties of ``cls`` that have a docstring in qstkit."""
    names = (
        name
        for base in cls.__mro__
        if base.__module__.startswith("qstkit")
        for name, value in vars(base).items()
        if not name.startswith("_") and hasattr(value, "__get__") and value.__doc__
    )
    internal = {name for base in INTERFACES if issubclass(cls, base) for name in vars(base)}
    omitted = internal - USER_MEMBERS | INTERNAL_MEMBERS
    return [name for name in dict.fromkeys(names) if name not in omitted]


def generate_directive(name: str, value: object) -> Iterator[str]:
    """Yield the lines of the autodoc directive for one public name."""
    if inspect.isclass(value):
        yield f".. autoclass:: {name}"
        if members := list_members(value):
            yield f"   :members: {', '.join(members)}"
    elif inspect.isroutine(value):
        yield f".. autofunction:: {name}"
    else:
        # The docstring of a constant is that of its type. A dictionary is shown by its keys.
        text = repr(tuple(value) if isinstance(value, dict) else value)
        yield from (f".. data:: {name}", "", f"   ``{text}``")
    yield ""


def generate_page(package: ModuleType, documented_names: dict[int, str]) -> Iterator[str]:
    """Yield the lines of a package's page.

    Args:
        package: The package to document.
        documented_names: The qualified name of each object on an earlier page, by ``id``. Such an
            object gets only a link. The other objects of ``package`` are added.
    """
    title = package.__name__
    values = {name: getattr(package, name) for name in package.__all__ if name[0] != "_"}
    values = {name: value for name, value in values.items() if not inspect.ismodule(value)}
    links = [f"`{documented_names[id(v)]}`" for v in values.values() if id(v) in documented_names]
    values = {name: value for name, value in values.items() if id(value) not in documented_names}
    documented_names.update({id(value): f"{title}.{name}" for name, value in values.items()})

    yield from (title, "=" * len(title), "", f".. automodule:: {title}", "")
    if links:
        yield from (f"This package also exports {', '.join(links)}.", "")
    if rows := [f"   {name}" for name, value in values.items() if callable(value)]:
        yield from (".. autosummary::", "   :signatures: none", "", *rows, "")
    for name, value in values.items():
        yield from generate_directive(name, value)


def write_pages(app: Sphinx) -> None:
    """Replace the pages in `OUTPUT_DIRECTORY`."""
    directory = Path(app.srcdir, OUTPUT_DIRECTORY)
    directory.mkdir(exist_ok=True)
    for path in directory.glob("*.rst"):
        path.unlink()
    documented_names: dict[int, str] = {}
    for package in list_packages():
        text = "\n".join(generate_page(package, documented_names))
        (directory / f"{package.__name__}.rst").write_text(text, "utf-8")


def escape_vertical_bars(app: Sphinx, *arguments: object) -> None:
    """Escape ``|`` outside inline literals, since reStructuredText reads kets as substitutions.

    Args:
        app: The application.
        *arguments: Those of the event ``autodoc-process-docstring``. The last is the list of the
            docstring's lines, which is modified in place.
    """
    lines = arguments[-1]
    pattern = r"(``.*?``|^ *(?:>>>|\.\.\.) [^\n]*)|\|"
    text = re.sub(pattern, lambda match: match[1] or r"\|", "\n".join(lines), flags=re.S | re.M)
    lines[:] = text.split("\n")


def setup(app: Sphinx) -> dict[str, bool]:
    """Register the event handlers."""
    app.connect("builder-inited", write_pages)
    app.connect("autodoc-process-docstring", escape_vertical_bars)
    return {"parallel_read_safe": True}
