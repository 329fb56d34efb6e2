"""The error of a gate as coherent Pauli rotations and stochastic Pauli errors.

The process is written as ``N ∘ V ∘ U``: the target U, a unitary error ``V = exp(−i Σ θ_P P / 2)``,
and noise N whose χ matrix has a real first column. The stochastic rates are the diagonal of that
matrix. V is taken from the fit's largest Kraus operator, and then corrected by one Newton step on
the linear estimate, so that neither result rests on the fit's rank.
"""

from __future__ import annotations

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit.estimation.estimate import Estimate
from qstkit.estimation.process.ptm import list_pauli_labels, list_qiskit_order
from qstkit.estimation.process.transfer_estimator import TransferEstimator
from qstkit.kernels.channels.transfer import apply_kronecker
from qstkit.kernels.pauli_codes import MATRICES
from qstkit.states.channel import ChannelState

# ``tr(a·b·c)/2`` of three letters, which is ±1 or ±i where ``c = a XOR b``.
_PRODUCT_PHASES = np.einsum("aij,bjk,cki->ab", MATRICES, MATRICES, MATRICES) / 2
_COMMUTATION_SIGNS = (_PRODUCT_PHASES**2).real
# The Newton step divides by the weight of the identity minus that of the Pauli, at least this.
_MIN_CONTRAST = 0.05
# The probability that noise makes any of the terms of one kind significant.
_SIGNIFICANCE = 0.02


@dataclass(frozen=True)
class ErrorSplit:
    """The error that follows the target gate, by Pauli label; the rightmost letter is qubit 0.

    Attributes:
        rotations: The angle θ in radians of each term of the unitary error ``exp(−i Σ θ P / 2)``.
        rates: The probability of each Pauli error that remains once that rotation is undone.
        coherent: The process infidelity that undoing the rotation would remove.
        stochastic: The process infidelity that would remain, which is the sum of the rates.
    """

    rotations: dict[str, Estimate]
    rates: dict[str, Estimate]
    coherent: Estimate
    stochastic: Estimate

    def select_significant_terms(self) -> tuple[dict[str, Estimate], dict[str, Estimate]]:
        """Return the rotations and the rates that noise does not explain, the largest first."""
        threshold = NormalDist().inv_cdf(1 - _SIGNIFICANCE / (2 * len(self.rates)))

        def select_terms(terms: dict[str, Estimate]) -> dict[str, Estimate]:
            ordered = sorted(terms.items(), key=lambda item: -abs(item[1].value))
            return {k: e for k, e in ordered if abs(e.value) > threshold * e.error + 1e-6}

        return select_terms(self.rotations), select_terms(self.rates)


def expand_in_paulis(matrices: NDArray[np.complex128]) -> NDArray[np.complex128]:
    """Return ``tr(P A)/d`` of matrices of shape (k, d, d), as ``[P, k]`` in the kernels' order."""
    n = matrices.shape[1].bit_length() - 1
    axes = [axis for qubit in range(1, n + 1) for axis in (qubit, qubit + n)]
    entries = matrices.reshape(-1, *[2] * 2 * n).transpose(*axes, 0).reshape(4**n, -1)
    return apply_kronecker([MATRICES.reshape(4, 4).conj() / 2] * n, entries.astype(complex))


def _compute_angles(error: NDArray[np.complex128]) -> NDArray[np.float64]:
    """Return θ with ``error = exp(−i Σ θ P / 2)`` up to a global phase."""
    values, vectors = np.linalg.eig(error)
    phases = np.sort(np.angle(values))
    gaps = np.diff(phases, append=phases[0] + 2 * np.pi)
    # The branch cut goes through the widest gap between the eigenvalues.
    center = phases[gaps.argmax()] + gaps.max() / 2 + np.pi
    generator = vectors * np.angle(values * np.exp(-1j * center)) @ np.linalg.inv(vectors)
    return -2 * expand_in_paulis(generator[None])[:, 0].real


def estimate_error_split(
    estimator: TransferEstimator, state: ChannelState, target: ChannelState, variance_scale: float
) -> ErrorSplit:
    """Split the error of the fit ``state`` relative to the unitary ``target``."""
    n, size = state.input_count, 4**state.input_count
    nearest = state.compute_nearest_isometry()
    unitary, intended = (each.compute_kraus_operators()[0] for each in (nearest, target))
    angles = _compute_angles(unitary @ intended.conj().T)
    nearest_transfer, target_transfer = nearest.compute_transfer(), target.compute_transfer()
    indices = np.arange(size)
    partners = indices[:, None] ^ indices
    phases = apply_kronecker([_PRODUCT_PHASES] * n, np.eye(size, dtype=complex)).imag

    def compute_terms(transfer: NDArray[Any]) -> NDArray[np.float64]:
        noise = nearest_transfer.T @ transfer
        diagonal = np.diag(noise)[:, None].astype(float)
        rates = apply_kronecker([_COMMUTATION_SIGNS] * n, diagonal)[:, 0] / size
        # A small rotation about P takes each Q that anticommutes with it towards −iPQ.
        drifts = 2 * (phases * noise[indices, partners]).sum(axis=1) / size
        steps = drifts / np.maximum(rates[0] - rates, _MIN_CONTRAST)
        remaining = 1 - rates[0] - steps @ drifts / 4
        infidelity = 1 - (transfer * target_transfer).sum(dtype=float) / size
        return np.concatenate([angles + steps, rates, [infidelity - remaining, remaining]])

    *estimates, coherent, stochastic = estimator.estimate_smooth(compute_terms, variance_scale)
    labels = list(zip(list_pauli_labels(n), list_qiskit_order(size).tolist(), strict=True))[1:]
    return ErrorSplit(
        {label: estimates[index] for label, index in labels},
        {label: estimates[size + index] for label, index in labels},
        coherent.clip_to_range(0.0, 1.0),
        stochastic.clip_to_range(0.0, 1.0),
    )
