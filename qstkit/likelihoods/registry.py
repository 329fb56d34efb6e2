"""The likelihood class for each pair of a dataset type and a state model."""

from collections.abc import Callable
from typing import Any, overload

from qstkit.data import Dataset
from qstkit.errors import DataError
from qstkit.kernels.devices import select_context
from qstkit.likelihoods.base import FitContext, Likelihood, Progress
from qstkit.likelihoods.factor import FactorLikelihood
from qstkit.likelihoods.process_group import ProcessGroup
from qstkit.states import LowRankState, StateModel

# The smallest size at which `select_context` selects single precision.
_SINGLE_PRECISION_QUBITS = 4
_TYPES: dict[tuple[type, type], type[Likelihood]] = {}


def register_likelihood[T: Likelihood](
    data_type: type[Dataset], state_type: type[StateModel] = LowRankState
) -> Callable[[type[T]], type[T]]:
    """Return the class decorator of the likelihood that fits ``state_type`` to ``data_type``."""

    def register(cls: type[T]) -> type[T]:
        _TYPES[data_type, state_type] = cls
        return cls

    return register


def get_likelihood_type(
    data: object, state_type: type[StateModel] = LowRankState
) -> type[Likelihood]:
    """Return the class that is registered for ``data`` and ``state_type``.

    Raises:
        DataError: If there is none.
    """
    for data_type in type(data).__mro__:
        if (data_type, state_type) in _TYPES:
            return _TYPES[data_type, state_type]
    names = sorted(key[0].__name__ for key in _TYPES if key[1] is state_type)
    rule = f"data must be one of {', '.join(names)}, got {type(data).__name__}"
    if isinstance(data, Dataset):
        raise DataError(f"{rule}, to which this method does not apply")
    if isinstance(data, list | tuple):
        raise DataError(f"{rule}; fit several datasets with reconstruct_batch")
    raise DataError(f"{rule}; build them with Counts.from_dict or qstkit.load")


@overload
def create_likelihood(
    data: Dataset, device: str = ..., progress: Progress | None = ...
) -> FactorLikelihood: ...
@overload
def create_likelihood(
    data: Dataset,
    device: str = ...,
    progress: Progress | None = ...,
    *,
    state_type: type[StateModel],
    group: ProcessGroup | None = ...,
    needs_double: bool | None = ...,
    row_count: int | None = ...,
) -> Likelihood: ...
def create_likelihood(
    data: Dataset,
    device: str = "auto",
    progress: Progress | None = None,
    *,
    state_type: type[StateModel] = LowRankState,
    group: ProcessGroup | None = None,
    needs_double: bool | None = None,
    row_count: int | None = None,
) -> Any:
    """Bind ``data`` to operators, on the device and in the precision that suit them.

    Args:
        data: The dataset, or this rank's shard of it.
        device: "auto", "cpu" or "gpu".
        progress: The progress callback of fits.
        state_type: The state model to fit.
        group: The processes that hold the shards. The call is then collective.
        needs_double: Whether any shard needs double precision. None costs a message.
        row_count: The number of rows in all shards. None costs a message.

    Raises:
        DataError: If no likelihood is registered, or ``device`` is unavailable.
    """
    cls, group = get_likelihood_type(data, state_type), group or ProcessGroup()
    workload, device_values, shard_needs_double, is_dense = cls.estimate_resources(data)
    device = "gpu" if data.on_gpu and device == "auto" else device
    if needs_double is None:
        needs_double = group.holds_on_any_rank(shard_needs_double)
    n = data.n if is_dense else min(data.n, _SINGLE_PRECISION_QUBITS)
    context = select_context(device, n, needs_double, device_values, workload)
    return cls(data, FitContext(context, progress, group, row_count=row_count))
