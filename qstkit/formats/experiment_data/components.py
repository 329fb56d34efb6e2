"""The circuits of each single experiment in the data of nested composite experiments."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from qiskit_experiments.framework import ExperimentData


class CircuitCounts(NamedTuple):
    """One circuit of one experiment, whose bit k is bit ``bit_indices[k]`` of the counts' keys."""

    metadata: dict[str, Any]
    counts: dict[str, int]
    bit_indices: Sequence[int] = range(2**31)


def count_tomography_runs(data: ExperimentData) -> int:
    """Return the number of tomography experiments in some `ExperimentData`."""
    return len(group_circuits(data)[1])


def group_circuits(
    data: ExperimentData,
) -> tuple[dict[tuple[int, ...], list[CircuitCounts]], list[tuple[int, ...]]]:
    """Return the circuits of each component by its path, and the paths of the tomographies."""
    groups = defaultdict(list)
    for datum in data.data():
        if "counts" in datum:
            circuit = CircuitCounts(datum.get("metadata") or {}, datum["counts"])
            for path, row in _split_composite_counts((), circuit):
                groups[path].append(row)
    paths = [p for p, rows in groups.items() if any("m_idx" in row.metadata for row in rows)]
    return groups, sorted(paths)


def _split_composite_counts(
    path: tuple[int, ...], row: CircuitCounts
) -> Iterator[tuple[tuple[int, ...], CircuitCounts]]:
    """Yield the circuits of single experiments that a composite experiment's circuit holds."""
    if "composite_index" not in row.metadata:
        yield path, row
        return
    component_clbits = row.metadata.get("composite_clbits")
    for k, index in enumerate(row.metadata["composite_index"]):
        bit_indices = (
            row.bit_indices
            if component_clbits is None
            else [row.bit_indices[bit] for bit in component_clbits[k]]
        )
        inner = CircuitCounts(row.metadata["composite_metadata"][k], row.counts, bit_indices)
        yield from _split_composite_counts((*path, index), inner)


def get_component_metadata(
    metadata: dict[str, Any], path: tuple[int, ...]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the metadata of a component's parent and its own."""
    parent_metadata: dict[str, Any] = {}
    for index in path:
        parent_metadata, metadata = metadata, metadata["component_metadata"][index]
    return parent_metadata, metadata
