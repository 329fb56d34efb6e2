"""SPPAM, Δ-SGD and the inertial method on tomography, beside MiFGD, over a range of step sizes.

The data are 20% of the Paulis of a Haar-random pure state, with 2048 shots each. All methods use
the same random start. The target state is used only in the benchmark's stopping criterion.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks import output
from qstkit import kernels
from qstkit.solvers import core
from qstkit.solvers.mifgd import project_to_unit_ball

TOLERANCE, SHOTS, BATCHES, CLIENTS = 0.05, 2048, 8, 4
STEPS = (0.025, 0.25, 2.5, 25, 250)


@dataclass
class PauliSum:
    """The mean of `(d/4)(tr(P UU†) − y)²` over some Paulis, which is MiFGD's loss."""

    x: np.ndarray
    z: np.ndarray
    values: np.ndarray
    context: kernels.ComputeContext

    def __post_init__(self) -> None:
        self.size, self.term_count = len(self.x), 0
        self._indices = np.empty(0)

    def evaluate_batch(self, factor: np.ndarray, indices: np.ndarray) -> tuple[float, np.ndarray]:
        if not np.array_equal(indices, self._indices):
            self._indices, x, z = indices, self.x[indices], self.z[indices]
            self._operator = kernels.PauliListOperator(x, z, self.context, self.values[indices])
        self.term_count += len(indices)
        loss, gradient = self._operator.evaluate_least_squares(factor)
        scale = len(factor) / (2 * len(indices))
        return scale * loss, scale * gradient


class Instance:
    """A state, its measured values, and a start."""

    def __init__(self, n: int, seed: int) -> None:
        rng, self.context, self.seed = (
            np.random.default_rng(seed),
            kernels.ComputeContext.for_cpu(n),
            seed,
        )
        pair = rng.normal(size=(2, 2**n, 2)).view(complex)
        pair /= np.linalg.norm(pair, axis=1, keepdims=True)
        self.target, self.start = map(self.context.as_factor, pair)
        self.x, self.z = divmod(1 + rng.choice(4**n - 1, 4**n // 5, replace=False), 2**n)
        exact = kernels.PauliListOperator(self.x, self.z, self.context).predict_values(self.target)
        self.values = 2 * rng.binomial(SHOTS, (1 + exact) / 2) / SHOTS - 1

    def compute_error(self, factor: np.ndarray) -> float:
        """Return ‖UU† − ρ‖²."""
        factor = factor.astype(complex)
        return abs(np.vdot(factor, factor)) ** 2 + 1 - 2 * abs(np.vdot(self.target, factor)) ** 2

    def measure_cost(self, name: str, step: float, limit: int) -> tuple[float, float]:
        """Return the epochs, and the CPU milliseconds, that reach `TOLERANCE`."""
        count, size = CLIENTS if "clients" in name else 1, len(self.x)
        shards = [
            PauliSum(self.x[k::count], self.z[k::count], self.values[k::count], self.context)
            for k in range(count)
        ]

        def count_epochs() -> float:
            return sum(shard.term_count for shard in shards) / size

        run_method = partial(core.minimize, shards[0], steps=10**6)
        if count > 1:
            run_method = partial(core.federate, shards, rounds=10**6, local_steps=5)
        start = time.process_time()
        run = run_method(
            METHODS[name](step),
            self.start,
            batch_size=None if name == "MiFGD" else size // BATCHES,
            seed=self.seed,
            stop=lambda _, factor, __: (
                self.compute_error(factor) <= TOLERANCE or count_epochs() > limit
            ),
        )
        milliseconds = 1e3 * (time.process_time() - start)
        return (
            (count_epochs(), milliseconds)
            if self.compute_error(run.x) <= TOLERANCE
            else (math.inf, math.inf)
        )


def _create_inertial(step: float, delay: int) -> core.Method:
    return core.Inertial(
        step / 10, prox=lambda factor, _: project_to_unit_ball(factor), delay=delay, stabilize=False
    )


def create_published_delta_sgd(step: float) -> core.DeltaSGD:
    return core.DeltaSGD(step, gamma=2, backtrack=False)


METHODS: dict[str, Callable[[float], core.Method]] = {
    "MiFGD": partial(core.Nesterov, project=project_to_unit_ball, backtrack=True),
    "SGD": core.SGD,
    "SPPAM": core.SPPAM,
    "Δ-SGD": create_published_delta_sgd,
    f"Δ-SGD, {CLIENTS} clients": create_published_delta_sgd,
    "inertial, α = step/10": partial(_create_inertial, delay=0),
    "inertial, α = step/10, τ = 3": partial(_create_inertial, delay=3),
}


def main() -> None:
    quick = output.create_parser(__doc__).parse_args().quick
    report = output.Report("optimizers-tomography", quick)
    sizes, trials, limit = ((6,), 1, 200) if quick else ((6, 8), 5, 1000)
    figure, (axes,) = output.create_figure(1, len(sizes))
    for axis, n in zip(axes, sizes, strict=True):
        instances = [Instance(n, seed) for seed in range(trials)]
        instances[0].measure_cost("MiFGD", 0.25, 1)  # Compiles the kernels.
        rows = []
        for name in METHODS:
            costs = [[case.measure_cost(name, step, limit) for case in instances] for step in STEPS]
            epochs, milliseconds = np.median(costs, axis=1).T
            rows.append([name, *epochs.round(), milliseconds.min().round(1)])
            axis.loglog(STEPS, epochs, "o-", label=name)
        axis.set(title=f"{n} qubits", xlabel="step size", ylabel="epochs")
        report.add_table(
            f"{n} qubits: epochs to ‖ρ̂ − ρ‖² ≤ {TOLERANCE}, median of {trials} trial(s); "
            f"– is divergence or over {limit}",
            ["method", *(f"step {step}" for step in STEPS), "minimum CPU ms"],
            rows,
        )
    axes[0].legend(fontsize="x-small")
    report.save_figure(figure)


if __name__ == "__main__":
    main()
