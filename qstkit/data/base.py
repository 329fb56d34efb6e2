"""The interface of a dataset, and the registry of saved kinds."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import Field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from qstkit import storage
from qstkit.data.origin import Origin
from qstkit.data.sharding import Index, compute_shard_bounds, count_keys, index_key_range

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

    from qstkit.data.counts import Counts


class Dataset(ABC):
    """Measurement data, as a frozen dataclass of rows, such as settings or Pauli values.

    A subclass that sets `kind` is registered for saving and loading. No member may need memory
    that grows with the dimension of the state.

    Attributes:
        kind: The name in saved files. It is part of the file format.
        row_name: What a row is called in plots and messages.
        merged_fields: The fields that are combined by ``merge_with`` when MPI ranks pass parts.
        sample_size: The number of rows by which ranks tell parts from copies.
        origin: The provenance of the run.
    """

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]
    kind: ClassVar[str]
    row_name: ClassVar[str] = "measurement"
    merged_fields: ClassVar[tuple[str, ...]] = ("origin",)
    sample_size: ClassVar[int] = 4096
    origin: Origin

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            _TYPES.register(cls.kind, cls)

    @property
    @abstractmethod
    def dims(self) -> tuple[int, ...]:
        """The dimension of each subsystem, subsystem 0 first."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, index: Index) -> Self:
        """Return the rows at ``index``, which is a slice, an integer array or a mask."""

    @classmethod
    @abstractmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Return the rows of all ``parts`` in order, with the metadata of the first."""

    @property
    @abstractmethod
    def row_keys(self) -> NDArray[np.integer]:
        """A distinct non-negative integer for each measurement, whatever its row; shape (m,)."""

    @abstractmethod
    def iterate_columns(self) -> Iterator[Sequence[NDArray[np.number]]]:
        """Yield all numbers for the fingerprint, in blocks of a key column and value columns."""

    @abstractmethod
    def list_row_labels(self) -> Sequence[str]:
        """Return the label of each residual, for plots and messages."""

    @abstractmethod
    def describe(self) -> str:
        """Return what was measured, as the summary's phrase."""

    @abstractmethod
    def to_record(self) -> storage.Record:
        """Return the data as a record for `qstkit.storage`."""

    @classmethod
    @abstractmethod
    def from_record(cls, record: storage.Record) -> Self:
        """Return the validated data of a record from `to_record`."""

    @property
    def n(self) -> int:
        """The number of qubits, or of subsystems."""
        return len(self.dims)

    @property
    def circuit(self) -> QuantumCircuit | None:
        """The circuit that was measured, if it is known."""
        return self.origin.circuit

    @property
    def on_gpu(self) -> bool:
        """Whether the user passed the data in GPU memory."""
        return False

    def save(self, path: storage.PathLike) -> None:
        """Write the data for `qstkit.load`, replacing the file atomically.

        Args:
            path: A ``.json`` file or, for large data, an ``.h5`` file.

        Raises:
            DataError: If ``path`` has another suffix or cannot be written.
        """
        storage.write_record(path, self.kind, self.to_record())

    def select_subsystems(self, indices: Sequence[int]) -> Dataset | None:
        """Return the data of some subsystems alone, or None if they cannot be separated."""
        return None

    def get_source_counts(self) -> Counts | None:
        """Return the counts that the data are or derive from, with their calibration and passes."""
        return None

    def replace_source_counts(self, counts: Counts) -> Dataset:
        """Return the same measurements, derived from ``counts`` in place of `get_source_counts`."""
        return counts

    def describe_layout(self) -> str:
        """Return a phrase that is equal for two datasets if they can be concatenated."""
        return f"{self.kind} with dims {self.dims}"

    def listed(self) -> Dataset:
        """Return the same data in the layout in which `take` and `concatenate` are cheap."""
        return self

    def gather_rows(self) -> Dataset:
        """Return the data with all their rows in this process; see `qstkit.distributed`."""
        return self

    def map_shards(self, transform: Callable[[Self], Self]) -> Self:
        """Return ``transform`` of the data, which under MPI each rank applies to its own rows."""
        return transform(self)

    def drop_provenance(self) -> Self:
        """Return the data without the metadata that no fit reads, for sending to another rank."""
        return replace(self, origin=Origin())

    def take_sample(self) -> Self:
        """Return up to `sample_size` evenly spaced rows."""
        return self.take(slice(None, None, 1 + len(self) // self.sample_size))

    @property
    def partition_keys(self) -> NDArray[np.integer]:
        """An integer for each row; rows with equal keys go to the same MPI rank. Shape (m,)."""
        return self.row_keys

    def find_key_range(self) -> tuple[int, int]:
        """Return the lowest and highest key. Parts with ascending ranges are not repartitioned."""
        keys = self.partition_keys
        return int(keys.min()), int(keys.max())

    def select_shard(self, index: int, count: int) -> Self:
        """Return shard ``index`` of ``count`` balanced shards with ascending `partition_keys`."""
        keys = self.partition_keys
        bounds = compute_shard_bounds([count_keys(keys)], count)
        return self.take(index_key_range(keys, bounds[index], bounds[index + 1]))


_TYPES = storage.KindRegistry[Dataset]("dataset")
get_dataset_type = _TYPES.get_type
