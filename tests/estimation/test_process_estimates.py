"""The estimates of a process: their values against Qiskit's algebra, and their coverage."""

import numpy as np
import pytest
from qiskit import quantum_info
from qiskit.quantum_info import PTM, Kraus, Operator, SparsePauliOp
from scipy.linalg import expm

import qstkit
from qstkit import DataError
from tests.support import channels, dense

UNITARY, CHANNEL = channels.create_noisy_gate(2, 3, damping=0.03, rotation=0.05)
CX = Operator([[1, 0, 0, 0], [0, 0, 0, 1], [0, 0, 1, 0], [0, 1, 0, 0]])
SPAM = {
    "prepared": channels.create_prepared_states(2),
    "readout": dense.create_readout_matrices(2),
}
REFERENCE_LABELS = [f"{k}{k}|{basis}{basis}" for k in "01+r" for basis in "XYZ"]


def assert_covers(estimate, expected, max_error):
    assert abs(estimate.value - expected) < 3.5 * estimate.error < 3.5 * max_error


def test_estimates_agree_with_qiskit():
    fit = qstkit.reconstruct(channels.sample_calibrated_counts(CHANNEL, 10**6, 0))
    ptm = PTM(CHANNEL).data.real
    assert_covers(fit.fidelity(UNITARY), quantum_info.process_fidelity(CHANNEL, UNITARY), 3e-4)
    expected = quantum_info.average_gate_fidelity(CHANNEL, UNITARY)
    assert_covers(fit.estimate_gate_fidelity(UNITARY), expected, 3e-4)
    assert_covers(fit.estimate_unitarity(), (ptm[1:, 1:] ** 2).sum() / 15, 1e-3)
    assert_covers(fit.purity(), (ptm**2).sum() / 16, 1e-3)
    assert_covers(fit.estimate_ptm("ZY", "IX"), ptm[14, 1], 3e-3)
    assert np.abs(fit.estimate_ptm().value - ptm).max() < 0.015
    assert fit.estimate_ptm()[14, 1] == fit.estimate_ptm("zy", 1)
    assert fit.estimate_raw_fidelity(UNITARY).high < 0.85
    with pytest.raises(DataError, match="row must be a label of 2"):
        fit.estimate_ptm("Z", "XX")
    with pytest.raises(DataError, match="must be unitary"):
        fit.estimate_gate_fidelity(CHANNEL)


def test_error_split_recovers_rotations_and_rates():
    angles, rates = {"ZX": 0.3, "IY": -0.1}, {"XI": 0.03, "ZX": 0.01, "YZ": 0.02}
    rotation = expm(-0.5j * SparsePauliOp.from_list(angles.items()).to_matrix())
    noise = [p**0.5 * Operator.from_label(k).data for k, p in (rates | {"II": 0.94}).items()]
    channel = Kraus([operator @ rotation @ UNITARY.data for operator in noise])
    split = qstkit.reconstruct(channels.sample_counts(channel, 10**6, 0)).estimate_error_split(
        UNITARY
    )
    for label in split.rates:
        assert_covers(split.rotations[label], angles.get(label, 0), 1e-3)
        assert_covers(split.rates[label], rates.get(label, 0), 3e-4)
    assert_covers(split.stochastic, 0.06, 3e-4)
    assert_covers(split.coherent, 0.94 - quantum_info.process_fidelity(channel, UNITARY), 3e-4)
    assert list(map(list, split.select_significant_terms())) == [["ZX", "IY"], ["XI", "YZ", "ZX"]]


@pytest.mark.slow
@pytest.mark.parametrize("case", ["model", "reference", "near 1", "subset", "lossy"])
def test_coverage_and_bias(case):
    target, channel, labels, errors = UNITARY, CHANNEL, channels.list_pairs(2, 2), {}
    if case in ("model", "reference"):
        errors = SPAM
    elif case == "near 1":
        target, labels = CX, channels.list_pairs(2, 2, "01+-rl")
        channel = Kraus(CX).compose(channels.create_damping(2e-4), [1])
    elif case == "subset":
        labels = channels.list_pairs(2, 2, "01+-rl")
    else:
        channel = CHANNEL.compose(Kraus(np.diag([0.9, 0.7])), [0], front=True)
    table = channels.compute_probabilities(channel, labels, **errors)
    truth, ptm = channels.compute_choi_fidelity(channel, target), PTM(channel).data.real
    ptm, rows = ptm / ptm[0, 0], []
    for seed in range(60):
        data = channels.sample_counts(channel, 1000, seed, labels, probabilities=table)
        if case == "model":
            data = data.with_preparation(SPAM["prepared"]).with_readout(SPAM["readout"])
        elif case == "reference":
            reference = channels.sample_counts(np.eye(4), 2000, 99 + seed, REFERENCE_LABELS, **SPAM)
            data = data.with_reference(reference)
        elif case == "subset":
            data = data.take(np.random.default_rng(seed).permutation(len(data))[:120])
        fit = qstkit.reconstruct(data)
        estimate, entries = fit.fidelity(target), fit.estimate_ptm()
        is_covered = ((entries.low <= ptm + 1e-9) & (ptm - 1e-9 <= entries.high))[1:].mean()
        bias = fit.fitted_fidelity(target) - truth
        rows.append([estimate.low <= truth <= estimate.high, is_covered, fit.goodness.ok, bias])
    *rates, bias = np.mean(rows, axis=0)
    assert min(rates) >= 0.9 and abs(bias) < 0.01, (rates, bias)
