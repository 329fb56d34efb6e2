"""The run record, from which any process can resume or collect a run."""

from __future__ import annotations

import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from qstkit import storage
from qstkit.errors import DataError
from qstkit.measurements.hardware.plans import Plan
from qstkit.measurements.hardware.results import JobResult, combine_results


@dataclass(eq=False)
class Run:
    """A run record: the plan and the status of each part. It is also a path-like object.

    Attributes:
        path: The file.
        plan: The jobs to run.
        tag: The tag that all its jobs carry.
        instance: The instance of IBM's service that they were sent to; None for other backends.
        jobs: The job ID of each submitted part, by index.
        results: The counts of each collected part, by index.
        failures: The last error message of each failed part, by index; this is not saved.
        unreadable: The same for each private job whose result was already read, and is deleted.
    """

    path: Path
    plan: Plan
    tag: str = field(default_factory=lambda: f"qstkit-{uuid.uuid4().hex[-15:]}")
    instance: str | None = None
    jobs: dict[int, str] = field(default_factory=dict)
    results: dict[int, JobResult] = field(default_factory=dict)
    failures: dict[int, str] = field(default_factory=dict)
    unreadable: dict[int, str] = field(default_factory=dict)

    @classmethod
    def load(cls, path: storage.PathLike) -> Run:
        """Read a run record.

        Args:
            path: A ``.json`` or ``.h5`` file that `qstkit.submit` wrote.

        Returns:
            The run.

        Raises:
            DataError: If the file is missing, damaged or not a run record.
        """
        with storage.translate_read_errors(path):
            kind, record = storage.read_record(path)
            if kind != "run":
                raise DataError(f"the file holds {kind}, not a run record")
            return cls(
                Path(path),
                Plan.from_record(record["plan"]),
                record["tag"],
                record["instance"],
                {int(part_index): job for part_index, job in record["jobs"].items()},
                {int(k): JobResult.from_record(part) for k, part in record["harvests"].items()},
            )

    def save(self) -> None:
        """Write the record to `path` atomically.

        Raises:
            OSError: If the file cannot be written. The previous record remains.
        """
        record = {
            "tag": self.tag,
            "instance": self.instance,
            "jobs": {str(part_index): job for part_index, job in self.jobs.items()},
            "plan": self.plan.to_record(),
            "harvests": {
                str(part_index): part.to_record() for part_index, part in self.results.items()
            },
        }
        storage.write_record(self.path, "run", record)

    @property
    def job_ids(self) -> list[str]:
        """The job IDs, in the order of their parts."""
        return [self.jobs[part_index] for part_index in sorted(self.jobs)]

    @property
    def pending_parts(self) -> list[int]:
        """The indices of the parts that are not collected."""
        return [
            part_index for part_index in range(self.plan.jobs) if part_index not in self.results
        ]

    @property
    def parts_to_send(self) -> list[int]:
        """The indices of the parts that have no job, or whose job failed."""
        return [k for k in self.pending_parts if k not in self.jobs or k in self.failures]

    def to_counts(self, postselect: Mapping[int, int] | None = None) -> Any:
        """Return the counts of the collected parts.

        Args:
            postselect: Replaces the post-selection of the run.

        Returns:
            What the function that measures such a run returns, such as `Counts`.

        Raises:
            DataError: If no collected part has a setting's counts, or no shot is accepted.
        """
        results = dict(sorted(self.results.items()))
        data = combine_results(
            self.plan, results, [self.jobs[k] for k in results if k in self.jobs]
        )
        if postselect is not None:
            data = replace(data, manifest=replace(data.manifest, postselect=postselect))
        return data.assemble_output()

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def format_status(self) -> str:
        """Return the numbers of submitted and collected jobs as text."""
        job_count, backend = self.plan.jobs, self.plan.origin.backend
        sent_count = job_count - len(self.parts_to_send)
        return f"{sent_count} of {job_count} jobs sent to {backend}, {len(self.results)} collected"

    def __repr__(self) -> str:
        return f"Run({self.path}: {self.format_status()})"


@contextmanager
def lock_record(path: storage.PathLike) -> Iterator[None]:
    """Hold an inter-process lock on a record, so that no part is submitted twice."""
    storage.check_destination(path, storage.SUFFIXES)
    file = Path(path).resolve()
    with FileLock(file.with_name(f".{file.name}.lock")):
        yield


def create_record_path() -> Path:
    """Return an unused name for a record in the working directory."""
    return Path(f"qstkit-run-{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:6]}.json").resolve()
