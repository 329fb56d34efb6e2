import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.quantum_info import random_statevector

from qstkit import Counts, circuits
from qstkit.experiment import Fitter, StateTomography
from qstkit.formats.experiment_data.shots import Branch
from qstkit.measurements import all_settings
from tests.support import dense
from tests.support.experiments import get_results, run_experiment


def create_rare_herald(n, probability):
    """Bit 0 is 1 with ``probability``, and then qubits 1 to n hold a random state."""
    circuit = QuantumCircuit(n + 1, 1)
    circuit.ry(2 * np.arcsin(probability**0.5), 0)
    circuit.append(circuits.random(n, seed=1).to_gate().control(annotated=False), circuit.qubits)
    circuit.measure(0, 0)
    return circuit


@pytest.mark.parametrize(("n", "probability"), [(1, 1e-9), (1, 1e-3), (2, 5e-4), (3, 4e-4)])
def test_rare_outcome_has_a_state_a_wide_interval_and_bad_quality(n, probability):
    experiment = StateTomography(
        create_rare_herald(n, probability),
        measurement_indices=range(1, n + 1),
        conditional_circuit_clbits=True,
    )
    data = run_experiment(experiment, shots=1000)
    states, fidelities = get_results(data, "state"), get_results(data, "state_fidelity")
    assert list(states.quality) == list(fidelities.quality) == ["good", "bad"]
    assert all(state.is_valid(atol=1e-6) for state in states.value)
    assert "good" not in str(states.goodness.iloc[1])
    rare = fidelities.iloc[1]
    assert rare.low < 0.5 and rare.high == pytest.approx(1) and rare.low <= rare.value <= rare.high


@pytest.mark.parametrize(("n", "shot_count"), [(1, 1), (1, 3), (1, 10), (2, 8), (2, 20)])
@pytest.mark.slow
def test_intervals_of_rare_outcomes_cover_the_truth(n, shot_count):
    rng, settings, covered_count = np.random.default_rng(0), all_settings(n), 0
    common = Branch({"outcome": 0}, 0.99, dense.sample_counts(np.eye(2**n) / 2**n, 100, seed=0), n)
    for trial in range(30):
        target, other = (random_statevector(2**n, seed=trial + k).data for k in (0, 99))
        weight = [0, 0.3, 0.9][trial % 3]
        state = (1 - weight) * np.outer(target, target.conj()) + weight * np.outer(
            other, other.conj()
        )
        probabilities = dense.compute_probabilities(state, settings)
        table = rng.multinomial(shot_count, probabilities.ravel() / 3**n).reshape(3**n, -1)
        counts = Counts.from_entries(settings, *np.nonzero(table), table[table > 0])
        _, fit = Fitter().fit_branches([common, Branch({"outcome": 1}, 0.01, counts, n)])
        estimate, expected = fit.estimate_fidelity(target), (target.conj() @ state @ target).real
        covered_count += estimate.low - 1e-9 <= expected <= estimate.high + 1e-9
    assert covered_count >= 27
