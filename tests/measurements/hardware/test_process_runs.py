"""Process runs through IBM's real client, against the fake service."""

from qiskit import QuantumCircuit

import qstkit


def test_interrupted_process_run_is_collected_from_its_record(ibm):
    circuit = QuantumCircuit(2)
    circuit.u(0.4, 0.9, 0.2, 0)
    circuit.cx(0, 1)
    options = {"shots": 400, "passes": 2, "seed": 0, "record": "run.json", "process": True}
    qstkit.submit(circuit, ibm.backend, **options)
    qstkit.submit(circuit, ibm.backend, **options)
    fit = qstkit.reconstruct(qstkit.collect("run.json", ibm.service))
    assert len(ibm.jobs) == 1 and fit.data.complete and fit.data.reference is not None
    assert fit.fidelity().high == 1 and fit.estimate_raw_fidelity().high < 0.97
    assert fit.fitted_fidelity() > 0.97
