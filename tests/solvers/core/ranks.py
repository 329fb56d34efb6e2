"""Scenarios that test_mpi.py starts under mpiexec: `python ranks.py NAME`."""

import os
import signal
import sys
import time

import numpy as np

from qstkit.solvers import core
from qstkit.solvers.core import mpi

comm = mpi.world()
rank, size = comm.Get_rank(), comm.Get_size()
rng = np.random.default_rng(0)
A = rng.normal(size=(120, 6)) + 1j * rng.normal(size=(120, 6))
solution = rng.normal(size=6) + 1j * rng.normal(size=6)
b = A @ solution + rng.normal(size=120)
x0 = np.zeros(6, complex)
shard_rows = np.split(np.arange(120), [10, 25, 70][: size - 1])[rank]  # Unequal shards.
assert_close = np.testing.assert_allclose


def assert_equal_on_all_ranks(run):
    assert len(set(comm.allgather((run.x.tobytes(), run.reason, run.evaluations)))) == 1


def create_smooth_problem(rows):
    def evaluate_loss(x):
        residual = A[rows] @ x - b[rows]
        return np.vdot(residual, residual).real / 2, A[rows].conj().T @ residual

    return core.Smooth(evaluate_loss)


def check_collectives():
    part = (np.arange(6).reshape(2, 3).T * (rank + 1j)).astype("complex64")
    result = mpi.allreduce_sum(part, comm)
    assert result.dtype == part.dtype
    assert_close(result, np.arange(6).reshape(2, 3).T * sum(r + 1j for r in range(size)))
    assert_close(mpi.broadcast_array(part, comm), np.arange(6).reshape(2, 3).T * 1j)
    assert mpi.allreduce_sum(np.float64(2), comm) == 2 * size
    for length in 0, 2000, 2048, 5000:  # Only the last rank's pickle may exceed the inline size.
        values = [bytes([k]) * (length if k == size - 1 else 3) for k in range(size)]
        assert mpi.allgather_object(values[rank], comm) == values


def check_serial_equivalence():
    for method in core.LBFGS(), core.Nesterov(1.0, backtrack=True), core.Inertial(1e-3, delay=1):
        serial = core.minimize(create_smooth_problem(slice(None)), method, x0, steps=8)
        run = core.minimize(
            create_smooth_problem(shard_rows), method, x0 + rank, steps=8, comm=comm
        )
        assert_close(run.x, serial.x, rtol=1e-9)
        assert_close(run.history, serial.history, rtol=1e-9)
        assert_equal_on_all_ranks(run)
    for method in core.SGD(0.1, 0.5), core.SPPAM(1.0), core.SPPAM(1.0, joint=True):
        serial = core.minimize(core.GLM(A, b), method, x0, steps=3)
        run = core.minimize(core.GLM(A[shard_rows], b[shard_rows]), method, x0, steps=3, comm=comm)
        assert_close(run.x, serial.x, rtol=1e-4)


def check_stop_on_one_rank():
    stop = (lambda _, __, losses: len(losses) == 3) if rank == size - 1 else None
    problem = core.GLM(A[shard_rows], b[shard_rows])
    run = core.minimize(problem, core.SGD(0.1), x0, batch_size=9, comm=comm, stop=stop)
    assert run.converged and run.steps == 3
    assert_equal_on_all_ranks(run)


def check_federation():
    clients = [core.GLM(A[rows], b[rows]) for rows in np.split(np.arange(120), [9, 30, 44, 90])]
    local_clients = {index: clients[index] for index in range(5) if (index // 2) % size == rank}
    options = dict(rounds=8, local_steps=3, batch_size=4, participation=0.6, weighted=True)
    options.update(server=core.FedYogi(0.1), seed=5)
    serial = core.federate(clients, core.DeltaSGD(), x0, **options)
    for client_argument in clients, local_clients:
        run = core.federate(client_argument, core.DeltaSGD(), x0, comm=comm, **options)
        assert_close(run.x, serial.x, rtol=1e-12)
        assert_close(run.history, serial.history, rtol=1e-12)
        assert run.evaluations == serial.evaluations
        assert_equal_on_all_ranks(run)


def check_asynchronous_run():
    problem = core.GLM(A, A @ solution)

    def compute_gradient(x, indices):
        time.sleep(0.002)
        return problem.evaluate_batch(x, indices)

    points = [x0]
    run = core.minimize(
        None if rank == 0 and size > 1 else core.FiniteSum(compute_gradient, 120),
        core.Inertial(0.02, 0.5, asynchronous=True, stabilize=False),
        x0,
        steps=120,
        comm=comm,
        callback=lambda _, x, __: points.append(x),
    )
    assert_equal_on_all_ranks(run)
    assert_close(run.x, solution, atol=0.01)
    assert run.delays.shape == (120,) and (run.delays.max() > 0) == (size > 2)
    if rank == 0:  # The recorded delays replay the run.
        x = previous = x0
        for step, delay in enumerate(run.delays):
            stale = problem.evaluate_batch(points[step - delay], np.arange(120))[1]
            previous, x = x, x - 0.02 * stale + 0.5 * (x - previous)
        assert_close(x, run.x, rtol=1e-12)


def check_stabilized_run():
    def compute_gradient(x, indices):
        time.sleep(0.001)
        return x - solution

    problem = core.FiniteSum(compute_gradient, 1)
    # αλτ/(1 − β) is 6 with three workers, where the unstabilized update diverges.
    run = core.minimize(
        problem, core.Inertial(1.5, 0.5, asynchronous=True), x0, steps=300, comm=comm
    )
    assert_close(run.x, solution, atol=0.1)


class CountingProblem:
    """A problem that is its own buffer, to which each evaluation adds ``increment``."""

    size = 1

    def __init__(self, increment):
        self.increment, self.buffers, self.values = increment, self, np.array([100.0 * rank])

    def evaluate_batch(self, x, indices):
        self.values = self.values + self.increment
        return None, x

    def read_values(self):
        return self.values.copy()

    def write_values(self, values):
        self.values = values.copy()


def check_buffers():
    problem = CountingProblem(rank + 1)
    core.minimize(problem, core.SGD(0.1), x0, steps=3, comm=comm)
    assert_close(problem.values, 3 * (size + 1) / 2)
    problem = CountingProblem(rank + 1)
    core.federate({rank: problem}, core.SGD(0.1), x0, rounds=2, local_steps=3, comm=comm)
    assert_close(problem.values, 6 * (size + 1) / 2)
    problem = CountingProblem(1)
    core.minimize(problem, core.Inertial(0.1, asynchronous=True), x0, steps=12, comm=comm)
    worker_count = max(1, size - 1)  # All workers but one have a gradient pending at the end.
    assert_close(problem.values, (12 + worker_count - 1) / worker_count)


def run_all_checks():
    for scenario in (
        check_collectives,
        check_serial_equivalence,
        check_stop_on_one_rank,
        check_federation,
        check_asynchronous_run,
        check_stabilized_run,
        check_buffers,
    ):
        scenario()
    if rank == 0:
        print("passed")


def inject_fault(kind, fault):
    """Let the last rank, or with "everywhere" all of them, fail at the third gradient."""
    calls = []

    def compute_gradient(x, indices):
        calls.append(x)
        if len(calls) < 3 or (rank < size - 1 and fault != "everywhere"):
            return x - solution
        if fault == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if fault == "nan":
            return x * np.nan
        raise (KeyError if fault == "bug" else ValueError)("the third gradient failed")

    problem = core.FiniteSum(compute_gradient, 10)
    if kind == "federate":
        run = core.federate({rank: problem}, core.SGD(0.1), x0, rounds=10**9, comm=comm)
    else:
        method = core.Inertial(0.01, asynchronous=kind == "asynchronous")
        run = core.minimize(problem, method, x0, steps=10**9, comm=comm)
    assert_equal_on_all_ranks(run)
    assert np.isfinite(run.x).all()
    assert (run.divergence.cause, run.divergence.rank) == (core.DivergenceCause.NAN_POINT, size - 1)
    with mpi.guard(comm):
        run.raise_if_diverged()


def pass_too_few_clients():
    core.federate([core.GLM(A, b)], core.SGD(0.1), x0, comm=comm)


def pass_different_lists():
    clients = [core.GLM(A[: 10 + rank], b[: 10 + rank])] * size
    core.federate(clients, core.SGD(0.1), x0, comm=comm)


def check_segmented_messages(limit=64, lengths=(0, 7, 8, 9, 16, 29)):
    mpi._MAX_MESSAGE_BYTES, mpi._MAX_GATHERED_SUM_BYTES, mpi._INLINE_BYTES = limit, 0, 0
    for length in lengths:
        values = np.arange(length, dtype=float)
        assert np.array_equal(
            mpi.allreduce_sum(values + rank, comm), size * values + sum(range(size))
        )
        assert np.array_equal(mpi.broadcast_array(values + rank, comm, 1), values + 1)
        assert mpi.broadcast_bytes(b"" if rank else values.tobytes(), comm) == values.tobytes()
        assert mpi.allgather_object([rank] * length, comm) == [[k] * length for k in range(size)]
        if rank:
            mpi.send_buffer(values + rank, 0, comm)
        for _ in range(0 if rank else size - 1):
            sender, byte_count = mpi.receive_buffer(buffer := np.zeros(29), None, comm)
            assert byte_count == 8 * length and np.array_equal(buffer[:length], values + sender)


def check_messages_above_32_bits():
    """Needs 7 GB on each rank, so no test runs it."""
    values = np.zeros(2**31 + 5, np.int8)
    values[-3:] = rank + 1
    assert mpi.allreduce_sum(values, comm)[-4:].tolist() == [0, *[size * (size + 1) // 2] * 3]
    assert mpi.broadcast_array(values, comm, 1)[-4:].tolist() == [0, 2, 2, 2]
    assert mpi.broadcast_object(None if rank else values, comm)[-1] == 1
    received = mpi.alltoall_objects([values if rank == 1 else None, *[None] * (size - 1)], comm)
    assert rank or (len(received[1]), received[1][-1]) == (2**31 + 5, 2)


with mpi.guard(comm):
    globals()[sys.argv[1]](*sys.argv[2:])
