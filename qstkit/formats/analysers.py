"""Tables that state each projector by Jones vectors or by the angles of wave plates."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from qstkit.errors import DataError
from qstkit.formats.columns import find_stated_columns, order_photons
from qstkit.formats.entries import Kets, find_nearest_polarisations
from qstkit.formats.labels import has_labels
from qstkit.formats.numerals import parse_complex_cells, parse_float
from qstkit.formats.options import Options
from qstkit.formats.sheet import Sheet, quote_cell

_NAMES = {
    "hwp": re.compile(r".*(hwp|half.?wave|(λ|lambda) ?/ ?2).*|h\d( ?[(\[].*)?", re.IGNORECASE),
    "qwp": re.compile(r".*(qwp|quarter.?wave|(λ|lambda) ?/ ?4).*|q\d( ?[(\[].*)?", re.IGNORECASE),
    "jones": re.compile(r".*(jones|alpha|beta|[αβ]|amplitude).*|ket.*", re.IGNORECASE),
}
_RETARDANCES = {"hwp": np.pi, "qwp": np.pi / 2}
_VERTICAL = re.compile(r"beta|β|(?<![a-z])[vy](?![a-z])", re.IGNORECASE)
_IMAGINARY = re.compile(r"(?<![a-z])im(ag(inary)?)?(?![a-z])", re.IGNORECASE)


def add_analysed_projectors(sheet: Sheet, options: Options) -> Sheet | None:
    """Return the table with the ket of each row, or None if its columns state none."""
    stated = find_stated_columns(sheet.names, options)
    found = {
        role: [c for c, other in stated.items() if other == role]
        or [c for c, name in enumerate(sheet.names) if c not in stated and pattern.fullmatch(name)]
        for role, pattern in _NAMES.items()
    }
    if found["jones"]:  # the amplitude i is no label
        sheet = replace(
            sheet, texts=[re.sub(r"^([+-]?)([ij])$", r"\g<1>1\2", t) for t in sheet.texts]
        )
    is_stated = options.wave_plates or set(stated.values()) & set(_NAMES)
    if not any(found.values()) or (has_labels(sheet) and not is_stated):
        return None
    is_plates = not found["jones"] or options.wave_plates is not None
    used = found["hwp"] + found["qwp"] if is_plates else found["jones"]
    # Repeated headers and totals stay, for the table's reader to drop.
    is_data = ~sheet[used].match_cells({"", "total", *map(str.lower, sheet[used].names)}).all(
        axis=1
    )
    rows = sheet.take(is_data)
    kets = (
        _read_wave_plates(rows, found, options) if is_plates else _read_jones(rows, used, options)
    )
    letters = np.array(list("HVDARL"))[find_nearest_polarisations(kets)[0]]
    labels = np.full(len(sheet), "projector", object)
    labels[is_data] = list(map("".join, letters))
    all_kets = np.zeros((len(sheet), *kets.shape[1:]), complex)
    all_kets[is_data] = kets
    sheet = replace(sheet, kets=all_kets, roles=dict.fromkeys(used, "analyser"))
    return sheet.add_column("projector", labels.tolist(), np.arange(len(sheet)), "label")


def _read_jones(sheet: Sheet, columns: list[int], options: Options) -> Kets:
    """Return ``[row, photon, 2]`` from two complex columns, or four real ones, for each photon."""
    sheet = replace(sheet, delimiter=",")
    imaginary = [column for column in columns if _IMAGINARY.search(sheet.names[column])]
    real = [column for column in columns if column not in imaginary]
    if len(real) % 2 or len(imaginary) not in (0, len(real)):
        raise DataError(
            "each photon's Jones vector needs two columns, for H and V, or a real and an imaginary "
            f"one for each, got {len(real)} and {len(imaginary)} imaginary"
        )
    kets = np.zeros((len(sheet), len(real) // 2, 2), complex)
    for factor, part in ((1, real), (1j, imaginary))[: 1 + bool(imaginary)]:
        vertical = [column for column in part if _VERTICAL.search(sheet.names[column])]
        vertical = vertical if 2 * len(vertical) == len(part) else part[1::2]
        for component, found in enumerate(([c for c in part if c not in vertical], vertical)):
            ordered = order_photons(sheet.names, found, options.reverses_labels)
            kets[..., component] += factor * parse_complex_cells(sheet[ordered])
    if (is_zero := ~kets.any(axis=2).all(axis=1)).any():
        raise sheet.create_row_error(int(is_zero.argmax()), "a Jones vector must not be zero")
    return kets


def _read_wave_plates(sheet: Sheet, found: dict[str, list[int]], options: Options) -> Kets:
    """Return ``[row, photon, 2]``: the kets that the plates turn into H."""
    present = [role for role in ("qwp", "hwp") if found[role]]
    if options.wave_plates is None or options.retardance is None:
        advice = options.format_advice(
            wave_plates=options.wave_plates or ",".join(present), retardance="+i"
        )
        raise DataError(
            "wave-plate angles determine the projectors only with the order in which light meets "
            "the plates before the H polarizer, and with the sign of a quarter-wave plate at 0°, "
            f"diag(1, +i) or diag(1, -i). State both, as in {advice}"
        )
    plates = options.wave_plates.lower().replace(" ", "").split(",")
    if sorted(plates) != sorted(present) or len({len(found[role]) for role in plates}) > 1:
        raise DataError(
            f"wave_plates is {options.wave_plates!r}, so each photon needs one column for each of "
            f"those plates, but the table has {len(found['qwp'])} of role 'qwp' and "
            f"{len(found['hwp'])} of role 'hwp'"
        )
    kets = np.array([1, 0], complex)
    for role in reversed(plates):
        columns = order_photons(sheet.names, found[role], options.reverses_labels)
        angles = _read_angles(sheet[columns])
        slow_axes = np.stack([-np.sin(angles), np.cos(angles)], axis=-1)
        # The adjoint of R(θ) diag(1, exp(iδ)) R(−θ) changes only the phase along this axis.
        phase = np.exp((-1j if options.retardance == "+i" else 1j) * _RETARDANCES[role])
        kets = kets + (phase - 1) * slow_axes * (slow_axes * kets).sum(axis=-1, keepdims=True)
    return kets


def _read_angles(sheet: Sheet) -> NDArray[np.float64]:
    """Return angles in radians. Without a unit, they are degrees unless all are within 2π."""
    texts, index = sheet.factorize()

    def parse_cell(text: str) -> float:
        if not np.isfinite(value := parse_float(re.sub(r"\s*(°|deg|rad)$", "", text))):
            raise DataError(f"a wave plate's angle must be a number, got {quote_cell(text)}")
        return value

    angles = np.array(sheet.parse_texts(texts, parse_cell))[index]
    units = " ".join([*sheet.names, *texts]).lower()
    is_degrees = "deg" in units or "°" in units or ("rad" not in units and abs(angles).max() > 6.3)
    return np.radians(angles) if is_degrees else angles
