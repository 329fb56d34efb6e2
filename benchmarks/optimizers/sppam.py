"""SPPAM against SGD, SGDM and SPPA over seven decades of step size; stability on a quadratic."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks import output
from qstkit.solvers import core

STEPS = np.logspace(-3, 3, 7)
METHODS: dict[str, Callable[[float], core.Method]] = {
    "SGD": core.SGD,
    "SGDM": partial(core.SGD, momentum=0.9),
    "SPPA": core.SPPA,
    "SPPAM": core.SPPAM,
    "SPPA, joint": partial(core.SPPA, joint=True),
    "SPPAM, joint": partial(core.SPPAM, joint=True),
    "SPPAM, joint, unrelaxed": partial(core.SPPAM, joint=True, relaxation=1),
}
#: Each method on the mode λ of a quadratic, and its characteristic polynomial in ηλ and β.
RECURRENCES = {
    "heavy ball": (core.SGD, lambda s, beta: [1, s - 1 - beta, beta]),
    "SPPAM": (core.SPPAM, lambda s, beta: [1 + s, -1 - beta, beta]),
}


def create_regression(family: str, condition: float, seed: int) -> core.GLM:
    """Return 100 rows of 100 features, with singular values evenly spaced from 1 to `condition`."""
    rng = np.random.default_rng(seed)
    left, _, right = np.linalg.svd(rng.normal(size=(100, 100)))
    features = left * np.linspace(1, condition, 100) @ right
    z = features @ rng.normal(size=100)
    targets = z + 1e-3 * rng.normal(size=100) if family == "linear" else rng.poisson(np.exp(z))
    return core.GLM(features, targets, family)


def count_iterations(problem: core.GLM, method: core.Method, limit: int, seed: int) -> float:
    """Return the steps of batch 10 until ‖b − b̂‖² ≤ 0.01‖b‖²; infinity if over ``limit``."""
    threshold = 0.01 * problem.targets @ problem.targets

    def has_converged(previous: np.ndarray, x: np.ndarray, losses: list[float]) -> bool:
        z = problem.features @ x
        residual = problem.targets - (z if problem.family == "linear" else np.exp(z))
        return residual @ residual <= threshold

    run = core.minimize(
        problem, method, np.zeros(100), steps=limit, batch_size=10, seed=seed, stop=has_converged
    )
    return run.steps if run.converged else math.inf


def measure_contraction(method: core.Method, steps: int) -> float:
    """Return the factor by which a step shrinks x on x²/2, over the second half of a run."""
    points = [1.0, 1.0]
    core.minimize(
        core.GLM([[1.0]], [0.0]),
        method,
        [1.0],
        steps=steps,
        callback=lambda _, x, __: points.append(x[0]),
        stop=lambda previous, x, _: math.hypot(previous[0], x[0]) < 1e-100,
    )
    norms = np.hypot(points[1:], points[:-1])
    span = len(norms) // 2
    return (norms[-1] / norms[-1 - span]) ** (1 / span)


def compare_step_sizes(report: output.Report, quick: bool) -> None:
    conditions = {"linear": (1, 5, 10), "poisson": (1, 3, 5)}
    trials, limit = (1, 500) if quick else (5, 10_000)
    figure, axes = output.create_figure(2, 1 if quick else 3)
    for row, (family, kappas) in zip(axes, conditions.items(), strict=True):
        for axis, kappa in zip(row, kappas[1:2] if quick else kappas, strict=True):
            problems = [create_regression(family, kappa, seed) for seed in range(trials)]
            rows = []
            for name, method in list(METHODS.items())[: 4 if quick else None]:
                counts = [
                    [
                        count_iterations(p, method(step), limit, seed)
                        for seed, p in enumerate(problems)
                    ]
                    for step in STEPS
                ]
                rows.append([name, *np.median(counts, axis=1)])
                axis.loglog(STEPS, rows[-1][1:], "o-", label=name)
            title = f"{family}, κ = {kappa}"
            axis.set(title=title, xlabel="step size", ylabel="steps to 1% error")
            report.add_table(
                f"{title}: median steps of {trials} trial(s); – is divergence or over {limit}",
                ["method", *STEPS],
                rows,
            )
    axes[0, 0].legend(fontsize="small")
    report.save_figure(figure)


def map_stability(report: output.Report, quick: bool) -> None:
    grid_size = 6 if quick else 40
    steps, betas = np.logspace(-1, 1.5, grid_size), np.linspace(0, 0.98, grid_size)
    figure, axes = output.create_figure(1, 2)
    rows = []
    for axis, (name, (method, polynomial)) in zip(axes[0], RECURRENCES.items(), strict=True):
        measured = np.array(
            [[measure_contraction(method(s, b), 600) for s in steps] for b in betas]
        )
        formula = np.array([[abs(np.roots(polynomial(s, b))).max() for s in steps] for b in betas])
        stable = formula < 1
        agreement_count = ((measured < 1) == stable).sum()
        rows.append(
            [
                name,
                grid_size**2,
                stable.sum(),
                agreement_count,
                abs(measured - formula)[stable].max(),
            ]
        )
        mesh = axis.pcolormesh(steps, betas, np.where(measured < 1, measured, np.nan))
        mesh.set_clim(0, 1)
        axis.set(title=name, xscale="log", xlabel="ηλ", ylabel="β (0 is no momentum)")
    axes[0, 0].plot(2 + 2 * betas, betas, "r", label="ηλ = 2 + 2β")
    axes[0, 0].legend()
    figure.colorbar(mesh, label="measured contraction; blank diverges")
    header = ["method", "points", "stable by formula", "runs that agree", "largest error in rate"]
    report.add_table("Stability on a quadratic", header, rows)
    report.save_figure(figure, "-stability")


def main() -> None:
    quick = output.create_parser(__doc__).parse_args().quick
    report = output.Report("sppam", quick)
    compare_step_sizes(report, quick)
    map_stability(report, quick)


if __name__ == "__main__":
    main()
