"""Matching of Paulis to settings, and sums of parities.

A *plane* holds one bit of each of many rows, 64 rows to a word, so that one instruction compares a
letter with 64 settings. ``planes[qubit]`` has the X bits and the Z bits of the rows' letters, and
their outcomes. A term t has the ``qubits`` and ``letters`` in ``starts[t]:starts[t + 1]``.
"""

from typing import Any

import numpy as np
from numba.extending import intrinsic
from numpy.typing import NDArray

from qstkit.kernels.cpu.common import inline, kernel

type Words = NDArray[np.uint64]
type Bytes = NDArray[np.uint8]
type Indices = NDArray[np.int64]
type Floats = NDArray[np.float64]

_ZERO, _ONE = np.uint64(0), np.uint64(1)


def _lower_population_count(context: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, values: builder.ctpop(values[0])


_count_bits: Any = intrinsic(_lower_population_count)


@inline
def _find_lowest_bit(word: np.uint64) -> np.int64:
    return np.int64(_count_bits((word - _ONE) & ~word))


@kernel
def fill_planes(codes: Bytes, rows: Indices, outcomes: Words, block: Words, planes: Words) -> None:
    """Transpose ``codes[rows]`` and ``outcomes`` into ``planes``; ``block`` (3, n) is scratch."""
    n = codes.shape[1]
    for word in range(planes.shape[2]):
        for plane in range(3):
            for qubit in range(n):
                block[plane, qubit] = 0
        for row in range(64 * word, min(64 * word + 64, len(rows))):
            letters, shift = codes[rows[row]], np.uint64(row & 63)
            for qubit in range(n):
                block[0, qubit] |= (np.uint64(letters[qubit]) & _ONE) << shift
                block[1, qubit] |= (np.uint64(letters[qubit]) >> _ONE) << shift
            for index in range(outcomes.shape[1]):
                bits, target = outcomes[row, index], block[2, 64 * index : 64 * index + 64]
                for bit in range(len(target)):
                    target[bit] |= (bits >> np.uint64(bit) & _ONE) << shift
        for qubit in range(n):
            for plane in range(3):
                planes[qubit, plane, word] = block[plane, qubit]


@kernel
def match_terms(
    planes: Words, starts: Indices, qubits: Indices, letters: Bytes, matches: Words
) -> None:
    """Clear the bits of ``matches[term, word]`` whose rows do not measure the term."""
    for term in range(len(starts) - 1):
        row = matches[term]
        for index in range(starts[term], starts[term + 1]):
            x, z = planes[qubits[index], 0], planes[qubits[index], 1]
            flip_x = _ZERO if letters[index] & 1 else ~_ZERO
            flip_z = _ZERO if letters[index] & 2 else ~_ZERO
            for word in range(len(row)):
                row[word] &= (x[word] ^ flip_x) & (z[word] ^ flip_z)


@kernel
def list_matches(matches: Words, terms: Indices, rows: Indices) -> None:
    """Write the term and the row of each set bit of ``matches``."""
    count = 0
    for term in range(len(matches)):
        for word in range(matches.shape[1]):
            bits = matches[term, word]
            while bits:
                terms[count], rows[count] = term, 64 * word + _find_lowest_bit(bits)
                bits &= bits - _ONE
                count += 1


@kernel
def count_parities(
    planes: Words,
    starts: Indices,
    qubits: Indices,
    matches: Words,
    weights: Floats,
    weighted: Words,
    parities: Words,
    totals: Floats,
) -> None:
    """Write the shots of each term's ``matches``, and those of odd parity, to ``totals`` (T, 2).

    ``weighted`` marks the rows whose weight is not 1, and ``parities`` is one plane of scratch.
    """
    for term in range(len(starts) - 1):
        row, shots, odd_shots = matches[term], _ZERO, _ZERO
        for word in range(len(row)):
            parities[word] = 0
        for index in range(starts[term], starts[term + 1]):
            outcomes = planes[qubits[index], 2]
            for word in range(len(row)):
                parities[word] ^= outcomes[word]
        for word in range(len(row)):
            shots += _count_bits(row[word])
            odd_shots += _count_bits(row[word] & parities[word])
        total, odd_total = float(shots), float(odd_shots)
        for word in range(len(weighted)):
            bits = row[word] & weighted[word]
            while bits:
                bit = _find_lowest_bit(bits)
                excess = weights[64 * word + bit] - 1
                total += excess
                odd_total += excess * (parities[word] >> np.uint64(bit) & _ONE)
                bits &= bits - _ONE
        totals[term, 0], totals[term, 1] = total, odd_total


@kernel
def sum_score_moments(
    rows: tuple[Words, Floats, Indices],
    starts: Indices,
    qubits: Indices,
    matches: Words,
    factors: Floats,
    results: tuple[Floats, Floats],
) -> None:
    """Add up the scores ``Π factors[qubit, outcome]`` of each term's ``matches``.

    Args:
        rows: Their planes, their weights and their passes.
        starts: The first index of each term into ``qubits``.
        qubits: The qubits of all terms.
        matches: The rows that measure each term, ``[term, word]``.
        factors: Shape (n, 2).
        results: The powers 0 to 3 of the scores, ``[term, pass, power]``; and for each entry of
            ``qubits``, the scores in which it gave 1.
    """
    planes, weights, passes = rows
    moments, ones = results
    for term in range(len(starts) - 1):
        first, last = np.uint64(starts[term]), np.uint64(starts[term + 1])
        for word in range(matches.shape[1]):
            bits = matches[term, word]
            while bits:
                bit, score = np.uint64(_find_lowest_bit(bits)), 1.0
                bits &= bits - _ONE
                for index in range(first, last):
                    qubit = np.uint64(qubits[index])
                    score *= factors[qubit, planes[qubit, 2, word] >> bit & _ONE]
                row = np.uint64(64 * word) + bit
                value = weights[row]
                for index in range(first, last):
                    outcome = planes[np.uint64(qubits[index]), 2, word] >> bit & _ONE
                    ones[index] += value * score * np.int64(outcome)
                for power in range(4):
                    moments[term, np.uint64(passes[row]), power] += value
                    value *= score


@kernel
def sum_corrected_parities(
    table: tuple[Indices, Bytes, Floats],
    terms: tuple[Indices, Indices, Bytes, Floats],
    uses: tuple[Indices, Indices, Floats, Floats],
    readout: tuple[Floats, Indices, Floats],
    results: tuple[Floats, Floats, Floats, Floats],
) -> None:
    """Add up the scores ``scale · Π ratio(bits ∧ mask) · Π pair factor`` of terms in settings.

    Args:
        table: The first entry of each setting, the outcomes as bytes, and their counts.
        terms: The first index of each term into the next array; its bytes that have a qubit; the
            masks ``[term, byte]``; and each term's scale.
        uses: The term and the setting of each use, and its weights in the derivatives and in the
            entries' totals.
        readout: The ratios ``[byte, value]``; the qubits of each correlated pair; and the pairs'
            factors ``[pair, 4·mask + outcome]``.
        results: Each use's sums of scores and of their squares; each entry's total; and the
            weighted scores by byte and by pair, in the shapes of the ratios and the factors.
    """
    starts, outcomes, counts = table
    first_bytes, used_bytes, masks, scales = terms
    use_terms, use_settings, derivative_weights, total_weights = uses
    ratios, pairs, pair_factors = readout
    sums, totals, by_byte, by_pair = results
    for use in range(len(use_terms)):
        term, first, second = use_terms[use], 0.0, 0.0
        mask, active = masks[term], used_bytes[first_bytes[term] : first_bytes[term + 1]]
        for entry in range(starts[use_settings[use]], starts[use_settings[use] + 1]):
            bits, score = outcomes[entry], scales[term]
            for byte in active:
                score *= ratios[byte, bits[byte] & mask[byte]]
            for pair in range(len(pairs)):
                score *= pair_factors[pair, _index_pair(mask, bits, pairs[pair])]
            totals[entry] += total_weights[use] * score
            first += counts[entry] * score
            second += counts[entry] * score * score
            if derivative_weights[use]:
                value = derivative_weights[use] * counts[entry] * score
                for byte in active:
                    by_byte[byte, bits[byte] & mask[byte]] += value
                for pair in range(len(pairs)):
                    by_pair[pair, _index_pair(mask, bits, pairs[pair])] += value
        sums[0, use], sums[1, use] = first, second


@inline
def _index_pair(mask: Bytes, bits: Bytes, qubits: Indices) -> int:
    index = 0
    for position in range(2):
        byte, shift = qubits[position] >> 3, qubits[position] & 7
        index |= (4 * (mask[byte] >> shift & 1) + (bits[byte] >> shift & 1)) << position
    return index
