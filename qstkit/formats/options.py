"""The options that state what a file does not."""

from __future__ import annotations

import numbers
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields

from numpy.typing import ArrayLike

from qstkit.data import Dataset
from qstkit.errors import DataError
from qstkit.storage import PathLike

Data = Dataset
type Loaded = Data | dict[str, Data]

ORDER_OPTIONS = ("qubit_order", "label_order", "bit_order")
OUTCOME_OPTIONS = (*ORDER_OPTIONS, "measured_bits")
NOISE_OPTIONS = ("shots", "precision", "efficiencies", "calibration_shots")
TABLE_OPTIONS = ("columns", "sample", "all_samples", "qubits")
_MAX_WINDOW_SECONDS = 1e-4


@dataclass(frozen=True)
class Options:
    """The options of `qstkit.load`, which documents them."""

    qubit_order: str = "right"
    label_order: str | None = None
    bit_order: str | None = None
    shots: float | None = None
    settings: Iterable[str] | PathLike | None = None
    dataset: str | None = None
    bases: PathLike | None = None
    qubits: int | None = None
    circular: str = "+i"
    columns: Mapping[str | int, str] | None = None
    sample: str | int | None = None
    all_samples: bool = False
    duration: float | None = None
    window: float | None = None
    efficiencies: Sequence[float] | str | None = None
    precision: float | str | None = None
    measured_bits: Sequence[int] | None = None
    projectors: Iterable[str] | PathLike | None = None
    wave_plates: str | None = None
    retardance: str | None = None
    configuration: PathLike | None = None
    effects: ArrayLike | PathLike | None = None
    kets: ArrayLike | PathLike | None = None
    unitaries: ArrayLike | PathLike | None = None
    dims: Sequence[int] | None = None
    readout_error: float | None = None
    calibration_shots: float | None = None
    preparations: Mapping[str, ArrayLike] | PathLike | None = None
    # Not an option: how the source was understood so far, as pairs of a topic and a text.
    findings: dict[tuple[str, str], None] = field(default_factory=dict, compare=False, repr=False)

    def __post_init__(self) -> None:
        for name in ORDER_OPTIONS:
            order = getattr(self, name)
            if order not in ("right", "left") and (order is not None or name == "qubit_order"):
                raise DataError(f"{name} must be 'right' or 'left', got {order!r}")
        for name, sign in (("circular", self.circular), ("retardance", self.retardance or "+i")):
            if sign not in ("+i", "-i"):
                raise DataError(f"{name} must be '+i' or '-i', got {sign!r}")
        if self.wave_plates is not None and not isinstance(self.wave_plates, str):
            raise DataError(f"wave_plates must be text such as 'qwp,hwp', got {self.wave_plates!r}")
        if (bits := self.measured_bits) is not None and not (
            isinstance(bits, Collection)
            and all(isinstance(b, numbers.Integral) and _is_in_range(b, 10**4) for b in bits)
            and len(set(bits)) == len(bits) > 0
        ):
            raise DataError(f"measured_bits must list distinct bit indices from 0, got {bits!r}")
        for name in ("shots", "duration", "calibration_shots"):
            value = getattr(self, name)
            if value is not None and not (_is_in_range(value, 1e18) and value):
                raise DataError(f"{name} must be a positive number, got {value!r}")
        if self.window is not None:
            validate_window(self.window)
        precision = self.precision
        if precision not in (None, "fit", "counts") and not (
            _is_in_range(precision, 1) and precision
        ):
            raise DataError(
                f"precision must be 'fit', 'counts' or a fraction between 0 and 1, such as 0.002 "
                f"for 0.2%, got {precision!r}"
            )
        if self.shots is not None and precision is not None:
            raise DataError("shots and precision both state the noise; pass only one")
        if self.columns is not None and not isinstance(self.columns, Mapping):
            raise DataError(f"columns must map column names to roles, got {self.columns!r}")
        if self.sample is not None and self.all_samples:
            raise DataError(f"sample={self.sample!r} contradicts all_samples; pass only one")

    @property
    def reverses_labels(self) -> bool:
        """Whether the source's labels start with qubit 0."""
        return (self.label_order or self.qubit_order) == "left"

    @property
    def reverses_bits(self) -> bool:
        """Whether the source's bit strings start with qubit 0."""
        return (self.bit_order or self.qubit_order) == "left"

    @property
    def is_analogue(self) -> bool:
        """Whether ``precision`` marks the numbers as analogue readings."""
        return self.precision not in (None, "counts")

    @property
    def states_general_settings(self) -> bool:
        """Whether ``effects`` or ``unitaries`` replace the settings' labels."""
        return self.effects is not None or self.unitaries is not None

    def select_columns(
        self, width: int, n: int | None = None, *, is_label: bool = False
    ) -> list[int]:
        """Return the indices of the measured characters in a bit string or a label.

        Args:
            width: The number of characters.
            n: The number of qubits that the labels have, if it is known.
            is_label: Whether the characters are a label's.
        """
        bits = list(range(width) if self.measured_bits is None else self.measured_bits)
        if self.measured_bits is not None and (max(bits) >= width or n not in (None, len(bits))):
            raise DataError(
                f"measured_bits must list {n or len(bits)} of the bits from 0 to {width - 1}, one "
                f"for each letter of a setting, got {bits}"
            )
        is_reversed = self.reverses_labels if is_label else self.reverses_bits
        return bits if is_reversed else [width - 1 - bit for bit in reversed(bits)]

    def record(self, topic: str, text: str) -> None:
        """Record a finding about the source, for `qstkit.formats.inspect`."""
        self.findings[topic, text] = None

    def reject_others(self, source: str, *allowed: str) -> None:
        """Record the layout, and raise a `DataError` for a passed option not in ``allowed``."""
        self.record("Layout", source)
        for name, noun, is_reversed in (
            ("label_order", "letter of a label", self.reverses_labels),
            ("bit_order", "bit of an outcome", self.reverses_bits),
        ):
            if name in allowed:
                self.record("Qubit 0", f"the {'first' if is_reversed else 'last'} {noun}")
        for name, default in DEFAULTS.items():
            value = getattr(self, name)
            if name not in allowed and (value is not None if default is None else value != default):
                raise DataError(f"the option {name} does not apply to {source}; omit it")

    def format_measured_bits_advice(self, bits: list[int]) -> str:
        """Return the advice for outcomes that have more bits than their settings have letters."""
        return (
            "state which bits were measured, that of qubit 0 first, as in "
            f"{self.format_advice(measured_bits=bits)}"
        )

    def format_advice(self, **changes: object) -> str:
        """Return options as Python and the command line spell them.

        A value of ``...`` is shown as the placeholder N. ``columns`` extends the stated columns.
        """
        python, arguments = [], []
        for name, value in changes.items():
            if isinstance(value, Mapping):
                value = {**(self.columns or {}), **value}
                for key, role in value.items():
                    arguments += ["--column", f"{'#' * isinstance(key, int)}{key}={role}"]
            else:
                arguments.append(f"--{name.replace('_', '-')}")
                text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
                arguments += [] if value is True else ["N" if value is ... else text]
            python.append(f"{name}={'N' if value is ... else repr(value)}")
        return f"`{', '.join(python)}` or `{shlex.join(arguments)}`"


DEFAULTS = {item.name: item.default for item in fields(Options) if item.compare}


def validate_window(seconds: object) -> None:
    """Raise a `DataError` unless ``seconds`` is a plausible coincidence window."""
    if not _is_in_range(seconds, _MAX_WINDOW_SECONDS):
        raise DataError(
            f"window must be in seconds, from 0 to {_MAX_WINDOW_SECONDS:g}, such as 5e-9 for 5 ns, "
            f"got {seconds!r}; a column may name its unit, as in 'window (ns)'"
        )


def _is_in_range(value: object, maximum: float) -> bool:
    return isinstance(value, numbers.Real) and 0 <= float(value) < maximum
