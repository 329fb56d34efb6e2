"""The maximum-likelihood solver, and the default that builds on it."""

from dataclasses import dataclass, replace

import numpy as np

from qstkit.likelihoods import FactorLikelihood
from qstkit.solvers.initialization import resize_rank
from qstkit.solvers.linear_inversion import LinearInversion
from qstkit.solvers.local_errors import fit_local_errors
from qstkit.solvers.low_rank_solver import LowRankSolver
from qstkit.solvers.mifgd import compute_warm_start
from qstkit.solvers.optimization import FINE, MEDIUM, ROUGH, maximize_likelihood
from qstkit.solvers.rank_selection import EMPTY_COLUMN_WEIGHT, select_rank
from qstkit.solvers.small_systems import fit_small_system
from qstkit.solvers.solution import LowRankSolution
from qstkit.states import LowRankState
from qstkit.validation import validate_fields

_MAX_INVERSION_DIMENSION = 256
# Above this many data values times columns, the default's last fit has the medium tolerance.
_MAX_FINE_WORKLOAD = 2**18


@dataclass(frozen=True)
class MaximumLikelihood(LowRankSolver):
    """The most likely state ``UU† + floor·I/d``, by L-BFGS from MiFGD's fit.

    Counts are multinomial, with any readout calibration inside the likelihood; Pauli values are
    Gaussian; single projectors are Poisson with a fitted rate. With S settings, a step costs the
    smaller of O(S·n·2ⁿ·rank) and O(6ⁿ + 4ⁿ·rank), and few settings never form a d×d matrix.

    Attributes:
        rank: The number of columns of U; None selects it from the data.
        max_iterations: The maximum number of iterations of the final fit.
        tolerance: Stop when an iteration gains less than this in log-likelihood for each
            parameter. Fitting shot noise gains about ½.
    """

    name = "maximum likelihood"

    rank: int | None = None
    max_iterations: int = 2000
    tolerance: float = FINE

    def __post_init__(self) -> None:
        validate_fields(
            self, optional=["rank"], rank="count", max_iterations="count", tolerance="non-negative"
        )

    def solve(
        self,
        likelihood: FactorLikelihood,
        rng: np.random.Generator,
        start: LowRankState | None = None,
    ) -> LowRankSolution:
        """Fit the data, from ``start`` if one is given."""
        start = start or _compute_start(likelihood, self.rank, rng)
        if self.rank is not None:
            return maximize_likelihood(likelihood, start, self.tolerance, steps=self.max_iterations)
        start = select_rank(likelihood, resize_rank(start, 1, rng)).state
        fit = maximize_likelihood(likelihood, start, self.tolerance, steps=self.max_iterations)
        state = fit.state.shrink_eigenvalues(EMPTY_COLUMN_WEIGHT)
        note = f"Rank {state.rank} was selected from the data."
        return replace(fit, state=state, notes=(note,), reference=state)


def _compute_start(
    likelihood: FactorLikelihood, rank: int | None, rng: np.random.Generator
) -> LowRankState:
    # Far from the optimum, a likelihood without a floor is ill-conditioned.
    return compute_warm_start(likelihood, rank or 1, rng).with_floor(0.02)


@dataclass(frozen=True)
class Auto(LowRankSolver):
    """The default: start from MiFGD's fit, select the rank, then maximize the likelihood.

    Held-out shots select how far small eigenvalues are shrunk, and how much of a fit within the
    span of single-qubit errors is mixed in. `qstkit.reconstruct` then sets the dominant eigenvalues
    to their linear estimates, since a truncated likelihood fit overestimates them.

    Complete counts of up to three qubits are fitted by Newton's method from a linear fit instead,
    and their rank is selected by its gain in likelihood.

    A complete set of Pauli values with no stated noise is kept as it is if it is a valid state,
    since the data then give no evidence of noise.

    Attributes:
        rank: A rank to use instead of the one that the data support.
    """

    name = "MiFGD, then maximum likelihood"
    calibrates_eigenvalues = True

    rank: int | None = None

    def __post_init__(self) -> None:
        validate_fields(self, optional=["rank"], rank="count")

    def describe_method(self, likelihood: FactorLikelihood) -> str:
        """See `Solver`."""
        is_newton = self.rank is None and likelihood.is_small_system
        return "maximum likelihood by Newton's method" if is_newton else self.name

    def solve(
        self,
        likelihood: FactorLikelihood,
        rng: np.random.Generator,
        start: LowRankState | None = None,
    ) -> LowRankSolution:
        """Fit the data, from ``start`` if one is given."""
        is_noise_free = (
            likelihood.complete
            and not likelihood.noise_known
            and likelihood.d <= _MAX_INVERSION_DIMENSION
        )
        if is_noise_free and likelihood.is_invertible and self.rank is None:
            fit = LinearInversion().solve(likelihood, rng)
            if fit.state.floor > 1e-9:
                return replace(fit, notes=("The values are a valid state without a fit.",))
        if self.rank is not None:
            return MaximumLikelihood(self.rank).solve(likelihood, rng, start)
        if start is None and likelihood.is_small_system:
            return fit_small_system(likelihood)
        start = resize_rank(start or _compute_start(likelihood, 1, rng), 1, rng)
        selection = select_rank(likelihood, start, local_errors=True)
        # Columns that are shrunk or mixed down afterwards need not converge as far.
        regularized = selection.threshold or selection.local_fit
        is_slow = (
            selection.state.rank > 2 and selection.state.rank * likelihood.size > _MAX_FINE_WORKLOAD
        )
        tolerance = ROUGH if regularized else MEDIUM if is_slow else FINE
        fit = maximize_likelihood(likelihood, selection.state, tolerance)
        state = reference = fit.state.shrink_eigenvalues(
            max(selection.threshold, EMPTY_COLUMN_WEIGHT)
        )
        notes = []
        if selection.local_fit is not None:
            local_fit = fit_local_errors(likelihood, reference, selection.local_fit)
            weights = [selection.local_weight, 1 - selection.local_weight]
            mixture = LowRankState.from_mixture([local_fit, reference], weights).compress_columns()
            state = mixture.shrink_eigenvalues(EMPTY_COLUMN_WEIGHT)
            notes.append("The fit includes single-qubit errors of the leading eigenvector.")
        elif selection.threshold:
            notes.append("Its small eigenvalues were regularized by cross-validation.")
        note = " ".join([f"Rank {state.rank} was selected from the data.", *notes])
        return replace(fit, state=state, notes=(note,), reference=reference)
