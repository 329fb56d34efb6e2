"""Random splits of `Counts`, and counts drawn from predicted probabilities."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from qstkit.data import Counts
from qstkit.kernels import Array, ComputeContext, sampling, to_host

HELD_OUT_FRACTION = 0.2


def split_held_out_shots(counts: Counts, rng: np.random.Generator) -> tuple[Counts, Counts]:
    """Return training and test counts, which do not depend on the order of the settings."""
    counts = replace(counts, passes=None).take(np.argsort(counts.settings.keys))
    held_out = counts.table.copy()
    blocks = (held_out[rows] for rows in counts.iterate_blocks())
    for values in [held_out.data] if counts.sparse else blocks:
        values[...] = sampling.thin_counts(values, HELD_OUT_FRACTION, rng)
    return replace(counts, table=counts.table - held_out), replace(counts, table=held_out)


def split_shots_in_half(counts: Counts, rng: np.random.Generator) -> list[Counts]:
    """Assign each shot to one of two halves at random."""
    counts = counts.take(np.argsort(counts.settings.keys))
    rows, outcomes, values = counts.list_entries()
    first = rng.binomial(values.astype(np.int64), 0.5) + values % 1 / 2
    halves = (
        Counts.from_entries(counts.settings, rows, outcomes, v) for v in (first, values - first)
    )
    return [replace(half, readout=counts.readout) for half in halves]


def resample_counts(
    counts: Counts,
    predict_probabilities: Callable[[slice], Array],
    context: ComputeContext,
    rng: np.random.Generator,
) -> Counts:
    """Return counts with the shots of ``counts``, drawn from the probabilities of each block."""
    tables = []
    for rows in counts.iterate_blocks():
        shots = np.ceil(counts.shots[rows]).astype(np.int64)
        drawn = sampling.sample_multinomial(shots, predict_probabilities(rows), rng)
        if counts.sparse:
            tables.append(type(counts.table)(to_host(drawn)))
        else:
            tables.append(context.as_real(drawn) if context.on_gpu else drawn)
    if not counts.sparse:
        return replace(counts, table=counts.xp.concatenate(tables), passes=None)
    from scipy.sparse import vstack

    return replace(counts, table=vstack(tables), passes=None)
