"""The fit of one branch of a tomography experiment, however few shots it has."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qstkit import circuits
from qstkit.analysis import Reconstruction
from qstkit.circuits.targets import Target
from qstkit.data import Counts
from qstkit.data.display import format_count
from qstkit.estimation import Estimate
from qstkit.formats.experiment_data.shots import Branch
from qstkit.likelihoods import create_likelihood
from qstkit.solvers import MaximumLikelihood
from qstkit.states import LowRankState

# From N shots a pure fit has an infidelity of about d/N, so this many for each dimension give 4%.
MIN_GOOD_SHOTS_PER_DIMENSION = 25
# With fewer, and a setting without shots, the cross-validation folds behind an interval are nearly
# empty. `test_intervals_of_rare_outcomes_cover_the_truth` checks the coverage on both sides.
_MIN_INTERVAL_SHOTS_PER_DIMENSION = 5


@dataclass(frozen=True)
class BranchFit:
    """A branch and its state.

    Attributes:
        branch: The shots and their condition.
        reconstruction: The fit, or None if the branch has no shots; its state is then I/d.
        underdetermined_reason: Why the shots do not determine the state, or None if they do.
    """

    branch: Branch
    reconstruction: Reconstruction | None
    underdetermined_reason: str | None = None

    @property
    def shot_count(self) -> float:
        """The number of shots that meet the condition."""
        return 0.0 if self.branch.counts is None else float(self.branch.counts.shots.sum())

    @property
    def has_enough_shots(self) -> bool:
        """Whether the branch has enough shots for the quality ``"good"``."""
        return self.shot_count >= MIN_GOOD_SHOTS_PER_DIMENSION * 2**self.branch.qubit_count

    @property
    def quality(self) -> str:
        """``"good"`` for a determined, converged fit that explains enough shots, else ``"bad"``."""
        fit = self.reconstruction
        if fit is None or self.underdetermined_reason or not self.has_enough_shots:
            return "bad"
        return "good" if fit.converged and fit.goodness.ok else "bad"

    def build_density_matrix(self) -> NDArray[np.complex128]:
        """Return the state, of shape (d, d) and trace 1."""
        if self.reconstruction is None:
            d = 2**self.branch.qubit_count
            return np.eye(d, dtype=complex) / d
        return self.reconstruction.density_matrix()

    def compute_eigenvalues(self) -> NDArray[np.float64]:
        """Return all d eigenvalues of the state, in descending order."""
        fit, d = self.reconstruction, 2**self.branch.qubit_count
        if fit is None:
            return np.full(d, 1 / d)
        return np.append(fit.eigenvalues(), np.full(d - fit.rank, fit.floor / d))

    def compute_fitted_fidelity(self, target: Target) -> float:
        """Return the fidelity of the state to ``target``."""
        if self.reconstruction is not None:
            return self.reconstruction.fitted_fidelity(target)
        factor = circuits.convert_to_factor(target, self.branch.qubit_count)
        white_noise = LowRankState(np.zeros((len(factor), 1), complex), 1.0)
        return white_noise.compute_fidelity(LowRankState(factor, 0.0))

    def estimate_fidelity(self, target: Target) -> Estimate:
        """Estimate the prepared state's fidelity; the interval is [0, 1] if the shots give none."""
        fit, counts = self.reconstruction, self.branch.counts
        if fit is not None and counts is not None and not self.underdetermined_reason:
            if counts.complete or self.shot_count >= _MIN_INTERVAL_SHOTS_PER_DIMENSION * 2**fit.n:
                return fit.fidelity(target)
        value = float(np.clip(self.compute_fitted_fidelity(target), 0, 1))
        return Estimate(value, low=0.0, high=1.0, error=0.5)

    def build_metadata(self) -> dict[str, Any]:
        """Return the diagnostics of the fit as JSON values."""
        if not self.branch.qubit_count:
            return {"notes": ["Every qubit is a condition, so only the probability remains."]}
        if (fit := self.reconstruction) is None:
            return {"notes": ["This outcome never occurred, so its state is maximally mixed."]}
        goodness, notes = str(fit.goodness), list(fit.notes)
        if self.underdetermined_reason:
            notes.append(f"The state is one of several: {self.underdetermined_reason}.")
        if not self.has_enough_shots:
            shots = format_count(round(self.shot_count), "shot")
            minimum = MIN_GOOD_SHOTS_PER_DIMENSION * 2**fit.n
            notes.append(f"The state rests on {shots}; the quality 'good' needs {minimum:,}.")
            goodness = f"not tested: only {shots}" if fit.goodness.ok else goodness
        return {
            "solver": fit.solver,
            "rank": fit.rank,
            "converged": bool(fit.converged),
            "goodness": goodness,
            "data": fit.data.describe(),
            "notes": notes,
        }


def fit_underdetermined_counts(counts: Counts, seed: int) -> Reconstruction:
    """Return one of the maximum-likelihood states, without the identifiability check."""
    start_time = time.perf_counter()
    likelihood, solver = create_likelihood(counts), MaximumLikelihood()
    solution = solver.solve(likelihood, np.random.default_rng(seed))
    return Reconstruction(likelihood, solution, solver.name, time.perf_counter() - start_time, seed)
