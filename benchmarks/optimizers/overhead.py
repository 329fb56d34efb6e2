"""The loop's time against `torch.optim.SGD`, and its memory, with a million parameters."""

import copy
import time
import tracemalloc
from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from benchmarks import output
from qstkit.solvers import core

BATCH_SIZE = 64


def measure_gradient_times(report: output.Report, repeats: int, steps: int) -> dict[str, float]:
    """Time each loop in interleaved repetitions, so that drift in the machine's speed cancels."""
    torch.manual_seed(0)
    inputs, labels = torch.randn(4096, 784), torch.randint(10, (4096,))
    module = nn.Sequential(
        nn.Linear(784, 1024), nn.ReLU(), nn.Linear(1024, 192), nn.ReLU(), nn.Linear(192, 10)
    )

    def compute_loss(module: nn.Module, indices: np.ndarray) -> torch.Tensor:
        return nn.functional.cross_entropy(module(inputs[indices]), labels[indices])

    model = core.TorchModel(copy.deepcopy(module))
    problem, x0 = model.problem(compute_loss, len(labels)), model.vector()
    batches = np.random.default_rng(0).integers(len(labels), size=(steps, BATCH_SIZE))

    def run_torch_optim(momentum: float) -> int:
        optimizer = torch.optim.SGD(module.parameters(), lr=1e-3, momentum=momentum)
        for indices in batches:
            optimizer.zero_grad()
            compute_loss(module, indices).backward()
            optimizer.step()
        return steps

    def run_core(method: core.Method) -> int:
        return core.minimize(problem, method, x0, steps=steps, batch_size=BATCH_SIZE).evaluations

    loops = {
        "torch.optim.SGD": lambda: run_torch_optim(0),
        "core.SGD": lambda: run_core(core.SGD(1e-3)),
        "core.DeltaSGD": lambda: run_core(core.DeltaSGD(1e-3)),
        "torch.optim.SGD, momentum": lambda: run_torch_optim(0.9),
        "core.SGD, momentum": lambda: run_core(core.SGD(1e-3, 0.9)),
        "core.Inertial, momentum": lambda: run_core(core.Inertial(1e-3)),
    }
    seconds: dict[str, list[float]] = {name: [] for name in loops}
    for _ in range(repeats + 1):  # The first repetition is a warm-up.
        for name, loop in loops.items():
            start = time.process_time()
            gradients = loop()
            seconds[name].append((time.process_time() - start) / gradients)
    ratios = {}
    for name, times in seconds.items():
        baseline = seconds["torch.optim.SGD" + (", momentum" if "momentum" in name else "")]
        ratios[name] = float(np.median(np.divide(times, baseline)[1:]))
    report.add_table(
        f"CPU time for each gradient: {len(x0)} parameters, batch {BATCH_SIZE}, one thread",
        ["loop", "milliseconds", "ratio to torch.optim.SGD with the same momentum"],
        [(name, 1e3 * np.median(seconds[name][1:]), f"{ratios[name]:.3f}") for name in loops],
    )
    return ratios


def measure_peak_megabytes(workload: Callable[[int], object], size: int) -> float:
    """Return the peak memory that Python and NumPy allocate during ``workload(size)``."""
    tracemalloc.start()
    try:
        workload(size)
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def create_workloads(parameters: int) -> dict[str, Callable[[int], object]]:
    """Return runs whose steps, clients or rounds grow with their argument."""
    x0 = np.ones(parameters, np.float32)
    problem = core.FiniteSum(lambda x, indices: x - np.float32(indices[0]), 8)
    options = {"batch_size": 2, "seed": 0}
    method, server = core.DeltaSGD(), core.FedAdam()

    def run_federation(clients: int, rounds: int) -> core.Run:
        return core.federate(
            [problem] * clients, method, x0, rounds=rounds, local_steps=2, server=server, **options
        )

    return {
        "steps": lambda size: core.minimize(problem, method, x0, steps=size, **options),
        "clients": lambda size: run_federation(size, 2),
        "rounds": lambda size: run_federation(2, size),
    }


def main() -> None:
    quick = output.create_parser(__doc__).parse_args().quick
    torch.set_num_threads(1)
    report = output.Report("overhead", quick)
    ratios = measure_gradient_times(report, *((2, 20) if quick else (9, 250)))
    sizes = (4, 20) if quick else (4, 40, 400)
    peaks = {
        name: [measure_peak_megabytes(workload, size) for size in sizes]
        for name, workload in create_workloads(10**6).items()
    }
    rows = [(name, *values) for name, values in peaks.items()]
    report.add_table("Peak megabytes of Δ-SGD on a million parameters", ["number of", *sizes], rows)

    figure, ((left, right),) = output.create_figure(1, 2)
    left.barh(list(ratios), list(ratios.values()))
    left.axvline(1.1, color="red")
    left.set(xlabel="time relative to torch.optim.SGD")
    for name, values in peaks.items():
        right.semilogx(sizes, values, "o-", label=name)
    right.set(xlabel="number", ylabel="peak megabytes", ylim=(0, None))
    right.legend()
    report.save_figure(figure)


if __name__ == "__main__":
    main()
