"""The results of jobs, and their combination into the data of a run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from qiskit.primitives import SamplerPubResult

from qstkit.circuits.template import REGISTER
from qstkit.data.bit_packing import count_words, pack_bits, unpack_bits
from qstkit.data.calibration import CalibrationCounts
from qstkit.data.postselection import append_z_bases
from qstkit.data.run_calibration import RunCalibration
from qstkit.data.shot_table import ShotTable
from qstkit.errors import DataError
from qstkit.measurements.hardware.options import select_physical_options
from qstkit.measurements.hardware.plans import JobSpec, Plan, PubSpec
from qstkit.measurements.manifest import group_indices
from qstkit.measurements.run_data import RunData
from qstkit.storage import Record

#: The bits ``[row, shot, word]`` of a PUB's measured qubits, then of its recorded classical bits.
type PubOutcomes = NDArray[np.uint64]


class PairEntries(NamedTuple):
    """Counts by pair, pass and outcome, as E entries.

    Attributes:
        pairs: The index in `Manifest.pairs`, shape (E,).
        passes: The pass, shape (E,).
        weights: The count, shape (E,).
        outcomes: ``[entry, word]``, packed as in `ShotTable`.
    """

    pairs: NDArray[np.int64]
    passes: NDArray[np.int64]
    weights: NDArray[np.int64]
    outcomes: NDArray[np.uint64]

    @classmethod
    def concatenate(cls, parts: Sequence[PairEntries], width: int) -> PairEntries:
        """Return all entries of ``parts``, with outcomes of ``width`` bits."""
        word_count = count_words(width)
        padded = (
            part._replace(
                outcomes=np.pad(part.outcomes, [(0, 0), (0, word_count - part.outcomes.shape[1])])
            )
            for part in parts
        )
        return cls(*map(np.concatenate, zip(*padded, strict=True)))

    def merge_duplicates(self) -> PairEntries:
        """Return one entry for each combination of a pair, a pass and an outcome."""
        keys = [*self.outcomes.T, self.passes, self.pairs]
        order, is_new = np.lexsort(keys), np.arange(len(self.pairs)) == 0
        for key in keys:
            is_new[1:] |= np.diff(key[order]) != 0
        weights, first = np.add.reduceat(self.weights[order], np.flatnonzero(is_new)), order[is_new]
        return PairEntries(self.pairs[first], self.passes[first], weights, self.outcomes[first])


@dataclass(frozen=True, eq=False)
class JobResult:
    """The counts of one part.

    Attributes:
        entries: Those of its settings; None if it only calibrates.
        calibration: Those of its calibration states, if any.
        time: When the job began to run, in ISO 8601, if that is known.
        qubit_outcomes: In place of ``calibration``, what format version 1 kept of it: each qubit's
            own counts ``[qubit, observed, prepared]``.
        notes: The approximations that a simulator made.
    """

    entries: PairEntries | None
    calibration: CalibrationCounts | None = None
    time: str | None = None
    qubit_outcomes: NDArray[np.float64] | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def from_outcomes(
        cls, plan: Plan, part: JobSpec, outcomes: Sequence[PubOutcomes], time: str | None = None
    ) -> JobResult:
        """Count the outcomes of each of a part's PUBs."""
        counted = map(_count_outcomes, plan.list_pubs(part), outcomes)
        return replace(cls.from_pubs(plan, part, list(counted)), time=time)

    @classmethod
    def from_pubs(cls, plan: Plan, part: JobSpec, pub_entries: Sequence[PairEntries]) -> JobResult:
        """Add up the entries of each PUB; those of a calibration index its states."""
        entries, calibrations = [], []
        for pub, counted in zip(plan.list_pubs(part), pub_entries, strict=True):
            if pub.circuit_index is not None:
                entries.append(counted)
                continue
            prepared = plan.calibration_states[counted.pairs]
            observed = unpack_bits(counted.outcomes, prepared.shape[1])
            calibrations.append(CalibrationCounts.from_bits(prepared, observed, counted.weights))
        return cls.from_parts(plan, entries, calibrations)

    @classmethod
    def from_parts(
        cls, plan: Plan, entries: Sequence[PairEntries], calibrations: Sequence[CalibrationCounts]
    ) -> JobResult:
        """Add up the counts and the calibrations of a part's PUBs."""
        width = plan.manifest.outcome_width
        return cls(
            PairEntries.concatenate(entries, width).merge_duplicates() if entries else None,
            CalibrationCounts.concatenate(calibrations) if calibrations else None,
        )

    def to_record(self) -> Record:
        """Return the result as a record, with a row of 32-bit integers for each entry."""
        table = None
        if self.entries is not None:
            *columns, _ = self.entries
            table = np.column_stack([*columns, self.entries.outcomes.view("<u4")]).astype("<u4")
        return {
            "entries": table,
            "calibration": self.calibration and self.calibration.to_record(),
            "time": self.time,
            "qubit_outcomes": self.qubit_outcomes,
            "notes": self.notes,
        }

    @classmethod
    def from_record(cls, record: Record) -> JobResult:
        """Deserialize the result of `to_record`."""
        entries, calibration, qubit_outcomes = None, record["calibration"], record["qubit_outcomes"]
        if record["entries"] is not None:
            table = np.asarray(record["entries"], "<u4")
            pairs, passes, weights = table[:, :3].T.astype(np.int64)
            outcomes = np.ascontiguousarray(table[:, 3:]).view("<u8")
            entries = PairEntries(pairs, passes, weights, outcomes)
        return cls(
            entries,
            calibration and CalibrationCounts.from_record(calibration),
            record["time"],
            None if qubit_outcomes is None else np.asarray(qubit_outcomes, float),
            tuple(record["notes"]),
        )


def _count_outcomes(pub: PubSpec, words: PubOutcomes) -> PairEntries:
    """Return the entries of a PUB, in which equal outcomes of one word are added up."""
    row_count, shots, word_count = words.shape
    flat = (np.sort(words, axis=1) if word_count == 1 else words).reshape(-1, word_count)
    is_new = np.ones(len(flat), bool)
    is_new[1:] = (flat[1:] != flat[:-1]).any(axis=1)
    is_new[::shots] = True
    starts = np.flatnonzero(is_new)
    weights = np.diff(starts, append=row_count * shots)
    passes = np.full(len(starts), pub.pass_index)
    return PairEntries(pub.rows[starts // shots], passes, weights, flat[starts])


def get_recorded_clbits(plan: Plan, pub: PubSpec) -> tuple[int, ...]:
    """Return the classical bits that follow the measured qubits in the outcomes of a PUB."""
    return () if pub.circuit_index is None else plan.manifest.clbits[pub.circuit_index]


def read_pub_bits(plan: Plan, pub: PubSpec, result: SamplerPubResult) -> NDArray[np.bool_]:
    """Return ``[row, shot, bit]`` of a Sampler's result: the qubits, then the recorded bits."""
    circuit, columns = (
        plan.get_template(pub).circuit,
        [result.data[REGISTER].to_bool_array("little")],
    )
    for clbit in get_recorded_clbits(plan, pub):
        register, index = circuit.find_bit(circuit.clbits[clbit]).registers[0]
        columns.append(result.data[register.name].slice_bits(index).to_bool_array())
    return np.concatenate(columns, axis=-1)


def read_sampler_result(
    plan: Plan, part: JobSpec, result: Sequence[SamplerPubResult] | None, time: str | None = None
) -> JobResult | None:
    """Return the counts in a Sampler's result, or None if it does not hold the part's rows."""
    pubs, results = plan.list_pubs(part), list(result or ())
    if [item.data.shape for item in results] != [pub.rows.shape for pub in pubs]:
        return None
    outcomes = [pack_bits(read_pub_bits(plan, *item)) for item in zip(pubs, results, strict=True)]
    return JobResult.from_outcomes(plan, part, outcomes, time)


def combine_results(plan: Plan, results: dict[int, JobResult], job_ids: Sequence[str]) -> RunData:
    """Return the shots of ``results``, which are keyed by part index, by point."""
    parts, manifest = list(results.values()), plan.manifest
    if not (listed := [part.entries for part in parts if part.entries]):
        raise DataError(f"the {len(parts)} jobs that are collected hold no setting's counts")
    notes = tuple(dict.fromkeys(note for part in parts for note in part.notes))
    if len(parts) < plan.jobs:
        notes += (f"Only {len(parts)} of the run's {plan.jobs} jobs are included.",)
    run_fields: Record = {
        "job_ids": tuple(job_ids),
        "time": min((part.time for part in parts if part.time), default=plan.origin.time),
        "sampler_options": select_physical_options(plan.options),
    }
    origins = [replace(item, notes=item.notes + notes, **run_fields) for item in plan.origins]
    pairs, passes, weights, outcomes = PairEntries.concatenate(listed, manifest.outcome_width)
    tables, has_passes = [], passes.any()
    for point, index in enumerate(group_indices(manifest.pairs[pairs, 0], manifest.point_count)):
        settings = append_z_bases(manifest.select_settings(point), len(manifest.get_clbits(point)))
        rows = np.searchsorted(manifest.point_pairs[point], pairs[index])
        words = outcomes[index, : count_words(settings.n)]
        pass_indices = passes[index] if has_passes else None
        tables.append(ShotTable.from_entries(settings, rows, words, weights[index], pass_indices))
    qubits = plan.physical_qubits if plan.mitigate else None
    return RunData(manifest, origins, tables, qubits, _pool_calibrations(parts))


def _pool_calibrations(parts: Sequence[JobResult]) -> RunCalibration | None:
    calibrations = [part.calibration for part in parts if part.calibration]
    if tables := [part.qubit_outcomes for part in parts if part.qubit_outcomes is not None]:
        return np.sum([*tables, *(part.count_qubit_outcomes() for part in calibrations)], axis=0)
    return CalibrationCounts.concatenate(calibrations) if calibrations else None
