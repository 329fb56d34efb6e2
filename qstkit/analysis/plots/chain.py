"""Plots along a chain of qubits: entropies, correlations and the local infidelity."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator
from numpy.typing import NDArray

from qstkit.analysis.plots import style
from qstkit.errors import DataError
from qstkit.kernels.chain.train import compute_left_environments, compute_train, stack_tensors
from qstkit.states import StateModel, TensorNetworkState, tensor_contractions
from qstkit.states.tensor_contractions import compute_prefix_overlaps

if TYPE_CHECKING:
    from qstkit.analysis.result import FitResult

type Vector = NDArray[np.float64]

_LABELLED_QUBIT_COUNT = 3


class ChainValues(NamedTuple):
    """Values by site of the fitted state and of any target, and the qubit at each site."""

    values: Vector
    target: Vector | None
    chain: tuple[int, ...]


def _compute_prefix_overlaps(first: TensorNetworkState, second: TensorNetworkState) -> Vector:
    return np.maximum(compute_prefix_overlaps(first.tensors, second.tensors), 1e-300)


def _compute_prefix_purities(state: TensorNetworkState) -> Vector:
    if state.kraus_dimension > 1:
        return _compute_prefix_overlaps(state, state)
    bonds = tensor_contractions.compute_left_environments(state.tensors)[1:]
    return np.array([np.linalg.norm(matrix) ** 2 for matrix in bonds])


def collect_entropy_values(fit: FitResult, target: StateModel | None) -> ChainValues:
    """Return the second Rényi entropy, in bits, of the sites up to each one."""
    state = cast(TensorNetworkState, fit.state)
    ideal = None
    if target is not None:
        ideal = -np.log2(
            _compute_prefix_purities(TensorNetworkState.from_state(target, state.chain))
        )
    return ChainValues(-np.log2(_compute_prefix_purities(state)), ideal, state.chain)


def collect_correlation_values(fit: FitResult, target: StateModel | None) -> ChainValues:
    """Return the largest connected correlation of each two sites, over all measurement axes."""
    state = cast(TensorNetworkState, fit.state)
    train = compute_train(stack_tensors(state.tensors))[0]
    lefts, trace = compute_left_environments(train), np.eye(state.bond_dimension).ravel()
    closings = (train @ trace)[:, :, 1:]
    means = np.einsum("ja,jap->jp", lefts, closings)
    openings = np.einsum("ja,japb->jpb", lefts, train[:, :, 1:])
    values = np.zeros((state.n, state.n))
    for site in range(1, state.n):
        connected = openings[:site] @ closings[site] - means[:site, :, None] * means[site]
        values[site, :site] = np.linalg.norm(connected, 2, axis=(1, 2))
        openings[:site] = openings[:site] @ train[site, :, 0]
    return ChainValues(values + values.T, None, state.chain)


def collect_infidelity_values(fit: FitResult, target: StateModel | None) -> ChainValues:
    """Return each site's term of ``−ln F``, where F is the fitted fidelity.

    A term is the decrease of ``ln(tr ρτ / tr τ²)`` when its site joins the reduced states of the
    fit ρ and the target τ, averaged over both directions along the chain.
    """
    if target is None or target.compute_purity() < 1 - 1e-9:
        raise DataError("the plot 'infidelity' needs a pure target")
    state, terms = cast(TensorNetworkState, fit.state), []
    for step in (1, -1):
        fitted, ideal = (
            TensorNetworkState.from_state(s, state.chain[::step]) for s in (state, target)
        )
        ratios = _compute_prefix_overlaps(fitted, ideal) / _compute_prefix_purities(ideal)
        terms.append(-np.diff(np.log(ratios), prepend=0)[::step])
    return ChainValues(np.mean(terms, axis=0), None, state.chain)


def _label_sites(axes: Axes, chain: tuple[int, ...], *, both_axes: bool = False) -> None:
    for axis in (axes.xaxis, axes.yaxis)[: 1 + both_axes]:
        axis.set_major_locator(MaxNLocator(integer=True))
        axis.set_major_formatter(
            FuncFormatter(lambda x, _: str(chain[int(x)]) if 0 <= x < len(chain) else "")
        )


def draw_entropy(figure: Figure, entropies: ChainValues) -> None:
    """Draw the entropy at each cut."""
    axes = style.create_axes(figure, "Rényi-2 entropy", "cut after qubit", "bits")
    axes.plot(entropies.values, ".-", color=style.FIT_COLOUR, label="fit")
    if entropies.target is not None:
        axes.plot(entropies.target, color=style.TARGET_COLOUR, linewidth=0.8, label="target")
        style.add_legend(axes)
    axes.set_ylim(bottom=0)
    _label_sites(axes, entropies.chain)


def draw_correlations(figure: Figure, correlations: ChainValues) -> None:
    """Draw the matrix of connected correlations."""
    axes = style.create_axes(figure, "Connected correlations", "qubit", "qubit", height=5.5)
    image = axes.imshow(correlations.values, cmap="Blues", vmin=0, interpolation="nearest")
    figure.colorbar(image, label="largest ⟨ab⟩ − ⟨a⟩⟨b⟩")
    _label_sites(axes, correlations.chain, both_axes=True)


def draw_infidelity(figure: Figure, terms: ChainValues) -> None:
    """Draw each qubit's term of the infidelity, and name the largest."""
    title = f"Local infidelity: fitted fidelity {np.exp(-terms.values.sum()):.4f}"
    axes = style.create_axes(figure, title, "qubit", "term of −ln F")
    bars = axes.bar(range(len(terms.values)), terms.values, color=style.FIT_COLOUR)
    largest = style.find_largest_indices(terms.values, _LABELLED_QUBIT_COUNT)
    labels = [str(qubit) * (site in largest) for site, qubit in enumerate(terms.chain)]
    axes.bar_label(bars, labels, fontsize=8)
    axes.margins(y=0.12)
    _label_sites(axes, terms.chain)
