"""The single-qubit rotations that bring a pure target closest to a state."""

import numpy as np
from numpy.typing import NDArray

from qstkit.states import LowRankState

type Vector = NDArray[np.complex128]

# A unit quaternion's combination of I, −iX, −iY and −iZ is a rotation.
_QUATERNION_BASIS = np.array(
    [[[1, 0], [0, 1]], [[0, -1j], [-1j, 0]], [[0, -1], [1, 0]], [[-1j, 0], [0, 1j]]]
)
_MAX_SWEEPS, _MIN_SWEEP_GAIN = 50, 1e-6
# Of equally good rotations, this prefers the smallest.
_IDENTITY_BONUS = np.diag([1e-9, 0, 0, 0])


def optimize_local_rotations(state: LowRankState, target: Vector) -> tuple[Vector, Vector]:
    """Maximize ``⟨ψ|V†ρV|ψ⟩`` over products V of single-qubit rotations, one qubit at a time.

    Qubits go in descending order of their gain, so an error that one can undo is not spread.

    Args:
        state: ρ.
        target: ψ, shape (d,).

    Returns:
        Vψ, and each qubit's rotation, shape (n, 2, 2).
    """
    n, adjoint = len(state.dims), state.factor.conj().T
    unitaries = np.tile(_QUATERNION_BASIS[0], (n, 1, 1))
    gains = [_rotate_qubit(adjoint, target, qubit)[0] for qubit in range(n)]
    for _ in range(_MAX_SWEEPS):
        total_gain = 0.0
        for qubit in np.argsort(-np.round(gains, 9), kind="stable"):
            gain, unitary, target = _rotate_qubit(adjoint, target, int(qubit))
            unitaries[qubit], total_gain = unitary @ unitaries[qubit], total_gain + gain
        if total_gain < _MIN_SWEEP_GAIN:
            break
    return target, unitaries


def _apply_basis(vector: Vector, qubit: int) -> Vector:
    """Return each element of the quaternion basis applied to ``qubit``, shape (4, d)."""
    pairs = vector.reshape(-1, 2, 2**qubit).swapaxes(0, 1)
    products = (_QUATERNION_BASIS.reshape(8, 2) @ pairs.reshape(2, -1)).reshape(4, *pairs.shape)
    return products.swapaxes(1, 2).reshape(4, -1)


def _rotate_qubit(adjoint: Vector, vector: Vector, qubit: int) -> tuple[float, Vector, Vector]:
    """Return the gain of the best rotation of ``qubit``, that rotation, and the rotated vector."""
    candidates = _apply_basis(vector, qubit)
    inner = adjoint @ candidates.T
    form = (inner.conj().T @ inner).real + _IDENTITY_BONUS
    values, vectors = np.linalg.eigh(form)
    quaternion = vectors[:, -1]
    unitary: Vector = (quaternion @ _QUATERNION_BASIS.reshape(4, 4)).reshape(2, 2)
    return float(values[-1] - form[0, 0]), unitary, quaternion @ candidates


def convert_to_rotation_vectors(unitaries: Vector) -> NDArray[np.float64]:
    """Return θ, shape (n, 3), with ``unitary = ±exp(−i θ·σ/2)`` and ``|θ| ≤ π``."""
    quaternions = np.einsum("kij,nij->nk", _QUATERNION_BASIS.conj(), unitaries).real / 2
    quaternions *= np.where(quaternions[:, :1] < 0, -1, 1)
    half_angles = np.arccos(quaternions[:, :1].clip(max=1))
    return 2 * quaternions[:, 1:] / np.sinc(half_angles / np.pi)


def compute_qubit_error_weights(state: LowRankState, target: Vector) -> NDArray[np.float64]:
    """Return, for each qubit, the weight of ``state`` on that qubit's errors of ``target``."""
    weights = []
    for qubit in range(len(state.dims)):
        errors = _apply_basis(target, qubit)[1:]
        errors -= np.outer(errors @ target.conj(), target)
        values, vectors = np.linalg.eigh(errors.conj() @ errors.T)
        basis = errors.T @ (vectors[:, values > 1e-6] / np.sqrt(values[values > 1e-6]))
        weight = np.linalg.norm(state.factor.conj().T @ basis) ** 2
        weights.append(weight + state.floor * basis.shape[1] / state.d)
    return np.array(weights)
