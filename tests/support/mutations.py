"""Seeded mutations of a file's text, or of the fields of its parsed JSON."""

import copy
import json
import re

_TOKEN = re.compile(r"\w+(?:\.\d+)?|\s+|.", re.DOTALL)
_FRAGMENTS = [
    *",;:|\t\n\"'#%01XIHr+-=[]{}()²\0",
    *("", "nan", "inf", "1e400", "1e300", "1e-320", "9" * 30, "9" * 5000, "0x", "1j", "-1", "0.5"),
    *("total", "null", "None", "True", "{}", "[]", "[[]]", "b'1'", "...", "{1}", "X99", "\n\n"),
]
_VALUES = [
    *(None, True, -1, 0, 1, 2, 1.5, 65, 5000, 2**31, 10**30, 10**400, 1e300, 1e-320),
    *(float("nan"), float("inf"), "", "a", "0", "0x" + "f" * 30, "XZ", "0+|XZ"),
    *([], [None], [[]], [0], [1, 2, 3], [[1, 0], [0, 1]], ["a"], {}, {"a": 1}, {"0": 1}),
]


def mutate_text(text, rng):
    """Return ``text`` with a token or a line replaced, inserted or deleted, or truncated."""
    tokens = _TOKEN.findall(text) if rng.random() < 0.8 else text.splitlines(keepends=True)
    if not tokens:
        return text
    index = rng.randrange(len(tokens))
    fragment = rng.choice(_FRAGMENTS if rng.random() < 0.7 else tokens)
    if rng.random() < 0.06:
        return "".join(tokens[: index + 1])
    tokens[index : index + rng.choice([0, 1, 1, 1, 3])] = [fragment]
    return "".join(tokens)


def mutate_json(text, rng):
    """Return JSON in which one field is replaced, wrapped, repeated, renamed or deleted."""
    root = [json.loads(text)]
    parent, key = root, 0
    while isinstance(child := parent[key], dict | list) and child:
        if parent is not root and rng.random() < 0.2:
            break
        parent, key = (
            child,
            rng.choice(list(child if isinstance(child, dict) else range(len(child)))),
        )
    action = rng.randrange(10)
    if action == 0 and parent is not root:
        del parent[key]
    elif action == 1:
        parent[key] = [child]
    elif action == 2 and isinstance(parent, list):
        parent.append(child)
    elif action == 2:
        parent[mutate_text(key, rng)] = parent.pop(key)
    elif action == 3 and isinstance(child, str):
        parent[key] = mutate_text(child, rng)
    else:
        parent[key] = copy.deepcopy(rng.choice(_VALUES))
    return json.dumps(root[0])
