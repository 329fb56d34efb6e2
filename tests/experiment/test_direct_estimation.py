import json

import pytest
from qiskit.quantum_info import Pauli, Statevector, negativity, partial_trace
from qiskit_aer import AerSimulator
from qiskit_aer import noise as aer
from qiskit_experiments import library
from qiskit_experiments.framework import ExperimentDecoder, ExperimentEncoder

from qstkit import DataError, circuits, measurements
from qstkit.experiment import DirectEstimation, DirectEstimationAnalysis, read_counts


def list_results(data, name):
    assert not data.errors()
    return data.analysis_results(name, dataframe=True, columns="all").to_dict("records")


def test_fidelity_and_observables_of_seventy_qubits():
    model = aer.NoiseModel()
    model.add_all_qubit_quantum_error(aer.pauli_error([("ZI", 0.003), ("II", 0.997)]), "cx")
    model.add_readout_error(aer.ReadoutError([[0.9, 0.1], [0.2, 0.8]]), [68])
    circuit = circuits.ghz(70)
    circuit.x(68)
    experiment = DirectEstimation(circuit, AerSimulator(noise_model=model), settings=60, seed=0)
    experiment.analysis.set_options(observables=["IZ" + "I" * 67 + "Z"])
    data = experiment.run(shots=200, seed_simulator=0).block_for_results()
    (fidelity,), (value,) = (list_results(data, k) for k in ("state_fidelity", "expectation_value"))
    assert fidelity["value"].n == pytest.approx((1 + 0.994**69) / 2, abs=3 * fidelity["error"])
    assert fidelity["mitigated"] and fidelity["high"] - fidelity["low"] < 0.06
    assert value["value"].n == pytest.approx(-1, abs=0.07)
    assert read_counts(data).design.labels() == experiment.settings.labels()


def test_random_settings_give_subsystem_functions_through_aer_as_well():
    circuit, state = circuits.random(4, 2, seed=3), Statevector(circuits.random(4, 2, seed=3))
    settings = measurements.random_settings(4, 81, seed=0)
    experiment = DirectEstimation(circuit, AerSimulator(), settings=settings, mitigate=False)
    experiment.analysis.set_options(subsystems=[[0, 2]], bipartitions=[([1], [2])])
    data = experiment.run(shots=500, seed_simulator=0, backend_run=True).block_for_results()
    purity = list_results(data, "purity")[0]
    assert purity["subsystem"] == [0, 2]
    assert purity["value"].n == pytest.approx(partial_trace(state, [1, 3]).purity().real, abs=0.02)
    expected = negativity(partial_trace(state, [0, 3]), [0])
    assert list_results(data, "negativity")[0]["value"].n == pytest.approx(expected, abs=0.02)
    names = set(data.analysis_results(dataframe=True)["name"])
    assert names == {"purity", "renyi_entropy", "negativity", "mutual_information"}


def test_analysis_takes_the_original_tomography_experiment():
    circuit, analysis = circuits.random(2, seed=1), DirectEstimationAnalysis()
    analysis.set_options(observables=["XY"], fidelity=True)
    experiment = library.StateTomography(circuit, analysis=analysis)
    data = experiment.run(AerSimulator(), backend_run=True, seed_simulator=0).block_for_results()
    assert list_results(data, "state_fidelity")[0]["low"] > 0.97
    expected = Statevector(circuit).expectation_value(Pauli("XY")).real
    assert list_results(data, "expectation_value")[0]["value"].n == pytest.approx(expected, abs=0.1)


def test_saved_experiment_keeps_its_design():
    experiment = DirectEstimation(circuits.w(3), settings=20, mitigate=False)
    loaded = json.loads(json.dumps(experiment, cls=ExperimentEncoder), cls=ExperimentDecoder)
    assert loaded.settings.labels() == experiment.settings.labels()
    assert loaded.settings.sample is not None and len(loaded.circuits()) == 20


def test_settings_of_another_size_are_rejected():
    with pytest.raises(DataError, match="2 qubits"):
        DirectEstimation(circuits.ghz(3), target=circuits.ghz(2))
