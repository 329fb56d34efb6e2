"""The client side of federated rounds: assignment to ranks, sampling and local training."""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from . import mpi
from .arrays import Array, create_accumulator, from_host, to_host, view_as_real
from .buffers import Buffers, broadcast_buffers, get_buffer_size, get_buffers
from .checks import require_attribute
from .loop import run_iterations
from .objective import Method, Objective
from .problems import Problem
from .results import Diverged, Run

type Clients = Sequence[Problem] | Mapping[int, Problem]

_MAPPING_ADVICE = "a rank that has only its own clients passes {index: problem}"


@dataclass(frozen=True)
class LocalTraining:
    """The options of `federate` that apply to each client."""

    method: Method
    rounds: int
    local_steps: int | None
    batch_size: int | None
    weighted: bool


class ClientPool:
    """The clients of all ranks. Construction and `train_round` are collective.

    Each round and client has its own random stream, so results do not depend on the rank count.

    Attributes:
        evaluations: The number of gradient evaluations on this rank.
    """

    def __init__(
        self, clients: Clients, training: LocalTraining, seed: int, comm: mpi.Comm
    ) -> None:
        self.evaluations = 0
        self._clients, self._training, self._seed, self._comm = clients, training, seed, comm
        self._client_count, self._local_indices = _assign_clients(clients, comm)
        first_client = next((clients[index] for index in self._local_indices), None)
        buffers = get_buffers(first_client)
        self._local_buffers: set[Buffers] = set() if buffers is None else {buffers}
        sizes = mpi.allgather_object(get_buffer_size(first_client), comm)
        self._global_values = self._round_values = broadcast_buffers(buffers, sizes, comm)

    def train_round(
        self, round_index: int, participation: float, x: Array
    ) -> tuple[Array, float | None]:
        """Return the sampled clients' mean change, as a flat real vector, and their mean loss.

        Raises:
            Diverged: On every rank, if a client diverged on any.
        """
        start = view_as_real(x)
        size = start.shape[0]
        # One message holds the change, the loss, the weight and the number of diverged clients.
        # A float64 sum keeps the clients' order, and so the rank count, out of a float32 result.
        message = create_accumulator(size + 3, x)
        change, buffer_sum = message[:size], np.zeros_like(self._global_values)
        loss_sum, weight_sum, divergence = 0.0, 0, None
        for index in self._sample_local_clients(round_index, participation):
            problem = self._clients[index]
            run = self._train_client(problem, round_index, index, x)
            if run.divergence is not None:
                rank = mpi.get_rank(self._comm) if mpi.get_size(self._comm) > 1 else None
                divergence = replace(run.divergence, client=index, rank=rank)
                break
            weight = int(problem.size) if self._training.weighted else 1
            change += weight * (view_as_real(run.x) - start)
            loss_sum += weight * (run.history.sum() / run.steps if run.steps else math.nan)
            weight_sum += weight
            if (buffers := get_buffers(problem)) is not None:
                buffer_sum += weight * buffers.read_values()
        message[size:] = from_host(np.array([loss_sum, weight_sum, bool(divergence)]), message)
        message = mpi.allreduce_sum(message, self._comm)
        loss_sum, weight_sum, diverged_count = to_host(message[size:]).tolist()
        if diverged_count:
            raise Diverged(next(filter(None, mpi.allgather_object(divergence, self._comm))))
        if buffer_sum.size:
            self._round_values = mpi.allreduce_sum(buffer_sum, self._comm) / weight_sum
        message /= weight_sum
        return message[:size], None if math.isnan(loss_sum) else loss_sum / weight_sum

    def commit_buffers(self) -> None:
        """Make the last round's mean buffers global, and write them to this rank's models."""
        self._global_values = self._round_values
        self.restore_buffers()

    def restore_buffers(self) -> None:
        """Write the global buffers to this rank's models."""
        for buffers in self._local_buffers:
            buffers.write_values(self._global_values)

    def _sample_local_clients(self, round_index: int, participation: float) -> list[int]:
        """Return the indices of this rank's clients that participate in a round."""
        sample_count = max(1, round(participation * self._client_count))
        indices: Sequence[int] = range(self._client_count)
        if sample_count < self._client_count:
            rng = np.random.default_rng([self._seed, round_index, 0])
            indices = sorted(rng.choice(self._client_count, sample_count, replace=False).tolist())
        return [index for index in indices if index in self._local_indices]

    def _train_client(self, problem: Problem, round_index: int, index: int, x: Array) -> Run:
        require_attribute(
            "each client", problem, "evaluate_batch", "core.FiniteSum(gradient, size)"
        )
        if (buffer_size := get_buffer_size(problem)) != self._global_values.size:
            raise ValueError(
                f"client {index} has {buffer_size} buffer values, "
                f"but another client has {self._global_values.size}"
            )
        if (buffers := get_buffers(problem)) is not None:
            self._local_buffers.add(buffers)
            buffers.write_values(self._global_values)
        training = self._training
        batch_size = training.batch_size or problem.size
        steps = training.local_steps or math.ceil(problem.size / batch_size)
        rng = np.random.default_rng([self._seed, round_index, index + 1])
        objective = Objective(problem, steps, batch_size, rng)
        objective.first_step, objective.total_steps = round_index * steps, training.rounds * steps
        run = run_iterations(training.method.generate_iterates(objective, x), x, steps)
        self.evaluations += objective.evaluations
        return run


def _assign_clients(clients: Clients, comm: mpi.Comm) -> tuple[int, Collection[int]]:
    """Return the number of clients, and the indices of those that this rank trains."""
    rank, rank_count = mpi.get_rank(comm), mpi.get_size(comm)
    require_attribute("clients", clients, "__len__", "a list of problems")
    if isinstance(clients, Mapping):
        indices = sorted(itertools.chain(*mpi.allgather_object(list(clients), comm)))
        if not indices or indices != list(range(len(indices))):
            raise ValueError(f"clients must be numbered 0, 1, …, each on one rank, got {indices}")
        return len(indices), clients.keys()
    is_list = isinstance(clients, list | tuple)  # Another sequence may load its items lazily.
    local_sizes = [getattr(item, "size", None) for item in clients] if is_list else []
    lengths, sizes = zip(*mpi.allgather_object((len(clients), local_sizes), comm), strict=True)
    if len(set(lengths)) > 1 or len(clients) < rank_count:
        raise ValueError(
            f"clients must list all the clients, at least one for each of the {rank_count} ranks, "
            f"got lengths {list(lengths)}; {_MAPPING_ADVICE}"
            if rank_count > 1
            else "clients must hold at least one problem, got none"
        )
    # If the lists differed, most of their clients would be skipped silently.
    if any(len(set(column) - {None}) > 1 for column in itertools.zip_longest(*sizes)):
        raise ValueError(f"the ranks list different clients; {_MAPPING_ADVICE}")
    return len(clients), range(rank, len(clients), rank_count)
