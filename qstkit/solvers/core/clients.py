"""Heterogeneous data splits for federated clients, and FedProx, which limits client drift."""

from dataclasses import dataclass

import numpy as np

from .arrays import Array, to_host
from .checks import (
    NONNEGATIVE,
    POSITIVE,
    require_attribute,
    validate_count,
    validate_fields,
    validate_number,
)
from .objective import Iterates, Method, Objective
from .problems import ProximalProblem


@dataclass(frozen=True)
class FedProx:
    """A client method that adds ``(mu/2)·‖x − x_global‖²`` to the client's loss.

    Attributes:
        method: The method that minimizes the sum, such as ``DeltaSGD()``.
        mu: The weight of the proximal term, which is at least 0.

    Raises:
        TypeError: If ``method`` is not a `Method`.
        ValueError: If ``mu`` is negative or not finite.
    """

    method: Method
    mu: float = 0.01

    def __post_init__(self) -> None:
        require_attribute("method", self.method, "generate_iterates", "core.DeltaSGD()")
        validate_fields(self, mu=NONNEGATIVE)

    def generate_iterates(self, objective: Objective, x: Array) -> Iterates:
        """Yield the iterates after ``x``; see `Method.generate_iterates`."""
        if self.mu:
            objective.problem = ProximalProblem(objective.problem, x, self.mu)
        return self.method.generate_iterates(objective, x)


def dirichlet_split(
    labels: Array,
    clients: int,
    alpha: float,
    samples: int | tuple[int, int] = 500,
    seed: int | np.random.Generator | None = None,
) -> list[np.ndarray]:
    """Draw each client's class proportions from Dirichlet(α, …, α), then its samples.

    Samples are drawn with replacement, so clients may have samples in common.

    Args:
        labels: The class of each sample, of shape (n,).
        clients: The number of clients.
        alpha: α. Near 0 a client has one class, and for large α the proportions are equal.
        samples: The number of samples of each client. For clients of unequal sizes, a pair
            (minimum, maximum), between which each size is drawn uniformly, bounds included.
        seed: The seed of the split.

    Returns:
        For each client, an array of indices into ``labels``, of shape (sample_count,).

    Raises:
        ValueError: If ``labels`` is empty or not one-dimensional, or an option is out of range.
    """
    labels = to_host(labels)
    if labels.ndim != 1 or not labels.size:
        raise ValueError(f"labels must have shape (n,) with n at least 1, got {labels.shape}")
    validate_count("clients", clients)
    validate_number("alpha", alpha, POSITIVE)
    minimum, maximum = samples if isinstance(samples, tuple | list) else (samples, samples)
    validate_count("samples", maximum, minimum=validate_count("samples", minimum))
    rng = np.random.default_rng(seed)
    class_indices = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    split = []
    for proportions in rng.dirichlet(np.full(len(class_indices), alpha), clients):
        counts = rng.multinomial(rng.integers(minimum, maximum, endpoint=True), proportions)
        split.append(rng.permutation(np.concatenate(list(map(rng.choice, class_indices, counts)))))
    return split
