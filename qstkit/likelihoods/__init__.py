"""Datasets bound to operators and a noise model. Importing a `Likelihood` here registers it."""

from qstkit.likelihoods.base import DevianceStatistics, FitContext, Likelihood, Progress, Resources
from qstkit.likelihoods.chain import ChainLikelihood
from qstkit.likelihoods.channel import ChannelLikelihood
from qstkit.likelihoods.effect_counts import EffectLikelihood
from qstkit.likelihoods.factor import FactorLikelihood, LeastSquaresTerms
from qstkit.likelihoods.local_bases import LocalBasisLikelihood
from qstkit.likelihoods.multinomial import MultinomialLikelihood
from qstkit.likelihoods.pauli_list import PauliListLikelihood
from qstkit.likelihoods.pauli_table import PauliTableLikelihood
from qstkit.likelihoods.process_group import ProcessGroup
from qstkit.likelihoods.projections import ProjectionsLikelihood
from qstkit.likelihoods.projectors import ProjectorLikelihood
from qstkit.likelihoods.registry import create_likelihood, get_likelihood_type, register_likelihood

__all__ = [
    "ChainLikelihood",
    "ChannelLikelihood",
    "DevianceStatistics",
    "EffectLikelihood",
    "FactorLikelihood",
    "FitContext",
    "LeastSquaresTerms",
    "Likelihood",
    "LocalBasisLikelihood",
    "MultinomialLikelihood",
    "PauliListLikelihood",
    "PauliTableLikelihood",
    "ProcessGroup",
    "Progress",
    "ProjectionsLikelihood",
    "ProjectorLikelihood",
    "Resources",
    "create_likelihood",
    "get_likelihood_type",
    "register_likelihood",
]
