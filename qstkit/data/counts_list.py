"""The counts of several states from one run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qstkit import storage
from qstkit.data import display
from qstkit.data.base import get_dataset_type
from qstkit.data.counts import Counts
from qstkit.errors import DataError

# Each member takes up to 20 of the items that an HDF5 file may hold. More are stored as JSON text.
_MAX_HDF5_MEMBERS = 400


class CountsList(list[Counts]):
    """A list of `Counts`, one for each point of a sweep or each subsystem, that saves as one file.

    Args:
        members: The counts.
        parameter_names: The swept parameters, if any.
        parameter_values: Their values, shape (members, parameters).
    """

    kind = "counts_list"

    def __init__(
        self,
        members: Iterable[Counts] = (),
        parameter_names: Sequence[str] = (),
        parameter_values: ArrayLike = (),
    ) -> None:
        super().__init__(members)
        #: The names of the swept parameters.
        self.parameter_names = tuple(parameter_names)
        shape = len(self), len(self.parameter_names)
        self._values = np.asarray(parameter_values, float).reshape(shape)
        self._labelled = list(self)

    @property
    def parameter_values(self) -> dict[str, NDArray[np.float64]]:
        """The values of each swept parameter, shape (members,), in the current order of the list.

        Raises:
            DataError: If a member was added or replaced, so that it has no values.
        """
        rows = {id(member): row for row, member in enumerate(self._labelled)}
        if not self.parameter_names:
            return {}
        if unknown := [index for index, member in enumerate(self) if id(member) not in rows]:
            raise DataError(
                f"member {unknown[0]} was not part of the sweep, and has no parameter values; "
                f"build a new CountsList(members, parameter_names, parameter_values)"
            )
        values = self._values[[rows[id(member)] for member in self]]
        return dict(zip(self.parameter_names, values.T, strict=True))

    def save(self, path: storage.PathLike) -> None:
        """Write all members for `qstkit.load`, replacing the file atomically.

        Args:
            path: A ``.json`` file or, for large data, an ``.h5`` file.

        Raises:
            DataError: If ``path`` has another suffix or cannot be written.
        """
        storage.write_record(path, self.kind, self.to_record())

    def to_record(self) -> storage.Record:
        """Return the list as a record for `qstkit.storage`."""
        members = [{"kind": member.kind, **member.to_record()} for member in self]
        by_index = {str(index): member for index, member in enumerate(members)}
        return {
            "parameter_names": self.parameter_names,
            "parameter_values": np.transpose([*self.parameter_values.values()]),
            "members": by_index if len(members) <= _MAX_HDF5_MEMBERS else members,
        }

    @classmethod
    def from_record(cls, record: storage.Record) -> CountsList:
        """Deserialize a list.

        Args:
            record: The result of `to_record`.

        Returns:
            The validated counts.
        """
        members = record["members"]
        if isinstance(members, dict):
            members = [members[str(index)] for index in range(len(members))]
        datasets = [get_dataset_type(member["kind"]).from_record(member) for member in members]
        counts = [dataset for dataset in datasets if isinstance(dataset, Counts)]
        if len(counts) < len(datasets):
            raise DataError("the members of a saved list must all be counts")
        names, values = record["parameter_names"], np.asarray(record["parameter_values"], float)
        if isinstance(names, str | dict) or not all(isinstance(name, str) for name in names):
            raise DataError(f"the saved parameter_names must be strings, got {names!r:.40}")
        return cls(counts, names, values)

    def __repr__(self) -> str:
        sweep = f" over {', '.join(self.parameter_names)}" if self.parameter_names else ""
        first = f"; the first is {self[0]!r}" if self else ""
        return f"CountsList({display.format_count(len(self), 'member')}{sweep}{first})"
