"""The columns of a table that are terms of the likelihood: exposures, accidentals and errors."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from qstkit.errors import DataError
from qstkit.formats.column_reader import ColumnReader, Vector
from qstkit.formats.durations import read_durations
from qstkit.formats.entries import Entries, round_if_close
from qstkit.formats.options import validate_window
from qstkit.formats.roles import ROLE_PATTERNS
from qstkit.formats.selection import list_sample_names
from qstkit.formats.units import Unit, split_name

_QUANTITIES = {"fraction": "probability", "power": "reading", "dbm": "reading", "rate": "count"}
_ROLE_QUANTITIES = {"probability": "probability", "power": "reading", "value": ""}


def read_terms(
    reader: ColumnReader, entries: Entries, rows: NDArray[np.intp], role: str, unit: Unit
) -> Entries:
    """Return ``entries`` with their quantity and terms, and with rates converted to counts.

    Args:
        reader: The table.
        entries: The entries, whose values are in SI units.
        rows: For each entry, its row in the table.
        role: The role of the measured column; empty for single shots.
        unit: The unit of the measured column.
    """
    return _TermReader(reader, entries, rows, role, unit).read_entries()


class _TermReader:
    def __init__(
        self, reader: ColumnReader, entries: Entries, rows: NDArray[np.intp], role: str, unit: Unit
    ) -> None:
        self.reader, self.options, self.entries = reader, reader.options, entries
        self.rows, self.role, self.unit = rows, role, unit
        self.is_rate = unit.dimension == "rate"
        self.quantity = _QUANTITIES.get(unit.dimension, _ROLE_QUANTITIES.get(role, "count"))
        if role == "count" and not unit.dimension and "freq" in reader.format_names(role).lower():
            self.quantity = ""
        self.durations = read_durations(
            reader, entries, rows, role, "rate" if self.is_rate else self.quantity
        )

    def _read_column(
        self, role: str, sign: str = "non-negative", index: int = 0
    ) -> tuple[Vector, Unit]:
        values, unit = self.reader.read_numbers(role, sign, index)
        return values[self.rows], unit

    def read_entries(self) -> Entries:
        reader, entries = self.reader, self.entries
        terms = {"errors": self._read_errors(), "shots": None, "durations": self.durations}
        is_gaussian = terms["errors"] is not None or self.options.is_analogue
        if self.is_rate and self.durations is None and is_gaussian:
            self.quantity, self.is_rate = "reading", False
        values = self._convert_to_counts(entries.values, self.is_rate, "the rates")
        if terms["errors"] is not None:
            terms["errors"] = self._convert_to_counts(terms["errors"], self.is_rate, "the errors")
        terms["accidentals"] = self._read_accidentals()
        if self.role == "net_count" and terms["accidentals"] is not None:
            values = np.maximum(round_if_close(values + terms["accidentals"]), 0)
        if "shots" in reader and self.role != "shots":
            terms["shots"] = self._read_column(
                "shots", "positive" if entries.is_projector_list else "any"
            )[0]
        if (averages := self._read_averages(values, terms["shots"])) is not None:
            values, terms["shots"] = round_if_close(values * averages), None
            terms["durations"] = averages * (1 if self.durations is None else self.durations)
            for name in ("accidentals", "errors"):
                terms[name] = None if (term := terms[name]) is None else term * averages
        terms["intensities"] = self._read_intensities(values, terms["shots"])
        if "efficiency" in reader:
            terms["efficiencies"] = self._read_column("efficiency", "positive")[0]
        if "pass" in reader and self.role:
            terms["passes"] = list_sample_names(reader.read_role("pass"))[1][self.rows].astype(
                float
            )
        reader.mark_redundant("pass", "window", "net_count", "variance")
        if entries.has_complete_settings:
            reader.mark_redundant("probability")
        stated = {name: term for name, term in terms.items() if term is not None}
        return replace(entries, values=values, quantity=self.quantity, terms=stated)

    def _read_averages(self, values: Vector, shots: Vector | None) -> Vector | None:
        """Return how many counts each value is the mean of, if the values are means."""
        if "averages" in self.reader and self.quantity in ("count", ""):
            return self._read_column("averages", "positive")[0]
        if shots is None or "samples" not in self.reader.format_names("shots").lower():
            return None
        is_mean = (values % 1).any() and values.max() > 1.05 and shots.max() <= 1000
        sums = values * shots
        return shots if is_mean and np.allclose(sums, sums.round(), rtol=0, atol=0.01) else None

    def _convert_to_counts(self, values: Vector, is_rate: bool, name: str) -> Vector:
        """Return counts, given counts or rates."""
        if not is_rate:
            return values
        return round_if_close(values * self._require_durations(name))

    def _require_durations(self, name: str) -> Vector:
        if self.durations is None:
            raise DataError(
                f"{name} need the integration time; add a column 'duration', or state it in "
                f"seconds with {self.options.format_advice(duration=...)}"
            )
        return self.durations

    def _read_errors(self) -> Vector | None:
        """Return the standard errors, in the unit of the measured values."""
        role = next((role for role in ("error", "variance") if role in self.reader), None)
        if role is None or self.reader.columns.wide or not self.role:
            return None
        errors, unit = self._read_column(role)
        errors = errors if role == "error" else np.sqrt(errors)
        if unit.dimension == "fraction" and self.quantity != "probability":
            return errors * abs(self.entries.values)
        if not unit.dimension and self.unit.dimension != "dbm":
            return errors * self.unit.scale
        if unit.dimension == "rate" and not self.is_rate:
            return errors * self._require_durations("errors of rates")
        if unit.dimension != self.unit.dimension or unit.dimension == "dbm":
            raise DataError(
                f"the column {self.reader.format_names(role)} must be in a linear unit of the "
                f"measured values; to leave it unused, pass "
                f"{self.reader.format_advice(role, 'ignore')}"
            )
        return errors

    def _read_counts(self, role: str, index: int = 0) -> Vector:
        """Return a column of accidentals or singles, in the unit of the converted values."""
        values, unit = self._read_column(role, index=index)
        name, is_ambiguous = self.reader.format_names(role), not unit.dimension
        if self.is_rate and is_ambiguous and not self.reader.is_stated(role):
            if not np.allclose(self._require_durations("the rates") * self.unit.scale, 1):
                rate_role = "singles_rate" if role == "singles" else "accidental_rate"
                raise DataError(
                    f"the column {name} has no unit, in a table of rates. For counts, pass "
                    f"{self.reader.format_advice(role, role)}; for rates in 1/s, pass "
                    f"{self.reader.format_advice(role, rate_role)}"
                )
        if unit.dimension == "fraction" and self.quantity != "probability":
            raise DataError(f"the column {name} must have counts or rates, not percentages")
        if self.quantity in ("reading", "probability"):
            return values * (self.unit.scale if is_ambiguous else 1)
        return self._convert_to_counts(values, unit.dimension == "rate", f"the rates in {name}")

    def _read_accidentals(self) -> Vector | None:
        reader, window = self.reader, self.options.window
        has_singles = len(reader.columns.roles.get("singles", ())) == 2 and self.entries.n <= 2
        if window is not None and (not has_singles or "accidentals" in reader):
            raise DataError(
                "the option window applies only to two columns of singles, in a table of one or "
                "two photons that has no column of accidentals"
            )
        if reader.columns.wide and "accidentals" in reader and not reader.is_stated("accidentals"):
            raise DataError(
                f"the column {reader.format_names('accidentals')} has one number for several "
                f"counts. If each count includes it, pass "
                f"{reader.format_advice('accidentals', 'accidentals')}; to leave it unused, pass "
                f"{reader.format_advice('accidentals', 'ignore')}"
            )
        if "accidentals" in reader or window == 0 or self.role == "net_count":
            reader.mark_redundant("singles")
            return self._read_counts("accidentals") if "accidentals" in reader else None
        if not has_singles or reader.columns.wide:
            singles = reader.sheet[reader.columns.roles.get("singles", [])].cells
            if not (reader.is_stated("singles") or np.ptp(singles, axis=0).any()):
                reader.mark_redundant("singles")
            return None
        if window is None and "window" not in reader:
            raise DataError(
                f"the singles {reader.format_names('singles')} imply accidental coincidences. "
                f"State the coincidence window in seconds with "
                f"{self.options.format_advice(window=...)}; for no correction, pass "
                f"{self.options.format_advice(window=0)}"
            )
        windows = self._read_column("window")[0] if window is None else np.array(window)
        validate_window(float(windows.max()))
        first, second = (self._read_counts("singles", index) for index in (0, 1))
        return first * second * windows / self._require_durations("accidentals from singles")

    def _read_intensities(self, values: Vector, shots: Vector | None) -> Vector | None:
        reader = self.reader
        if "intensity" in reader:
            return self._read_column("intensity", "positive")[0]
        if "power" in reader and self.role != "power":
            # Beside counts, a power or an intensity is the source's. A voltage may be anything.
            key = split_name(reader.columns.names[reader.columns.roles["power"][0]])[0]
            if re.fullmatch(ROLE_PATTERNS["power"][0], key):
                return self._read_column("power", "positive")[0]
        if shots is None or not self.entries.is_projector_list or self.entries.is_cancelled(shots):
            return None
        if (values % 1).any() and values.max() > 1.05 and self.quantity != "probability":
            raise DataError(
                f"the column {reader.format_names('shots')} varies, and the counts are not "
                f"integers. If they are sums over it, pass "
                f"{reader.format_advice('shots', 'intensity')}; if they are means, pass "
                f"{reader.format_advice('shots', 'averages')}"
            )
        # Trials and heralds already grow with the integration time, unless they are rates.
        if self.durations is None or reader.get_unit("shots").dimension == "rate":
            return shots
        return shots / self.durations
