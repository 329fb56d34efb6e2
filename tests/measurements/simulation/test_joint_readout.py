"""Readout errors on local backends: joint errors, and when a run is calibrated by default."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import DensityMatrix
from qiskit_aer import AerSimulator, noise
from qiskit_ibm_runtime.fake_provider import FakeVigoV2

import qstkit
from benchmarks.readout_channels import exponentiate_transitions
from qstkit import circuits
from qstkit.experiment import MitigatedStateTomography, read_counts
from tests.support import dense
from tests.support.experiments import run_experiment
from tests.support.statistics import passes_chi_square_test

CIRCUIT = circuits.random(3, seed=2)
JOINT = exponentiate_transitions(2, [([0, 1], lambda bits: 0.05 + 0.2 * bits[:, 0])])
SINGLE = np.array([[0.97, 0.06], [0.03, 0.94]])
# JOINT on the qubits [2, 0], so qubit 2 is its low bit, and SINGLE on qubit 1.
CHANNEL = np.einsum("acdf,be->cbafed", JOINT.reshape(2, 2, 2, 2), SINGLE).reshape(8, 8)


def create_simulator(**options):
    model = noise.NoiseModel()
    model.add_readout_error(JOINT.T, [2, 0])
    model.add_readout_error(SINGLE.T, [1])
    return AerSimulator(noise_model=model, **options)


def run_drop_in():
    experiment = MitigatedStateTomography(CIRCUIT)
    experiment.analysis.set_options(plot=False)
    return read_counts(run_experiment(experiment, create_simulator(), shots=1000))


@pytest.mark.parametrize(
    "run",
    [
        lambda: qstkit.measure(CIRCUIT, create_simulator(), seed=0),
        lambda: qstkit.measure(CIRCUIT, create_simulator(method="matrix_product_state"), seed=0),
        lambda: qstkit.measure(CIRCUIT, create_simulator(), seed=0, passes=4),
        lambda: qstkit.measure(
            CIRCUIT, create_simulator(), seed=0, passes=2, options={"max_execution_time": 99}
        ),
        run_drop_in,
    ],
    ids=["one state", "every setting", "passes", "Sampler", "drop-in"],
)
def test_joint_errors_are_simulated_calibrated_and_corrected(run):
    counts = run()
    ideal = dense.compute_probabilities(DensityMatrix(CIRCUIT).data, counts.settings)
    assert passes_chi_square_test(counts.rows(), ideal @ CHANNEL.T)
    calibration, table = counts.readout.calibration, np.zeros((8, 8))
    table[calibration.to_integers()] = calibration.counts
    assert passes_chi_square_test(table, CHANNEL.T) and counts.readout.model.pairs.tolist() == [
        [0, 2]
    ]
    fit = qstkit.reconstruct(counts)
    assert fit.fidelity().value > 1 - 3 * fit.fidelity().error and fit.fitted_fidelity() > 0.98


def test_a_qubit_of_a_joint_error_that_is_not_read_counts_as_0():
    circuit = QuantumCircuit(3)
    circuit.x(0)
    counts = qstkit.measure(circuit, create_simulator(), [0], ["Z"], 10**6, seed=0)
    assert counts.rows()[0, 0] / 10**6 == pytest.approx(JOINT[:2, 2].sum(), abs=0.002)


def create_model(add_error):
    add_error(model := noise.NoiseModel())
    return model


DAMPING = noise.amplitude_damping_error(0.1)


@pytest.mark.parametrize(
    ("backend", "is_calibrated"),
    [
        (None, False),
        (AerSimulator(), False),
        (GenericBackendV2(2, noise_info=False), False),
        (create_model(lambda model: model.add_all_qubit_quantum_error(DAMPING, "h")), False),
        (create_model(lambda model: model.add_readout_error(SINGLE.T, [5])), False),
        (create_model(lambda model: model.add_readout_error(SINGLE.T, [1])), True),
        (create_model(lambda model: model.add_all_qubit_quantum_error(DAMPING, "measure")), True),
        (FakeVigoV2(), True),
        (AerSimulator.from_backend(FakeVigoV2()), True),
    ],
)
def test_a_run_is_calibrated_where_the_backend_has_readout_errors(backend, is_calibrated):
    circuit = circuits.ghz(2)
    assert (qstkit.measure(circuit, backend).readout is not None) == is_calibrated
    assert qstkit.plan(circuit, backend).mitigate == is_calibrated
    assert qstkit.measure(circuit, backend, mitigate=not is_calibrated).readout or is_calibrated
    assert not qstkit.plan(circuit, backend, mitigate=False).mitigate


@pytest.mark.parametrize("passes", [None, 2])
def test_unreadable_qubit_is_left_uncorrected(passes):
    model = create_model(lambda model: model.add_readout_error([[0, 1], [0, 1]], [1]))
    counts = qstkit.measure(circuits.ghz(2), model, passes=passes)
    assert counts.readout is not None and "qubit 1 is not corrected" in counts.origin.notes[-1]
