"""A description of how a source is understood, and of what it lacks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from qstkit.data import Counts, Expectations
from qstkit.errors import DataError
from qstkit.formats.loading import read_source
from qstkit.formats.options import Options

_MAX_DESCRIBED_SAMPLES = 20


@dataclass(frozen=True)
class Inspection:
    """How `qstkit.load` understands a source; ``str`` gives aligned lines.

    Attributes:
        findings: Pairs of a topic and a text: the container, the layout, the role of each column,
            the data, and what they lack.
        error: The message of the `DataError` that stopped the reading, or None.
    """

    findings: tuple[tuple[str, str], ...]
    error: str | None

    def to_dict(self) -> dict[str, Any]:
        """Return the keys "findings", a list of pairs, and "error", for JSON."""
        return {"findings": [list(pair) for pair in self.findings], "error": self.error}

    def __str__(self) -> str:
        lines = [*self.findings, *([("Not loaded", self.error)] if self.error else [])]
        width = max(len(topic) for topic, _ in lines)
        return "\n".join(f"{topic:{width}}  {text}" for topic, text in lines)


def inspect(source: Any, **options: Any) -> Inspection:
    """Describe how `qstkit.load` understands a source, as far as it gets.

    Args:
        source: Any source of `qstkit.load`.
        **options: Those of `qstkit.load`.

    Returns:
        The findings, and the error if the source does not load.

    Raises:
        DataError: If the value of an option is invalid.
    """
    stated, message = Options(**options), None
    try:
        loaded = read_source(source, stated)
    except DataError as error:
        loaded, message = {}, str(error)
    if isinstance(loaded, list):  # a saved sweep
        loaded = {str(index): data for index, data in enumerate(loaded)}
    samples = loaded.items() if isinstance(loaded, dict) else [("", loaded)]
    for name, content in list(samples)[:_MAX_DESCRIBED_SAMPLES]:
        _record_dataset(getattr(content, "data", content), f" {name!r}" if name else "", stated)
    return Inspection(tuple(stated.findings), message)


def _record_dataset(data: Any, suffix: str, options: Options) -> None:
    options.record(f"Data{suffix}", repr(data))
    if data is None:
        return
    options.record(f"Measured{suffix}", data.describe())
    if terms := getattr(data, "terms", None):
        options.record("Terms", ", ".join(terms))
    for note in data.origin.notes:
        options.record("Note", note)
    if isinstance(data, Expectations) and data.shots is None and data.errors is None:
        advice = options.format_advice(shots=...)
        options.record("Missing", f"the noise of the values; state their shots with {advice}")
    if isinstance(data, Counts) and data.readout is None:
        options.record("Missing", "a readout calibration, for a corrected fidelity (--readout)")
    if data.origin.qpy is None:
        options.record("Missing", "a circuit, so a fidelity needs a target (--target)")
