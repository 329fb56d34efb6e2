"""The ranks' code for test_library.py: ``python rank_scenarios.py SCENARIO DIRECTORY [ARG]``."""

import functools
import os
import signal
import sys
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import qstkit
from qstkit import formats, solvers
from qstkit.distributed import partitioned_data
from qstkit.kernels import ComputeContext, threads
from qstkit.solvers.convergence import PreconditionedShardProblem
from qstkit.solvers.core import mpi

sys.path.append(str(Path(__file__).parents[2]))
from tests.support import product_states, qudits

comm = mpi.world()
RANK, SIZE = comm.Get_rank(), comm.Get_size()
DIRECTORY = Path(sys.argv[2])


@functools.cache
def load_data(name):
    return qstkit.load(DIRECTORY / f"{name}.h5")


def assert_matches_serial(local_data, all_data, solver=None, tolerance=1e-8, estimates=False):
    """Fit this rank's data, and compare on rank 0 with a serial fit of all the data."""
    fit = qstkit.reconstruct(local_data, solver, comm=comm, seed=3)
    assert all(np.array_equal(fit.factor, other) for other in comm.allgather(fit.factor))
    assert len(fit.measurements_per_rank) == SIZE and sum(fit.measurements_per_rank) == len(
        all_data
    )
    if RANK == 0:
        serial = qstkit.reconstruct(all_data, solver, seed=3)
        distance = np.linalg.norm(fit.density_matrix() - serial.density_matrix())
        assert distance < tolerance and fit.rank == serial.rank, (all_data, solver, distance)
        assert fit.converged and abs(fit.floor - serial.floor) < 5 * tolerance
        if estimates:
            actual, expected = (
                each.fidelity(serial.factor[:, 0] / np.linalg.norm(serial.factor[:, 0]))
                for each in (fit, serial)
            )
            assert (actual.low, actual.high) == pytest.approx(
                (expected.low, expected.high), abs=tolerance
            )
    mpi.wait_at_barrier(comm)
    return fit


def check_replicated_data():
    for solver in None, solvers.MiFGD(), solvers.LocalSFGD():
        for name in "counts", "values", "few":
            fit = assert_matches_serial(
                load_data(name), load_data(name), solver, estimates=solver is None
            )
    if RANK == SIZE - 1:
        assert fit.goodness.ok
    assert_matches_serial(load_data("counts"), load_data("counts"), solvers.LinearInversion())
    photons = qstkit.Projections.from_dict({"H": 75, "V": 25, "D": 65, "R": 60})
    assert_matches_serial(photons, photons, solvers.LocalSFGD())
    assert_matches_serial(None if RANK else load_data("three"), load_data("three"))

    values = load_data("values")
    table = np.full((32, 32), np.nan)
    table[values.paulis.x, values.paulis.z] = values.values
    table = qstkit.ExpectationTable.from_array(table, shots=500)
    assert_matches_serial(table, table, estimates=True)
    assert_matches_serial(table, table, solvers.LocalSFGD(1))

    # One qubit has two X masks, so some ranks are left without values.
    single = qstkit.Expectations.from_dict(
        {"Y": 0.3, "Z": -0.5, "X": 0.6}, {"X": 90, "Y": 50, "Z": 70}
    )
    exact = load_data("three").marginal([0, 1]).expectations()
    shuffled = replace(exact, shots=None, source=None).take(
        np.random.default_rng(0).permutation(15)
    )
    for data in [single, shuffled] if SIZE < 4 else [shuffled, shuffled.take(slice(14))]:
        assert_matches_serial(data, data)


def check_partitioned_data():
    for name in "counts", "errors", "values", "few":
        part = formats.load_part(DIRECTORY / f"{name}.h5", comm)
        tolerance = 2**part.n if part.kind == "expectations" else 1  # parts end with an X mask
        assert abs(len(part) - len(load_data(name)) / SIZE) < tolerance
        assert_matches_serial(part, load_data(name), solvers.LocalSFGD(1, workers=5))
        fit = assert_matches_serial(part, load_data(name), estimates=True)
    if RANK:
        assert "converged" in str(fit)
        for call in fit.purity, lambda: fit.save("never.h5"):
            with pytest.raises(qstkit.DataError, match="only rank 0"):
                call()
    assert_matches_serial(
        load_data("values").take(slice(RANK, None, SIZE)), load_data("values"), solvers.MiFGD(1)
    )

    part = formats.load_part(DIRECTORY / "passes.h5", comm)
    fit = assert_matches_serial(part, load_data("passes"), tolerance=1e-7, estimates=True)
    assert RANK or (fit.data.passes.drift.detected and fit.data.readout.model.name == "pairwise")

    # Each rank made its own run of all the settings.
    all_data = load_data("three")
    runs = [all_data.table // (2 * SIZE) + k for k in range(SIZE)]
    own, summed = (replace(all_data, table=table) for table in (runs[RANK], sum(runs)))
    assert_matches_serial(own, summed, estimates=True)
    assert_matches_serial(own, summed, solvers.LinearInversion())

    with mock.patch.object(
        partitioned_data, "require_memory", side_effect=qstkit.DataError("too large")
    ):
        assert_matches_serial(own, summed, solvers.MaximumLikelihood())
        fit = qstkit.reconstruct(own, comm=comm)
    if SIZE > 1:
        assert "not calibrated" in fit.notes[-1]
        with pytest.raises(qstkit.DataError, match="Estimates and save"):
            fit.purity()

    with pytest.raises(qstkit.UnderdeterminedError) as caught:
        qstkit.reconstruct(formats.load_part(DIRECTORY / "blind.h5", comm), comm=comm)
    assert caught.value.settings and all("Z" not in label for label in caught.value.settings)


def check_projectors_and_extensions():
    counts = load_data("three")
    rows, outcomes = np.divmod(np.random.default_rng(0).permutation(216), 8)
    values = counts.rows()[rows, outcomes]
    photons = qstkit.Projections.from_arrays(counts.settings[rows], outcomes, values, accidentals=1)
    for data in photons, photons.take(slice(150)), qudits.sample_counts(qudits.RHO, 3000):
        part = data.take(np.array_split(np.arange(len(data)), SIZE)[RANK])
        fit = assert_matches_serial(part, data, tolerance=1e-5, estimates=True)
        assert np.ptp(fit.measurements_per_rank) <= 1
        assert_matches_serial(data, data, solvers.LocalSFGD(1, workers=4))
    assert_matches_serial(photons, photons, solvers.LinearInversion())
    assert_matches_serial(counts.take(slice(RANK, None, SIZE)), counts, product_states.ProductFit())


def check_uneven_workers():
    data, seen = load_data("values"), set()
    if RANK == SIZE - 1:
        evaluate = PreconditionedShardProblem.evaluate_batch
        PreconditionedShardProblem.evaluate_batch = lambda *arguments: (
            time.sleep(0.002) or evaluate(*arguments)
        )
    fit = qstkit.reconstruct(
        data,
        solvers.AsynchronousSFGD(1),
        comm=comm,
        progress=lambda *_: seen.add(threads.count_available_threads()),
    )
    exact = qstkit.reconstruct(data, solvers.MiFGD(1))
    assert fit.converged and np.linalg.norm(fit.density_matrix() - exact.density_matrix()) < 0.01
    assert all(SIZE * count <= max(SIZE, os.cpu_count()) for count in seen)
    assert bool(seen) == (RANK == 0)


def check_different_rounding():
    """Only rank 0 may decide, since another processor can round another way."""
    if RANK:
        vdot = np.vdot
        np.vdot = lambda a, b: vdot(a, b) * (1 + 1e-4)
    for solver in solvers.MaximumLikelihood(2), solvers.LocalSFGD():
        assert_matches_serial(load_data("values"), load_data("values"), solver, tolerance=0.02)


def check_message_count():
    """Each sum or all-gather costs a network latency; a broadcast from rank 0 delays only once."""
    from benchmarks.local_sfgd import sample_values

    class CountingCommunicator(type(comm)):
        count = 0

        def Iallgather(self, *buffers):
            self.count += 1
            return super().Iallgather(*buffers)

    data, counts = sample_values("haar", 9), []
    for solver in solvers.MiFGD(1), solvers.LocalSFGD(1):
        fit = qstkit.reconstruct(data, solver, comm=(counter := CountingCommunicator(comm)))
        counts.append(counter.count - fit.iterations * (1 + (solver.name == "Local SFGD")))
        assert_matches_serial(data, data, solver, tolerance=1e-4)
    assert min(counts) > 0 and max(counts) <= 13, counts


def run_passing_scenarios():
    # In double precision, rounding cannot hide another held-out split or other weights.
    with mock.patch.object(ComputeContext, "for_cpu", lambda n, double: ComputeContext()):
        check_replicated_data()
        check_partitioned_data()
        check_projectors_and_extensions()
    for name in "counts", "values", "few":
        assert_matches_serial(load_data(name), load_data(name), solvers.MiFGD(1), tolerance=1e-5)
        assert_matches_serial(
            load_data(name), load_data(name), solvers.MaximumLikelihood(1), tolerance=1e-3
        )
    check_message_count()
    check_uneven_workers()
    check_different_rounding()
    if RANK == 0:
        print("passed")


def kill_last_rank_in_stage(stage):
    last = comm.allgather(os.getpid())[-1]

    def progress(name, step):
        if (name, step) == (stage, 4):
            os.kill(last, signal.SIGKILL)

    part = formats.load_part(DIRECTORY / "counts.h5", comm)
    qstkit.reconstruct(
        part, comm=comm, progress=progress, checkpoint="fit.h5", checkpoint_seconds=0
    )


def run_failing_scenario(fault):
    data, solver = load_data("values"), None
    if fault == "overlap":
        data = data.take(slice(100 * RANK, 100 * RANK + 150))
    elif fault == "qubits":
        data = load_data("counts" if RANK else "three")
    elif fault == "divergence":
        solver = solvers.LocalSFGD(1, step=1e3, schedule="constant")
    qstkit.reconstruct(data, solver, comm=comm)


with mpi.guard(comm):
    globals()[sys.argv[1]](*sys.argv[3:])
