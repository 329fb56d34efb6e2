"""The studies of `benchmarks.optimizers.federated`: their methods, step size grids and sizes."""

from collections.abc import Mapping
from dataclasses import dataclass

from .federated_trial import Trial

UNTUNED = (None,)
SGD_STEPS = (0.01, 0.05, 0.1, 0.2, 0.5)
#: The test accuracy of Δ-SGD that its authors report, by data set, model and α.
PUBLISHED_ACCURACY = {
    ("fashion-mnist", "cnn"): {1.0: 87.3, 0.1: 86.4, 0.01: 80.2},
    ("mnist", "cnn"): {1.0: 98.4, 0.1: 98.1, 0.01: 97.5},
}


@dataclass(frozen=True)
class Study:
    """A comparison of client methods.

    Attributes:
        base: The options that all trials have in common.
        steps: Each method's candidate step sizes.
        alphas: The Dirichlet concentrations.
        tuning_rounds: The rounds of a tuning trial; None is those of a scored trial.
        transfer: Another task, on which SGD's step size is tuned for a second comparison.
        extra_data: Further data sets, which reuse the tuned step sizes.
        variants: Further servers and client losses, for Δ-SGD and SGD.
    """

    base: Trial
    steps: Mapping[str, tuple[float | None, ...]]
    alphas: tuple[float, ...] = (1.0, 0.1, 0.01)
    tuning_rounds: int | None = None
    transfer: Trial | None = None
    extra_data: tuple[str, ...] = ()
    variants: tuple[str, ...] = ()


STUDIES = {
    "grid": Study(
        Trial(rounds=100),
        {
            "Δ-SGD": UNTUNED,
            "Δ-SGD, published rule": UNTUNED,
            "SGD": SGD_STEPS,
            "SGD, decay": SGD_STEPS[1:],
            "SGDM": SGD_STEPS[:-1],
            "SGDM, decay": SGD_STEPS[:-1],
            "Adam": (0.001, 0.003, 0.01, 0.03),
            "Adagrad": (0.003, 0.01, 0.03, 0.1),
            "SPS": UNTUNED,
        },
        extra_data=("mnist",),
        variants=("FedAdam", "FedProx", "MOON"),
    ),
    "long": Study(
        Trial(rounds=1000, averaged_rounds=20),
        {"Δ-SGD": UNTUNED, "SGD": SGD_STEPS},
        tuning_rounds=100,
        transfer=Trial(
            model="resnet18-cifar",
            width=8,
            rounds=20,
            clients=20,
            averaged_rounds=3,
            curve_points=1,
            evaluation_size=1000,
        ),
    ),
    "resnet": Study(
        Trial(model="resnet18", rounds=100),
        {"Δ-SGD": UNTUNED, "Δ-SGD, published rule": UNTUNED, "SGD": (0.003, 0.01, 0.03, 0.1, 0.3)},
        alphas=(1.0,),
    ),
    "text": Study(
        Trial(
            data="ag-news-subset",
            model="distilbert",
            rounds=100,
            clients=50,
            batch_size=16,
            averaged_rounds=1,
        ),
        {
            "Δ-SGD": UNTUNED,
            "Δ-SGD, published rule": UNTUNED,
            "SGD": (0.01, 0.03, 0.1),
            "SGDM": (0.003, 0.01),
            "Adam": (3e-5, 1e-4),
        },
        alphas=(1.0,),
    ),
}
