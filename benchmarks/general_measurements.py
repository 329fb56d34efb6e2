"""Coverage for qudits, kets and mitigated data, and two-photon speed beside the Kwiat library."""

import itertools
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

import qstkit
from benchmarks import output
from tests.support import qudits
from tests.support.general_experiments import EXPERIMENTS, POLARISATIONS, measure_coverage

# The decay probability of each subsystem, and the shots of each setting.
CONDITIONS = [(0.08, 500), (0.004, 3000)]
MIN_COVERAGE, MIN_SPEEDUP = 0.9, 20


def measure_cpu_seconds(run: Callable[[], object], repeats: int = 1) -> float:
    start = time.process_time()
    for _ in range(repeats):
        run()
    return (time.process_time() - start) / repeats


def run_kwiat_library(analysers: Any, counts: Any, resample_count: int) -> Any:
    """Return the library's fit, after it has computed its Monte Carlo error bars."""
    import QuantumTomography

    class Tomography(QuantumTomography.Tomography):
        def filter_data(self, tomo_input: Any) -> Any:
            # Version 1.2.0 passes a column of accidentals where NumPy 2.5 needs a vector.
            *others, accidentals, norms = super().filter_data(tomo_input)
            return [*others, accidentals.ravel(), norms]

    tomography = Tomography(2)
    with warnings.catch_warnings(action="ignore"):  # some refits reach its evaluation limit
        rho = tomography.StateTomography(analysers, counts)[0]
        tomography.getProperties(resample_count)
    return rho


def compare_speed(letter_count: int, resample_count: int) -> list[list[Any]]:
    """Return the rows for the fidelity's interval alone, and with three more intervals."""
    single = POLARISATIONS[:letter_count]
    pairs = list(itertools.product(single / np.linalg.norm(single, axis=1)[:, None], repeat=2))
    kets, analysers = np.array([np.kron(*pair) for pair in pairs]), np.reshape(pairs, (-1, 4))
    target = qudits.create_vector(4, 1)
    rho = qudits.apply_decay(target, (2, 2), 0.05)
    counts = np.random.default_rng(0).poisson(5000 * np.vecdot(kets, kets @ rho.T).real)

    def estimate_fidelity() -> qstkit.Reconstruction:
        fit = qstkit.reconstruct(qstkit.Projections.from_kets(kets, counts))
        fit.fidelity(target)
        return fit

    def estimate_all() -> object:
        fit = estimate_fidelity()
        return fit.purity(), fit.entropy(), fit.concurrence()

    estimate_all()  # imports
    agreement = estimate_fidelity().fitted_fidelity(run_kwiat_library(analysers, counts, 0))
    baseline = measure_cpu_seconds(lambda: run_kwiat_library(analysers, counts, resample_count))
    rows = []
    for name, run in ("fidelity", estimate_fidelity), ("and three more", estimate_all):
        seconds = measure_cpu_seconds(run, 5)
        rows.append(
            [len(kets), name, seconds, baseline, baseline / seconds, MIN_SPEEDUP, agreement]
        )
    return rows


def main() -> None:
    quick = output.create_parser(__doc__).parse_args().quick
    trial_count, resample_count = (3, 2) if quick else (200, 100)
    report, rows = output.Report("general_measurements", quick), []
    for (name, create), (decay, shots) in itertools.product(EXPERIMENTS.items(), CONDITIONS):
        results = measure_coverage(create(decay), shots, trial_count)
        coverage, bias, spread, error = results["fidelity"].tolist()
        others = float(results["entry"][0]), results["poor fits"]
        rows.append([name, decay, shots, coverage, MIN_COVERAGE, bias, spread, error, *others])
    header = ["data", "decay", "shots", "coverage", "target", "bias", "spread", "stated error"]
    title = f"Fidelity intervals, {trial_count} runs each"
    report.add_table(title, [*header, "coverage of an entry", "poor fits"], rows)
    report.add_table(
        f"CPU seconds for two photons; the Kwiat library draws {resample_count} resamples",
        ["projectors", "intervals", "qstkit", "Kwiat", "speedup", "target", "fidelity of the fits"],
        [row for count in (4, 6) for row in compare_speed(count, resample_count)],
    )


if __name__ == "__main__":
    main()
