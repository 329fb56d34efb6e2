"""The comparison of two runs."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from qstkit.analysis.fitting import reconstruct
from qstkit.analysis.result import FitResult
from qstkit.analysis.tables import EstimateTable
from qstkit.analysis.text_rows import format_labelled_rows
from qstkit.analysis.values import replace_nan
from qstkit.data import Dataset
from qstkit.data.display import format_dims
from qstkit.data.sharding import compute_checksum
from qstkit.errors import DataError, UnderdeterminedError
from qstkit.estimation import Estimate, replicates, two_sample
from qstkit.estimation.direct.means import Codes
from qstkit.estimation.random_streams import create_data_rng
from qstkit.estimation.replicates import CoordinateFunction, Coordinates, Keys, Replicates
from qstkit.kernels.threads import limit_threads
from qstkit.likelihoods import FactorLikelihood, create_likelihood

_SIGNIFICANCE_LEVEL, _LISTED_DIFFERENCES = 0.05, 5
# All Paulis of 9 qubits. Beyond that, those with the most shots are compared.
_MAX_COORDINATES = 4**9
_MAX_DENSE_QUBITS = 12


@dataclass(frozen=True)
class Comparison:
    """The result of `compare_states`, for the prepared states ρ and σ.

    Attributes:
        p_value: The probability of a difference this large if ρ = σ; at least 0.0001.
        distance: The squared Hilbert–Schmidt distance ``tr (ρ − σ)²``, from 0 to 2. The estimate
            is unbiased, so for equal states it is as often negative as positive.
        overlap: ``tr ρσ``, which is the fidelity if either state is pure.
        differences: The values of ρ minus those of σ, for the Paulis that differ most.
        compared_count: The number of values that both runs measured, and that the test used.
    """

    p_value: float
    distance: Estimate
    overlap: Estimate
    differences: dict[str, Estimate]
    compared_count: int

    def to_dict(self) -> dict[str, Any]:
        """Return the results as plain JSON values."""
        return replace_nan(asdict(self))

    def to_table(self) -> EstimateTable:
        """Return the distance, the overlap and the differences as a table."""
        rows = {"distance": self.distance, "overlap": self.overlap, **self.differences}
        return EstimateTable("quantity", list(rows), {"estimate": list(rows.values())})

    def __str__(self) -> str:
        verdict = "differ" if self.p_value < _SIGNIFICANCE_LEVEL else "agree within shot noise"
        relation = "≤" if self.p_value * two_sample.FLIP_COUNT < 1 else "="
        differences = ", ".join(f"{k} {v.value:+.3f}" for k, v in self.differences.items())
        test = f"the runs {verdict} (p {relation} {self.p_value:.2g}"
        rows = [
            ("Same state", f"{test}, from {self.compared_count:,} values)"),
            ("Distance", f"{self.distance} (95% interval), as tr (ρ − σ)²"),
            ("Overlap", f"{self.overlap}, as tr ρσ"),
            ("Differences", differences or "no value has enough shots in both runs"),
        ]
        return format_labelled_rows(rows)


def _get_data(name: str, run: Dataset | FitResult) -> Dataset:
    if isinstance(run, FitResult) and run.dims != run.data.dims:
        raise DataError(f"{name} is a reduced state without data of its own; compare marginals")
    data = run.data if isinstance(run, FitResult) else run
    if not isinstance(data, Dataset):
        raise DataError(f"{name} must be a dataset or a fit, got {run!r:.60}")
    return data


class _Run:
    """One side of a comparison, which is fitted only if that is needed."""

    def __init__(
        self, run: Dataset | FitResult, data: Dataset, compute: CoordinateFunction
    ) -> None:
        self._run, self._compute, self.data = run, compute, data
        self.counts = counts if (counts := data.get_source_counts()) is data else None
        self.coordinates: Coordinates = (
            compute(self.counts)
            if self.counts
            else replicates.compute_linear_coordinates(self.likelihood)
        )

    @cached_property
    def likelihood(self) -> FactorLikelihood:
        return create_likelihood(self.data, "cpu")

    @cached_property
    def fit(self) -> FitResult:
        return self._run if isinstance(self._run, FitResult) else reconstruct(self._run)

    def create_replicates(self, keys: Keys, stream: int) -> Replicates:
        rng = create_data_rng(self.coordinates.values, stream)
        if self.counts:
            return replicates.split_shots(self.counts, self._compute, keys, rng)
        if math.isinf(scale := self.fit.goodness.variance_scale):
            raise DataError(f"a comparison needs the shots or errors of {self.data!r}")
        state = self.fit.state.to_low_rank()
        return replicates.simulate_replicates(self.likelihood, state, scale, keys, rng)


@limit_threads()
def compare_states(first: Dataset | FitResult, second: Dataset | FitResult) -> Comparison:
    """Test whether two runs prepared the same state, and estimate how much they differ.

    Each run is corrected by its own readout calibration. The runs may have different shots and
    settings, but must not share shots. Complete counts need no fit.

    Args:
        first: The data of one run, or their fit.
        second: Those of the other, on the same number of qubits.

    Returns:
        The p-value, the distance, the overlap and the largest differences.

    Raises:
        DataError: If the dimensions differ, or the noise of a run is unknown.
        UnderdeterminedError: If the runs have no measured value in common, or incomplete data do
            not determine a state.
    """
    datasets = _get_data("first", first), _get_data("second", second)
    if datasets[0].dims != datasets[1].dims:
        sizes = " and ".join(format_dims(data.dims) for data in datasets)
        raise DataError(f"first and second must have the same size, got {sizes}")
    probes = _list_probes(datasets)
    compute: CoordinateFunction = replicates.compute_count_coordinates
    if probes is not None:
        compute = partial(replicates.compute_probe_coordinates, probes)
    a, b = _Run(first, datasets[0], compute), _Run(second, datasets[1], compute)
    keys = _select_shared_keys(a.coordinates, b.coordinates)
    pair = a.create_replicates(keys, 0), b.create_replicates(keys, 1)
    is_repeated = all(np.count_nonzero(part.shots, axis=0).min() > 1 for part in pair)
    if len(keys) >= math.prod(a.data.dims) ** 2 - 1 and is_repeated:
        weights = a.coordinates.compute_weights(keys)
        distance = two_sample.estimate_squared_distance(*pair, weights)
        overlap = two_sample.estimate_inner_product(*pair, weights)
        overlap = overlap.transform_affine(1, a.coordinates.constant)
        overlap = overlap.clip_to_range(0, 1)
    elif probes is None:
        distance, overlap = _estimate_from_fits(a.fit, b.fit)
    else:
        distance, overlap = (
            Estimate(math.nan, 0.0, high, high / 2, determined=False) for high in (2.0, 1.0)
        )
    # The correction for shot noise assumes independent runs, so it takes equal ones below 0.
    if distance.value < 0 and len(set(map(compute_checksum, datasets))) == 1:
        distance = distance.clip_to_range(0.0, 2.0)
    largest = two_sample.find_largest_differences(*pair, _LISTED_DIFFERENCES)
    labels = a.coordinates.format_labels(keys[list(largest)]) if largest else []
    p_value = two_sample.compute_equality_p_value(*pair, np.random.default_rng(0))
    differences = dict(zip(labels, largest.values(), strict=True))
    return Comparison(p_value, distance, overlap, differences, len(keys))


def _list_probes(datasets: tuple[Dataset, Dataset]) -> Codes | None:
    """Return the Paulis on which wide counts are compared, or None if all can be listed."""
    counts = [source for data in datasets if (source := data.get_source_counts()) is data]
    if len(counts) < 2 or not any(c.is_packed or c.n > _MAX_DENSE_QUBITS for c in counts):
        return None
    return replicates.list_probe_paulis(counts[0])


def _select_shared_keys(first: Coordinates, second: Coordinates) -> Keys:
    shots = np.minimum(first.shots, second.select_keys(first.keys)[1])
    if not shots.any():
        raise UnderdeterminedError(
            "the two runs measure no Pauli in common; measure the same settings in both"
        )
    count = min(_MAX_COORDINATES, np.count_nonzero(shots))
    return np.sort(first.keys[np.argsort(-shots, kind="stable")[:count]])


def _estimate_from_fits(first: FitResult, second: FitResult) -> tuple[Estimate, Estimate]:
    """Return the distance and the overlap, where the data leave Paulis unmeasured.

    With the fits α and β, ``tr ρσ = tr ρβ + tr ασ − tr αβ`` up to the product of their errors. The
    errors of the purities and of the overlap are added as independent, which overstates them.
    """
    a, b = (
        first._estimator.estimate_overlap(second.state),
        second._estimator.estimate_overlap(first.state),
    )
    overlap = a.transform_affine(1, b.value - first.state.compute_overlap(second.state))
    overlap = replace(overlap.add_variance(b.error**2), modelled=(a.modelled + b.modelled) / 2)
    purities = first.purity(), second.purity()
    value = sum(purity.value for purity in purities) - 2 * overlap.value
    variance = sum(purity.error**2 for purity in purities) + 4 * overlap.error**2
    return replace(
        Estimate.from_variance(value, variance), modelled=overlap.modelled
    ), overlap.clip_to_range(0, 1)
