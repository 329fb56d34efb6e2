"""The choice of a device's best qubits and couplers for a tree or a line of gates.

A cost is the negative logarithm of the factor by which an error shrinks a measured stabilizer.
"""

from __future__ import annotations

import heapq
import math
from dataclasses import dataclass

from qiskit.transpiler import Target

from qstkit.errors import DataError

type Edge = tuple[int, int]

# IBM reports an error of 1 for a faulty coupler.
_MAX_ERROR = 0.45
_DEFAULT_IDLE_COST = 5e-4
_MAX_ROOTS = 200
_BEAM_WIDTH = 4000
_ENCLOSURE_COSTS = (0.0, 0.03, 1.0)
# The cost of one more layer while a tree grows, as multiples of a qubit's median idle cost.
_DEPTH_WEIGHTS = (0.0, 2.0, 8.0, 32.0, 128.0)


@dataclass(frozen=True)
class DeviceGraph:
    """The working qubits and couplers of a device.

    Attributes:
        readout_costs: The cost of reading each qubit.
        idle_costs: The cost of each qubit's dephasing during one layer of two-qubit gates.
        couplers: For each qubit, the cost of a gate with each of its neighbors.
    """

    readout_costs: dict[int, float]
    idle_costs: dict[int, float]
    couplers: dict[int, dict[int, float]]

    @classmethod
    def from_target(cls, target: Target) -> DeviceGraph:
        """Read the errors of a target that has a coupling map; an unknown error counts as 0."""
        readout_costs, gates, durations = {}, dict[Edge, float](), []
        for qubit in range(target.num_qubits):
            error = getattr(target["measure"].get((qubit,)), "error", None) or 0.0
            if error < _MAX_ERROR:
                readout_costs[qubit] = -math.log1p(-2 * error)
        for name in {"cx", "cz", "ecr"}.intersection(target) or target:
            for qubits, properties in target[name].items():
                error = getattr(properties, "error", None) or 0.0
                if len(qubits or ()) == 2 and error < _MAX_ERROR:
                    gates[qubits] = min(-math.log1p(-1.25 * error), gates.get(qubits, math.inf))
                    durations.append(getattr(properties, "duration", None) or 0.0)
        couplers: dict[int, dict[int, float]] = {qubit: {} for qubit in readout_costs}
        for (first, second), cost in sorted(gates.items(), key=lambda item: -item[1]):
            if first in couplers and second in couplers:
                couplers[first][second] = couplers[second][first] = cost
        layer_seconds, idle_costs = sorted(durations or [0.0])[len(durations) // 2], {}
        for qubit in couplers:
            t2 = target.qubit_properties and getattr(target.qubit_properties[qubit], "t2", None)
            idle_costs[qubit] = (layer_seconds / t2 / 2 if t2 else 0) or _DEFAULT_IDLE_COST
        return cls(readout_costs, idle_costs, couplers)

    def select_tree(self, n: int, *, is_timed: bool = True) -> tuple[int, list[Edge]]:
        """Return the root and the edges (parent, child), in time order, of a tree of ``n`` qubits.

        The cost counts readout, gates and, if ``is_timed``, the dephasing of each qubit from its
        first gate to the last layer.

        Raises:
            DataError: If fewer than ``n`` working qubits are connected.
        """
        roots = sorted(self.couplers)[:: -(-len(self.couplers) // _MAX_ROOTS) or 1]
        idle_cost = sorted(self.idle_costs.values() or [0.0])[len(self.idle_costs) // 2]
        weights = _DEPTH_WEIGHTS if is_timed else _DEPTH_WEIGHTS[:2]
        trees = [(r, self._grow_tree(r, n, w * idle_cost)) for r in roots for w in weights]
        if (size := max((len(edges) + 1 for _, edges in trees), default=0)) < n:
            raise DataError(
                f"the state needs {n} connected qubits, but the backend's working qubits and "
                f"couplers connect at most {size}"
            )

        def compute_cost(tree: tuple[int, list[Edge]]) -> float:
            layers = _schedule_tree(*tree)
            depth = max(layers.values())
            gates = sum(self.couplers[parent][child] for parent, child in tree[1])
            idling = sum(self.idle_costs[q] * (depth - layer) for q, layer in layers.items())
            return gates + sum(map(self.readout_costs.__getitem__, layers)) + is_timed * idling

        root, edges = min((tree for tree in trees if len(tree[1]) == n - 1), key=compute_cost)
        layers = _schedule_tree(root, edges)
        return root, sorted(edges, key=lambda edge: layers[edge[1]])

    def _grow_tree(self, root: int, n: int, depth_cost: float) -> list[Edge]:
        """Return up to n − 1 edges, adding at each step the qubit with the lowest cost."""
        depths, edges, child = {root: 0}, list[Edge](), root
        queue: list[tuple[float, int, int]] = []
        while len(depths) < n:
            for neighbor, cost in self.couplers[child].items():
                if neighbor not in depths:
                    total = cost + self.readout_costs[neighbor] + depth_cost * depths[child]
                    heapq.heappush(queue, (total, child, neighbor))
            while queue and child in depths:
                _, parent, child = heapq.heappop(queue)
            if child in depths:
                break
            depths[child] = depths[parent] + 1
            edges.append((parent, child))
        return edges

    def select_line(self, n: int) -> list[int]:
        """Return a path of ``n`` qubits with a low cost.

        Raises:
            DataError: If the search finds no path of that length.
        """
        for enclosure_cost in _ENCLOSURE_COSTS:
            if len(path := self._search_line(n, enclosure_cost)) == n:
                return path
        raise DataError(
            f"the state needs a line of {n} qubits, but the longest that was found among the "
            f"backend's working qubits and couplers has {len(path)}"
        )

    def _search_line(self, n: int, enclosure_cost: float) -> list[int]:
        """Return the best path of a beam search, which is shorter than ``n`` if it fails.

        ``enclosure_cost`` is added for each qubit that a path passes without visiting. That favors
        compact paths, which leave more of the device for their continuation.
        """
        masks = {qubit: sum(1 << k for k in self.couplers[qubit]) for qubit in self.couplers}
        # The score, the cost, the visited qubits, their neighbors and the path.
        beam = [(cost, cost, 1 << q, masks[q], [q]) for q, cost in self.readout_costs.items()]
        for _ in range(n - 1):
            extended = {}
            for _, cost, visited, adjacent, path in reversed(beam):  # the best duplicate is last
                for qubit, gate_cost in self.couplers[path[-1]].items():
                    if not visited >> qubit & 1:
                        total, frontier = (
                            cost + gate_cost + self.readout_costs[qubit],
                            adjacent | masks[qubit],
                        )
                        score = total + enclosure_cost * frontier.bit_count()
                        extended[qubit, visited] = (
                            score,
                            total,
                            visited | 1 << qubit,
                            frontier,
                            [*path, qubit],
                        )
            if not extended:
                break
            beam = heapq.nsmallest(_BEAM_WIDTH, extended.values())
        return min(beam, key=lambda entry: entry[1])[-1] if beam else []


def _schedule_tree(root: int, edges: list[Edge]) -> dict[int, int]:
    """Return the layer in which each qubit joins, for the fewest layers of disjoint gates.

    ``edges`` must list each parent before its children.
    """
    children: dict[int, list[int]] = {root: [], **{child: [] for _, child in edges}}
    for parent, child in edges:
        children[parent].append(child)
    heights: dict[int, int] = {}
    for qubit in reversed(children):
        children[qubit].sort(key=heights.__getitem__, reverse=True)
        heights[qubit] = max((k + heights[c] for k, c in enumerate(children[qubit], 1)), default=0)
    layers = {root: 0}
    for qubit, ordered in children.items():
        layers.update((child, layers[qubit] + k) for k, child in enumerate(ordered, 1))
    return layers
