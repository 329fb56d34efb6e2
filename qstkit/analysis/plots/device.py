"""A value for each coupler, on the layout of a device."""

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from numpy.typing import NDArray

from qstkit.analysis.plots.style import GUIDE_COLOUR, TARGET_COLOUR

_DEAD_COLOUR = "#d62728"
_STRESS_ITERATIONS = 200


def draw_device_map(
    figure: Figure,
    edges: NDArray[np.int64],
    fidelities: NDArray[np.float64],
    is_dead: NDArray[np.bool_],
    title: str,
) -> None:
    """Draw each of the ``edges``, shape (E, 2), in the colour of its fidelity."""
    qubits, indices = np.unique(edges, return_inverse=True)
    positions = compute_positions(indices := indices.reshape(-1, 2))
    width, height = np.ptp(positions, axis=0) + 1
    scale = min(0.9, 6.4 / width, 7 / height)  # inches for each coupler
    figure.set_size_inches(max(scale * width, 3) + 1.3, max(scale * height, 1.6) + 0.8)
    axes = figure.add_subplot(aspect="equal")
    axes.set_title(title, parse_math=False)
    axes.set_axis_off()
    axes.set(xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5))
    segments, live = positions[indices], fidelities[~is_dead]
    # A few poor couplers would otherwise compress the colours of all the others.
    low, high = (np.quantile(live, 0.05, method="lower"), live.max()) if len(live) else (0.5, 1)
    lines = LineCollection(
        list(segments[~is_dead]),
        array=live,
        cmap="viridis",
        norm=Normalize(min(low, high - 0.005), high),
        linewidths=min(10, 20 * scale),
    )
    axes.add_collection(lines)
    extend = "min" if (live < low).any() else "neither"
    figure.colorbar(lines, ax=axes, label="Bell-pair fidelity", extend=extend, shrink=0.8)
    if is_dead.any():
        axes.add_collection(LineCollection(list(segments[is_dead]), colors=GUIDE_COLOUR, lw=1))
        centres = segments[is_dead].mean(axis=1).T
        size = min(9, 18 * scale)
        axes.plot(*centres, "X", color=_DEAD_COLOUR, ms=size, label="dead: fidelity at most 0.5")
        figure.legend(loc="outside lower center", frameon=False)
    diameter = min(24, 36 * scale)
    xs, ys = positions.T
    axes.scatter(xs, ys, s=diameter**2, c="white", ec=TARGET_COLOUR, lw=0.6, zorder=3)
    for qubit, (x, y) in zip(qubits, positions, strict=True):
        axes.text(x, y, str(qubit), ha="center", va="center_baseline", fontsize=0.42 * diameter)


def compute_positions(edges: NDArray[np.intp]) -> NDArray[np.float64]:
    """Return non-negative coordinates ``[node, 2]`` in which edges have lengths near 1."""
    positions = _place_on_grid(edges)
    if positions is None:
        positions = _minimize_stress(edges)
    return positions - positions.min(axis=0)


def _place_on_grid(edges: NDArray[np.intp]) -> NDArray[np.float64] | None:
    """Return the layout of a lattice that is numbered row by row, as IBM's are; else None."""
    node_count, ordered = edges.max() + 1, np.sort(edges)
    steps = np.where(np.diff(ordered) == 1, [1.0, 0.0], [0.0, 1.0])
    incidence = np.zeros((len(edges), node_count))
    np.put_along_axis(incidence, ordered, np.array([[-1.0, 1.0]]), axis=1)
    positions = np.linalg.lstsq(incidence, steps)[0]
    is_distinct = len(np.unique((positions - positions[0]).round(3) + 0.0, axis=0)) == node_count
    return positions if is_distinct and np.allclose(incidence @ positions, steps) else None


def _minimize_stress(edges: NDArray[np.intp]) -> NDArray[np.float64]:
    """Return coordinates whose distances approximate those in the graph, by SMACOF."""
    from scipy.sparse.csgraph import shortest_path

    n = edges.max() + 1
    adjacency = np.zeros((n, n))
    adjacency[*edges.T] = 1
    distances = shortest_path(adjacency, directed=False)
    distances = np.minimum(distances, distances[np.isfinite(distances)].max() + 1)
    weights = np.divide(1, distances**2, out=np.zeros((n, n)), where=distances > 0)
    centring = np.eye(n) - 1 / n
    values, vectors = np.linalg.eigh(-centring @ distances**2 @ centring / 2)
    positions = vectors[:, :-3:-1] * np.sqrt(np.abs(values[:-3:-1]))
    positions += np.random.default_rng(0).normal(0, 0.01, (n, 2))  # separates symmetric nodes
    inverse = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights)
    for _ in range(_STRESS_ITERATIONS):
        lengths = np.linalg.norm(positions[:, None] - positions, axis=2) + np.eye(n)
        ratios = weights * distances / lengths
        positions = inverse @ (np.diag(ratios.sum(axis=1)) - ratios) @ positions
    return positions
