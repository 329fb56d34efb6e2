"""Pauli values as one dense table, for sizes at which a list of them would not fit."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from array_api_compat import is_cupy_array
from numpy.typing import NDArray

from qstkit import storage
from qstkit.arrays import iterate_slices
from qstkit.data import display, mitigated_values
from qstkit.data.base import Dataset
from qstkit.data.expectations import MAX_VALUE, VALUE_RULE, Expectations
from qstkit.data.origin import Origin
from qstkit.data.paulis import Paulis
from qstkit.data.sharding import Index
from qstkit.errors import DataError
from qstkit.kernels import Array, ComputeContext, get_namespace, to_host
from qstkit.storage.lazy_rows import LazyRows
from qstkit.validation import require_memory

_HOST_BLOCK_CELLS, _GPU_BLOCK_CELLS = 2**21, 2**25


@dataclass(frozen=True, eq=False, repr=False)
class ExpectationTable(Dataset):
    """The value of each Pauli at ``[x, z]``, or NaN if it was not measured; see `from_array`.

    Bit q of a mask is qubit q: X sets x, Z sets z, and Y sets both. All values share one noise
    level. With neither shots nor errors, a fit estimates it from its residuals.

    Attributes:
        values: Shape (2ⁿ, 2ⁿ): a NumPy or CuPy array, or rows in a file. It is never changed.
        row_sizes: The number of values in each row, without the identity.
        shots: The shots behind each value, if known.
        errors: The standard error of each value, if known. It overrides ``shots``.
        origin: The provenance of the run.
        x_range: For a shard, the rows that belong to it; None for all rows.
    """

    kind = "expectationtable"
    row_name = "X mask"

    values: Any
    row_sizes: NDArray[Any]
    shots: float | None = None
    errors: float | None = None
    origin: Origin = field(default_factory=Origin)
    x_range: range | None = field(default=None, kw_only=True)

    @classmethod
    def from_array(
        cls, values: Any, shots: float | None = None, errors: float | None = None
    ) -> Self:
        """Validate a table, and keep it without a copy.

        Args:
            values: ``[x, z]``, shape (2ⁿ, 2ⁿ): a NumPy array, a CuPy array or an h5py dataset.
                The identity's entry ``[0, 0]`` is 1 or NaN. Masked entries count as NaN.
            shots: The shots behind each value.
            errors: The standard error of each value.

        Returns:
            The validated table.

        Raises:
            DataError: If the shape, an entry or a noise level is invalid, or all entries are NaN.
        """
        error = _validate_noise_level("errors", errors)
        limit = float(mitigated_values.compute_value_limit(error))
        table, is_mitigated = cls._validate_table(values, shots, error, limit)
        if not is_mitigated or table.shots is None or error is not None:
            return table
        rate = mitigated_values.DEFAULT_ERROR_RATE
        error = float(mitigated_values.compute_mitigated_errors(0.0, table.n, table.shots, rate))
        origin = Origin(notes=(mitigated_values.describe_assumed_rate(rate),))
        return replace(table, errors=error, origin=origin)

    @classmethod
    def _validate_table(
        cls, values: Any, shots: float | None, errors: float | None, limit: float
    ) -> tuple[Self, bool]:
        """Return the table with values up to ``limit``, and whether any is past ±1."""
        if isinstance(values, np.ma.MaskedArray) and values.dtype.kind in "iuf":
            values = np.where(np.ma.getmaskarray(values), np.nan, values.data)
        elif isinstance(values, np.ndarray):
            values = np.asarray(values)
        elif not isinstance(getattr(values, "dtype", None), np.dtype):
            try:
                values = np.asarray(values, float)
            except (TypeError, ValueError) as error:
                raise DataError(f"a table must be an array of real numbers: {error}") from None
        if not is_table_shape(values.shape):
            raise DataError(f"a table [x, z] must have shape (2ⁿ, 2ⁿ), got {values.shape}")
        if values.dtype.kind not in "iuf":
            raise DataError(f"a table must hold real numbers, got {values.dtype}")
        sizes = np.zeros(values.shape[0], np.int64)
        table = cls(
            values,
            sizes,
            _validate_noise_level("shots", shots),
            _validate_noise_level("errors", errors),
        )
        if abs((trace := float(values[:1][0, 0])) - 1) > 0.05:
            raise DataError(f"the entry [0, 0] is the trace and must be 1 or NaN, got {trace}")
        is_mitigated = False
        for rows in list_table_blocks(table.n, table.on_gpu):
            block = table.read_rows(rows)
            valid = (magnitudes := abs(block)) <= limit
            if shots is not None and not is_mitigated:
                is_mitigated = bool((magnitudes > mitigated_values.MAX_RAW_VALUE).any())
            sizes[rows] = to_host(valid.sum(axis=1))
            if not (valid := valid | get_namespace(block).isnan(block)).all():
                x, z = np.argwhere(~to_host(valid))[0].tolist()
                raise DataError(
                    f"the value of {Paulis(table.n, [rows.start + x], [z])[0]!r} must be NaN or "
                    f"{VALUE_RULE}, got {float(block[x, z])}"
                )
        if not len(table):
            raise DataError("the table holds no values")
        return table, is_mitigated

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Return one table with the values of all ``parts``."""
        return parts[0]._tabulate_values(Expectations.concatenate([p.listed() for p in parts]))

    def _tabulate_values(self, listed: Expectations) -> Self:
        """Return ``listed`` as a table with the noise level of this one."""
        d, x, z = 2**listed.n, listed.paulis.x, listed.paulis.z
        require_memory(listed.values.itemsize * d * d, "a copy of the table", "use listed()")
        values = np.full((d, d), np.nan, listed.values.dtype)
        values[x, z] = listed.values
        sizes = np.bincount(x, minlength=d)
        return replace(self, values=values, row_sizes=sizes, origin=listed.origin, x_range=None)

    @property
    def dims(self) -> tuple[int, ...]:
        """See `Dataset`."""
        return (2,) * (len(self.row_sizes).bit_length() - 1)

    @property
    def row_keys(self) -> NDArray[np.int64]:
        """The keys of the values, in the order of `listed`."""
        return self.listed().row_keys

    @property
    def complete(self) -> bool:
        """Whether all 4ⁿ − 1 Paulis were measured."""
        return len(self) == 4**self.n - 1

    @property
    def on_gpu(self) -> bool:
        """Whether the values are in GPU memory."""
        return is_cupy_array(self.values)

    def read_rows(self, rows: slice) -> Array:
        """Return consecutive rows, with NaN for the identity; they may be a view of the table.

        Args:
            rows: The X masks.

        Returns:
            Shape (rows, 2ⁿ), on the device of the table.
        """
        block = self.values[rows]
        if not rows.start:
            block = block.astype(np.result_type(block.dtype, np.float32))
            block[0, 0] = np.nan
        return block

    def list_blocks(self, on_gpu: bool) -> list[slice]:
        """Return the blocks of rows in which to stream the table, or its shard, on a device.

        Args:
            on_gpu: Whether the device is a GPU, which takes larger blocks.

        Returns:
            Slices of the X masks.
        """
        own = range(len(self.row_sizes)) if self.x_range is None else self.x_range
        blocks = list_table_blocks(self.n, on_gpu)
        clipped = (slice(max(b.start, own.start), min(b.stop, own.stop)) for b in blocks)
        return [block for block in clipped if block.start < block.stop]

    def _iterate_listed_blocks(self) -> Iterator[Expectations]:
        for rows in self.list_blocks(self.on_gpu) or [slice(1, 1)]:
            block = to_host(self.read_rows(rows))
            x, z = np.nonzero(~np.isnan(block))
            values = block[x, z] if block.dtype == np.float32 else block[x, z].astype(float)
            shots, errors = (
                None if level is None else np.broadcast_to(level, len(x))
                for level in (self.shots, self.errors)
            )
            yield Expectations(
                Paulis(self.n, x + rows.start, z), values, shots, errors, self.origin
            )

    def listed(self) -> Expectations:
        """Return the same values as `Expectations`, which take several times the memory.

        Raises:
            DataError: If the list exceeds the memory.
        """
        require_memory(32 * len(self), "a list of these values", "keep the table")
        return Expectations.concatenate(list(self._iterate_listed_blocks()))

    def take(self, index: Index) -> Self:
        """Return a copy that has only the values at ``index``, in the order of `listed`.

        Args:
            index: A slice, an integer array or a mask.

        Returns:
            A table of the same shape.
        """
        return self._tabulate_values(self.listed().take(index))

    def take_sample(self) -> Self:
        """Return the row with the most values, without a copy."""
        x = int(self.row_sizes.argmax())
        return self._select_rows(range(x, x + 1))

    def select_shard(self, index: int, count: int) -> Self:
        """Return an equal range of the rows, without a copy."""
        d = len(self.row_sizes)
        return self._select_rows(range(d * index // count, d * (index + 1) // count))

    def _select_rows(self, x_range: range) -> Self:
        sizes = np.zeros_like(self.row_sizes)
        sizes[x_range] = self.row_sizes[x_range]
        return replace(self, row_sizes=sizes, x_range=x_range)

    def select_subsystems(self, indices: Sequence[int]) -> Self:
        """Return the values of the Paulis that are I on all other qubits."""
        blocks = [block.select_subsystems(indices) for block in self._iterate_listed_blocks()]
        return self._tabulate_values(Expectations.concatenate(blocks))

    def iterate_columns(self) -> Iterator[Sequence[NDArray[np.number]]]:
        """See `Dataset`."""
        for block in self._iterate_listed_blocks():
            yield from block.iterate_columns()

    def list_row_labels(self) -> list[str]:
        """Return the X mask of each row that has a value, as a bit string."""
        return [f"{x:0{self.n}b}" for x in np.flatnonzero(self.row_sizes).tolist()]

    def describe(self) -> str:
        """See `Dataset`."""
        return f"{len(self):,} of {4**self.n - 1:,} Pauli values"

    def __len__(self) -> int:
        return int(self.row_sizes.sum())

    def __repr__(self) -> str:
        qubits = display.format_count(self.n, "qubit")
        return f"ExpectationTable({qubits}, {len(self):,} of {4**self.n - 1:,} Paulis)"

    def to_record(self) -> storage.Record:
        """See `Dataset`."""
        values = (self if self.x_range is None else self.take(slice(None))).values
        return {
            "values": LazyRows(values.shape, values.dtype, lambda rows: to_host(values[rows])),
            "shots": self.shots,
            "errors": self.errors,
            "origin": self.origin.to_record(),
        }

    @classmethod
    def from_record(cls, record: storage.Record) -> Self:
        """See `Dataset`."""
        columns = record["values"], record["shots"], record["errors"]
        table, _ = cls._validate_table(*columns, MAX_VALUE)
        return replace(table, origin=Origin.from_record(record["origin"]))


def is_table_shape(shape: tuple[int, ...]) -> bool:
    """Return True if ``shape`` is (2ⁿ, 2ⁿ)."""
    return len(shape) == 2 and shape[0] == shape[1] >= 2 and shape[0].bit_count() == 1


def list_table_blocks(n: int, on_gpu: bool) -> list[slice]:
    """Return the rows of an ``n``-qubit table, in blocks of bounded size."""
    return list(iterate_slices(2**n, (_GPU_BLOCK_CELLS if on_gpu else _HOST_BLOCK_CELLS) >> n))


def build_table_in_blocks(
    read_rows: Callable[[slice], Array],
    n: int,
    context: ComputeContext,
    blocks: list[slice] | None = None,
) -> Array:
    """Return a new table on the device of ``context``; rows outside any ``blocks`` are 0."""
    size = np.dtype(context.real).itemsize * 4**n
    description = f"a table of all Paulis of {n} qubits"
    if not context.on_gpu:
        require_memory(size, description, "use a machine with more")
    context.check_gpu_memory(size, description)
    allocate = context.xp.empty if blocks is None else context.xp.zeros
    table = allocate((2**n, 2**n), context.real)
    for rows in list_table_blocks(n, context.on_gpu) if blocks is None else blocks:
        block = read_rows(rows)
        table[rows] = context.as_real(block if context.on_gpu else to_host(block))
    return table


def _validate_noise_level(name: str, value: object) -> float | None:
    if value is not None and not (isinstance(value, numbers.Real) and 1e-12 <= float(value) < 1e18):
        raise DataError(
            f"{name} must be one positive number for the whole table, got {value!r:.60}"
        )
    return None if value is None else float(value)
