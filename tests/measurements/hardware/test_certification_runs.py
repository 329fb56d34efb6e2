"""Certification through IBM's real client, against the fake service."""

import pytest

import qstkit
from qstkit import circuits
from qstkit.measurements import Run


def test_confirmed_plan_is_what_runs_and_a_repeat_sends_nothing(ibm):
    circuit, plans = circuits.w(3), []
    arguments = {"precision": 0.1, "record": "run.json", "seed": 1}
    certificate = qstkit.certify_state(circuit, ibm.backend, **arguments, confirm=plans.append)
    estimate = certificate.fidelity()
    assert estimate.value > 1 - 3 * estimate.error  # the fake service has only readout errors
    assert certificate.plan.to_dict() == plans[0].to_dict()
    assert certificate.data.shots.sum() == plans[0].settings * plans[0].shots
    job_ids = Run.load("run.json").job_ids
    repeated = qstkit.certify_state(circuit, ibm.backend, **arguments, confirm=pytest.fail)
    assert repeated.fidelity() == estimate and Run.load("run.json").job_ids == job_ids
