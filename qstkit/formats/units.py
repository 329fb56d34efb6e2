"""Units in column names and cells."""

import math
import re
from typing import NamedTuple


class Unit(NamedTuple):
    """A dimension (time, rate, fraction, power, dbm, other, or empty), and the factor to SI."""

    dimension: str = ""
    scale: float = 1.0


RATE, PERCENT = Unit("rate"), Unit("fraction", 0.01)

_SECONDS = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1.0),
    **dict.fromkeys(["ms", "msec", "millisecond", "milliseconds"], 1e-3),
    **dict.fromkeys(["us", "μs", "usec", "microsecond", "microseconds"], 1e-6),
    **dict.fromkeys(["ns", "nsec", "nanosecond", "nanoseconds"], 1e-9),
    **dict.fromkeys(["ps", "picosecond", "picoseconds"], 1e-12),
    **dict.fromkeys(["min", "mins", "minute", "minutes"], 60.0),
    **dict.fromkeys(["h", "hr", "hour", "hours"], 3600.0),
}
_PREFIXES = {"": 1.0, "m": 1e-3, "u": 1e-6, "μ": 1e-6, "n": 1e-9, "p": 1e-12}
_UNITS = {
    **{name: Unit("time", seconds) for name, seconds in _SECONDS.items()},
    **{
        spelling.format(name): Unit("rate", 1 / seconds)
        for name, seconds in _SECONDS.items()
        for spelling in ("/{}", "1/{}", "per{}", "{}-1")
    },
    **{
        prefix + name: Unit("rate", scale)
        for prefix, scale in (("", 1.0), ("k", 1e3), ("m", 1e6))
        for name in ("hz", "cps")
    },
    "cpm": Unit("rate", 1 / 60),
    **dict.fromkeys(["%", "percent", "percentage", "pct"], PERCENT),
    **{p + name: Unit("power", scale) for p, scale in _PREFIXES.items() for name in "wva"},
    **dict.fromkeys(["k", "mk", "°c", "°", "deg", "rad", "nm", "mm", "ghz"], Unit("other")),
    "dbm": Unit("dbm"),
    **dict.fromkeys(["x1000", "×1000", "thousands", "x103", "×103"], Unit("", 1e3)),
}
# Outside brackets these more often name a polarisation or a photon, as in "singles_a".
_BRACKETS_ONLY = {"h", "v", "a", "k"}
_BRACKETS = re.compile(r"\(([^()]*)\)|\[([^][]*)\]")
_TOKEN = re.compile(r"[^\W_]+|[%/]|-(?=1$)")
_CELL = re.compile(r"(.*\d) ?([^\d\s.,]{1,12})")
_SECONDS_FIELD = r"(?P<s>\d{1,9}(?:[.,]\d{1,9})?)"
_TIME_SPANS = [
    re.compile(
        rf"(?:(?P<d>\d{{1,4}}) days?,? )?(?:(?P<h>\d{{1,4}}):)?(?P<m>\d{{1,4}}):{_SECONDS_FIELD}"
    ),
    re.compile(  # 1m30s, and ISO 8601
        r"(?:p(?:(?P<d>\d{1,4})d)?t)?(?:(?P<h>\d{1,4}) ?h ?)?(?:(?P<m>\d{1,4}) ?m(?:in)? ?)?"
        rf"(?:{_SECONDS_FIELD} ?s)?"
    ),
]


def parse_time_span(text: str) -> float | None:
    """Return the seconds of ``h:mm:ss``, ``m:ss``, ``1m30s`` or ``PT90S``, or else None."""
    for pattern in _TIME_SPANS:
        if (match := pattern.fullmatch(text.lower())) and any(fields := match.group(*"dhms")):
            if text[0].isdigit() and sum(map(bool, fields)) == 1:
                return None  # a number and its unit
            numbers = (float((field or "0").replace(",", ".")) for field in fields)
            return math.sumprod(numbers, (86400, 3600, 60, 1))
    return None


def parse_unit(text: str) -> Unit | None:
    """Return the unit that ``text`` spells, if any."""
    text = re.sub(r"[\s^{}]", "", text.lower())
    return _UNITS.get(text) or _UNITS.get(re.sub(r"^(in|counts?|cts|c|#)", "", text))


def split_cell(text: str) -> tuple[str, Unit | None]:
    """Split a cell such as ``"500 ms"`` into its number and its unit."""
    if (match := _CELL.fullmatch(text)) and (unit := parse_unit(match[2])):
        return match[1], unit
    return text, None


def split_name(name: str) -> tuple[str, Unit]:
    """Split a column name into a key of lower-case letters and digits, and its unit.

    The unit stands in brackets or at the end: ``time (ms)``, ``time_ms``, ``timeMs``, ``counts/s``.
    The word "rate" is a unit too.
    """
    name = re.sub(r"±|\+/?-(?![+-])", " error ", name[:200]) if name.strip("+-") else name
    unit = next(filter(None, (parse_unit(a or b) for a, b in _BRACKETS.findall(name))), None)
    words = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", _BRACKETS.sub(" ", name))
    tokens = _TOKEN.findall(words.lower())
    for length in (3, 2, 1) if unit is None else ():
        suffix = "".join(tokens[-length:])
        if len(tokens) >= length and suffix in _UNITS and suffix not in _BRACKETS_ONLY:
            tokens, unit = tokens[:-length], _UNITS[suffix]
            tokens = tokens[:-1] if tokens[-1:] == ["in"] else tokens
            break
    if unit is None and tokens[:1] and _UNITS.get(tokens[0]) == PERCENT:
        tokens, unit = tokens[1:], PERCENT
    key, rate_count = re.subn(r"^rates?|rates?$", "", "".join(filter(str.isalnum, tokens)))
    return key, unit or (RATE if rate_count else Unit())
