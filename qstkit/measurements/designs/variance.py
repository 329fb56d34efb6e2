"""The predicted variance of a direct fidelity estimate."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class FidelityVariance:
    """The terms of ``between/settings + within/(settings·shots) + calibration/calibration_shots``.

    Attributes:
        between: From the differences between the drawn Paulis.
        within: From shot noise, with the amplification by the readout correction.
        calibration: From the calibration, whose shots prepare each qubit as 0 and 1 equally often.
        exhaustive_count: The number of settings that measure every term, so that `between`
            vanishes; infinite if there is none.
    """

    between: float
    within: float
    calibration: float
    exhaustive_count: float = math.inf

    def compute_variance(self, setting_count: int, shots: int, calibration_shots: float) -> float:
        """Return the predicted variance.

        Args:
            setting_count: The rows of the design.
            shots: The shots of each row.
            calibration_shots: The shots of all calibration circuits; 0 without a calibration.

        Returns:
            The sum of the three terms.
        """
        between = self.between * max(0.0, 1 - setting_count / self.exhaustive_count)
        calibration = self.calibration / calibration_shots if calibration_shots else 0.0
        return (between + self.within / shots) / setting_count + calibration


def predict_pauli_spread(n: int, fidelity: float) -> float:
    """Return the variance of ``⟨P⟩/value`` over the drawn Paulis.

    It is the sum of the squared probabilities of the errors. The infidelity is taken to come from
    ``n`` errors of equal probability, but from no fewer than 4 and no more than 25.
    """
    return (1 - fidelity) ** 2 / min(max(n, 4), 25)


def predict_calibration_term(
    errors: NDArray[np.float64], support: NDArray[np.float64], polarization: NDArray[np.float64]
) -> float:
    """Return `FidelityVariance.calibration` at fidelity 1. All arguments have shape (n,).

    Args:
        errors: The mean readout error of each qubit.
        support: The probability that a drawn Pauli acts on the qubit.
        polarization: The squared length of its Bloch vector in the target.
    """
    return float((4 * support**2 + polarization) @ (errors * (1 - errors) / (1 - 2 * errors) ** 2))


def list_single_qubit_paulis(n: int) -> NDArray[np.uint8]:
    """Return the codes of X, Z and Y on each qubit in turn, shape (3n, n)."""
    return np.kron(np.eye(n, dtype=np.uint8), [[1], [2], [3]]).astype(np.uint8)


def fill_identities(codes: NDArray[np.uint8], rng: np.random.Generator) -> NDArray[np.uint8]:
    """Return ``codes`` with each I replaced by a uniformly random letter."""
    return np.where(codes, codes, rng.integers(1, 4, codes.shape, np.uint8))
