"""The roles that columns can have, and the names that laboratories give them."""

import re
from collections.abc import Iterable, Sequence

from qstkit.formats.labels import is_polarisation
from qstkit.formats.numerals import NUMBER
from qstkit.formats.outcomes import extract_outcome_digits
from qstkit.formats.units import PERCENT, RATE, Unit, split_name

_COUNT = [
    "(raw|total|measured)?(coinc(idences?)?(counts?)?|cc)",
    "(n|num|number|numberof|raw|shot|outcome|observed|measured|photon)?counts?",
    "n|occurrences|hits|events|clicks|pairs|frequency|freq",
    "(?!.*(window|err|std|sigma|ideal|theor|expect|predict|fit)).*coinc.*",
]
_QUANTITY = "(value|expectation|exp|counts?|coinc(idences?)?|mean|rate|power|prob(ability)?|p)?"
_COUNTS = "(coinc(idences?)?|cc|counts?)*"

# Patterns for the keys of `split_name`. An earlier role or pattern takes precedence.
ROLE_PATTERNS = {
    "label": [
        "projectors?|projections?|polari[sz]ations?",
        "(measurement|meas|pauli)?(settings?|bas[ie]s|labels?|strings?)|paulis?|observables?"
        "|(measurement|meas|pauli)?operators?",
        "measurement|state",
    ],
    "sample": [
        "(sample|specimen)(id|name|no|number)?",
        "(run|dataset|experiment|series|batch|device|chip|circuit|(prepared|input)state)"
        "(id|name|no|number)?",
    ],
    "pass": ["(pass|repeat|repetition|rep|cycle|round|iteration)(index|no|number)?"],
    "outcome": ["(measurement|measured)?(outcomes?|bitstrings?|bits?)", "results?|state"],
    "net_count": [
        f"(net|true|corrected|.*subtracted){_COUNTS}|{_COUNTS}(net|true|corrected|.*subtracted)"
    ],
    "accidentals": [
        f"(n|num|est(imated)?|expected|measured)?{_COUNTS}(acc|accid|accidentals?|randoms?|delayed"
        f"|chance){_COUNTS}",
        f"{_COUNTS}(background|bg|bkg|dark|darks|offset)({_COUNTS}|power|level|current)",
    ],
    "singles": ["(?!.*(err|std)).*singles?.*|s[12ab]"],
    "window": ["(coinc(idence)?|cc)?(time)?window(width|size)?|tau|resolvingtime"],
    "count": _COUNT,
    "rate": [*_COUNT, ""],
    "probability": ["p|probs?|probabilit(y|ies)|rel(ative)?freq(uency)?|fractions?|populations?"],
    "value": ["(expectation|exp|mean|measured)?(values?|val)|expectations?|mean|average|evs?"],
    "averages": ["(n|num|number|numberof)?(averages|averaged(samples|readings))"],
    "shots": [
        "(n|num|number|numberof|total)?(shots|samples|trials|pulses)|total(counts?)?",
        "(herald|trigger)s?(counts?)?|(monitor|reference)counts?",
    ],
    "error": [
        f"{_QUANTITY}((std|standard|stat)?err(ors?)?(bars?)?|unc|uncertaint(y|ies)|sem|se){_QUANTITY}",
        f"{_QUANTITY}(sigma|σ|sd|std|stdv|(st|std|standard)dev(iation)?)s?{_QUANTITY}",
    ],
    "variance": [f"{_QUANTITY}var(iance)?"],
    "duration": [
        "(measurement|meas|acq|acquisition|integration)?durations?|exposures?|integration|dwell"
        "|(integration|integ|int|acquisition|acq|count|counting|exposure|exp|dwell|live|gate"
        "|measurement|measuring|meas|collection|accumulation)times?|t(int|acq|meas|exp)"
        "|seconds?each",
    ],
    "time": ["t|times?|dt"],
    "efficiency": ["(rel(ative)?)?(detect(or|ion))?(efficienc(y|ies)|eff|eta|η)"],
    "intensity": [
        "(rel(ative)?|source|pump|laser|monitor|ref(erence)?|input)(intensity|power|flux|brightness)"
        "|pump|monitor|reference",
    ],
    "power": [
        "(optical|measured|detected|transmitted)?(power|intensit(y|ies))|flux|brightness",
        "(photodiode|pd)?(signal|reading|voltage|(photo)?current)|photodiode",
    ],
}
# Roles that `columns=` can state beyond those above: the role that each implies, and its unit.
ROLE_ALIASES: dict[str, tuple[str, Unit | None]] = {
    "rate": ("rate", RATE),
    "percent": ("probability", PERCENT),
    "accidental_rate": ("accidentals", RATE),
    "singles_rate": ("singles", RATE),
    **dict.fromkeys(("jones", "hwp", "qwp"), ("analyser", None)),
    "ignore": ("ignore", None),
}
# The roles of the measured quantity, in order of precedence.
MEASURED_ROLES = ("count", "rate", "net_count", "probability", "value", "power")
# The roles that are terms of the likelihood.
TERM_ROLES = ("accidentals", "singles", "duration", "efficiency", "intensity", "error")
# Keys of columns that only annotate a row, so that repeated rows may differ in them.
ANNOTATION = re.compile(
    r"(row|line|shot|trial|event|job|record)(index|idx|id|no|nr|number)?|date(time)?|timestamp"
    r"|(start|end|unix|epoch|elapsed|clock)(time)?|comments?|notes?|remarks?"
)
# Keys of columns that number the rows or, if a few values repeat, the samples of a sweep.
COUNTER = re.compile(r"index|idx|id|no|nr|number|unnamed0|i|step|file(name)?")
# Keys of columns that describe the conditions or are derived from the data.
METADATA = re.compile(
    rf"{ANNOTATION.pattern}|{COUNTER.pattern}"
    r"|.*(temp(erature)?[ck]?|wavelength|humidity|pressure|angle|seed).*"
    r"|(hwp|qwp|theta|phi|θ|φ|lambda).*|(n|num|numberof)?qubits|version|coeff(icient)?s?|weight(of)?pauli"
    r"|(ideal|theor|expected|predicted|target|exact|simulated|fitted|residual).*"
)
# A title that names the sample of the rows below it.
SAMPLE_TITLE = re.compile(
    r"[#\s\"]*(?:sample|specimen)(?: id| name| no\.?)?[\s:=#,;]+"
    r"(?!rate|temp|size|time|period|interval|freq)(?P<name>\w.*?)[\s,;\"]*$",
    re.IGNORECASE,
)
_OUTCOME_PREFIX = re.compile(r"^(counts?|outcome|prob|[ncp])?[ _(]*|\)$")
_UNIT_SUFFIX = re.compile(r"(?<=\S)\s*(\([^()]*[^\d\s()+-][^()]*\)|\[[^][]*\]|%)$")


def find_named_columns(role: str, names: Sequence[str], candidates: Iterable[int]) -> list[int]:
    """Return the columns among ``candidates`` that match the role's best pattern."""
    parsed = {column: split_name(names[column]) for column in candidates if names[column]}
    patterns = ROLE_PATTERNS[role]
    parsed = {column: pair for column, pair in parsed.items() if pair[1].dimension != "other"}
    if role in ("count", "rate"):
        dimensions = ("rate",) if role == "rate" else ("", "time")
        parsed = {c: pair for c, pair in parsed.items() if pair[1].dimension in dimensions}
    for pattern in patterns:
        if found := [c for c, (key, _) in parsed.items() if re.fullmatch(pattern, key[:80])]:
            return found
    # These roles are also recognized by their unit, as in "frequency (%)" and "seconds".
    by_unit = {"probability": ("fraction", [*_COUNT, ""]), "time": ("time", [""])}
    dimension, patterns = by_unit.get(role, ("", []))
    return [
        column
        for column, (key, unit) in parsed.items()
        if unit.dimension == dimension and any(re.fullmatch(p, key[:80]) for p in patterns)
    ]


def parse_wide_name(name: str, is_photonic: bool) -> str | None:
    """Return the outcome or the projector that a column of a wide table is named after."""
    name = _UNIT_SUFFIX.sub("", name) if split_name(name)[1].dimension else name
    if is_photonic:
        return name if is_polarisation(name) else None
    return extract_outcome_digits(_OUTCOME_PREFIX.sub("", name.lower()))


def score_header(names: Sequence[str]) -> float:
    """Return how closely a row resembles a header; zero if not at all."""
    outcomes = [
        t for name in names if (t := parse_wide_name(name, False) or parse_wide_name(name, True))
    ]
    indices = [int(text) for text in outcomes if text.isdigit() and text.strip("01")]
    is_wide = len(set(outcomes)) == len(outcomes) > max([1, *indices])
    if sum(map(bool, names)) < 2 or (not is_wide and any(map(NUMBER.fullmatch, names))):
        return 0
    candidates = [column for column, name in enumerate(names) if not name.isdigit()][:100]
    matches = (find_named_columns(role, names, candidates) for role in ROLE_PATTERNS)
    return 1.5 * is_wide + sum(map(bool, matches))
