"""Bell pairs on every coupler of a device, in as few rounds as its graph allows."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import rustworkx
from qiskit import QuantumCircuit

from qstkit.data.counts_list import CountsList
from qstkit.data.settings import Settings
from qstkit.errors import DataError
from qstkit.measurements.backends import resolve_device
from qstkit.measurements.designs.settings import all_settings
from qstkit.measurements.measuring import create_generator, measure_request
from qstkit.measurements.request import Request
from qstkit.measurements.run_options import RunOptions
from qstkit.measurements.subsystem_design import design_subsystem_calibration, tile_settings
from qstkit.storage import Record
from qstkit.validation import Seed

type Edge = tuple[int, int]


def measure_couplers(
    backend: Any,
    shots: int = 1000,
    mitigate: bool | None = None,
    seed: Seed = None,
    **run_options: Unpack[RunOptions],
) -> CountsList:
    """Prepare (|00⟩ + |11⟩)/√2 on every coupler, and measure each pair in all nine settings.

    Couplers that share no qubit run in the same shots, so a heavy-hex device needs three rounds.

    Args:
        backend: A backend or sampler with a coupling map.
        shots: The shots for each setting.
        mitigate: Whether to calibrate the readout; by default wherever it has errors.
        seed: Fixes the order and, on a simulator, the counts.
        **run_options: The other keyword arguments of `qstkit.measure`, such as ``record``.

    Returns:
        The `Counts` of each coupler, in ascending order of ``origin.physical_qubits``.

    Raises:
        DataError: If an argument is invalid, or the backend has no coupling map.
        RunError: If a job could not be submitted, or failed. The record resumes the run.
    """
    rng = create_generator(seed, backend)
    request, layout_options = create_coupler_request(backend, shots, mitigate)
    return measure_request(request, backend, rng, **{**layout_options, **run_options})


def create_coupler_request(
    backend: Any, shots: int, mitigate: bool | None
) -> tuple[Request, Record]:
    """Return the request of `measure_couplers`, and the options that keep it on its qubits."""
    device = resolve_device(backend)
    coupling_map = device.target.build_coupling_map()
    edges = sorted({(min(edge), max(edge)) for edge in coupling_map or ()})
    if not edges:
        raise DataError(f"backend must have a coupling map, but {device.name} has none")
    qubits = sorted({qubit for edge in edges for qubit in edge})
    columns = {qubit: index for index, qubit in enumerate(qubits)}
    rounds, groups = colour_edges(edges), [[columns[a], columns[b]] for a, b in edges]
    circuits, settings = [], []
    pair_settings = Settings(all_settings(2).to_codes())
    for colour in range(max(rounds) + 1):
        members = np.flatnonzero(np.equal(rounds, colour))
        circuits.append(circuit := QuantumCircuit(device.num_qubits, name="bell_pairs"))
        for first, second in (edges[index] for index in members):
            circuit.h(first)
            circuit.cx(first, second)
        settings.append(tile_settings(pair_settings, [groups[k] for k in members], len(qubits)))
    rows = np.arange(len(circuits) * len(pair_settings))
    request = Request.from_arguments(
        circuits,
        qubits,
        Settings.concatenate(settings),
        shots,
        mitigate,
        None,
        pairs=np.column_stack([rows // len(pair_settings), rows]),
        output={"kind": "subsystems", "subsystems": [*zip(rounds, groups, strict=True)]},
    )
    request = replace(request, calibration_states=design_subsystem_calibration(groups, len(qubits)))
    return request, {"initial_layout": range(device.num_qubits), "optimization_level": 1}


def colour_edges(edges: list[Edge]) -> list[int]:
    """Return a colour 0, 1, … for each edge, such that edges with a common qubit differ.

    A bipartite graph gets as many colours as its largest degree, and any other at most one more.
    """
    graph: rustworkx.PyGraph[None, None] = rustworkx.PyGraph()
    graph.extend_from_edge_list(edges)
    if rustworkx.is_bipartite(graph):
        colours = rustworkx.graph_bipartite_edge_color(graph)
    else:
        colours = rustworkx.graph_misra_gries_edge_color(graph)
    return np.unique([colours[index] for index in range(len(edges))], return_inverse=True)[
        1
    ].tolist()
