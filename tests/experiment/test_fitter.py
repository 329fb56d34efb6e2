import numpy as np
import pytest
from qiskit.circuit.library import HGate, IGate, RXGate, RYGate, SXGate
from qiskit.quantum_info import DensityMatrix, Statevector, state_fidelity
from qiskit_aer import AerSimulator
from qiskit_experiments import library
from qiskit_experiments.framework import ExperimentData
from qiskit_experiments.library.tomography.basis import LocalMeasurementBasis

import qstkit
from qstkit import circuits, solvers
from qstkit.experiment import Fitter, read_counts
from tests.support import dense
from tests.support.experiments import (
    CIRCUIT,
    create_heralded_circuit,
    create_line_backend,
    get_first_result,
    get_results,
    round_trip_json,
    run_experiment,
    wait_for_results,
)


def run_with_fitter(experiment, backend=None, **options):
    experiment.analysis.set_options(fitter=Fitter(), **options)
    return run_experiment(experiment, backend, shots=4000, backend_run=True)


def test_fitter_in_the_original_experiment():
    data = run_with_fitter(library.StateTomography(CIRCUIT))
    assert (
        get_first_result(data, "state_fidelity").value > 0.998
        and get_first_result(data, "positive").value
    )
    assert get_first_result(data, "state").fitter_metadata["rank"] == 1
    counts = read_counts(data)
    assert np.allclose(
        qstkit.reconstruct(counts).density_matrix(), get_first_result(data, "state").value
    )
    assert counts.origin.job_ids == tuple(data.job_ids) and counts.circuit == CIRCUIT
    assert read_counts(round_trip_json(data)).to_dict() == counts.to_dict()


def test_in_the_mitigated_experiment():
    options = {"physical_qubits": [3, 2, 1], "measurement_indices": [2, 0]}
    circuit = circuits.random(3, seed=1)
    data = run_with_fitter(
        library.MitigatedStateTomography(circuit, **options),
        create_line_backend(4),
        unmitigated_fit=True,
    )
    mitigated, raw = get_results(data, "state_fidelity").value
    assert mitigated > 0.99 > 0.98 > raw
    for counts in (read_counts(data), read_counts(round_trip_json(data))):
        assert counts.origin.physical_qubits == (1, 3) and (counts.readout.shots == 4000).all()
        assert np.allclose(
            counts.readout.matrices, dense.create_readout_matrices(4)[[1, 3]], atol=0.015
        )
    assert qstkit.reconstruct(read_counts(data)).fitted_fidelity() > 0.99


def test_conditions():
    options = {"measurement_indices": [1], "conditional_circuit_clbits": True}
    data = run_with_fitter(library.StateTomography(create_heralded_circuit(), **options))
    states = get_results(data, "state")
    assert list(states.conditional_probability) == pytest.approx([0.77, 0.23], abs=0.02)
    assert state_fidelity(states.value.iloc[1], Statevector.from_label("r")) > 0.99
    assert (
        qstkit.reconstruct(read_counts(data, condition=1)).fitted_fidelity([0.7071, 0.7071j]) > 0.99
    )
    experiment = library.StateTomography(CIRCUIT)
    new = run_with_fitter(experiment, conditional_measurement_indices=[0])
    old = wait_for_results(experiment.analysis.run(new, fitter="linear_inversion"))
    pairs = zip(get_results(new, "state").value, get_results(old, "state").value, strict=True)
    assert all(np.allclose(a, b, atol=0.03) for a, b in pairs)


def test_any_basis_of_pauli_measurements():
    basis = LocalMeasurementBasis("reordered", [SXGate(), IGate(), HGate()])
    data = run_with_fitter(library.StateTomography(CIRCUIT, measurement_basis=basis))
    assert get_first_result(data, "state_fidelity").value > 0.998
    assert qstkit.reconstruct(read_counts(data)).fitted_fidelity() > 0.998


def create_joint_basis():
    swapped = [DensityMatrix(np.diag(row)) for row in np.eye(4)[[1, 0, 2, 3]]]
    return LocalMeasurementBasis(
        "odd", [IGate(), HGate(), SXGate()], None, {(0, 1): {(0, 0): swapped}}
    )


@pytest.mark.parametrize(
    "basis", [LocalMeasurementBasis("odd", [IGate(), RXGate(1), RYGate(1)]), create_joint_basis()]
)
def test_non_pauli_basis_is_rejected(basis):
    experiment = library.StateTomography(CIRCUIT, measurement_basis=basis)
    experiment.analysis.set_options(fitter=Fitter())
    data = experiment.run(AerSimulator(), backend_run=True).block_for_results()
    assert "the measurement basis 'odd' is not supported" in data.errors()
    with pytest.raises(qstkit.DataError, match="'odd' is not supported"):
        read_counts(data)


def test_data_other_than_tomography_are_rejected():
    for invalid_data, message in (
        (ExperimentData(), "no tomography"),
        ({}, "got dict"),
    ):
        with pytest.raises(qstkit.DataError, match=message):
            read_counts(invalid_data)


@pytest.mark.filterwarnings("error")
def test_saving_and_loading():
    for fitter in (Fitter(), Fitter(solvers.MiFGD(rank=2), "cpu", 3), Fitter(solvers.LocalSFGD())):
        analysis = library.StateTomography(CIRCUIT).analysis
        analysis.set_options(fitter=fitter)
        assert round_trip_json(analysis).options.fitter == fitter
