"""Inertia and simulated delay on phase retrieval, bilinear regression and two networks.

A delay of 19 corresponds to 20 equally fast workers. "Unstabilized" is the published update.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from matplotlib.axes import Axes

from benchmarks import output
from qstkit.solvers import core
from qstkit.solvers.core.arrays import Array

from . import images, models, phase_retrieval
from .bilinear import BilinearRegression
from .classification import Client, add_device_options, compute_accuracy

BATCH_SIZE = 100


@dataclass(frozen=True)
class ClassificationTask:
    """A problem, its initial point, and a function from a point to the test accuracy."""

    title: str
    problem: core.Problem
    x0: Array
    compute_accuracy: Callable[[Array], float]
    steps: int


def compare_methods(
    report: output.Report, axis: Axes, task: ClassificationTask, methods: dict[str, core.Inertial]
) -> None:
    rows = []
    for name, method in methods.items():
        run = core.minimize(
            task.problem, method, task.x0, steps=task.steps, batch_size=BATCH_SIZE, seed=0
        )
        accuracy = run.reason if run.diverged else f"{task.compute_accuracy(run.x):.1f}"
        rows.append([name, accuracy, f"{100 * float((run.x == 0).sum()) / len(run.x):.1f}"])
        window = max(1, task.steps // 20)
        means = run.history[: run.steps // window * window].reshape(-1, window).mean(1)
        axis.semilogy(window * np.arange(1, len(means) + 1), means, label=name)
    axis.set(title=task.title, xlabel="step", ylabel="training loss")
    header = ["method", "test accuracy (%)", "zeros (%)"]
    report.add_table(f"{task.title}, {task.steps} steps", header, rows)


def create_variants(base: core.Inertial, delays: tuple[int, ...]) -> dict[str, core.Inertial]:
    methods = {"β = 0": replace(base, momentum=0), "β = 0.9": base}
    methods["β = 0, ten times the step"] = replace(base, momentum=0, step=10 * base.step)
    for delay in delays:
        methods[f"β = 0.9, τ = {delay}"] = replace(base, delay=delay)
        methods[f"β = 0.9, τ = {delay}, unstabilized"] = replace(base, delay=delay, stabilize=False)
    return methods


def create_network_task(
    title: str, create_module: Callable[[int, int], torch.nn.Module], options: argparse.Namespace
) -> tuple[ClassificationTask, core.TorchModel]:
    train, _, test = images.load_images(options.data)
    torch.manual_seed(0)
    module = create_module(train.inputs.shape[3], int(train.labels.max()) + 1)
    model = core.TorchModel(module.to(options.device))
    problem = Client(model, train, np.arange(len(train.labels)))
    test = test.select_rows(slice(250 if options.quick else None))
    steps = 20 if options.quick else options.epochs * (problem.size // BATCH_SIZE)
    score = partial(compute_accuracy, model, examples=test)
    return ClassificationTask(
        f"{title}, {options.data}", problem, model.vector(), score, steps
    ), model


def run_phase_retrieval(report: output.Report, axis: Axes, options: argparse.Namespace) -> None:
    phase_retrieval.compare_methods(report, axis, options.quick, options.published)


def run_bilinear(report: output.Report, axis: Axes, options: argparse.Namespace) -> None:
    train, _, test = images.load_images("mnist")
    problem = BilinearRegression(train, seed=0)

    def compute_test_accuracy(x: np.ndarray) -> float:
        return 100 * np.mean(problem.compute_scores(x, test.inputs).argmax(1) == test.labels)

    title, steps = "sparse bilinear regression, MNIST subset", 200 if options.quick else 30_000
    task = ClassificationTask(title, problem, problem.initial_point, compute_test_accuracy, steps)
    methods = create_variants(core.Inertial(5e-4, prox=core.L1(1e-3)), (19,))
    compare_methods(report, axis, task, methods)


def run_unnormalized_cnn(report: output.Report, axis: Axes, options: argparse.Namespace) -> None:
    task, model = create_network_task("unnormalized CNN", models.create_unnormalized_cnn, options)
    filter_prox = core.GroupL1(1e-2, axis=(1, 2, 3))

    def prune_filters(x: torch.Tensor, step: float) -> torch.Tensor:
        parts = [filter_prox(p, step) if p.ndim == 4 else p for p in model.split_vector(x)]
        return torch.cat([part.reshape(-1) for part in parts])

    base = core.Inertial(0.005)
    methods = create_variants(base, (4, 19))
    methods["β = 0.9, ℓ1 of 0.001"] = replace(base, prox=core.L1(1e-3))
    methods["β = 0.9, ℓ2,1 of 0.01 on filters"] = replace(base, prox=prune_filters)
    compare_methods(report, axis, task, methods)


def run_allcnn(report: output.Report, axis: Axes, options: argparse.Namespace) -> None:
    width = 2 if options.quick else options.width
    create_module = partial(models.create_allcnn, width=width, logit_scale=options.logit_scale)
    task, _ = create_network_task(f"AllCNN of width {width}", create_module, options)
    methods = create_variants(core.Inertial(0.005), (19,))
    del methods["β = 0, ten times the step"]
    compare_methods(report, axis, task, methods)


STUDIES = {
    "phase-retrieval": run_phase_retrieval,
    "bilinear": run_bilinear,
    "cnn": run_unnormalized_cnn,
    "allcnn": run_allcnn,
}


def main() -> None:
    parser = output.create_parser(__doc__)
    parser.add_argument("--study", choices=STUDIES, nargs="+", help="by default all")
    parser.add_argument(
        "--published",
        action="store_true",
        help="only phase retrieval, at the published size (4 GB)",
    )
    parser.add_argument("--data", choices=images.NAMES, default="fashion-mnist")
    parser.add_argument("--epochs", type=int, default=10, help="of the networks; published: 200")
    parser.add_argument("--width", type=int, default=12, help="of AllCNN; published: 96")
    parser.add_argument("--logit-scale", type=float, default=0.125, help="of AllCNN")
    add_device_options(parser)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    names = ["phase-retrieval"] if options.published else options.study or list(STUDIES)
    suffixes = ["published"] if options.published else options.study or []
    report = output.Report("-".join(["inertia", *suffixes]), options.quick)
    figure, (axes,) = output.create_figure(1, len(names))
    for name, axis in zip(names, axes, strict=True):
        STUDIES[name](report, axis, options)
        axis.legend(fontsize="x-small")
    report.save_figure(figure)


if __name__ == "__main__":
    main()
