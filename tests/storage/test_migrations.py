"""Calibrated files of format version 1, and the files of version 2. Never remake a released one."""

import shutil

import numpy as np
import pytest
from qiskit_ibm_runtime.fake_provider import FakeVigoV2

import qstkit
from qstkit import circuits, solvers, storage
from qstkit.measurements import Run
from qstkit.solvers.solution import Solution
from qstkit.storage.migrations import migrate_version_1
from tests.support import dense
from tests.support.paths import FIXTURES

RUN = {"shots": 200, "seed": 1, "max_job_executions": 1400, "initial_layout": [0, 1]}

pytestmark = pytest.mark.parametrize("suffix", [".json", ".h5"])


def test_an_unfinished_calibrated_run_of_version_1_resumes(suffix, tmp_path):
    path = shutil.copy(FIXTURES / f"calibrated-run.v1{suffix}", tmp_path)
    plan = Run.load(path).plan
    # A job that was sent before the upgrade has these PUBs.
    (_, settings), (_, calibration) = map(plan.create_pub, plan.list_pubs(plan.parts[2]))
    assert len(settings) == 3 and (calibration / np.pi).tolist() == [[0, 1, 0, 1], [0] * 4] * 2
    before = qstkit.collect(path, partial=True)
    assert before.readout.matrices[:, 1].tolist() == [[0.0725, 0.9125], [0.02375, 0.98125]]
    qstkit.submit(circuits.ghz(2), FakeVigoV2(), record=path, **RUN)
    counts = qstkit.collect(path)
    assert storage.read_record(path)[1]["version"] == 2 and counts.passes is None
    assert counts.complete and (counts.shots == 200).all() and (counts.readout.shots == 1200).all()
    assert before.to_dict().items() < counts.to_dict().items()


def test_an_uncalibrated_run_of_version_1_resumes_on_a_noisy_backend(suffix, tmp_path):
    path = shutil.copy(FIXTURES / f"uncalibrated-run.v1{suffix}", tmp_path)
    counts = qstkit.collect(qstkit.submit(circuits.ghz(2), FakeVigoV2(), record=path, **RUN))
    assert counts.complete and counts.readout is None


def test_a_checkpoint_of_version_1_matches_calibrated_counts(suffix, tmp_path):
    path = shutil.copy(FIXTURES / f"calibrated-checkpoint.v1{suffix}", tmp_path)
    counts = qstkit.Counts.from_dict(
        {b: {"0": 700 - 99 * k, "1": 300} for k, b in enumerate("XYZ")}
    )
    data = counts.with_readout({"0": {"0": 2911, "1": 89}, "1": {"0": 200, "1": 2801}})
    fit = qstkit.reconstruct(data, solvers.MiFGD(1, start="random"), checkpoint=path)
    assert "Resumed from a checkpoint." in fit.notes


def test_checkpoint_distinguishes_models_with_equal_marginals(suffix, tmp_path):
    counts, path = qstkit.load(FIXTURES / f"counts.v2{suffix}"), tmp_path / f"fit{suffix}"
    qstkit.reconstruct(counts, checkpoint=path)
    assert "Resumed from a checkpoint." in qstkit.reconstruct(counts, checkpoint=path).notes
    with pytest.raises(qstkit.DataError, match="data"):
        qstkit.reconstruct(counts.with_readout(counts.readout.matrices), checkpoint=path)


def test_counts_and_run_record_of_version_2(suffix, tmp_path):
    collected = qstkit.collect(shutil.copy(FIXTURES / f"run.v2{suffix}", tmp_path))
    for counts in (qstkit.load(FIXTURES / f"counts.v2{suffix}"), collected):
        assert [part.to_dict()["ZZZ"]["001"] for part in counts.split_passes()] == [21, 28]
        assert counts.readout.calibration.to_dict()["011"]["110"] == 32
        assert counts.readout.model.pairs.tolist() == [[0, 2]]
        assert counts.origin.sampler_options == {"twirling": {"enable_measure": True}}


def test_a_full_matrix_of_version_2(suffix):
    model = qstkit.load(FIXTURES / f"full-readout.v2{suffix}").readout.model
    assert np.array_equal(model.matrix, np.load(FIXTURES / "joint-readout" / "confusion.npy"))
    assert model.column_shots.tolist() == [20_000] * 4


def test_fit_of_version_2(suffix):
    fit = qstkit.load(FIXTURES / f"fit.v2{suffix}")
    assert fit.data.to_dict()["YZZ"]["100"] == 876 and (fit.seed, fit.iterations) == (4, 9)
    assert fit.eigenvalues() == pytest.approx([0.892063, 0.078554, 0.015313, 0.010676], abs=1e-6)
    assert fit.floor == pytest.approx(0.006790, abs=1e-6)
    reference = fit._solution.reference
    assert reference.weights == pytest.approx([0.895880, 0.074372, 0.013844, 0.009405], abs=1e-6)
    assert fit.fidelity(dense.create_random_factor(3, 1, 0)).value == pytest.approx(0.88, abs=0.02)


def test_checkpoint_of_version_2(suffix, tmp_path):
    saved, stages = qstkit.load(FIXTURES / f"fit.v2{suffix}"), set()
    path = shutil.copy(FIXTURES / f"checkpoint.v2{suffix}", tmp_path)
    fit = qstkit.reconstruct(
        saved.data, seed=4, checkpoint=path, progress=lambda stage, _: stages.add(stage)
    )
    assert "Resumed from a checkpoint." in fit.notes and fit.fitted_fidelity(saved.state) > 0.995
    assert "likelihood" in stages and not stages & {"MiFGD", "rank 1"}


def test_identifiability_stage_of_version_1_is_renamed(suffix):
    run = {"stage": "checking for rivals", "finished": True, "factor": [[0.6, 0.0], [0.0, 0.8]]}
    run |= {"floor": 0.0, "converged": True, "history": [], "notes": []}
    migrated = migrate_version_1({"runs": {"0": run}})["runs"]["0"]
    assert migrated["stage"] == "identifiability"
    assert Solution.from_record(migrated, (2,)).state.factor.tolist() == [[0.6], [0.8j]]


def test_a_checkpoint_with_the_local_steps_of_version_1_matches_the_default(suffix, tmp_path):
    path = shutil.copy(FIXTURES / "local-sfgd-checkpoint.v1.json", tmp_path)
    counts = qstkit.load(FIXTURES / f"counts.v1{suffix}")
    fit = qstkit.reconstruct(counts, solvers.LocalSFGD(), seed=0, checkpoint=path)
    assert "Resumed from a checkpoint." in fit.notes and fit.fitted_fidelity() > 0.99
