"""What a run measures: its points, its settings, and the pairs of both."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from qstkit.data.design import Design
from qstkit.data.settings import Settings
from qstkit.storage import Record


@dataclass(frozen=True, eq=False)
class Manifest:
    """All that turns a run's shots into its result, apart from the circuits.

    A point is one prepared state: a circuit with values for any parameters.

    Attributes:
        settings: The settings of all points.
        pairs: The point and the index in `settings` of everything that runs, shape (pairs, 2).
        circuit_indices: The circuit of each point, shape (points,).
        parameter_names: The parameters of the circuits.
        parameter_values: ``[point, parameter]``.
        clbits: For each circuit, the classical bits that are recorded. In an outcome they follow
            the bits of the measured qubits.
        postselect: The value of each classical bit on which the result is conditioned.
        output: The ``kind`` of result, and the JSON values that `assemble_output` needs for it.
    """

    settings: Settings
    pairs: NDArray[np.int64]
    circuit_indices: NDArray[np.int64]
    parameter_names: tuple[str, ...]
    parameter_values: NDArray[np.float64]
    clbits: tuple[tuple[int, ...], ...]
    postselect: Mapping[int, int]
    output: Record

    @property
    def point_count(self) -> int:
        """The number of points."""
        return len(self.circuit_indices)

    @property
    def outcome_width(self) -> int:
        """The number of bits in an outcome."""
        return self.settings.n + max(map(len, self.clbits))

    @cached_property
    def point_pairs(self) -> list[NDArray[np.intp]]:
        """The ascending indices in `pairs` of each point."""
        return group_indices(self.pairs[:, 0], self.point_count)

    def get_values(self, point: int) -> dict[str, float]:
        """Return the parameter values of a point by name."""
        return dict(zip(self.parameter_names, self.parameter_values[point].tolist(), strict=True))

    def get_clbits(self, point: int) -> tuple[int, ...]:
        """Return the classical bits that are recorded for a point."""
        return self.clbits[self.circuit_indices[point]]

    def select_settings(self, point: int) -> Settings:
        """Return the settings of a point; they are the design itself if it has all its rows."""
        rows = self.pairs[self.point_pairs[point], 1]
        has_all_rows = np.array_equal(rows, np.arange(len(self.settings)))
        return self.settings if has_all_rows else self.settings[rows]

    def to_record(self) -> Record:
        """Return the manifest as a record for `qstkit.storage`."""
        return {
            "settings": self.settings.to_record(),
            "pairs": self.pairs,
            "circuit_indices": self.circuit_indices,
            "parameter_names": self.parameter_names,
            "parameter_values": self.parameter_values,
            "clbits": self.clbits,
            "postselect": list(self.postselect.items()),
            "output": self.output,
        }

    @classmethod
    def from_record(cls, record: Record) -> Manifest:
        """Undo `to_record`."""
        settings, names = record["settings"], tuple(record["parameter_names"])
        circuit_indices = np.asarray(record["circuit_indices"], np.int64)
        return cls(
            (Design if "purpose" in settings else Settings).from_record(settings),
            np.asarray(record["pairs"], np.int64),
            circuit_indices,
            names,
            np.asarray(record["parameter_values"], float).reshape(len(circuit_indices), len(names)),
            tuple(map(tuple, record["clbits"])),
            dict(record["postselect"]),
            record["output"],
        )


def group_indices(keys: NDArray[np.integer], group_count: int) -> list[NDArray[np.intp]]:
    """Return, for each key below ``group_count``, the ascending indices at which it occurs."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.searchsorted(keys[order], np.arange(1, group_count)))
