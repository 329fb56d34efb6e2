"""Long-range order of a tensor network: where it is, and the phase that no window holds."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qstkit.data.settings import format_codes
from qstkit.errors import UnderdeterminedError
from qstkit.kernels.chain.train import compute_left_environments, compute_train, stack_tensors
from qstkit.likelihoods import Likelihood
from qstkit.measurements.designs.matrix_product import sample_paulis
from qstkit.solvers.isometric_parametrization import diagonalize_gauge
from qstkit.states import TensorNetworkState

#: Correlations are measured across this many traced sites, so that no window of 4 holds them.
GAP = 3
# A correlation above this is an order with two branches; GHZ has 0.5.
_MIN_BRANCH_CORRELATION = 0.15
# A component of the coherence is open if its standard error exceeds 1/√25.
_MIN_INFORMATION = 25.0
# If one component is this large, positivity fixes the other.
_SATURATED_COHERENCE = 0.95
_SUGGESTED_SETTING_COUNT = 8


def compute_correlations(
    state: TensorNetworkState,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the connected correlation across `GAP` sites from each bond, and its operator.

    Returns:
        The largest singular value of ``ρ_LR − ρ_L ⊗ ρ_R`` for each j, where L and R are the sites
        before j and from j + `GAP` on; and the order parameter on bond j, in the real basis of
        `compute_train` and the gauge of `diagonalize_gauge`.
    """
    train = compute_train(stack_tensors(diagonalize_gauge(state)))[0]
    bond, count = state.bond_dimension, max(state.n - GAP, 0)
    environments, transfer = compute_left_environments(train), train[:count, :, 0]
    for offset in range(1, GAP):
        transfer = transfer @ train[offset : offset + count, :, 0]
    connected = transfer - np.eye(bond).reshape(-1, 1) * environments[GAP:, None]
    roots = np.abs(environments[:count, :: bond + 1]) ** 0.5
    weights = (roots[:, :, None] * roots[:, None]).reshape(count, bond**2, 1)
    _, values, rights = np.linalg.svd(weights * connected)
    return values[:, 0], np.einsum("jab,jb->ja", connected, rights[:, 0])


def find_branches(state: TensorNetworkState) -> list[Branches]:
    """Return the two branches in each run of bonds that has long-range order."""
    correlations, operators = compute_correlations(state)
    is_ordered = np.pad(correlations > _MIN_BRANCH_CORRELATION, 1)
    tensors, result = diagonalize_gauge(state), []
    for start, stop in np.flatnonzero(np.diff(is_ordered)).reshape(-1, 2).tolist():
        site = (start + stop) // 2
        size = len(tensors[site])
        real = operators[site].reshape(state.bond_dimension, -1)[:size, :size]
        values, vectors = np.linalg.eigh((1 - 1j) * real + (1 + 1j) * real.T)
        positive = vectors[:, values > 0]
        qubits = state.chain[max(start - 1, 0) : stop + GAP]
        aligned = TensorNetworkState(tensors, state.chain)
        result.append(Branches(aligned, site, positive @ positive.conj().T, qubits))
    return result


@dataclass(frozen=True)
class Branches:
    """A superposition of two states that differ on many qubits.

    Attributes:
        state: The superposition.
        site: The site on whose left bond `projector` acts.
        projector: The projector onto one branch.
        qubits: The qubits on which the branches differ.
    """

    state: TensorNetworkState
    site: int
    projector: NDArray[np.complex128]
    qubits: tuple[int, ...]

    def rotate_phase(self, angle: float) -> TensorNetworkState:
        """Return the state with ``angle`` added to the phase between the branches."""
        unitary = np.eye(len(self.projector)) + (np.exp(1j * angle) - 1) * self.projector
        tensors = list(self.state.tensors)
        tensors[self.site] = np.tensordot(unitary, tensors[self.site], 1)
        return TensorNetworkState(tensors, self.state.chain)

    def measure_phase(self, likelihood: Likelihood, smoothing: float) -> PhaseEvidence:
        """Estimate the coherence between the branches; ``smoothing`` is that of ``likelihood``."""
        rotations = [self.rotate_phase(quarter * math.pi / 2) for quarter in range(4)]
        keys, sums, information = likelihood.call_local("measure_interference", rotations)
        values, directions = np.linalg.eigh(information)
        components = sums @ directions / (values + 1)
        is_known = values > _MIN_INFORMATION
        real, imag = directions @ (components * is_known) * (1 - smoothing) ** len(self.qubits)
        is_open = not is_known.all() and math.hypot(real, imag) < _SATURATED_COHERENCE
        return PhaseEvidence(self, math.atan2(imag, real), is_open, keys)


@dataclass(frozen=True)
class PhaseEvidence:
    """What the data say about the phase between two branches.

    Attributes:
        branches: The branches.
        angle: The estimate, as an argument of `Branches.rotate_phase`.
        is_open: Whether the real or the imaginary part of the coherence was not measured.
        keys: The `Dataset.row_keys` of the settings in which the branches interfere.
    """

    branches: Branches
    angle: float
    is_open: bool
    keys: tuple[int, ...]

    def create_error(self) -> UnderdeterminedError:
        """Return the error for an open phase, with settings that measure it."""
        rng, parts = np.random.default_rng(0), []
        for angle in (self.angle, self.angle + math.pi / 2):
            first, second = (self.branches.rotate_phase(angle + shift) for shift in (0, math.pi))
            codes = sample_paulis(first, 256, rng)
            changes = first.compute_code_expectations(codes) - second.compute_code_expectations(
                codes
            )
            parts.append(codes[np.argsort(-np.abs(changes))[: _SUGGESTED_SETTING_COUNT // 2]])
        codes = np.concatenate(parts)
        labels = list(dict.fromkeys(format_codes(np.where(codes == 0, 2, codes).astype(np.uint8))))
        qubits = self.branches.qubits
        return UnderdeterminedError(
            f"the data leave a phase open: the {len(qubits)} qubits from {qubits[0]} to "
            f"{qubits[-1]} of the chain have long-range order, as in a GHZ state, and the settings "
            f"do not measure the coherence between its two branches. Add the settings "
            f"{', '.join(labels)}, with at least 1000 shots each. estimate_expectations and "
            f"estimate_purity give local quantities from these data as they are",
            labels,
        )
