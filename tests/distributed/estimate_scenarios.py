"""The ranks' code of test_partitioned_estimates.py; its arguments are SCENARIO DIRECTORY."""

import gc
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from mpi4py import MPI

import qstkit
from qstkit import formats
from qstkit.data.ordering import reverse_labels
from qstkit.distributed import dataset, partitioned_data
from qstkit.estimation import bootstrap
from qstkit.kernels import ComputeContext, threads
from qstkit.likelihoods import base, multinomial
from qstkit.solvers.core import mpi

comm = MPI.COMM_WORLD
DIRECTORY = Path(sys.argv[2])
# On a busy machine, yielding the core costs a time slice for each of thousands of messages.
mpi._yield_core = lambda: time.sleep(1e-5)
FOR_CPU = ComputeContext.for_cpu
dataset._MIN_PARTITIONED_BYTES, bootstrap._MAXIMUM_REFITS = 0, 3
# In double precision, rounding cannot hide another fold assignment or other weights.
ComputeContext.for_cpu = lambda n, double=False: ComputeContext()


def assert_close(actual, expected, path=""):
    if isinstance(expected, dict):
        for key in expected.keys() - {"seconds", "iterations"}:
            assert_close(actual[key], expected[key], f"{path}.{key}")
    elif isinstance(expected, list):
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_close(*pair, f"{path}[{index}]")
    else:
        assert actual == pytest.approx(expected, abs=2e-4), (path, actual, expected)


def collect_estimates(fit, target):
    estimates = [fit.expectation("I" * (fit.n - 2) + "XY"), *fit.entry(1, 2), fit.purity()]
    estimates += [
        fit.reduced(qubits).expectation("Z" * len(qubits)) for qubits in ([2, 0], [3, 1, 0])
    ]
    values = fit.to_dict(target)
    # The budget's bias comes from simulated data, which depend on the order of the rows.
    values.pop("error_budget", None)
    return {**values, "estimates": [vars(each) for each in estimates]}


def compare_with_serial(part, all_data):
    """Ask for estimates on rank 0 alone, which has no memory to gather the data."""
    fit = qstkit.reconstruct(part, comm=comm)
    if comm.rank == 0:
        serial = qstkit.reconstruct(all_data)
        np.testing.assert_allclose(fit.density_matrix(), serial.density_matrix(), atol=1e-5)
        target = serial.factor[:, 0] / np.linalg.norm(serial.factor[:, 0])
        with mock.patch.object(partitioned_data, "_gather_transformed", gather_marginal_only):
            assert_close(collect_estimates(fit, target), collect_estimates(serial, target))
            entropy, expected = fit.entropy(), serial.entropy()
        assert abs(entropy.value - expected.value) < expected.error + 1e-3
        residuals = [
            dict(zip(f.data.list_row_labels(), f.residuals(), strict=True)) for f in (fit, serial)
        ]
        assert residuals[0] == pytest.approx(residuals[1], abs=0.01)
    mpi.wait_at_barrier(comm)
    return fit


def gather_marginal_only(wrapper, transforms, gather=partitioned_data._gather_transformed):
    assert "select_subsystems" in repr(transforms), "rank 0 gathered all the data"
    return gather(wrapper, transforms)


def check_counts():
    for name in "passes", "few":
        path = DIRECTORY / f"{name}.h5"
        data, part = qstkit.load(path), formats.load_part(path, comm)
        if name == "few":  # With a single setting, rank 1 has no data in one cross-fit.
            part = data.take(np.split(np.argsort(data.row_keys), [-1])[comm.rank])
        compare_with_serial(part, data)
    # The paths of large data, on rows in no order, with a poor fit and its diagnosis.
    base._MAX_BALANCED_FOLD_ROWS = multinomial._MIN_CONSISTENCY_TEST_SIZE = 1
    data = qstkit.load(DIRECTORY / "counts.h5").take(np.random.default_rng(0).permutation(81)[:70])
    compare_with_serial(data.take(slice(comm.rank, None, comm.size)), data)
    data = replace(data, settings=reverse_labels(data.settings), readout=None)
    fit = qstkit.reconstruct(data.take(slice(comm.rank, None, comm.size)), comm=comm)
    if comm.rank == 0:
        assert_close(vars(fit.goodness), vars(qstkit.reconstruct(data).goodness))
        assert "opposite ends" in fit.goodness.cause


def check_values():
    complete = qstkit.load(DIRECTORY / "counts.h5").expectations()
    for data in complete, qstkit.load(DIRECTORY / "values.h5"):
        data = replace(data, source=None)
        fit = compare_with_serial(
            data.take(np.array_split(range(len(data)), comm.size)[comm.rank]), data
        )
    fit = qstkit.reconstruct(data.take(slice(comm.rank, None, comm.size)), comm=comm)
    if comm.rank == 0:
        with mock.patch.object(
            partitioned_data, "require_memory", side_effect=qstkit.DataError("full")
        ):
            with pytest.raises(qstkit.DataError, match=r"save\(\) need all the data"):
                fit.save("fit.h5")
            assert fit.purity().error > 0
        fit.save("fit.h5")
        assert qstkit.load("fit.h5").data.to_dict() == data.to_dict()
    del fit
    gc.collect()
    for thread in threading.enumerate():  # Each ends once rank 0 has dropped its fit.
        if thread.name == "qstkit-estimates":
            thread.join()


def estimate_after_other_ranks_end(ending):
    global kept_fit
    threads._MIN_TASK_NS, threads.count_available_threads = 1e-3, lambda: 2
    ComputeContext.for_cpu = FOR_CPU
    kept_fit = qstkit.reconstruct(formats.load_part(DIRECTORY / "few.h5", comm), comm=comm)
    if comm.rank == 0:
        print(f"{kept_fit.purity().value:.1f}")
    if ending == "barrier":
        comm.Barrier()
    elif ending == "finalize":
        MPI.Finalize()


with mpi.guard(comm):
    globals()[sys.argv[1]](*sys.argv[3:])
