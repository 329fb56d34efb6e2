"""Every name in the user docs, and in those of the last release, can be imported."""

import importlib
import importlib.util
import json
import re
from pathlib import Path

import pytest

import qstkit

ROOT = Path(__file__).parents[1]
USER_PAGES = [
    ROOT / "README.md",
    *(path for path in sorted(ROOT.glob("docs/**/*.md")) if path.name != "architecture.md"),
    *sorted(ROOT.glob("docs/**/*.ipynb")),
]
RELEASED_NAMES = (ROOT / "tests/fixtures/documented_names.v1.txt").read_text().split()

# The docs write these for the modules and instances on the right.
ALIASES = {
    "qstkit": "qstkit",
    "circuits": "qstkit.circuits",
    "measurements": "qstkit.measurements",
    "solvers": "qstkit.solvers",
    "core": "qstkit.solvers.core",
    "fit": "qstkit.Reconstruction",
    "counts": "qstkit.Counts",
    "estimate": "qstkit.Estimate",
}
# ``fit`` may be any of these.
RESULTS = (
    "qstkit.Reconstruction",
    "qstkit.analysis.TensorReconstruction",
    "qstkit.analysis.ProcessReconstruction",
)
FILE_SUFFIXES = {"csv", "h5", "html", "json", "mat", "md", "npy", "npz", "py", "tsv", "txt", "xlsx"}


def read_page(path):
    text = path.read_text("utf-8")
    if path.suffix == ".ipynb":
        return "\n".join("".join(cell["source"]) for cell in json.loads(text)["cells"])
    return text


def extract_dotted_names(text):
    """Return the qualified names of attribute accesses and of ``from qstkit... import`` lines."""
    pattern = rf"(?<![\w./\-])({'|'.join(ALIASES)})((?:\.[A-Za-z_]\w*)+)"
    names = {
        ALIASES[alias] + attributes
        for alias, attributes in re.findall(pattern, text)
        if attributes.rpartition(".")[2] not in FILE_SUFFIXES
    }
    for module, imported in re.findall(r"from (qstkit[\w.]*) import ([\w, ]+)", text):
        names.update(f"{module}.{name.split()[0]}" for name in imported.split(",") if name.strip())
    return names


@pytest.fixture(scope="module")
def instances():
    counts = qstkit.measure(qstkit.circuits.w(2), mitigate=True, passes=2, seed=0)
    fit = qstkit.reconstruct(counts)
    return {type(item): item for item in (counts, counts.expectations(), fit, fit.fidelity())}


def can_resolve(name, instances):
    """Return whether ``name`` exists, where a class stands for its instance in ``instances``."""
    value = qstkit
    for part in name.split(".")[1:]:
        if isinstance(value, type):
            value = instances.get(value, value)
        if not hasattr(value, part) and hasattr(value, "__path__"):
            if importlib.util.find_spec(f"{value.__name__}.{part}"):
                importlib.import_module(f"{value.__name__}.{part}")
        if not hasattr(value, part):
            return False
        value = getattr(value, part)
    return True


def list_missing_names(names, instances):
    has_add_on = importlib.util.find_spec("qiskit_experiments") is not None
    checked = (name for name in names if has_add_on or not name.startswith("qstkit.experiment"))
    return sorted(
        name
        for name in checked
        if not any(can_resolve(name.replace(RESULTS[0], result), instances) for result in RESULTS)
    )


def test_released_names_exist(instances):
    assert list_missing_names(RELEASED_NAMES, instances) == []


def test_documented_names_exist(instances):
    names = set().union(*(extract_dotted_names(read_page(page)) for page in USER_PAGES))
    assert "qstkit.Reconstruction.fidelity" in names
    assert list_missing_names(names, instances) == []


def test_missing_names_are_detected(instances):
    names = extract_dotted_names("`fit.absent()`, core.Absent and fit.goodness.absent in fit.json")
    assert len(list_missing_names(names, instances)) == 3
