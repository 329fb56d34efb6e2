"""Conversion of data with qubit 0 on the left to Qiskit's order."""

from dataclasses import replace

from qstkit.data import Counts, Projections
from qstkit.data.ordering import reverse_bits, reverse_labels
from qstkit.formats.options import Options


def convert_to_qiskit_order[T: (Counts, Projections)](data: T, options: Options) -> T:
    """Apply the stated orders of labels and bits to data that were parsed in the source's order."""
    if options.reverses_bits and isinstance(data, Projections):
        data = replace(data, outcomes=reverse_bits(data.outcomes, data.n))
    elif options.reverses_bits and isinstance(data, Counts):
        index, outcomes, values = data.list_entries()
        counts = Counts.from_entries(data.settings, index, reverse_bits(outcomes, data.n), values)
        data = replace(counts, origin=data.origin)
    if options.reverses_labels:
        data = replace(data, settings=reverse_labels(data.settings))
    return mark_opposite_orders(data, options)


def mark_opposite_orders[T: (Counts, Projections)](data: T, options: Options) -> T:
    """Record in the origin if qubit 0 is at opposite ends of the labels and the bit strings."""
    if options.reverses_labels == options.reverses_bits:
        return data
    return replace(data, origin=replace(data.origin, opposite_orders=True))
