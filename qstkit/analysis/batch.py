"""Many fits in one call."""

import time
from collections import defaultdict
from collections.abc import Iterable

from qstkit.analysis.fitting import reconstruct, resolve_seed
from qstkit.analysis.reconstruction import Reconstruction
from qstkit.arrays import iterate_slices
from qstkit.data import Dataset
from qstkit.errors import DataError
from qstkit.estimation.eigenvalues import calibrate_eigenvalues
from qstkit.kernels import MAX_DENSE_EFFECT_QUBITS
from qstkit.kernels.count_batch import CountBatch
from qstkit.kernels.threads import limit_threads
from qstkit.likelihoods import FactorLikelihood, create_likelihood
from qstkit.solvers import Auto
from qstkit.solvers.small_systems import fit_small_systems
from qstkit.validation import Seed

# The datasets of one Newton solve have at most this many counts in all, so that it stays in cache.
_BLOCK_COUNTS = 2**13


@limit_threads()
def reconstruct_batch(datasets: Iterable[Dataset], seed: Seed = None) -> list[Reconstruction]:
    """Fit many datasets with the default solver.

    Complete counts of up to three qubits are fitted together, which is several times faster than
    a loop over `reconstruct`, and gives the same states. Any other dataset is fitted on its own.

    Args:
        datasets: The data, which may differ in kind and size.
        seed: As for `reconstruct`.

    Returns:
        One fit for each dataset, in their order.

    Raises:
        DataError: If an item is not a dataset, or as `reconstruct` does; the message has its index.
    """
    if isinstance(datasets, Dataset) or not isinstance(datasets, Iterable):
        raise DataError(f"datasets must be a list of datasets, got {datasets!r:.60}")
    seed = resolve_seed(seed)
    fits: dict[int, Reconstruction] = {}
    groups: dict[int, list[tuple[int, FactorLikelihood, CountBatch]]] = defaultdict(list)
    for index, data in enumerate(datasets):
        try:
            if member := _bind_small_system(data):
                groups[member[0].n].append((index, *member))
            else:
                fits[index] = reconstruct(data, seed=seed)
        except DataError as error:
            error.args = (f"dataset {index}: {error}", *error.args[1:])
            raise
    for n, group in groups.items():
        for block in iterate_slices(len(group), _BLOCK_COUNTS // 6**n):
            indices, likelihoods, tables = zip(*group[block], strict=True)
            start_time = time.perf_counter()
            solutions = fit_small_systems(CountBatch.concatenate(tables))
            solutions = list(map(calibrate_eigenvalues, likelihoods, solutions))
            seconds = (time.perf_counter() - start_time) / len(indices)
            name = Auto().describe_method(likelihoods[0])
            for index, likelihood, solution in zip(indices, likelihoods, solutions, strict=True):
                fits[index] = Reconstruction(likelihood, solution, name, seconds, seed)
    return [fits[index] for index in range(len(fits))]


def _bind_small_system(data: Dataset) -> tuple[FactorLikelihood, CountBatch] | None:
    if not isinstance(data, Dataset) or data.n > MAX_DENSE_EFFECT_QUBITS:
        return None
    likelihood = create_likelihood(data, "cpu")
    if not getattr(likelihood, "is_small_system", False):
        return None
    return likelihood, likelihood.count_batch
