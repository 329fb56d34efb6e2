"""Labelled data, and its split into training, validation and test sets."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


class Examples(NamedTuple):
    """Inputs with one example along the first axis, and their classes, of shape (n,)."""

    inputs: np.ndarray
    labels: np.ndarray

    def select_rows(self, rows: np.ndarray | slice) -> Examples:
        return Examples(self.inputs[rows], self.labels[rows])


class Splits(NamedTuple):
    train: Examples
    validation: Examples
    test: Examples


def split_examples(
    examples: Examples, held_out_count: int, rng: np.random.Generator
) -> tuple[Examples, Examples]:
    """Shuffle ``examples``, and return the remaining ones and ``held_out_count`` held-out ones."""
    held_out, remaining = np.split(rng.permutation(len(examples.labels)), [held_out_count])
    return examples.select_rows(remaining), examples.select_rows(held_out)


def hold_out_validation(train: Examples, test: Examples, rng: np.random.Generator) -> Splits:
    """Reserve a twelfth of ``train`` for tuning."""
    return Splits(*split_examples(train, len(train.labels) // 12, rng), test)
