"""The cross-entropy of a PyTorch classifier as a problem, its accuracy, and MOON's loss."""

import argparse
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from qstkit.solvers import core
from qstkit.solvers.core.objective import Iterates, Objective

from .splits import Examples


def add_device_options(parser: argparse.ArgumentParser) -> None:
    default = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", default=default, help="by default cuda, if there is a GPU")
    parser.add_argument("--threads", type=int, default=1)


def convert_examples(examples: Examples, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """Return tensors on ``device``. Images are (n, C, H, W), and channels-last in memory."""
    inputs, labels = (torch.from_numpy(array).to(device) for array in examples)
    return inputs.permute(0, 3, 1, 2) if inputs.ndim == 4 else inputs, labels


@torch.no_grad()
def compute_accuracy(model: core.TorchModel, x: torch.Tensor, examples: Examples) -> float:
    """Return the percentage of ``examples`` that the model at ``x`` classifies correctly."""
    inputs, labels = convert_examples(examples, x.device)
    module = model.at(x).eval()
    predictions = torch.cat([module(batch).argmax(1) for batch in inputs.split(250)])
    module.train()
    return 100 * int((predictions == labels).sum()) / len(labels)


@dataclass
class Client:
    """The cross-entropy on some ``rows`` of a data set, which all clients reference uncopied."""

    model: core.TorchModel
    examples: Examples
    rows: np.ndarray
    previous_point: torch.Tensor | None = None  # Only MOON sets it.
    returns_new_gradients = True

    def __post_init__(self) -> None:
        problem = self.model.problem(self._compute_loss, len(self.rows))
        self.size, self.buffers = problem.size, problem.buffers
        self.evaluate_batch = problem.evaluate_batch
        self._device = next(self.model.module.parameters()).device

    def load_batch(self, indices: np.ndarray | slice) -> tuple[torch.Tensor, torch.Tensor]:
        return convert_examples(self.examples.select_rows(self.rows[indices]), self._device)

    def _compute_loss(self, module: nn.Module, indices: np.ndarray) -> torch.Tensor:
        inputs, labels = self.load_batch(indices)
        return functional.cross_entropy(module(inputs), labels)


@dataclass(frozen=True)
class Moon:
    """Run ``method`` with MOON's contrastive loss on the last hidden layer.

    The positive example is that layer under the global model, and the negative one is that layer
    under the client's previous model, which is the global model at first.
    """

    method: core.Method
    mu: float = 1.0
    temperature: float = 0.5

    def generate_iterates(self, objective: Objective, x: torch.Tensor) -> Iterates:
        client: Client = objective.problem
        model, images = client.model, client.load_batch(slice(None))[0]
        with torch.no_grad():
            points = x, x if client.previous_point is None else client.previous_point
            references = torch.stack([model.at(point).eval()[0](images) for point in points], dim=1)
        model.module.train()

        def compute_loss(module: nn.Sequential, indices: np.ndarray) -> torch.Tensor:
            images, labels = client.load_batch(indices)
            hidden = module[0](images)
            cosines = functional.cosine_similarity(hidden[:, None], references[indices], dim=2)
            contrast = -functional.log_softmax(cosines / self.temperature, dim=1)[:, 0].mean()
            return functional.cross_entropy(module[1](hidden), labels) + self.mu * contrast

        objective.problem = model.problem(compute_loss, client.size)
        for point, loss in self.method.generate_iterates(objective, x):
            client.previous_point = point
            yield point, loss
