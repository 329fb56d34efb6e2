"""Robust phase retrieval, a nonsmooth problem, and the inertial method's convergence on it."""

from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes

from benchmarks import output
from qstkit.solvers import core

EPOCHS = (1, 2, 5, 10, 20, 30, 50, 100)
_CONSTANT = core.Inertial(5e-5)
_DIMINISHING = replace(_CONSTANT, schedule="diminishing")
#: The distances at `EPOCHS` in the logs of Xu, Xu, Yan and Chen (RPI-OPT/Inertial-SsGM).
PUBLISHED_DISTANCES = {
    replace(_CONSTANT, momentum=0): (0.677, 0.650, 0.580, 0.485, 0.336, 0.215, 0.0370, 0.0152),
    _CONSTANT: (0.502, 0.377, 0.195, 0.156, 0.155, 0.154, 0.157, 0.155),
    _DIMINISHING: (0.502, 0.398, 0.225, 0.0875, 0.0345, 0.0194, 0.00871, 0.00413),
    replace(_DIMINISHING, delay=19): (
        0.502,
        0.398,
        0.222,
        0.0848,
        0.0359,
        0.0191,
        0.00879,
        0.00425,
    ),
}


class PhaseRetrieval:
    """``mean |(aᵀx)² − b|`` for Gaussian a. The solution and x0 have uniform positive entries."""

    def __init__(self, size: int, dimension: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.size = size
        self.rows = rng.standard_normal((size, dimension), np.float32)
        pair = rng.random((2, dimension), np.float32)
        self.solution, self.initial_point = pair / np.linalg.norm(pair, axis=1, keepdims=True)
        self.targets = (self.rows @ self.solution) ** 2

    def evaluate_batch(self, x: np.ndarray, indices: np.ndarray) -> tuple[float, np.ndarray]:
        rows = self.rows[indices]
        z = rows @ x
        residual = z * z - self.targets[indices]
        return abs(residual).sum() / len(z), (2 / len(z) * z * np.sign(residual)) @ rows

    def compute_distance(self, x: np.ndarray) -> float:
        """Return the distance to the solution, up to sign."""
        return float(min(np.linalg.norm(x - self.solution), np.linalg.norm(x + self.solution)))

    def trace_distances(
        self, method: core.Method, epochs: int, batch_size: int, seed: int
    ) -> np.ndarray:
        """Return the distance after each epoch of a run; infinity after it diverges."""
        epoch_steps, distances = self.size // batch_size, np.full(epochs, np.inf)

        def record_distance(step_count: int, x: np.ndarray, loss: float) -> None:
            if step_count % epoch_steps == 0:
                distances[step_count // epoch_steps - 1] = self.compute_distance(x)

        options = {"batch_size": batch_size, "seed": seed, "callback": record_distance}
        core.minimize(self, method, self.initial_point, steps=epochs * epoch_steps, **options)
        return distances


def count_epochs_to(threshold: float, distances: np.ndarray) -> float:
    """Return the first epoch, counted from 1, whose distance is at most ``threshold``."""
    return float(min(np.flatnonzero(distances <= threshold) + 1, default=np.inf))


def format_method(method: core.Inertial) -> str:
    text = f"α = {method.step:g}, β = {method.momentum:g}, τ = {method.delay}, {method.schedule}"
    return text if method.stabilize else f"{text}, unstabilized"


def list_small_size_methods() -> list[core.Inertial]:
    constant = core.Inertial(2e-4)
    diminishing = replace(constant, schedule="diminishing")
    methods = [replace(constant, momentum=0), replace(constant, step=2e-3, momentum=0)]
    for base, delay in (constant, 19), (diminishing, 19), (diminishing, 200):
        methods += [base, replace(base, delay=delay), replace(base, delay=delay, stabilize=False)]
    return list(dict.fromkeys(methods))


def compare_methods(report: output.Report, axis: Axes, quick: bool, published: bool) -> None:
    """Write the distances over 100 epochs; with ``published``, beside the published ones."""
    size, dimension, batch_size = (50_000, 20_000, 100) if published else (1000, 100, 20)
    problems = [PhaseRetrieval(size, dimension, s) for s in range(1 if quick or published else 5)]
    rows = []
    for method in PUBLISHED_DISTANCES if published else list_small_size_methods():
        curves = [p.trace_distances(method, 100, batch_size, s) for s, p in enumerate(problems)]
        median = np.median(curves, axis=0)
        epoch_count = np.median([count_epochs_to(0.05, curve) for curve in curves])
        rows.append([format_method(method), epoch_count, *(median[e - 1] for e in EPOCHS)])
        (line,) = axis.semilogy(np.arange(1, 101), median, label=format_method(method))
        if published:
            rows.append(["as published (markers in the plot)", "", *PUBLISHED_DISTANCES[method]])
            axis.semilogy(EPOCHS, PUBLISHED_DISTANCES[method], "o", color=line.get_color())
    axis.set(title="phase retrieval", xlabel="epoch", ylabel="distance")
    report.add_table(
        f"Phase retrieval, m = {size}, d = {dimension}, median of {len(problems)} trial(s)",
        ["method", "epochs to 0.05", *(f"epoch {epoch}" for epoch in EPOCHS)],
        rows,
    )
