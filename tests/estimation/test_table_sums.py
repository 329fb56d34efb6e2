"""Estimates from a dense table, against the truth and against the same values as a list."""

from dataclasses import replace

import numpy as np
import pytest

import qstkit
from qstkit import circuits, solvers
from qstkit.data import table as tables
from qstkit.measurements import simulate_paulis
from tests.support import dense


@pytest.fixture(autouse=True)
def several_blocks(monkeypatch):
    monkeypatch.setattr(tables, "_HOST_BLOCK_CELLS", 2**9)


@pytest.mark.parametrize("noise", [{}, {"shots": 1}, {"shots": None}, {"errors": 0.03}])
@pytest.mark.parametrize("state", ["random", "ghz"])
def test_complete_estimates_are_those_of_a_list(state, noise):
    target = circuits.convert_to_factor(
        circuits.ghz(5) if state == "ghz" else circuits.random(5, seed=0)
    )
    shots = noise.get("shots") or 1000
    table = replace(simulate_paulis(target, shots, floor=0.1 * (state != "ghz"), seed=0), **noise)
    fits = [qstkit.reconstruct(data) for data in (table, table.listed())]
    excess = [fit.goodness.variance_scale for fit in fits]
    for ask in (lambda f: f.fidelity(target), lambda f: f.expectation({"XYIZZ": 2, "ZZIII": -0.5})):
        found, expected = map(ask, fits)
        assert found.value == pytest.approx(expected.value, abs=1e-5)
        assert found.error**2 / excess[0] == pytest.approx(expected.error**2 / excess[1], rel=0.01)
        if shots > 1:
            assert found.low == pytest.approx(expected.low, abs=0.02 * expected.error)


@pytest.mark.parametrize("fraction", [1, 0.4])
@pytest.mark.slow
def test_intervals_cover_a_noisy_state(fraction):
    target = dense.create_random_factor(5, 1, 0)
    rho = dense.apply_damping(target, 0.03)
    truth, scores = (target.conj().T @ rho @ target).real.item(), []
    for seed in range(20):
        table = simulate_paulis(rho, 500, fraction=fraction, seed=seed)
        found = qstkit.reconstruct(table).fidelity(target)
        scores.append((found.value - truth) / found.error)
    assert abs(np.mean(scores)) < 0.7 and 0.6 < np.std(scores) < 1.4


@pytest.mark.parametrize("rank", [1, 2, 4])
def test_rank_is_selected_from_the_data(rank):
    factor = dense.create_random_factor(7, rank, rank)
    fit = qstkit.reconstruct(simulate_paulis(factor, 10_000, floor=0.1, seed=0))
    assert fit.rank == rank and fit.floor == pytest.approx(0.1, abs=0.02) and fit.goodness.ok
    assert fit.fitted_fidelity(dense.create_density_matrix(0.9**0.5 * factor)) > 0.98


@pytest.mark.parametrize("n", [4, 9])
def test_overstated_shots_give_a_poor_fit(monkeypatch, n):
    monkeypatch.setattr(tables, "_HOST_BLOCK_CELLS", 2**16)
    table = simulate_paulis(dense.create_random_factor(n, 1, 0), 1000, seed=0)
    goodness = qstkit.reconstruct(replace(table, shots=3000)).goodness
    assert not goodness.ok and goodness.ratio == pytest.approx(3, rel=0.3)


def test_unmeasured_pauli_is_modelled():
    factor = dense.create_random_factor(4, 1, 0)
    values = simulate_paulis(factor, seed=0).values
    values[1, 1] = np.nan
    table = qstkit.ExpectationTable.from_array(values, 1000)
    fit = qstkit.reconstruct(table)
    found = fit.expectation("IIIY")
    assert (
        found.modelled == 1
        and found.low
        < dense.compute_expectation(dense.create_density_matrix(factor), "IIIY")
        < found.high
    )
    assert "no complete data of their own" in fit.reduced([0]).notes[-1]
    assert "254 of 255 Pauli values" in fit.summary(factor)
    with pytest.raises(qstkit.UnderdeterminedError, match=r"ZZZY \(for the values of IIIY\)"):
        qstkit.reconstruct(table, solvers.LinearInversion())
