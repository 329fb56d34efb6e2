"""The search for a second state that incomplete data fit equally well.

An alternative is a state of no higher rank that fits within noise, yet has a fidelity below 0.9 to
the fit because of what was not measured. The search covers the fit's major components. Few
measurements never determine the many low-weight ones that noise adds, and no estimate of a fidelity
or an expectation value depends on them. `tests/solvers/test_identifiability.py` checks the
thresholds against stabilizer groups.
"""

from collections.abc import Iterator

import numpy as np

from qstkit.kernels import Array, to_host
from qstkit.likelihoods import FactorLikelihood
from qstkit.solvers.core.arrays import compute_squared_norm
from qstkit.solvers.initialization import (
    compute_top_eigenpairs,
    resize_rank,
    sample_random_columns,
)
from qstkit.solvers.krylov_operator import create_krylov_operator
from qstkit.solvers.missing_settings import raise_unidentifiable_error
from qstkit.solvers.optimization import MEDIUM, maximize_likelihood
from qstkit.solvers.spectral_bound import compute_spectral_bound
from qstkit.states.low_rank import LowRankState, count_parameters

_MAX_ALTERNATIVE_FIDELITY = 0.9
# The search is penalized above this fidelity, so that it ends well below the one above.
_PENALTY_FIDELITY = 0.8
# The maximum χ² between two alternatives, relative to that of evenly spread measurements, for near
# and for orthogonal states. Few shots alone confuse near states, but rarely orthogonal ones.
_NEAR_SENSITIVITY, _FAR_SENSITIVITY = 0.1, 0.7
# A component is major if it has this weight, or a quarter of the largest.
_MAJOR_WEIGHT = 0.1
# The Lanczos steps for the second eigenvalue of the back-projection.
_GAP_STEPS = 8
_STAGE = "identifiability"


def select_major_components(state: LowRankState) -> LowRankState:
    """Return ``state`` with the weight of its minor columns in the floor."""
    is_major = state.weights >= min(_MAJOR_WEIGHT, state.weights[0] / 4)
    return LowRankState.from_factor(state.factor[:, is_major])


def check_identifiability(
    likelihood: FactorLikelihood, state: LowRankState, rng: np.random.Generator
) -> LowRankState | None:
    """Search for an alternative to ``state``, a fit of incomplete data.

    Returns:
        A clearly better state, if the search shows that the fit was a local minimum.

    Raises:
        UnderdeterminedError: If there is an alternative.
    """
    if likelihood.complete:
        return None
    rank = state.rank
    state = select_major_components(state)
    starts = list(_generate_starts(likelihood, state, rng))
    if not starts:
        return None
    search = _AlternativeSearch(likelihood, state)
    for start in starts:
        candidate, excess = search.run_from(start)
        fidelity = search.state.compute_fidelity(candidate)
        if fidelity >= _MAX_ALTERNATIVE_FIDELITY:
            continue
        if excess < -search.compute_loss_tolerance(fidelity):
            return resize_rank(candidate, rank, rng)
        if excess < search.compute_loss_tolerance(fidelity) and search.is_indistinguishable(
            candidate, fidelity
        ):
            raise_unidentifiable_error(likelihood, search.state, candidate, rng)
    return None


def _generate_starts(
    likelihood: FactorLikelihood, state: LowRankState, rng: np.random.Generator
) -> Iterator[LowRankState]:
    """Yield starts for the search; none if the spectrum rules out an alternative.

    An alternative gives the back-projection Y the same mean as the fit does. If the fit's leading
    vector is nearly an eigenvector of Y, well above the rest, then no distant state can.
    """
    context, d = likelihood.context, likelihood.d
    norm = np.linalg.norm(state.factor[:, 0])
    leading = context.as_factor(
        state.factor[:, :1] / norm if norm else sample_random_columns(d, 1, rng)
    )

    apply_backprojection = create_krylov_operator(likelihood)
    # The bound needs a coupling under gap/6. Sampling alone gives more, but so much data for each
    # parameter leaves only symmetries, and those show in the gap or in the complex conjugate.
    is_oversampled = d >= 256 and likelihood.size >= 16 * count_parameters(d, state.rank)
    conjugate = LowRankState(state.factor.conj(), state.floor)

    def project_out(vectors: Array) -> Array:
        return vectors - leading @ (leading.conj().T @ vectors)

    def apply_deflated(vectors: Array) -> Array:
        return project_out(apply_backprojection(project_out(vectors)))

    def is_isolated(image: Array, second_eigenvalue: float) -> bool:
        value = float(context.xp.vdot(leading, image).real)
        coupling, gap = compute_squared_norm(project_out(image)) ** 0.5, value - second_eigenvalue
        # With a floor, a purer state could match the mean from further away.
        is_nearly_pure = state.rank == 1 and state.floor * value < 0.05 * gap
        return (
            (is_nearly_pure or is_oversampled)
            and gap > 0.3 * value > 0
            and coupling < gap / (1.5 if is_oversampled else 6)
        )

    if is_oversampled:
        bound = compute_spectral_bound(likelihood, leading, float(norm**2), rng, _GAP_STEPS)
        if bound is not None and is_isolated(bound.image, bound.eigenvalue):
            if bound.may_be_conjugation_invariant:
                yield conjugate
            return
    image = apply_backprojection(leading)
    values = compute_top_eigenpairs(likelihood, 1, rng, apply_deflated, _GAP_STEPS)[0]
    if is_isolated(image, values[0]):
        if likelihood.may_be_conjugation_invariant():
            yield conjugate
        return
    others = to_host(
        compute_top_eigenpairs(likelihood, min(3, d - 1), rng, apply_deflated, steps=12)[1]
    )
    count = 3 if is_oversampled else 8
    mixtures = np.hstack([others, others @ sample_random_columns(others.shape[1], 2, rng)])
    columns = mixtures + 0.05 * sample_random_columns(d, mixtures.shape[1], rng)
    columns = np.hstack([columns, sample_random_columns(d, count, rng)])
    for column in columns.T[:count]:
        factor = state.factor + 0.03 * sample_random_columns(d, state.rank, rng)
        factor[:, 0] = column * max(norm, 0.7)
        yield LowRankState.from_factor(factor, max(state.floor, 0.02))
    yield conjugate
    if not is_oversampled:
        for _ in range(2):
            yield LowRankState.from_factor(
                state.factor + 0.5 * sample_random_columns(d, state.rank, rng), state.floor
            )


class _AlternativeSearch:
    """Fits with a penalty on their fidelity to a given state."""

    def __init__(self, likelihood: FactorLikelihood, state: LowRankState) -> None:
        fit = maximize_likelihood(likelihood, state, MEDIUM, stage=_STAGE)
        self.likelihood, self.state, self.loss = likelihood, fit.state, fit.loss
        self.parameter_count = count_parameters(likelihood.d, state.rank)
        self.noise_variance = 1.0
        if not likelihood.noise_known:
            # Without residuals, the standard error of the values is taken as about 0.003.
            self.noise_variance = max(
                2 * fit.loss / max(likelihood.size - self.parameter_count, 1), 1e-5
            )

    def compute_loss_tolerance(self, fidelity: float) -> float:
        """Return the largest loss difference that noise explains between states of ``fidelity``."""
        return self.noise_variance * (3 + 3 * self.parameter_count**0.5 * max(1 - fidelity, 0))

    def run_from(self, start: LowRankState) -> tuple[LowRankState, float]:
        """Return the result of one search, and the amount by which its loss exceeds the fit's."""
        likelihood, context, tolerance = (
            self.likelihood,
            self.likelihood.context,
            self.compute_loss_tolerance(0),
        )
        fitted_factor = context.as_factor(self.state.factor)
        stiffness = (
            2
            * self.compute_loss_tolerance(_MAX_ALTERNATIVE_FIDELITY)
            / (_MAX_ALTERNATIVE_FIDELITY - _PENALTY_FIDELITY) ** 2
        )
        fidelity = 0.0

        def evaluate_penalized(factor: Array, floor: float) -> tuple[float, Array, float]:
            nonlocal fidelity
            loss, gradient, floor_derivative = likelihood.evaluate_negative_log_likelihood(
                factor, floor
            )
            left, values, right = np.linalg.svd(to_host(fitted_factor.conj().T @ factor))
            floor_term = (self.state.floor * (floor + 1e-9)) ** 0.5
            root = float(values.sum()) + floor_term
            fidelity = root**2
            if (violation := fidelity - _PENALTY_FIDELITY) <= 0:
                return loss, gradient, floor_derivative
            penalty_scale = 4 * stiffness * violation * root
            gradient = gradient + penalty_scale * (fitted_factor @ context.as_factor(left @ right))
            return (
                loss + stiffness * violation**2,
                gradient,
                floor_derivative + penalty_scale * floor_term / (2 * floor + 2e-9),
            )

        def should_stop_early(losses: list[float]) -> bool:
            if len(losses) < 8:
                return False
            return (
                fidelity > 0.97
                or losses[-1] - 30 * (losses[-8] - losses[-1]) > self.loss + tolerance
            )

        candidate = maximize_likelihood(
            likelihood,
            start,
            MEDIUM,
            steps=300,
            stage=_STAGE,
            objective=evaluate_penalized,
            should_stop_early=should_stop_early,
        ).state
        return candidate, likelihood.compute_loss(candidate) - self.loss

    def is_indistinguishable(self, other: LowRankState, fidelity: float) -> bool:
        """Return True if the choice of measurements, and not a lack of shots, hides the difference.

        States that predict clearly different data are no alternatives, even if their losses agree.
        """
        likelihood, state = self.likelihood, self.state
        mixture_loss = likelihood.compute_loss(LowRankState.from_mixture([state, other]))
        chi_square = 4 * (self.loss + likelihood.compute_loss(other) - 2 * mixture_loss)
        distance = (
            state.compute_purity() + other.compute_purity() - 2 * state.compute_overlap(other)
        )
        # Two fits of the same data also differ by the noise that each has absorbed.
        overfit_chi_square = self.noise_variance * (8 + 3 * self.parameter_count * (1 - fidelity))
        sensitivity = (
            _NEAR_SENSITIVITY
            + (_FAR_SENSITIVITY - _NEAR_SENSITIVITY)
            * (1 - fidelity / _MAX_ALTERNATIVE_FIDELITY) ** 2
        )
        return chi_square < min(overfit_chi_square, sensitivity * likelihood.information * distance)
