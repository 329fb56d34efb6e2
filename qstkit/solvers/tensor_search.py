"""The sequence of fits that grows a tensor network for as long as held-out shots favour it."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from qstkit.errors import UnderdeterminedError
from qstkit.likelihoods import Likelihood
from qstkit.likelihoods.chain_loss import DEFAULT_WINDOW, MAX_WINDOW, MIN_SMOOTHING, ChainTerms
from qstkit.solvers import long_range_order as order
from qstkit.solvers.optimization import ROUGH, maximize_likelihood
from qstkit.solvers.solution import Solution
from qstkit.solvers.tensor_growth import create_product_state, resize_state
from qstkit.states import TensorNetworkState

#: The tolerance of the last run. Further steps only fit noise.
TOLERANCE = 5e-4
_SIZES = {"bond": (1, 2, 3, 4, 6, 8, 12), "kraus": (1, 2, 3, 4, 6), "window": (4, 5, MAX_WINDOW)}
# The complete shots in the search and in the last run.
_SEARCH_SHOTS, _FINAL_SHOTS = 2**13, 2**17
# Complete shots enter above this correlation beyond a window.
_MIN_CORRELATION = 0.06
# These let a pure state explain noisy outcomes: in the first fit, and within single precision.
_PURE_SMOOTHING, _SEARCH_SMOOTHING = 0.03, 5e-4
_SEARCH_STEPS, _PRUNING_STEPS = 120, 25
# A larger size is kept if the held-out log-likelihood gains this much. The search goes on in that
# size, and tries the others again, only after a large gain.
_MIN_GAIN, _MIN_GAIN_PER_QUBIT, _LARGE_GAIN_PER_QUBIT = 2.0, 0.1, 3.0


class Limits(NamedTuple):
    """The sizes that are fixed; None is selected."""

    bond: int | None
    kraus: int | None
    window: int | None


@dataclass(frozen=True)
class _Model:
    state: TensorNetworkState
    bond: int
    kraus: int
    terms: ChainTerms

    @property
    def window(self) -> int:
        return self.terms.window


def search_dimensions(
    likelihood: Likelihood,
    chain: tuple[int, ...],
    limits: Limits,
    max_iterations: int,
    rng: np.random.Generator,
    start: TensorNetworkState | None = None,
) -> tuple[Solution[TensorNetworkState], ChainTerms]:
    """Return the fit of all the data at the selected sizes, and the terms of its loss.

    Raises:
        UnderdeterminedError: If the settings do not cover the windows, or leave a phase open.
    """
    if missing := likelihood.select_terms(ChainTerms(chain, 1)).call_local("find_missing_settings"):
        qubits, labels = missing
        raise UnderdeterminedError(
            f"the settings do not determine a tensor network: they lack too many of the "
            f"{3 ** len(qubits)} combinations of bases on the neighbours {list(qubits)}. Add a few "
            f"hundred random settings, or the {len(labels)} periodic ones in this error's "
            "settings; estimate_fidelity and estimate_expectations need no fit",
            labels,
        )
    search = _Search(likelihood, chain, limits, rng)
    model = search.grow_model(
        search.fit_pure_state() if start is None else search.adopt_start(start)
    )
    for evidence in search.evidence:
        correlation = order.compute_correlations(model.state)[0][evidence.branches.site]
        if evidence.is_open and correlation > _MIN_CORRELATION:
            raise evidence.create_error()
    terms = replace(model.terms, shot_count=model.terms.shot_count and _FINAL_SHOTS)
    if model.kraus > 1:
        terms = replace(terms, smoothing=MIN_SMOOTHING)
    final = likelihood.select_terms(terms)
    return maximize_likelihood(final, model.state, TOLERANCE, steps=max_iterations), terms


class _Search:
    """Fits of 80% of the shots, which are compared on the others."""

    def __init__(
        self,
        likelihood: Likelihood,
        chain: tuple[int, ...],
        limits: Limits,
        rng: np.random.Generator,
    ) -> None:
        self._likelihood, self._limits, self._rng, self._n = likelihood, limits, rng, len(chain)
        self._terms = ChainTerms(
            chain, min(limits.window or DEFAULT_WINDOW, self._n), 0, _SEARCH_SMOOTHING
        )
        parts = likelihood.split_held_out(np.random.default_rng([0, 1]))
        assert parts is not None
        self._training, self._held_out = (functools.cache(part.select_terms) for part in parts)
        # Counting the wider windows first makes the narrower ones their sums.
        wide = replace(self._terms, window=min(limits.window or DEFAULT_WINDOW + 1, self._n))
        self._training(wide).call_local("count_windows")
        self.evidence: list[order.PhaseEvidence] = []

    def _fit_state(
        self, start: TensorNetworkState, terms: ChainTerms, steps: int
    ) -> TensorNetworkState:
        likelihood = self._training(terms)
        return maximize_likelihood(likelihood, start, ROUGH, steps=steps, stage="dimensions").state

    def adopt_start(self, start: TensorNetworkState) -> _Model:
        """Return the fit from a given ``start``."""
        state = start.reorder_chain(self._terms.chain)
        bond = self._limits.bond or state.bond_dimension
        kraus = self._limits.kraus or state.kraus_dimension
        return self._refit_model(
            _Model(resize_state(state, bond, kraus, 0.01, self._rng), bond, kraus, self._terms)
        )

    def fit_pure_state(self) -> _Model:
        """Return a pure fit of bond dimension 2, with the phases of any long-range order.

        A mixed start has an exponentially small coherence between distant branches, and so an
        exponentially small gradient in it. A pure state has all of it.
        """
        terms, bond = self._terms, min(self._limits.bond or 2, 2)
        rough = replace(terms, window=min(terms.window, 3), smoothing=_PURE_SMOOTHING)
        state = create_product_state(terms.chain, self._rng)
        state = self._fit_state(state, replace(rough, window=1), 10)
        state = self._fit_state(resize_state(state, bond, 1, 0.1, self._rng), rough, _SEARCH_STEPS)
        smoothed = replace(terms, smoothing=min(_PURE_SMOOTHING, 0.5 / self._n))
        for index in range(len(order.find_branches(state))):
            for branches in order.find_branches(state)[index : index + 1]:
                self.evidence.append(
                    branches.measure_phase(
                        self._likelihood.select_terms(smoothed), smoothed.smoothing
                    )
                )
                state = branches.rotate_phase(self.evidence[-1].angle)
        keys = sorted({key for evidence in self.evidence for key in evidence.keys})
        return _Model(state, bond, 1, replace(terms, priority_keys=tuple(keys)))

    def _refit_model(self, model: _Model, steps: int = _SEARCH_STEPS) -> _Model:
        """Fit ``model``, with complete shots from the time that it has long-range order."""

        def select_terms(state: TensorNetworkState) -> ChainTerms:
            has_shots = model.terms.shot_count or (
                order.compute_correlations(state)[0].max(initial=0) > _MIN_CORRELATION
            )
            return replace(model.terms, shot_count=_SEARCH_SHOTS if has_shots else 0)

        model = replace(model, terms=select_terms(model.state))
        state = self._fit_state(model.state, model.terms, steps)
        if (terms := select_terms(state)) != model.terms:
            state = self._fit_state(state, terms, steps)
        return replace(model, state=state, terms=terms)

    def _enlarge_model(self, model: _Model, name: str, size: int) -> _Model:
        if name == "window":
            return self._refit_model(replace(model, terms=replace(model.terms, window=size)))
        bond, kraus = (size, model.kraus) if name == "bond" else (model.bond, size)
        # The noise on all sites together must leave the coherence of distant branches.
        noise = min(0.1, self._n**-0.5) if model.terms.shot_count else 0.1
        state = resize_state(model.state, bond, kraus, noise, self._rng)
        return self._refit_model(_Model(state, bond, kraus, model.terms))

    def _compute_gain(self, model: _Model, candidate: _Model) -> float:
        """Return the gain in held-out log-likelihood."""
        window = min(max(candidate.window, DEFAULT_WINDOW + 1), self._n)
        held_out = self._held_out(replace(candidate.terms, window=window))
        return held_out.compute_loss(model.state) - held_out.compute_loss(candidate.state)

    def grow_model(self, model: _Model) -> _Model:
        """Enlarge each size in turn, until none of them gains on the held-out shots."""
        model, failed = self._refit_model(model, 30), set[str]()
        while len(failed) < len(_SIZES):
            for name in ("kraus", "bond", "window"):
                limit, current = getattr(self._limits, name), getattr(model, name)
                sizes = [size for size in _SIZES[name] if size < (limit or np.inf)] + [limit or 0]
                size = next((size for size in sizes if size > current), None)
                if name in failed or size is None or (name == "window" and size > self._n):
                    failed.add(name)
                    continue
                candidate = self._enlarge_model(model, name, size)
                gain = self._compute_gain(model, candidate)
                if limit or gain > _MIN_GAIN + _MIN_GAIN_PER_QUBIT * self._n:
                    model = candidate
                if limit or gain > _LARGE_GAIN_PER_QUBIT * self._n:
                    failed.clear()
                else:
                    failed.add(name)
        return self._prefer_pure_state(model)

    def _prefer_pure_state(self, model: _Model) -> _Model:
        """Return a pure fit if it is as good; Kraus indices may have made up for small bonds."""
        if model.kraus == 1 or self._limits.kraus:
            return model
        pure = resize_state(model.state, model.bond, 1, 0.0, self._rng)
        candidate = replace(
            model, kraus=1, state=self._fit_state(pure, model.terms, _PRUNING_STEPS)
        )
        return candidate if self._compute_gain(model, candidate) > -_MIN_GAIN else model
