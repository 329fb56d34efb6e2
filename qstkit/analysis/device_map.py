"""The Bell-pair fidelity of every coupler of a device."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from qstkit import storage
from qstkit.analysis.batch import reconstruct_batch
from qstkit.analysis.reconstruction import Reconstruction
from qstkit.analysis.tables import EstimateTable
from qstkit.data.counts import Counts
from qstkit.data.counts_list import CountsList
from qstkit.data.display import format_count
from qstkit.errors import DataError
from qstkit.estimation import Estimate
from qstkit.validation import Seed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BELL_STATE = np.array([1, 0, 0, 1]) / np.sqrt(2)
#: No separable state has a higher fidelity with a Bell state.
SEPARABLE_FIDELITY = 0.5
_LISTED_COUPLERS = 3


class Coupler(NamedTuple):
    """The result of one coupler.

    Attributes:
        qubits: Its physical qubits.
        fidelity: The fidelity of its Bell pair, corrected for any readout calibration.
        fit: The pair's state.
    """

    qubits: tuple[int, int]
    fidelity: Estimate
    fit: Reconstruction

    @property
    def label(self) -> str:
        """The qubits as text, such as "3-4"."""
        return "-".join(map(str, self.qubits))

    @property
    def dead(self) -> bool:
        """Whether the fidelity is at most 1/2, which needs no entanglement."""
        return bool(self.fidelity.value <= SEPARABLE_FIDELITY)


@dataclass(frozen=True, eq=False, repr=False)
class DeviceMap:
    """The couplers of a device; build it with `map_couplers`, and print it for a summary.

    Attributes:
        edges: The result of each coupler.
        counts: The counts of each, which `save` writes.
    """

    edges: list[Coupler]
    counts: CountsList

    @property
    def backend(self) -> str | None:
        """The name of the device."""
        return self.counts[0].origin.backend

    def to_dict(self) -> storage.Record:
        """Return the results as JSON values, as ``qstkit map --json`` prints them."""
        origin = self.counts[0].origin
        return {
            "backend": self.backend,
            "time": origin.time,
            "job_ids": list(origin.job_ids),
            "readout_corrected": self.counts[0].readout is not None,
            "median_fidelity": float(np.median([edge.fidelity.value for edge in self.edges])),
            "edges": [
                {
                    "qubits": list(edge.qubits),
                    "fidelity": asdict(edge.fidelity),
                    "dead": edge.dead,
                    "notes": list(edge.fit.data.origin.notes),
                }
                for edge in self.edges
            ],
        }

    def to_table(self) -> EstimateTable:
        """Return the fidelity of each coupler, for pandas, CSV or LaTeX."""
        fidelities = [edge.fidelity for edge in self.edges]
        labels = [f"({edge.qubits[0]}, {edge.qubits[1]})" for edge in self.edges]
        return EstimateTable("coupler", labels, {"fidelity": fidelities})

    def draw(self, figure: Figure) -> None:
        """Draw the map into a figure.

        Args:
            figure: An empty figure.
        """
        from qstkit.analysis.plots.device import draw_device_map

        edges = self.edges
        draw_device_map(
            figure,
            np.array([edge.qubits for edge in edges]),
            np.array([edge.fidelity.value for edge in edges]),
            np.array([edge.dead for edge in edges]),
            f"Bell pairs on {self.backend}",
        )

    def plot(self) -> Figure:
        """Return the fidelities on the device's layout, as a figure of pyplot's."""
        from qstkit.analysis.plots.figures import create_pyplot_figure

        return create_pyplot_figure(self.draw)

    def save(self, path: storage.PathLike) -> None:
        """Write the counts; ``map_couplers(qstkit.load(path))`` restores the map.

        Args:
            path: A ``.json`` or ``.h5`` file.

        Raises:
            DataError: If ``path`` has another suffix or cannot be written.
        """
        self.counts.save(path)

    def __repr__(self) -> str:
        values, dead = self.to_dict(), [edge.label for edge in self.edges if edge.dead]
        live = sorted((e for e in self.edges if not e.dead), key=lambda edge: edge.fidelity.value)
        correction = "corrected" if values["readout_corrected"] else "not corrected"
        rows = [
            ("Device", f"{self.backend}, {format_count(len(self.edges), 'coupler')}"),
            ("Median", f"{values['median_fidelity']:.4f}, {correction} for readout errors"),
        ]
        listed_count = min(_LISTED_COUPLERS, -(-len(live) // 2))
        worst = live[: min(listed_count, len(live) // 2)]
        for name, edges in (("Best", live[::-1][:listed_count]), ("Worst", worst)):
            for index, edge in enumerate(edges):
                rows.append(("" if index else name, f"{edge.label:<8} {edge.fidelity}"))
        rows.append(("Dead", ", ".join(dead) or "none"))
        return "\n".join(f"{name:<8}{text}" for name, text in rows)


def map_couplers(source: Any, *, seed: Seed = None, **measure_options: Any) -> DeviceMap:
    """Measure and fit a Bell pair on every coupler of a device.

    Args:
        source: A backend with a coupling map, or the counts of an earlier map, as `qstkit.load`
            or `qstkit.collect` return them.
        seed: The seed of the run and of the fits.
        **measure_options: For a backend, the arguments of `qstkit.measure` that do not describe
            the circuit, such as ``shots``, ``mitigate`` and ``record``.

    Returns:
        The fidelity and the state of each coupler.

    Raises:
        DataError: If the backend has no coupling map, or the counts are not those of Bell pairs.
    """
    if not isinstance(source, Counts | list):
        from qstkit.measurements.couplers import measure_couplers

        source = measure_couplers(source, seed=seed, **measure_options)
    elif measure_options:
        raise DataError(f"{min(measure_options)} applies to a backend, but source holds counts")
    qubit_pairs = _list_qubit_pairs(source)
    fits = reconstruct_batch(source, seed)
    edges = [
        Coupler(qubits, fit.fidelity(_BELL_STATE), fit)
        for qubits, fit in zip(qubit_pairs, fits, strict=True)
    ]
    return DeviceMap(edges, CountsList(source))


def _list_qubit_pairs(members: Counts | Iterable[Counts]) -> list[tuple[int, int]]:
    origins = [] if isinstance(members, Counts) else [getattr(m, "origin", None) for m in members]
    pairs = [origin.physical_qubits if origin else None for origin in origins]
    circuit = origins[0].circuit if origins and origins[0] else None
    if circuit is None or circuit.name != "bell_pairs" or any(len(p or ()) != 2 for p in pairs):
        raise DataError(f"source must hold the counts of a device map, got {members!r:.80}")
    return [(pair[0], pair[1]) for pair in pairs if pair]
