"""Federated rounds: sampled clients take local steps, and a server combines their models."""

import itertools
from dataclasses import replace

import numpy as np

from . import mpi
from .agreement import broadcast_seed, broadcast_start, create_collective_stop
from .arrays import Array, get_namespace, view_like
from .checks import POSITIVE_FRACTION, require_attribute, validate_count, validate_number
from .client_pool import ClientPool, Clients, LocalTraining
from .loop import Callback, Stop, run_iterations
from .objective import Iterates, Method
from .results import Run
from .servers import FedAvg, Server


def federate(
    clients: Clients,
    method: Method,
    x0: Array,
    *,
    rounds: int = 100,
    local_steps: int | None = None,
    batch_size: int | None = None,
    participation: float = 1.0,
    server: Server = FedAvg(),  # noqa: B008 (a frozen value)
    weighted: bool = False,
    first_round: int = 0,
    seed: int | np.random.Generator | None = None,
    comm: mpi.Comm = None,
    stop: Stop | None = None,
    callback: Callback | None = None,
) -> Run:
    """Minimize the mean of the clients' problems by federated rounds.

    In each round the sampled clients start from the global x with new method state. One client's
    model is in memory at a time, on the device of ``x0``. A seed gives the same result, to
    rounding, on any number of ranks. The buffers of a `TorchModel` are averaged in each round,
    with the same weights as the models, whatever the ``server``.

    Args:
        clients: A list of all clients' problems, which are assigned to the ranks round-robin. Or a
            dict from client index (0, 1, … across the ranks) to problem, of this rank's clients.
        method: The clients' method, such as ``DeltaSGD()``.
        x0: The initial point, of any shape, which is not modified. Rank 0's is used.
        rounds: The maximum number of rounds, including ``first_round``.
        local_steps: The number of steps of a client in a round; None is one epoch of its data.
        batch_size: The number of terms in a minibatch; None, or more than a client has, is all.
        participation: The fraction of the clients sampled in a round, which is at least one client.
        server: The rule that updates the global model from the mean client model.
        weighted: Weight the mean by the clients' sizes.
        first_round: The number of rounds already completed, to resume from a checkpoint. With the
            same ``seed`` and `FedAvg`, the result equals that of an uninterrupted run.
        seed: The seed of the sampling of clients and minibatches. Rank 0's is used.
        comm: An mpi4py communicator. The call is collective, and all ranks return the same result.
        stop: ``stop(previous_x, x, losses)`` ends the run as converged, if true on any rank.
        callback: ``callback(round_count, x, loss)`` is called after each round.

    Returns:
        The run, whose x has the library, device, dtype and shape of ``x0``. Its history holds each
        round's mean loss over the local steps and the clients. Divergence is returned in
        `Run.divergence`, not raised.

    Raises:
        TypeError: If ``method``, ``server`` or a client lacks its protocol.
        ValueError: If an option is out of range, or the ranks' ``clients`` are inconsistent.
    """
    with mpi.guard(comm):
        require_attribute("method", method, "generate_iterates", "core.DeltaSGD()")
        require_attribute("server", server, "create_update", "core.FedAvg()")
        validate_count("rounds", rounds, validate_count("first_round", first_round, minimum=0))
        for name, value in ("local_steps", local_steps), ("batch_size", batch_size):
            if value is not None:
                validate_count(name, value)
        validate_number("participation", participation, POSITIVE_FRACTION)
        x = broadcast_start(x0, rounds - first_round, comm)
        training = LocalTraining(method, rounds, local_steps, batch_size, weighted)
        pool = ClientPool(clients, training, broadcast_seed(seed, comm), comm)

        def generate_rounds(x: Array) -> Iterates:
            compute_update, xp = server.create_update(), get_namespace(x)
            for round_index in itertools.count(first_round):
                change, loss = pool.train_round(round_index, participation, x)
                x = x + view_like(xp.astype(compute_update(change), x.real.dtype), x)
                yield x, loss

        def finish_round(round_count: int, x: Array, loss: float) -> None:
            pool.commit_buffers()
            if callback is not None:
                callback(first_round + round_count, x, loss)

        stop = create_collective_stop(stop, comm)
        run = run_iterations(generate_rounds(x), x, rounds - first_round, stop, finish_round)
        if run.diverged:
            pool.restore_buffers()
        return replace(run, evaluations=sum(mpi.allgather_object(pool.evaluations, comm)))
