"""Recognition of the columns that make a table one of process counts."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from qstkit.data.process.input_states import STANDARD_LETTERS
from qstkit.errors import DataError
from qstkit.formats.columns import find_stated_columns
from qstkit.formats.options import Options
from qstkit.formats.roles import find_named_columns
from qstkit.formats.sheet import Sheet
from qstkit.formats.units import split_name

ROW_LABEL = re.compile(r"[^|]{1,20}\| *[XYZxyz][XYZxyz ]*")
INPUT_NAME = re.compile(r"(inputs?|in|prep|preparations?|prepared)(states?|labels?)?")
_TRIALS_NAME = re.compile(r"(n|num)?(trials|attempts)")
# Fewer inputs cannot determine a process, so such a column only names samples.
_MIN_INPUT_COUNT = 4
_MAX_INSPECTED_ROWS = 20


def assign_process_roles(sheet: Sheet, options: Options) -> Sheet | None:
    """Return the table with the roles "input", "label" and "trials"; None if it has no inputs."""
    if "input" in sheet.roles.values():
        return sheet
    rows = [sheet.get_row(row) for row in range(min(len(sheet), _MAX_INSPECTED_ROWS))]
    if joined := [
        column
        for column, texts in enumerate(zip(*rows, strict=True))
        if 2 * sum(bool(ROW_LABEL.fullmatch(text)) for text in texts) >= len(rows)
    ]:
        if len(joined) > 1:
            raise DataError("two columns have labels; move the second table below the first")
        roles = {joined[0]: "label"}
        sheet = _split_labels(sheet, joined[0])
    elif not (roles := _find_label_columns(sheet, options)):
        return None
    stated = find_stated_columns(sheet.names, options)
    trials = [c for c, n in enumerate(sheet.names) if _TRIALS_NAME.fullmatch(split_name(n)[0])]
    roles |= dict.fromkeys([column for column in trials if column not in stated][:1], "trials")
    return replace(sheet, roles={**sheet.roles, **roles})


def _split_labels(sheet: Sheet, column: int) -> Sheet:
    """Move the inputs of labels such as ``0+|XZ`` to a new last column."""
    texts, index = sheet[[column]].factorize()
    inputs, _, settings = zip(*(text.rpartition("|") for text in texts), strict=True)
    header = sheet.names[column].lower()  # a pasted table repeats it
    inputs = tuple(
        "input" if header and text.lower() == header else state.strip()
        for text, state in zip(texts, inputs, strict=True)
    )
    cells = sheet.cells.copy()
    cells[:, column] = len(sheet.texts) + np.unique(settings, return_inverse=True)[1][index[:, 0]]
    sheet = replace(sheet, cells=cells, texts=[*sheet.texts, *map(str.strip, sorted({*settings}))])
    return sheet.add_column("input" if any(sheet.names) else "", inputs, index[:, 0], "input")


def _find_label_columns(sheet: Sheet, options: Options) -> dict[int, str]:
    """Return the columns of the input and the setting with their roles, if both exist."""
    columns = range(len(sheet.names))
    inputs = [c for c in columns if INPUT_NAME.fullmatch(split_name(sheet.names[c])[0])]
    settings = find_named_columns("label", sheet.names, [c for c in columns if c not in inputs])
    if len(inputs) != 1 or len(settings) != 1:
        return {}
    stated = find_stated_columns(sheet.names, options)
    bases, index = sheet[settings].factorize()
    is_data = np.array([bool(b) and not b.upper().strip("XYZ ") for b in bases], bool)[index[:, 0]]
    if inputs[0] in stated or not is_data.any():
        return {}
    texts = {*sheet[inputs].take(is_data).factorize()[0]}
    if texts == {""}:
        raise DataError(f"the column {sheet.names[inputs[0]]!r} is empty; fill it, or remove it")
    is_standard = not "".join(texts).strip(STANDARD_LETTERS + " ")
    samples = [c for c in columns if find_named_columns("sample", sheet.names, [c])]
    is_process = len(texts) >= _MIN_INPUT_COUNT or (is_standard and len(texts) > 1)
    is_process &= is_standard or inputs[0] not in samples
    # Where nothing else names samples, a selection asks for the output state of an input.
    if (options.sample is not None or options.all_samples) and samples == inputs and not stated:
        is_process &= options.sample not in texts and not (options.all_samples and is_data.all())
    if not is_process and options.preparations is None:
        return {}
    return {inputs[0]: "input", settings[0]: "label"}
