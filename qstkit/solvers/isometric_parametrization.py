"""Coordinates in which every point is a positive tensor network of trace 1."""

from __future__ import annotations

import numpy as np

from qstkit.kernels import Array, to_host
from qstkit.kernels.chain.train import PullBack, compute_train, orthonormalize_rows, stack_tensors
from qstkit.likelihoods import Likelihood
from qstkit.solvers.parametrization import Objective, Parametrization, create_parametrization
from qstkit.states import TensorNetworkState
from qstkit.states.tensor_algebra import Tensor
from qstkit.states.tensor_contractions import compute_left_environments

# These gave the fewest steps over noisy shallow circuits, W states and Ising quenches.
_BOND_DAMPING, _KRAUS_DAMPING = 0.01, 0.03


def diagonalize_gauge(state: TensorNetworkState) -> list[Tensor]:
    """Return the tensors with diagonal density matrices on the bonds and the Kraus indices.

    The weights descend along each index.
    """
    environments = compute_left_environments(state.tensors)
    weights, bases = zip(*(np.linalg.eigh(-matrix) for matrix in environments), strict=True)
    tensors = []
    for site, tensor in enumerate(state.tensors):
        left, _, kraus, right = tensor.shape
        tensor = (bases[site].T @ tensor.reshape(left, -1)).reshape(-1, right)
        columns = (tensor @ bases[site + 1].conj()).reshape(left, 2, kraus, right).swapaxes(2, 3)
        weighted = (columns * np.abs(weights[site])[:, None, None, None] ** 0.5).reshape(-1, kraus)
        tensors.append((columns @ np.linalg.eigh(-weighted.conj().T @ weighted)[1]).swapaxes(2, 3))
    return tensors


class IsometricParametrization(Parametrization[TensorNetworkState, Array]):
    """Each tensor is ``C⁻¹X``, where C is the Cholesky factor of the Gram matrix of X's rows.

    The curvature along an entry of X is about the weight of its left bond index times that of its
    Kraus index, so the coordinates are scaled by the inverse square root of that product.
    """

    def __init__(self, start: TensorNetworkState, likelihood: Likelihood) -> None:
        context, tensors = likelihood.context, diagonalize_gauge(start)
        self._shapes, self._chain = [tensor.shape for tensor in tensors], start.chain
        stack = stack_tensors(tensors)
        mask = stack_tensors([np.ones(shape, complex) for shape in self._shapes]).real
        n, bond = stack.shape[:2]
        context.check_gpu_memory(200 * n * bond**4, f"a tensor network of bond dimension {bond}")
        bond_weights = np.zeros((n, bond))
        for row, matrix in zip(bond_weights, compute_left_environments(tensors), strict=False):
            row[: len(matrix)] = matrix.diagonal().real
        kraus_weights = np.einsum("jl,jlskr->jk", bond_weights, np.abs(stack) ** 2)
        curvatures = (bond_weights + _BOND_DAMPING)[:, :, None, None, None] * (
            kraus_weights + _KRAUS_DAMPING
        )[:, None, None, :, None]
        self._start = context.as_factor(stack.reshape(n, bond, -1))
        self._scales = context.as_real((mask * curvatures**-0.5).reshape(n, bond, -1))
        self._padding = context.as_real(np.eye(bond) * (1 - mask[:, :, 0, 0, :1]))
        self._triangle = context.as_real(np.tri(bond) - np.eye(bond) / 2)
        self._stack_shape = stack.shape
        self.initial_point = context.xp.zeros_like(self._start)

    def _compute_tensors(self, x: Array) -> tuple[Array, PullBack]:
        rows = self._start + self._scales * x
        isometries, pull_back = orthonormalize_rows(rows, self._padding, self._triangle)
        return isometries.reshape(self._stack_shape), pull_back

    def to_state(self, x: Array) -> TensorNetworkState:
        """See `Parametrization`."""
        rows = to_host(self._start + self._scales * x).astype(complex)
        stack = orthonormalize_rows(rows, to_host(self._padding), to_host(self._triangle))[0]
        tensors = zip(stack.reshape(self._stack_shape), self._shapes, strict=True)
        return TensorNetworkState([t[:a, :, :k, :b] for t, (a, _, k, b) in tensors], self._chain)

    def pull_back(self, objective: Objective[Array], x: Array) -> tuple[float, Array]:
        """See `Parametrization`."""
        try:
            tensors, pull_back_rows = self._compute_tensors(x)
        except np.linalg.LinAlgError:  # a long trial step made two rows parallel
            return np.inf, x
        train, pull_back_tensors = compute_train(tensors)
        loss, gradient = objective(train)
        return loss, self._scales * pull_back_rows(pull_back_tensors(gradient).reshape(x.shape))


create_parametrization.register(TensorNetworkState, IsometricParametrization)
