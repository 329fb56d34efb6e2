"""Generalized linear models, and their exact implicit steps.

The rows stay in their own library. A minibatch's predictors and targets are float64 NumPy arrays.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace, is_array_api_obj
from scipy.special import expit, wrightomega

from .arrays import Array, from_host, to_host
from .checks import (
    validate_choice,
)

_MAX_ITERATIONS = 200


def _solve_linear_step(z: np.ndarray, b: np.ndarray, q: np.ndarray, step: float) -> np.ndarray:
    return step * (b - z) / (1 + step * q)


def _solve_poisson_step(z: np.ndarray, b: np.ndarray, q: np.ndarray, step: float) -> np.ndarray:
    shift = np.log(step * q) + z
    w = wrightomega(shift + step * q * b)
    # Since w + log w is the argument, the forms are equal. The second cancels when w is large.
    return np.where(w > 1, (np.log(np.maximum(w, 1)) - shift) / q, step * b - w / q)


def _solve_logistic_step(z: np.ndarray, b: np.ndarray, q: np.ndarray, step: float) -> np.ndarray:
    """Newton's method, with bisection when a step leaves the bracket or fails to halve."""
    explicit = step * (b - expit(z))
    low, high = np.minimum(explicit, 0), np.maximum(explicit, 0)
    root, last_update = np.zeros_like(z), np.full_like(z, np.inf)
    for _ in range(_MAX_ITERATIONS):
        mean = expit(z + q * root)
        residual = root - step * (b - mean)
        low, high = np.where(residual < 0, root, low), np.where(residual > 0, root, high)
        update = -residual / (1 + step * q * mean * (1 - mean))
        converged = ~(q * abs(update) > 1e-7)  # The remaining error is quadratic in this.
        if converged.all():
            return root + update
        accepted = (
            (low <= root + update) & (root + update <= high) & (2 * abs(update) <= last_update)
        )
        update = np.where(accepted | converged, update, (low + high) / 2 - root)
        root, last_update = root + update, abs(update)
    return root


class _Family(NamedTuple):
    loss: Callable[[np.ndarray, np.ndarray], np.ndarray]
    mean: Callable[[np.ndarray], np.ndarray]
    curvature: Callable[[np.ndarray], np.ndarray]  # As a function of the mean.
    root: Callable[[np.ndarray, np.ndarray, np.ndarray, float], np.ndarray]


_FAMILIES = {
    "linear": _Family(
        lambda z, b: abs(z - b) ** 2 / 2, lambda z: z, np.ones_like, _solve_linear_step
    ),
    "poisson": _Family(lambda z, b: np.exp(z) - b * z, np.exp, lambda m: m, _solve_poisson_step),
    "logistic": _Family(
        lambda z, b: np.logaddexp(0, z) - b * z, expit, lambda m: m * (1 - m), _solve_logistic_step
    ),
}


class GLM:
    """A `Problem`: regression of ``targets`` on ``z = features @ x``, as a mean over the rows.

    Args:
        features: Of shape (n, p), in the library of x, which has shape (p,).
        targets: Of shape (n,).
        family: "linear", with loss ``|z − b|²/2`` for a target b, real or complex; "poisson", with
            ``exp(z) − bz`` and b ≥ 0; or "logistic", with ``log(1 + exp(z)) − bz`` and b in [0, 1].

    Raises:
        ValueError: If the shapes disagree, a value is not finite, ``family`` is unknown, or the
            data are outside its domain.
    """

    def __init__(self, features: Array, targets: Array, family: str = "linear") -> None:
        validate_choice("family", family, _FAMILIES)
        features = features if is_array_api_obj(features) else np.asarray(features)
        targets = _to_host_double(targets)
        if features.ndim != 2 or targets.shape != features.shape[:1] or 0 in features.shape:
            raise ValueError(
                "features and targets must have shapes (n, p) and (n,) with n and p at least 1, "
                f"got {tuple(features.shape)} and {targets.shape}"
            )
        xp = array_namespace(features)
        if not (xp.all(xp.isfinite(features)) and np.isfinite(targets).all()):
            raise ValueError("features and targets must be finite, but they hold NaN or infinity")
        self._is_complex = xp.isdtype(features.dtype, "complex floating") or np.iscomplexobj(
            targets
        )
        if family != "linear":
            if self._is_complex:
                raise ValueError(f"a {family} model must be real, got complex data")
            if targets.min() < 0 or (family == "logistic" and targets.max() > 1):
                rule = "from 0 to 1" if family == "logistic" else "at least 0"
                raise ValueError(
                    f"{family} targets must be {rule}, got {targets.min():g} to {targets.max():g}"
                )
        self.features, self.targets, self.family = features, targets, family
        self.size = len(targets)
        self._xp = xp
        self._validated_format: object = None

    def _select_rows(self, x: Array, indices: np.ndarray) -> tuple[Array, np.ndarray, np.ndarray]:
        """Return a minibatch's rows in the dtype of x, their predictors z, and their targets."""
        xp, feature_count = self._xp, self.features.shape[1]
        if (x.shape, x.dtype) != self._validated_format:
            if x.shape != (feature_count,):
                raise ValueError(f"x0 must have shape {(feature_count,)}, got {tuple(x.shape)}")
            is_complex = array_namespace(x, self.features).isdtype(x.dtype, "complex floating")
            if is_complex != self._is_complex and (self._is_complex or self.family != "linear"):
                raise ValueError(f"x0 must be {'real' if is_complex else 'complex'}, got {x.dtype}")
            self._validated_format = x.shape, x.dtype
        is_full_batch = len(indices) == self.size and (np.diff(indices) == 1).all()
        rows = self.features if is_full_batch else self.features[indices]
        rows = rows if rows.dtype == x.dtype else xp.astype(rows, x.dtype)
        return rows, _to_host_double(rows @ x), self.targets[indices]

    def evaluate_batch(self, x: Array, indices: np.ndarray) -> tuple[float, Array]:
        """Return the mean loss and gradient of some rows; see `Problem.evaluate_batch`."""
        family = _FAMILIES[self.family]
        rows, z, b = self._select_rows(x, indices)
        return family.loss(z, b).sum() / len(b), _compute_weighted_mean(rows, family.mean(z) - b)

    def compute_implicit_update(
        self, y: Array, indices: np.ndarray, step: float, joint: bool
    ) -> tuple[float, Array]:
        """Solve an implicit gradient step exactly, for `SPPAM`.

        Args:
            y: The point to step from, of shape (p,).
            indices: The rows of the minibatch, of shape (batch_size,).
            step: The step size η.
            joint: Step to the proximal point of the rows' mean loss. Otherwise average each row's
                own update ξa, where ``ξ = η(b − h(z + ‖a‖²ξ))`` and h is the mean function.

        Returns:
            The rows' mean loss at ``y``, and the update to add to ``y``, of shape (p,).

        Raises:
            ValueError: If the shape or dtype of ``y`` does not match the data.
        """
        family = _FAMILIES[self.family]
        rows, z, b = self._select_rows(y, indices)
        # An implicit step recovers from a point where the Poisson loss overflows.
        loss = min(family.loss(z, b).sum() / len(b), 1e300)
        if joint and len(b) > 1:
            basis, triangle = np.linalg.qr(_to_host_double(rows).conj().T)
            return loss, from_host(basis @ self._solve_joint_step(triangle.conj().T, z, b, step), y)
        q = _to_host_double((rows * rows.conj()).real.sum(1))
        return loss, _compute_weighted_mean(rows, family.root(z, b, q + (q == 0), step))

    def _solve_joint_step(
        self, rows: np.ndarray, z: np.ndarray, b: np.ndarray, step: float
    ) -> np.ndarray:
        """Minimize ``Σ loss(z + rows @ w) + ridge·‖w‖²/2`` over at most min(B, p) coordinates."""
        family, ridge = _FAMILIES[self.family], len(b) / step

        def solve_system(weights: np.ndarray, right_side: np.ndarray) -> np.ndarray:
            hessian = (rows.conj().T * weights) @ rows
            hessian.flat[:: len(right_side) + 1] += ridge + 1e-15 * hessian.trace()
            return np.linalg.solve(hessian, right_side)

        def compute_loss(w: np.ndarray) -> float:
            return family.loss(z + rows @ w, b).sum() + ridge * (w @ w) / 2

        if self.family == "linear":
            return solve_system(np.ones(len(b)), rows.conj().T @ (b - z))
        w = np.zeros(rows.shape[1])
        if self.family == "poisson":  # At large z, a Newton step decreases z by only 1.
            w = min(
                solve_system(b + 1, rows.T @ ((b + 1) * (np.log(b + 1) - z))), w, key=compute_loss
            )
        current_loss = compute_loss(w)
        for _ in range(_MAX_ITERATIONS):
            mean = family.mean(z + rows @ w)
            gradient = rows.T @ (mean - b) + ridge * w
            update = -solve_system(family.curvature(mean), gradient)
            if not abs(rows @ update).max() > 1e-7:  # The remaining error is quadratic in this.
                return w + update
            while abs(rows @ update).max() > 0.5 and not compute_loss(w + update) < current_loss:
                update /= 2  # A shorter update changes the curvature too little to overshoot.
            w = w + update
            current_loss = compute_loss(w)
        return w


def _to_host_double(values: Array) -> np.ndarray:
    values = to_host(values)
    return values.astype(complex if values.dtype.kind == "c" else float, copy=False)


def _compute_weighted_mean(rows: Array, weights: np.ndarray) -> Array:
    return from_host(weights / len(weights), rows) @ rows.conj()
