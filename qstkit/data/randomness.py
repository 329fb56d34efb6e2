"""A test of whether each qubit's bases look drawn independently and uniformly."""

import numpy as np
from numpy.typing import NDArray

from qstkit.data.settings import Settings

_SIGNIFICANCE = 1e-4
# With fewer draws the test has no power, so the settings count as chosen.
_MIN_DRAWS = 20
_MAX_TESTED_DRAWS, _MAX_PAIRED_QUBITS = 4096, 64


def count_draws(shots: NDArray[np.float64]) -> NDArray[np.int64]:
    """Return how often each of some distinct settings was drawn, from its ``shots``, shape (S,).

    Repeated draws of a setting are added up, so their shots are a multiple of the smallest total.
    If the totals have no such unit, each setting counts once.
    """
    ratios = shots / shots.min()
    is_multiple = np.abs(ratios - ratios.round()).max() < 1e-9
    return (ratios.round() if is_multiple else np.ones(len(shots))).astype(np.int64)


def has_random_bases(settings: Settings, draws: NDArray[np.int64]) -> bool:
    """Return whether no test rejects independent bases whose axes are isotropic.

    The traceless second moment ``T = aaᵀ − I/3`` of a random axis a has mean zero. The tests are χ²
    tests of T on single qubits and of ``T ⊗ T`` on pairs. Pauli settings must also not be too
    regular, as an orthogonal array is, nor have an excess of rows with one letter.

    Args:
        settings: Distinct settings.
        draws: How often each was drawn, shape (S,).
    """
    from scipy.special import chdtrc, pdtrc

    total, n = int(draws.sum()), settings.n
    if total < _MIN_DRAWS:
        return False
    rng = np.random.default_rng(0)
    chosen = rng.choice(total, min(total, _MAX_TESTED_DRAWS), replace=False)
    sample = settings[np.searchsorted(draws.cumsum(), chosen, side="right")]
    axes, size = sample.compute_axes(), len(chosen)
    row, column = np.triu_indices(3)
    moments = (axes[..., row] * axes[..., column] - (row == column) / 3) * np.sqrt(
        2 - (row == column)
    )
    # Scaled for Pauli axes, with 2 degrees of freedom a qubit. Other ensembles have lighter tails.
    singles = 3 * size * (moments.mean(axis=0) ** 2).sum(axis=1)
    tails = [chdtrc(2 * n, singles.sum()), n * chdtrc(2, singles.max())]
    if n > 1:
        paired = moments[:, :_MAX_PAIRED_QUBITS].reshape(size, -1)
        count = paired.shape[1] // 6
        squares = ((paired.T @ paired) ** 2).reshape(count, 6, count, 6).sum(axis=(1, 3))
        pairs = 9 * squares[np.triu_indices(count, 1)] / size
        tails += [chdtrc(4 * len(pairs), pairs.sum()), len(pairs) * chdtrc(4, pairs.max())]
    if settings.codes is not None and n > 1:
        fraction = total * 3.0**-n
        if fraction < 0.5:  # draws without replacement are more regular by the factor 1 − fraction
            tails.append(1 - chdtrc(4 * len(pairs), pairs.sum() / (1 - fraction)))
        uniform_rows = draws[np.ptp(settings.codes, axis=1) == 0].sum()
        tails.append(pdtrc(uniform_rows - 1, 3 * fraction) if uniform_rows else 1.0)
    return bool(min(tails) >= _SIGNIFICANCE)
