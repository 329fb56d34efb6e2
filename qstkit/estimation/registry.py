"""The `Estimator` for each state model."""

from functools import singledispatch
from typing import cast

from qstkit.estimation.chain.calibration import calibrate_purity
from qstkit.estimation.chain.estimator import ChainEstimator
from qstkit.estimation.context import EstimationContext
from qstkit.estimation.eigenvalues import calibrate_eigenvalues
from qstkit.estimation.estimator import Estimator
from qstkit.estimation.low_rank import LowRankEstimator
from qstkit.estimation.process.estimator import ChannelEstimator, calibrate_channel
from qstkit.estimation.refit import RefitEstimator
from qstkit.likelihoods import ChainLikelihood, FactorLikelihood, Likelihood
from qstkit.likelihoods.chain_loss import ChainTerms
from qstkit.likelihoods.channel import ChannelLikelihood
from qstkit.solvers.solution import LowRankSolution, Solution
from qstkit.states import ChannelState, LowRankState, StateModel, TensorNetworkState


@singledispatch
def create_estimator(state: StateModel, likelihood: Likelihood, solution: Solution) -> Estimator:
    """Return the estimator for a fit whose result is ``state``; by default a `RefitEstimator`."""
    return RefitEstimator(likelihood, solution.reference or state)


@create_estimator.register(LowRankState)
def _create_low_rank_estimator(
    state: LowRankState, likelihood: FactorLikelihood, solution: LowRankSolution
) -> Estimator:
    return LowRankEstimator(EstimationContext(likelihood, solution))


@create_estimator.register(ChannelState)
def _create_channel_estimator(
    state: ChannelState, likelihood: ChannelLikelihood, solution: Solution[ChannelState]
) -> Estimator:
    return ChannelEstimator(likelihood, solution.reference)


@create_estimator.register(TensorNetworkState)
def _create_chain_estimator(
    state: TensorNetworkState, likelihood: ChainLikelihood, solution: Solution[TensorNetworkState]
) -> Estimator:
    terms = ChainTerms.from_record(solution.selection, state.chain)
    return ChainEstimator(likelihood, solution.reference or state, terms)


@singledispatch
def calibrate_fit(state: StateModel, likelihood: Likelihood, solution: Solution) -> Solution:
    """Return ``solution``, whose result is ``state``, without the bias of its eigenvalues."""
    return calibrate_eigenvalues(cast(FactorLikelihood, likelihood), solution)


calibrate_fit.register(ChannelState, calibrate_channel)
calibrate_fit.register(TensorNetworkState, calibrate_purity)
