"""Untuned Δ-SGD against tuned baselines, on clients with Dirichlet(α) class proportions.

Studies: "grid" has every baseline on a CNN, then FedAdam, FedProx and MOON. "long" has 1000 rounds
of the CNN, with SGD tuned on that task and on another. "resnet" has ResNet-18 or ResNet-50. "text"
fine-tunes DistilBERT. A step size is tuned once, on validation data at α = 0.1 or else the first α.
"""

import argparse
from dataclasses import fields, replace

import numpy as np
import torch

from benchmarks import output

from . import images, texts
from .classification import add_device_options
from .federated_studies import PUBLISHED_ACCURACY, STUDIES, UNTUNED, Study
from .federated_trial import METHODS, MODEL_NAMES, Trial, TrialCache

_SIZE_OPTIONS = (
    *("rounds", "clients", "samples", "batch_size", "width", "tokens"),
    *("averaged_rounds", "curve_points", "evaluation_size"),
)


def tune_step(cache: TrialCache, base: Trial, study: Study, method: str) -> float | None:
    """Return the step size of ``method`` that has the highest validation accuracy on ``base``."""
    if len(steps := study.steps[method]) == 1:
        return steps[0]
    trials = [replace(base, method=method, step=step) for step in steps]
    return max(trials, key=lambda trial: cache[trial].mean_validation or 0).step


def format_accuracies(accuracies: list[float | None]) -> str:
    """Return the mean of the seeds' accuracies, with their range."""
    if None in accuracies:
        return f"diverged ({accuracies.count(None)} of {len(accuracies)})"
    spread = f" ({min(accuracies):.1f}–{max(accuracies):.1f})" if len(accuracies) > 1 else ""
    return f"{np.mean(accuracies):.1f}{spread}"


def compare_methods(
    report: output.Report,
    cache: TrialCache,
    trials: dict[str, Trial],
    study: Study,
    seed_count: int,
) -> None:
    """Write the table and the learning curves of labelled ``trials`` on one data set."""
    for seed in range(seed_count):  # In this order, an interrupted study has complete seeds.
        for trial in trials.values():
            for alpha in study.alphas:
                cache[replace(trial, alpha=alpha, seed=seed)]
    figure, (axes,) = output.create_figure(1, len(study.alphas))
    rows = []
    for label, trial in trials.items():
        rows.append([label, trial.step or "untuned"])
        for axis, alpha in zip(axes, study.alphas, strict=True):
            results = [cache[replace(trial, alpha=alpha, seed=s)] for s in range(seed_count)]
            last = format_accuracies([result.last_test for result in results])
            rows[-1].append(f"{last} / {format_accuracies([r.mean_test for r in results])}")
            axis.plot(*np.reshape(results[0].curve, (-1, 2)).T, label=label)
            axis.set(title=f"α = {alpha:g}", xlabel="round", ylabel="test accuracy (%)")
    published = PUBLISHED_ACCURACY.get((trial.data, trial.model))
    if published and trial.variant == "FedAvg":
        rows.append(
            ["Δ-SGD, as reported", "untuned", *(published.get(a, "–") for a in study.alphas)]
        )
    title = f"{trial.data}, {trial.model}, {trial.variant}, {trial.rounds} rounds"
    report.add_table(
        f"Test accuracy (%) of the last round / mean of the last {trial.averaged_rounds}, "
        f"over {seed_count} seed(s): {title}",
        ["method", "step", *(f"α = {alpha:g}" for alpha in study.alphas)],
        rows,
    )
    axes[0].legend()
    figure.suptitle(title)
    report.save_figure(figure, f"-{trial.data}-{trial.variant.lower()}")


def run_study(report: output.Report, cache: TrialCache, study: Study, seed_count: int) -> None:
    base = study.base
    alpha = 0.1 if 0.1 in study.alphas else study.alphas[0]
    tuning = replace(base, alpha=alpha, rounds=study.tuning_rounds or base.rounds)
    trials = {
        method: replace(base, method=method, step=tune_step(cache, tuning, study, method))
        for method in study.steps
    }
    if study.transfer is not None:
        step = tune_step(cache, study.transfer, study, "SGD")
        trials[f"SGD, tuned on {study.transfer.model}"] = replace(trials["SGD"], step=step)
    report.add_table(
        f"Tuning at α = {alpha:g}",
        ["model", "method", "step", "validation accuracy (%)"],
        [
            (trial.model, trial.method, trial.step, result.mean_validation or "diverged")
            for trial, result in cache.requested.items()
        ],
    )
    for name in base.data, *study.extra_data:
        on_data = {label: replace(trial, data=name) for label, trial in trials.items()}
        compare_methods(report, cache, on_data, study, seed_count)
    for variant in study.variants:
        pair = {name: replace(trials[name], variant=variant) for name in ("Δ-SGD", "SGD")}
        compare_methods(report, cache, pair, study, seed_count)
    costs = [(result.gradient_count, result.cpu_seconds) for result in cache.requested.values()]
    report.add_table(
        "Cost", ["trials", "gradients", "CPU seconds"], [[len(costs), *np.sum(costs, 0)]]
    )


def shrink_study(study: Study) -> Study:
    """Return ``study`` at the size of ``--quick``: two rounds."""
    if study.base.model == "distilbert":
        sizes = {"clients": 10, "samples": 4, "batch_size": 2, "tokens": 16, "evaluation_size": 16}
        steps = {"Δ-SGD": study.steps["Δ-SGD"]}
    else:
        sizes = {"clients": 20, "samples": 128, "width": 8, "evaluation_size": 250}
        steps = {method: candidates[:2] for method, candidates in study.steps.items()}
    base, transfer = (t and replace(t, rounds=2, **sizes) for t in (study.base, study.transfer))
    return replace(study, base=base, steps=steps, transfer=transfer, tuning_rounds=None)


def parse_method(text: str) -> tuple[str, tuple[float | None, ...]]:
    """Return the method and the candidate step sizes in ``NAME`` or ``NAME=STEP,STEP``."""
    name, _, steps = text.partition("=")
    if name not in METHODS:
        raise argparse.ArgumentTypeError(f"must be one of {list(METHODS)}, got {name!r}")
    return name, tuple(map(float, steps.split(","))) if steps else UNTUNED


def configure_study(options: argparse.Namespace) -> Study:
    """Return the selected study, with the overrides of the command line."""
    study = STUDIES[options.study]
    study = shrink_study(study) if options.quick else study
    overrides = {field.name: getattr(options, field.name, None) for field in fields(Trial)}
    if options.data:
        overrides["data"] = options.data[0]
        study = replace(study, extra_data=tuple(options.data[1:]))
    base = replace(study.base, **{k: v for k, v in overrides.items() if v is not None})
    steps = dict(options.methods or study.steps)
    return replace(study, base=base, steps=steps, alphas=tuple(options.alphas or study.alphas))


def main() -> None:
    parser = output.create_parser(__doc__)
    parser.add_argument("--study", choices=STUDIES, default="grid")
    parser.add_argument("--data", choices=images.NAMES + texts.NAMES, nargs="+")
    parser.add_argument("--model", choices=MODEL_NAMES)
    parser.add_argument("--alphas", type=float, nargs="+")
    parser.add_argument(
        "--methods", type=parse_method, nargs="+", help="such as Δ-SGD SGD=0.01,0.1 Adam=1e-4"
    )
    parser.add_argument("--unequal", action="store_true", help="client sizes from 20%% to 100%%")
    parser.add_argument("--participation", type=float)
    for name in _SIZE_OPTIONS:
        parser.add_argument(f"--{name.replace('_', '-')}", type=int)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--resume", action="store_true", help="reuse the completed trials")
    add_device_options(parser)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    study = configure_study(options)
    base = study.base
    for name in base.data, *study.extra_data:
        if (name in texts.NAMES) != (base.model == "distilbert"):
            parser.error(f"--model {base.model} does not take --data {name}")
        if name == "ag-news-subset" and not texts.AG_NEWS_TEST_PATH.exists():
            message = f"{texts.AG_NEWS_TEST_PATH} is missing; --data ag-news downloads AG News"
            parser.exit(0 if options.quick else 2, f"Skipped: {message}\n")
    name = f"federated-{options.study}-{base.model}{'-unequal' * base.unequal}"
    report = output.Report(name, options.quick)
    cache = TrialCache(report.stem.with_suffix(".jsonl"), options.resume, options.device)
    run_study(report, cache, study, options.seeds)


if __name__ == "__main__":
    main()
