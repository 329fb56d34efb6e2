"""One federated training run, and a cache of results from which a study can resume."""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

from qstkit.solvers import core

from . import images, models, texts
from .classification import Client, Moon, compute_accuracy
from .splits import Splits

#: Each client method as a function of its step size, which is None for the untuned ones.
METHODS: dict[str, Callable[..., core.Method]] = {
    "Δ-SGD": lambda _: core.DeltaSGD(),
    "Δ-SGD, published rule": lambda _: core.DeltaSGD(gamma=2, backtrack=False),
    "SGD": core.SGD,
    "SGD, decay": lambda step: core.SGD(step, schedule="decay"),
    "SGDM": lambda step: core.SGD(step, 0.9),
    "SGDM, decay": lambda step: core.SGD(step, 0.9, "decay"),
    "Adam": core.Adam,
    "Adagrad": core.Adagrad,
    "SPS": lambda _: core.SPS(),
}
MODEL_NAMES = ("cnn", *models.RESNETS, "distilbert")
_METHOD_WRAPPERS = {"FedProx": core.FedProx, "MOON": Moon}


@dataclass(frozen=True)
class Trial:
    """The options of one run. The defaults are those of the published image experiments."""

    method: str = "Δ-SGD"
    step: float | None = None
    alpha: float = 0.1
    variant: str = "FedAvg"
    data: str = "fashion-mnist"
    model: str = "cnn"
    width: int = 64  # The channels of a ResNet's first stage.
    tokens: int = 64  # The length of a text.
    rounds: int = 500
    clients: int = 100
    participation: float = 0.1
    samples: int = 500
    unequal: bool = False  # Draw each client's size from samples/5 to samples.
    batch_size: int = 64
    averaged_rounds: int = 5  # The last rounds, over which the mean accuracy is taken.
    curve_points: int = 10
    evaluation_size: int | None = None  # The validation and test examples used; None is all.
    seed: int = 0


@dataclass(frozen=True)
class TrialResult:
    """Accuracies in percent, which are None if the run diverged, and the cost of the run."""

    mean_validation: float | None
    mean_test: float | None
    last_test: float | None
    gradient_count: int
    cpu_seconds: float
    curve: list[tuple[int, float]]


def load_data(trial: Trial) -> Splits:
    if trial.data in texts.NAMES:
        return texts.load_texts(trial.data, trial.tokens)
    return images.load_images(trial.data)


def create_module(trial: Trial, data: Splits) -> nn.Module:
    class_count = int(data.train.labels.max()) + 1
    if trial.model == "distilbert":
        return texts.DistilBertClassifier(class_count)
    _, image_size, _, channels = data.train.inputs.shape
    if trial.model == "cnn":
        return models.create_cnn(image_size, channels, class_count)
    return models.RESNETS[trial.model](channels, class_count, trial.width)


def run_trial(trial: Trial, device: str) -> TrialResult:
    data = load_data(trial)
    start_time = time.process_time()
    validation, test = (split.select_rows(slice(trial.evaluation_size)) for split in data[1:])
    torch.manual_seed(trial.seed)
    model = core.TorchModel(create_module(trial, data).to(device))
    samples = (max(1, trial.samples // 5), trial.samples) if trial.unequal else trial.samples
    split = core.dirichlet_split(data.train.labels, trial.clients, trial.alpha, samples, trial.seed)
    method = METHODS[trial.method](trial.step)
    if trial.variant in _METHOD_WRAPPERS:
        method = _METHOD_WRAPPERS[trial.variant](method)
    curve, final_accuracies = [], []

    def record_accuracy(round_count: int, x: torch.Tensor, loss: float) -> None:
        is_averaged = round_count > trial.rounds - trial.averaged_rounds
        if is_averaged or round_count % max(1, trial.rounds // trial.curve_points) == 0:
            curve.append((round_count, compute_accuracy(model, x, test)))
        if is_averaged:
            final_accuracies.append((compute_accuracy(model, x, validation), curve[-1][1]))

    run = core.federate(
        [Client(model, data.train, rows) for rows in split],
        method,
        model.vector(),
        rounds=trial.rounds,
        batch_size=trial.batch_size,
        participation=trial.participation,
        server=core.FedAdam() if trial.variant == "FedAdam" else core.FedAvg(),
        weighted=trial.unequal,
        seed=trial.seed,
        callback=record_accuracy,
    )
    accuracies = (
        [None] * 3 if run.diverged else [*np.mean(final_accuracies, 0).tolist(), curve[-1][1]]
    )
    print(
        f"{trial.data}, {trial.model}, {trial.variant}, {trial.method}, step {trial.step}, "
        f"α = {trial.alpha}: {run}",
        file=sys.stderr,
    )
    return TrialResult(*accuracies, run.evaluations, time.process_time() - start_time, curve)


class TrialCache:
    """Runs each trial once, and appends its result to a JSON Lines file when it ends.

    Attributes:
        requested: The results that this process has asked for.
    """

    def __init__(self, path: Path, resume: bool, device: str) -> None:
        self.requested: dict[Trial, TrialResult] = {}
        self._path, self._device = path, device
        self._results: dict[Trial, TrialResult] = {}
        if resume and path.exists():
            for line in path.read_text(encoding="utf-8").splitlines():
                trial, result = json.loads(line)
                self._results[Trial(**trial)] = TrialResult(**result)
        else:
            path.write_text("")

    def __getitem__(self, trial: Trial) -> TrialResult:
        if trial not in self._results:
            result = self._results[trial] = run_trial(trial, self._device)
            with self._path.open("a", encoding="utf-8") as file:
                print(json.dumps([asdict(trial), asdict(result)]), file=file)
        self.requested[trial] = self._results[trial]
        return self._results[trial]
