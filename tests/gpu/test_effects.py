"""General measurements give the same fit on a GPU as on the CPU."""

import pytest

import qstkit
from qstkit.likelihoods import effect_operators
from tests.support import qudits


@pytest.mark.parametrize("layout", ["one matrix", "two groups", "grid", "kets"])
def test_fit_agrees_with_the_cpu(cupy, layout, monkeypatch):
    if layout == "two groups":
        monkeypatch.setattr(effect_operators, "_MAX_DENSE_SIZE", 0)
        monkeypatch.setattr(effect_operators, "_MAX_GROUP_SIZE", 9)
    if layout == "grid":
        monkeypatch.setattr(
            effect_operators.OperatorSelector, "select_operator", lambda self, _: self._grid
        )
    sample = qudits.sample_ket_counts if layout == "kets" else qudits.sample_product_counts
    actual, expected = (
        qstkit.reconstruct(sample(qudits.RHO, 3000), device=device) for device in ("gpu", "cpu")
    )
    assert actual.fitted_fidelity(expected.state) > 0.995 and actual.goodness.ok
    fidelities = actual.fidelity(qudits.VECTOR), expected.fidelity(qudits.VECTOR)
    assert fidelities[0].high == pytest.approx(fidelities[1].high)
    assert actual.purity().value == pytest.approx(expected.purity().value, abs=0.01)
