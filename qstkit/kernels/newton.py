"""Newton's method for the likelihood of small complete counts, for many datasets at once.

Up to three qubits a few second-order steps beat L-BFGS. The loss is Poisson's, whose optimum has
trace 1 without a constraint, because the effects of a setting sum to the identity.
"""

import numpy as np

from qstkit.kernels.count_batch import (
    MAX_STEPS,
    MIN_DAMPING,
    RETRY_DAMPING,
    TINY,
    TOLERANCE,
    Complex,
    CountBatch,
    NewtonFit,
    Real,
    unpack_factors,
)

# As a fraction of the shots; it removes the directions that leave the state unchanged.
_SMOOTHER_DAMPING = 1e-9


def diagonalize_linear_fit(data: CountBatch, probabilities: Real) -> tuple[Real, Complex]:
    """Fit linearly, with weights for the noise that ``probabilities``, shape (B, K), give.

    Returns:
        The eigenvalues, descending, shape (B, d), and the eigenvectors as columns, shape (B, d, d).
    """
    d = data.effects.shape[-1]
    # The sum of the real and the imaginary part is an isometry on Hermitian matrices.
    design = (data.effects.real + data.effects.imag).reshape(len(data.effects), -1, d * d)
    weighted = design.mT / (probabilities + 0.5 / data.shots)[:, None]
    normal = (weighted * data.shots[:, None]) @ design
    matrix = np.linalg.solve(normal, weighted @ data.counts[..., None]).reshape(-1, d, d)
    values, vectors = np.linalg.eigh(matrix * (0.5 + 0.5j) + matrix.mT * (0.5 - 0.5j))
    return values[:, ::-1], vectors[..., ::-1]


def _evaluate_points(data: CountBatch, traces: Real, points: Real) -> tuple[Real, Real, Real]:
    """Return half the Jacobian of the probabilities, the probabilities and the loss."""
    products = data.apply_effects(unpack_factors(points, data.effects.shape[-1]))
    flat = products.reshape(*data.counts.shape, -1).view(float)
    jacobian = np.concatenate([flat, traces * points[:, None, -1:]], axis=2)
    probabilities = np.maximum(np.matvec(jacobian, points), TINY)
    return jacobian, probabilities, data.compute_loss(probabilities)


def _compute_information(data: CountBatch, jacobian: Real, probabilities: Real) -> Real:
    return (jacobian.mT * (2 * data.counts / probabilities**2)[:, None]) @ jacobian


def _build_newton_system(
    data: CountBatch, jacobian: Real, probabilities: Real
) -> tuple[Real, Real]:
    """Return half the gradient and half the Hessian, without its negative curvature."""
    batch_size, count, size = jacobian.shape
    d, ratios = data.effects.shape[-1], data.counts / probabilities
    derivatives = data.shots - ratios
    hessian = _compute_information(data, jacobian, probabilities)
    flat = derivatives[:, None] @ data.effects.reshape(-1, count, d * d).view(float)
    values, vectors = np.linalg.eigh(flat.view(complex).reshape(-1, d, d))
    curvature = (vectors * np.maximum(values, 0)[:, None]) @ vectors.conj().mT
    # A complex matrix acts on interleaved real and imaginary parts through these 2×2 blocks.
    blocks = (curvature.conj()[:, :, None] * np.array([[1], [1j]])).view(float)
    blocks = blocks.reshape(batch_size, d, 2, d, 2)
    by_column = hessian[:, :-1, :-1].reshape(batch_size, d, -1, 2, d, size // (2 * d), 2)
    np.einsum("birsjrt->rbisjt", by_column)[...] += blocks
    hessian[:, -1, -1] += np.maximum(values.sum(axis=1), 0) / d
    return np.vecmat(derivatives, jacobian), hessian


def _compute_floor_probabilities(data: CountBatch) -> Real:
    return np.einsum("bkii->bk", data.effects).real[..., None] / data.effects.shape[-1]


def count_effective_parameters(data: CountBatch, points: Real) -> Real:
    """Return how far each fit's mean deviance is below that of the true state, shape (B,).

    Near its optimum a fit is a linear smoother S of the counts, which removes ``2 tr S − tr S²``
    degrees of freedom. That is less than its parameter count where positivity constrains it. The
    trace is fixed by the shots, and is not counted.
    """
    jacobian, probabilities, _ = _evaluate_points(data, _compute_floor_probabilities(data), points)
    hessian = _build_newton_system(data, jacobian, probabilities)[1]
    hessian += _SMOOTHER_DAMPING * data.counts.sum(axis=1)[:, None, None] * np.eye(points.shape[1])
    smoother = np.linalg.solve(hessian, _compute_information(data, jacobian, probabilities))
    return 2 * np.linalg.trace(smoother) - (smoother * smoother.mT).sum(axis=(1, 2)) - 1


def restore_fit(data: CountBatch, points: Real, history: Real) -> NewtonFit:
    """Return the fit of one dataset that ended at ``points``."""
    _, probabilities, losses = _evaluate_points(data, _compute_floor_probabilities(data), points)
    return NewtonFit(points, probabilities, history[None], np.array([len(history)]), losses)


def minimize_deviance(data: CountBatch, points: Real) -> NewtonFit:
    """Maximize each dataset's likelihood from its point, with Levenberg–Marquardt damping."""
    index, traces = np.arange(len(points)), _compute_floor_probabilities(data)
    totals, identity = data.counts.sum(axis=1), np.eye(points.shape[1])
    damping = MIN_DAMPING * totals
    jacobian, probabilities, losses = _evaluate_points(data, traces, points)
    histories, step_counts = np.empty((len(points), MAX_STEPS)), np.zeros_like(index)
    fit = NewtonFit(points.copy(), probabilities.copy(), histories, step_counts, losses.copy())
    for step in range(MAX_STEPS):
        gradient, hessian = _build_newton_system(data, jacobian, probabilities)
        hessian += damping[:, None, None] * identity
        steps = np.linalg.solve(hessian, gradient[..., None])[..., 0]
        trial = points - steps
        results = trial, *_evaluate_points(data, traces, trial)
        if (is_rejected := results[-1] > losses).any():
            for new, old in zip(results, (points, jacobian, probabilities, losses), strict=True):
                new[is_rejected] = old[is_rejected]
            damping = np.where(is_rejected, 40 * damping + 4 * RETRY_DAMPING * totals, damping)
        points, jacobian, probabilities, losses = results
        damping = np.maximum(damping / 4, MIN_DAMPING * totals)
        histories[index, step], step_counts[index] = losses, step + 1
        is_active = np.vecdot(gradient, steps) > TOLERANCE + 1e-14 * totals
        if step + 1 == MAX_STEPS or not is_active.all():
            fit.points[index], fit.probabilities[index] = points, probabilities
            fit.losses[index] = losses
            if not is_active.any():
                break
            data, traces = data.take(is_active), traces if len(traces) == 1 else traces[is_active]
            arrays = index, totals, damping, points, jacobian, probabilities, losses
            index, totals, damping, points, jacobian, probabilities, losses = (
                array[is_active] for array in arrays
            )
    return fit
