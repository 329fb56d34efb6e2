"""GHZ and graph states on the best qubits and couplers of a device."""

from collections.abc import Iterable, Sequence

import rustworkx
from qiskit import QuantumCircuit, transpile
from qiskit.providers import BackendV2

from qstkit.circuits.placement import DeviceGraph
from qstkit.circuits.states import create_named_circuit, hadamard, normalize_state_name
from qstkit.errors import DataError
from qstkit.validation import Seed, validate_integer


def create_device_circuit(
    name: str, n: int, backend: BackendV2 | None, seed: Seed = None
) -> QuantumCircuit:
    """Return a built-in state's circuit on the qubits and couplers with the lowest errors.

    A GHZ state grows as a tree of low depth, which also accounts for dephasing. ``"graph"`` is the
    graph state of all working couplers among the best connected qubits. The other states take the
    best line of qubits.

    Args:
        name: ``"graph"`` or one of `NAMES`.
        n: The number of qubits.
        backend: A real or fake device. Without a coupling map, the circuit is the one on a line.
        seed: The seed of ``"random"``.

    Returns:
        A transpiled circuit, as wide as the device. Its layout holds the ``n`` qubits, so
        `qstkit.measure` and `qstkit.certify_state` keep them, and it is a target of ``n`` qubits.

    Raises:
        DataError: If ``name`` is unknown, or the working qubits hold no such tree or line.
    """
    key = normalize_state_name(name)
    circuit = create_named_circuit("cluster" if key == "graph" else name, n, seed)
    target = getattr(backend, "target", None)
    if target is None or target.build_coupling_map() is None:
        return circuit
    device = DeviceGraph.from_target(target)
    if not (is_ghz := key in ("ghz", "ghz-minus")) and key != "graph":
        layout = device.select_line(n)
    else:
        root, edges = device.select_tree(n, is_timed=is_ghz)
        layout = [root, *(child for _, child in edges)]
        indices = {qubit: index for index, qubit in enumerate(layout)}
        if is_ghz:
            circuit = _create_ghz_tree([(indices[a], indices[b]) for a, b in edges], key)
        else:
            pairs = ((a, b) for a in layout for b in device.couplers[a] if b in indices and a < b)
            circuit = create_graph_state([(indices[a], indices[b]) for a, b in pairs], n)
    # Level 1 keeps Clifford gates Clifford, which resynthesis does not.
    return transpile(
        circuit, target=target, initial_layout=layout, optimization_level=1, seed_transpiler=0
    )


def create_graph_state(edges: Iterable[Sequence[int]], n: int | None = None) -> QuantumCircuit:
    """Return a circuit for a graph state: |+…+⟩, then CZ on each edge, in few layers.

    Args:
        edges: Pairs of qubits. A pair that is listed twice, in either order, counts once.
        n: The number of qubits; by default one more than the largest index.

    Returns:
        The circuit. It has as many CZ layers as the largest degree, or one more if the graph has
        an odd cycle.

    Raises:
        DataError: If an edge is not a pair of distinct qubits below ``n``.
    """
    pairs, last = set(), None if n is None else validate_integer("n", n) - 1
    for edge in edges:
        if not isinstance(edge, Iterable) or len(set(pair := list(edge))) != 2 or len(pair) != 2:
            raise DataError(f"each of edges must be a pair of distinct qubits, got {edge!r}")
        pairs.add(tuple(sorted(validate_integer("a qubit of edges", q, 0, last) for q in pair)))
    circuit = hadamard(n or 1 + max((pair[1] for pair in pairs), default=-1))
    circuit.name = "graph"
    graph = rustworkx.PyGraph()
    graph.extend_from_edge_list(ordered := sorted((first, second) for first, second in pairs))
    if rustworkx.is_bipartite(graph):
        layers = rustworkx.graph_bipartite_edge_color(graph)
    else:
        layers = rustworkx.graph_misra_gries_edge_color(graph)
    for index in sorted(range(len(ordered)), key=layers.__getitem__):
        circuit.cz(*ordered[index])
    return circuit


def _create_ghz_tree(edges: Sequence[tuple[int, int]], name: str) -> QuantumCircuit:
    circuit = QuantumCircuit(len(edges) + 1, name=name)
    circuit.h(0)
    if name == "ghz-minus":
        circuit.z(0)
    for control, target in edges:
        circuit.cx(control, target)
    return circuit
