"""Coverage of the purity, the entropy and fidelities for incomplete measurements."""

import itertools

from benchmarks import output
from tests.support.incomplete_experiments import DESIGNS, QUANTITIES, measure_coverage

# The decay probability of each subsystem, and the shots of each setting.
CONDITIONS = [(0.08, 1000), (0.2, 5000)]
MIN_COVERAGE, FIRST_SEED = 0.9, 2000


def main() -> None:
    quick = output.create_parser(__doc__).parse_args().quick
    seeds, rows = range(FIRST_SEED, FIRST_SEED + (3 if quick else 24)), []
    for design, (decay, shots) in itertools.product(DESIGNS, CONDITIONS[: 1 if quick else None]):
        fit_count, results = measure_coverage(design, decay, shots, seeds)
        for quantity, result in zip(QUANTITIES, results.tolist(), strict=True):
            rows.append([design, decay, shots, fit_count, quantity, MIN_COVERAGE, *result])
    header = ["data", "decay", "shots", "fits", "quantity", "target", "coverage", "bias"]
    report = output.Report("incomplete_measurements", quick)
    report.add_table(f"95% intervals, {len(seeds)} runs each", [*header, "half-width"], rows)


if __name__ == "__main__":
    main()
