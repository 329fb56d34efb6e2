"""Evolution of a Pauli-basis tensor train through the channels of a circuit."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import rustworkx
from numpy.typing import NDArray

from qstkit.kernels.threads import limit_threads
from qstkit.measurements.simulation.channels import ZERO_STATE, Channel, iterate_layers
from qstkit.measurements.simulation.cost import Workload
from qstkit.measurements.simulation.pauli_train import (
    PauliTrain,
    estimate_sampling_seconds,
    trace_out_sites,
)

type Tensor = NDArray[np.float64]

MAX_BOND_DIMENSION = 256
# Each decomposition drops at most this fraction of tr ρ².
_DISCARDED_WEIGHT = 1e-10


def evolve_chain(
    channels: Sequence[Channel],
    qubits: Sequence[int],
    workload: Workload,
    max_seconds: float = math.inf,
    max_bond_dimension: int = MAX_BOND_DIMENSION,
) -> PauliTrain | None:
    """Return the state of ``qubits`` after ``channels``; the first listed becomes qubit 0.

    The result is None as soon as a bond exceeds ``max_bond_dimension``, or the estimated time of
    the evolution and of sampling ``workload`` exceeds ``max_seconds``.
    """
    chain = order_qubits([channel.qubits for channel in channels], qubits)
    sites = {qubit: site for site, qubit in enumerate(chain)}
    evolution = _Evolution(len(chain), max_seconds, max_bond_dimension)
    try:
        with limit_threads():
            for layer in iterate_layers(channels):
                layer.sort(key=lambda channel: sites[channel.qubits[0]])
                first, last = (sites[layer[index].qubits[0]] for index in (0, -1))
                for channel in layer[:: 1 if 2 * evolution.center < first + last else -1]:
                    evolution.apply(channel.matrix, [sites[qubit] for qubit in channel.qubits])
                bonds = map(len, evolution.tensors)
                if estimate_sampling_seconds(bonds, *workload[:2]) > evolution.remaining_seconds:
                    return None
            evolution.move_center(len(chain) - 1)
            evolution.truncate_down_to(0)
    except _LimitError:
        return None
    indices = {qubit: index for index, qubit in enumerate(qubits)}
    tensors = trace_out_sites(evolution.normalize_tensors(), [qubit in indices for qubit in chain])
    return PauliTrain(tuple(tensors), tuple(indices[q] for q in chain if q in indices))


def order_qubits(groups: Sequence[Sequence[int]], qubits: Sequence[int]) -> list[int]:
    """Return ``qubits`` and those of ``groups``, in an order in which few groups cross any cut."""
    members = sorted({*qubits, *itertools.chain(*groups)})
    nodes = {qubit: node for node, qubit in enumerate(members)}
    edges = [(nodes[a], nodes[b]) for group in groups for a, b in itertools.pairwise(group)]
    if not edges:
        return members
    graph = rustworkx.PyGraph(multigraph=False)
    graph.add_nodes_from(members)
    graph.add_edges_from_no_data(edges)
    depth_first, breadth_first = [], []
    for component in rustworkx.connected_components(graph):
        root = min(rustworkx.bfs_layers(graph, [min(component)])[-1])
        layers = [sorted(layer) for layer in rustworkx.bfs_layers(graph, [root])]
        breadth_first += [*itertools.chain(*layers)]
        depth_first += _order_depth_first(graph, layers)

    def compute_cost(order: Sequence[int]) -> float:
        ends = np.sort(np.argsort(order)[np.array(edges)], axis=1).T
        starts, stops = (np.bincount(row, minlength=len(order)) for row in ends)
        return np.logaddexp2.reduce(2.0 * np.cumsum(starts - stops))

    best = min([range(len(members)), depth_first, breadth_first], key=compute_cost)
    return [members[node] for node in best]


def _order_depth_first(graph: rustworkx.PyGraph, layers: list[list[int]]) -> list[int]:
    """Return the preorder of the breadth-first tree ``layers``, with smaller subtrees first."""
    orders: dict[int, list[int]] = {}
    for layer in reversed(layers):
        children, orders = orders, {}
        for node in layer:
            subtrees = [children.pop(c) for c in sorted(graph.neighbors(node)) if c in children]
            orders[node] = [node, *itertools.chain(*sorted(subtrees, key=len))]
    return orders[layers[0][0]]


class _LimitError(Exception):
    """The evolution exceeds its time or its bond dimension."""


class _Evolution:
    """A train in mixed canonical form, which starts as |0…0⟩ and whose scale is arbitrary."""

    def __init__(self, site_count: int, max_seconds: float, max_bond_dimension: int) -> None:
        self.tensors = [ZERO_STATE.reshape(1, 4, 1) / np.sqrt(2)] * site_count
        self.center = 0
        self.remaining_seconds, self._max_bond_dimension = max_seconds, max_bond_dimension

    def apply(self, matrix: Tensor, sites: list[int]) -> None:
        """Apply a transfer matrix to ``sites``."""
        first, last = min(sites), max(sites)
        self.move_center(first)
        factors = dict(
            zip(sorted(sites), _factorize_matrix(matrix, np.argsort(sites)), strict=True)
        )
        carry = np.eye(len(self.tensors[first]))[:, None]  # [new bond, operator bond, old bond]
        for site in range(first, last + 1):
            tensor = np.tensordot(carry, self.tensors[site], 1)
            if site in factors:
                tensor = np.tensordot(tensor, factors[site], ([1, 2], [0, 2])).transpose(0, 2, 3, 1)
            else:
                tensor = tensor.swapaxes(1, 2)
            flat = tensor.reshape(4 * len(tensor), -1)
            if site < last:
                if min(flat.shape) > 4 * self._max_bond_dimension:
                    raise _LimitError
                self._count_decomposition(flat, 1)
                flat, carry = np.linalg.qr(flat)
                carry = carry.reshape(-1, *tensor.shape[2:])
            self.tensors[site] = flat.reshape(len(tensor), 4, -1)
        self.center = last
        self.truncate_down_to(first)

    def move_center(self, site: int) -> None:
        """Move the orthogonality center to ``site``."""
        tensors = self.tensors
        for index in range(self.center, site, step := 1 if site > self.center else -1):
            own, neighbor = (
                t if step > 0 else t.T for t in (tensors[index], tensors[index + step])
            )
            self._count_decomposition(flat := own.reshape(4 * len(own), -1), 1)
            isometry, rest = np.linalg.qr(flat)
            pair = isometry.reshape(len(own), 4, -1), np.tensordot(rest, neighbor, 1)
            tensors[index], tensors[index + step] = (t if step > 0 else t.T for t in pair)
        self.center = site

    def truncate_down_to(self, site: int) -> None:
        """Move the center left to ``site``, and drop the smallest singular values on the way."""
        for index in range(self.center, site, -1):
            flat = self.tensors[index].reshape(len(self.tensors[index]), -1)
            self._count_decomposition(flat, 4)
            left, right = _split_matrix(flat / np.linalg.norm(flat), _DISCARDED_WEIGHT)
            if len(right) > self._max_bond_dimension:
                raise _LimitError
            self.tensors[index] = right.reshape(len(right), 4, -1)
            self.tensors[index - 1] = self.tensors[index - 1] @ left
        self.center = site

    def normalize_tensors(self) -> list[Tensor]:
        """Return the tensors, scaled so that the trace is 1 and no partial product overflows."""
        traces, tensors = np.ones(1), []
        for tensor in self.tensors:
            traces = traces @ tensor[:, 0]
            scale = traces[0] if len(traces) == 1 else np.linalg.norm(traces)
            tensors.append(tensor / scale)
            traces = traces / scale
        return tensors

    def _count_decomposition(self, matrix: Tensor, relative_cost: int) -> None:
        self.remaining_seconds -= relative_cost * (4e-5 + 2e-10 * matrix.size * min(matrix.shape))
        if self.remaining_seconds < 0:
            raise _LimitError


def _split_matrix(matrix: Tensor, discarded_weight: float) -> tuple[Tensor, Tensor]:
    """Return L and R with orthonormal rows, where LR is ``matrix`` without its smallest terms."""
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    tail_weights = np.cumsum(values[::-1] ** 2)
    rank = np.count_nonzero(tail_weights > discarded_weight * tail_weights[-1])
    return left[:, :rank] * values[:rank], right[:rank]


def _factorize_matrix(matrix: Tensor, order: NDArray[np.intp]) -> list[Tensor]:
    """Return a transfer matrix as tensors ``[left, output, input, right]``, its qubits in order."""
    k = len(order)
    rest = matrix.reshape((4,) * 2 * k).transpose(np.stack([order, order + k], axis=1).ravel())
    factors, bond = [], 1
    for _ in range(k - 1):
        rest, factor = _split_matrix(rest.reshape(-1, 16 * bond), 1e-24)
        factors.append(factor.reshape(-1, 4, 4, bond))
        bond = len(factor)
    return [rest.reshape(1, 4, 4, bond), *factors[::-1]]
