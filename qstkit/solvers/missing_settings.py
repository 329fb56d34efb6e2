"""The errors for data that do not determine the state, which name the settings to add."""

from typing import NoReturn

import numpy as np

from qstkit import kernels
from qstkit.data import Paulis
from qstkit.errors import UnderdeterminedError
from qstkit.likelihoods import FactorLikelihood
from qstkit.states import LowRankState

_MAX_CANDIDATES, _MAX_NAMED_SETTINGS = 64, 4
# Above this dimension, only a sample of the X masks is searched.
_MAX_EXHAUSTIVE_DIMENSION = 256


def raise_unidentifiable_error(
    likelihood: FactorLikelihood,
    fit: LowRankState,
    alternative: LowRankState,
    rng: np.random.Generator,
) -> NoReturn:
    """Raise the error for two states that fit equally well."""
    reason = (
        f"the data do not determine the state: two states with fidelity "
        f"{fit.compute_fidelity(alternative):.2f} to each other fit them equally well, though "
        f"estimate_fidelity and estimate_expectations may still determine or bound single numbers"
    )
    if set(likelihood.dims) != {2}:
        _raise_error(likelihood, reason, None)
    d, x_masks = likelihood.d, np.arange(likelihood.d)
    if d > _MAX_EXHAUSTIVE_DIMENSION:
        weights = kernels.compute_row_weights(np.hstack([fit.factor, alternative.factor]))
        sampled = rng.choice(d, max(8, min(256, 2**24 // d)), p=weights)
        x_masks = np.unique(np.append(sampled, 0))
    first, second = (
        kernels.compute_pauli_table(state.factor, likelihood.context, x_masks)
        for state in (fit, alternative)
    )
    differences = kernels.to_host(abs(first - second)).ravel()
    differences[0] = 0
    largest = np.argpartition(-differences, min(_MAX_CANDIDATES, len(differences) - 1))
    largest = largest[:_MAX_CANDIDATES]
    largest = largest[np.argsort(-differences[largest], kind="stable")]
    largest = largest[differences[largest] >= differences[largest[0]] / 4]
    paulis = Paulis(likelihood.n, x_masks[largest // d], largest % d)
    _raise_error(likelihood, reason, _add_quadratures(paulis))


def raise_incomplete_error(likelihood: FactorLikelihood) -> NoReturn:
    """Raise the error for a method that needs complete data."""
    reason = (
        "linear inversion needs every Pauli, and would take a missing one as zero; the default "
        "solver needs fewer"
    )
    _raise_error(likelihood, reason, likelihood.list_missing_paulis(_MAX_CANDIDATES))


def _add_quadratures(paulis: Paulis) -> Paulis:
    """Follow each Pauli by one with a single X and Y exchanged: a phase needs both quadratures."""
    lowest = paulis.x & ~(paulis.x - 1)
    return Paulis(paulis.n, paulis.x.repeat(2), np.stack([paulis.z, paulis.z ^ lowest], 1).ravel())


def _raise_error(likelihood: FactorLikelihood, reason: str, paulis: Paulis | None) -> NoReturn:
    if paulis is None:
        raise UnderdeterminedError(f"{reason}. Add measurements in other bases")
    settings, remark = likelihood.suggest_settings(list(dict.fromkeys(paulis)), _MAX_NAMED_SETTINGS)
    raise UnderdeterminedError(
        f"{reason}. Add the settings {', '.join(settings)}{remark}", settings
    )
