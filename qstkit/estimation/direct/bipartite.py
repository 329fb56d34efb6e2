"""The negativity and the mutual information of two small subsystems.

Both are functions of the eigenvalues of the linear inversion. Their variance comes from the linear
estimate of their gradient, and from simulated noise. Their bias depends on the eigenvalues that lie
below the noise, so it is simulated for two extreme spectra, and the interval spans both results.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from qstkit.estimation.direct import bounds
from qstkit.estimation.direct.bounds import Matrix
from qstkit.estimation.direct.means import Floats, PauliMeans
from qstkit.estimation.estimate import Z95, Estimate
from qstkit.kernels.pauli_codes import MATRICES

_REPLICATE_CELLS, _MIN_REPLICATES = 2**11, 16
# Eigenvalues are unresolved up to these multiples of the noise's largest eigenvalue.
# `benchmarks.direct_coverage` calibrates them.
_TRANSPOSE_RESOLUTION, _ENTROPY_RESOLUTION = 0.8, 1.5


def expand_pauli_values(values: Floats) -> Matrix:
    """Return ``Σ value·P/d`` for ``values[row, P]``, where qubit 0 is the lowest digit of P."""
    matrices: Matrix = values[:, :, None, None].astype(complex)
    while matrices.shape[1] > 1:
        blocks = matrices.reshape(len(values), -1, 4, *matrices.shape[2:])
        size = 2 * matrices.shape[2]
        matrices = np.einsum("pab,rmpcd->rmacbd", MATRICES / 2, blocks, order="C")
        matrices = matrices.reshape(len(values), -1, size, size)
    return matrices[:, 0]


def _compute_pauli_coefficients(operator: Matrix) -> Floats:
    """Return c with ``operator = Σ c·P``, in the order of `expand_pauli_values`."""
    blocks = operator[None]
    while (size := blocks.shape[1] // 2) > 0:
        blocks = np.einsum("pba,macbd->mpcd", MATRICES / 2, blocks.reshape(-1, 2, size, 2, size))
        blocks = blocks.reshape(-1, size, size)
    return blocks.real.ravel()


def _compose_matrix(values: Floats, vectors: Matrix) -> Matrix:
    return (vectors * values) @ vectors.conj().T


@dataclass(frozen=True)
class BipartiteMeasure(ABC):
    """A function of matrices on two subsystems; the ``first`` is the lower digit of an index.

    Attributes:
        first: The dimension of one subsystem.
        second: That of the other.
    """

    name: ClassVar[str]
    first: int
    second: int

    @property
    @abstractmethod
    def maximum(self) -> float:
        """The upper end of the range, which starts at 0."""

    @abstractmethod
    def evaluate(self, matrices: Matrix) -> Floats:
        """Return the value of Hermitian ``matrices`` (..., d, d), which need not be positive."""

    @abstractmethod
    def compute_gradient(self, matrix: Matrix, noise_level: float) -> Matrix:
        """Return the gradient, where eigenvalues are uncertain by ``noise_level``."""

    @abstractmethod
    def list_hypotheses(self, matrix: Matrix, noise_level: float) -> list[Matrix]:
        """Return matrices near ``matrix`` under which the bias is least and greatest."""

    @abstractmethod
    def bound_from_below(self, means: PauliMeans, qubits: list[int]) -> Estimate | None:
        """Return a lower bound from data that lack some Paulis of ``qubits``."""

    def _split_indices(self, matrices: Matrix) -> Matrix:
        return matrices.reshape(*matrices.shape[:-2], *(self.second, self.first) * 2)

    def estimate_from_means(self, means: PauliMeans, qubits: list[int]) -> Estimate:
        """Return the unclipped estimate from data that measure every Pauli of ``qubits``."""
        means, qubits = means.restrict_to_qubits(qubits)
        paulis = bounds.list_subsystem_paulis(qubits, means.data.n)
        linear, d = means.estimate_sum(paulis, np.zeros(len(paulis))), 2 ** len(qubits)
        (matrix,) = expand_pauli_values(np.append(1, linear.means)[None])
        deviations = np.sqrt(np.append(0, linear.variances + 1 / linear.shots**2))
        count = max(_REPLICATE_CELLS // d**2, _MIN_REPLICATES)
        draws = deviations * np.random.default_rng(0).normal(size=(count, d * d))
        noise = expand_pauli_values(np.vstack([draws, -draws]))
        noise_level = float(np.linalg.eigvalsh(noise)[:, -1].mean())
        values, variances = [], []
        for hypothesis in self.list_hypotheses(matrix, noise_level):
            replicates = self.evaluate(hypothesis + noise)
            values.append(self.evaluate(matrix) - replicates.mean() + self.evaluate(hypothesis))
            variances.append(replicates.var())
        coefficients = _compute_pauli_coefficients(self.compute_gradient(matrix, noise_level))
        gradient = means.estimate_sum(paulis, coefficients[1:])
        # The replicates have independent Paulis; the gradient shows what their covariances change.
        ratio = gradient.shot_variance / ((draws @ coefficients) ** 2 + 1e-300).mean()
        excess = max(variances) * ratio - gradient.shot_variance
        error = math.sqrt(gradient.variance + max(excess, 0))
        low, high = float(min(values) - Z95 * error), float(max(values) + Z95 * error)
        return Estimate(float(np.mean(values)), low, high, (high - low) / (2 * Z95))


class Negativity(BipartiteMeasure):
    """``(‖ρ^Γ‖₁ − 1)/2``, continued below 0 by the lowest eigenvalue of ρ^Γ."""

    name = "the negativity"

    @property
    def maximum(self) -> float:
        """See `BipartiteMeasure`."""
        return (min(self.first, self.second) - 1) / 2

    def _transpose_first(self, matrices: Matrix) -> Matrix:
        return self._split_indices(matrices).swapaxes(-1, -3).reshape(matrices.shape)

    def evaluate(self, matrices: Matrix) -> Floats:
        """See `BipartiteMeasure`."""
        values = np.linalg.eigvalsh(self._transpose_first(matrices))
        return -values[..., 0] - np.minimum(values[..., 1:], 0).sum(axis=-1)

    def compute_gradient(self, matrix: Matrix, noise_level: float) -> Matrix:
        """See `BipartiteMeasure`."""
        values, vectors = np.linalg.eigh(self._transpose_first(matrix))
        is_counted = (values < 0) | (np.arange(len(values)) == 0)
        return self._transpose_first(_compose_matrix(-1.0 * is_counted, vectors))

    def list_hypotheses(self, matrix: Matrix, noise_level: float) -> list[Matrix]:
        """See `BipartiteMeasure`; eigenvalues of ρ^Γ at zero give the greatest bias."""
        values, vectors = np.linalg.eigh(self._transpose_first(matrix))
        is_resolved = np.abs(values) > _TRANSPOSE_RESOLUTION * noise_level
        truncated = _compose_matrix(values * is_resolved, vectors)
        return [matrix, self._transpose_first(truncated)]

    def bound_from_below(self, means: PauliMeans, qubits: list[int]) -> Estimate | None:
        """Return the bound of the witness that the measured Paulis suggest."""
        if len(qubits) > bounds.MAX_DUAL_QUBITS:
            return None
        paulis = bounds.list_subsystem_paulis(qubits, means.data.n)
        values = np.append(1, means.estimate_sum(paulis, np.zeros(len(paulis))).means)
        witness = self.compute_gradient(expand_pauli_values(values[None])[0], 0.0)
        return bounds.bound_operator(means, witness, qubits)


class MutualInformation(BipartiteMeasure):
    """``S(A) + S(B) − S(AB)`` in bits. An eigenvalue adds ``−λ log|λ|``, which is odd in λ."""

    name = "the mutual information"

    @property
    def maximum(self) -> float:
        """See `BipartiteMeasure`."""
        return 2 * math.log2(min(self.first, self.second))

    def _list_parts(self, matrices: Matrix) -> list[Matrix]:
        blocks = self._split_indices(matrices)
        return [np.einsum("...abad->...bd", blocks), np.einsum("...abcb->...ac", blocks), matrices]

    def evaluate(self, matrices: Matrix) -> Floats:
        """See `BipartiteMeasure`."""
        spectra = map(np.linalg.eigvalsh, self._list_parts(matrices))
        a, b, joint = (-np.vecdot(v, np.log2(np.abs(v) + 1e-300)) for v in spectra)
        return a + b - joint

    def compute_gradient(self, matrix: Matrix, noise_level: float) -> Matrix:
        """See `BipartiteMeasure`."""
        spectra = map(np.linalg.eigh, self._list_parts(matrix))
        floor = noise_level / 4 + 1e-300
        a, b, joint = (_compose_matrix(np.log2(np.hypot(v, floor)), u) for v, u in spectra)
        return joint - np.kron(np.eye(self.second), a) - np.kron(b, np.eye(self.first))

    def list_hypotheses(self, matrix: Matrix, noise_level: float) -> list[Matrix]:
        """See `BipartiteMeasure`; the unresolved weight is spread evenly, or concentrated."""
        values, vectors = np.linalg.eigh(matrix)
        limit = _ENTROPY_RESOLUTION * noise_level
        count = min(int(np.count_nonzero(values < limit)), len(values) - 1)
        weight, spectra = max(values[:count].sum(), 0), np.tile(values, (2, 1))
        # A weight below the noise may be missed, and has nearly the greatest bias.
        spectra[0, :count] = max(weight, noise_level / 2) / max(count, 1)
        spectra[1, :count] = np.clip(weight - limit * np.arange(count)[::-1], 0, limit)
        return [_compose_matrix(spectrum / spectrum.sum(), vectors) for spectrum in spectra]

    def bound_from_below(self, means: PauliMeans, qubits: list[int]) -> Estimate | None:
        """Return ``C²/(2 ln 2)``, for the largest covariance C of two Paulis."""
        paulis = bounds.list_subsystem_paulis(qubits, means.data.n)
        linear = means.estimate_sum(paulis, np.zeros(len(paulis)))
        values = np.append(1, linear.means).reshape(-1, self.first**2)
        variances = np.append(0, linear.variances + (linear.shots + 1) ** -2).reshape(values.shape)
        errors = np.sqrt(variances + variances[:1] + variances[:, :1])
        # The largest of many covariances needs a wider margin than a single one.
        margin = math.sqrt(Z95**2 + 2 * math.log(values.size))
        covariances = np.abs(values - values[:1] * values[:, :1]) - margin * errors
        return bounds.create_constant(max(float(covariances.max()), 0.0) ** 2 / (2 * math.log(2)))
