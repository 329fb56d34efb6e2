"""JSON and Python literals as dicts and lists. Nothing that a file names is imported or run."""

import ast
import itertools
import json
import re
import warnings
from collections.abc import Iterable
from typing import Any

from qstkit.errors import DataError
from qstkit.validation import require_memory

_PYTHON_START = re.compile(
    r"(?:\s*+(?:#|import |from ).*\n)*\s*+"
    r"(?:\w+(?:\[['\"]\w+['\"]\])?\s*=\s*(?=(?:[\w.]+\()?(?:\{|\[\s*[-\d\[{('\"]))|conf\["
    r"|[\[{(\s]*(?:\{\s*[('\d]|[\w.]+\([\[{]))"
)
# Calls that only wrap their first argument, as `repr` and users' scripts write them.
_WRAPPER = re.compile(
    r"(np\.|numpy\.)?(array|matrix|u?int\d*|float\d*|complex\d*|str_)|Counts|Counter|dict"
)
_MAX_PYTHON_CHARACTERS = 20_000_000
_SYNTAX_TREE_BYTES_PER_TOKEN = 1000
_MAX_DEPTH = 100
_CONTAINERS = (dict, list)
_WHITESPACE = re.compile(r"\s*")


class RepeatedKeys(dict[Any, Any]):
    """An object in which a key repeats. A plain dict would silently keep the last value."""

    pairs: list[tuple[Any, Any]]


def get_pairs(mapping: dict[Any, Any]) -> Iterable[tuple[Any, Any]]:
    """Return the items of a parsed object, with those of repeated keys."""
    return mapping.pairs if isinstance(mapping, RepeatedKeys) else mapping.items()


def _create_object(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    if len(result := dict(pairs)) < len(pairs):
        result = RepeatedKeys(result)
        result.pairs = pairs
    return result


def parse_json_documents(text: str) -> Any:
    """Return the one document of a text, or the list of several, as in JSON Lines."""
    decoder, documents, end = json.JSONDecoder(object_pairs_hook=_create_object), [], 0
    while (start := _WHITESPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        try:
            document, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError:
            raise
        except ValueError:
            raise DataError("an integer has thousands of digits; is a separator missing?") from None
        except RecursionError:
            raise _create_depth_error() from None
        documents.append(document)
    _check_depth(documents)
    return documents[0] if len(documents) == 1 else documents


def _check_depth(values: list[Any]) -> None:
    """Reject ``values`` that nest deeper than the recursive readers can follow."""
    for _ in range(_MAX_DEPTH + 1):
        values = [value for value in values if isinstance(value, _CONTAINERS)]
        if not values:
            return
        children = (value.values() if isinstance(value, dict) else value for value in values)
        values = list(itertools.chain.from_iterable(children))
    raise _create_depth_error()


def _create_depth_error() -> DataError:
    return DataError(f"lists, dicts and expressions may nest {_MAX_DEPTH} levels deep")


def is_python_text(text: str) -> bool:
    """Return whether a text starts with an assignment, or with a literal that JSON cannot be."""
    return bool(_PYTHON_START.match(text[:10_000].replace("\r", "\n")))


def parse_python(text: str) -> Any:
    """Return the literal of a text, the list of several, or a dict of those that it assigns."""
    if len(text) > _MAX_PYTHON_CHARACTERS:
        raise DataError(
            f"Python literals may have {_MAX_PYTHON_CHARACTERS:,} characters, got {len(text):,}; "
            "write the data with json.dump"
        )
    size = _SYNTAX_TREE_BYTES_PER_TOKEN * sum(map(text.count, ",:;\n([{+-"))
    require_memory(size, "parsing the Python literals", "write the data with json.dump")
    try:
        with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
            content = _evaluate_statements(ast.parse(text.lstrip(" \t")).body)
    except SyntaxError as error:
        if "too many nested" in error.msg:
            raise _create_depth_error() from None
        line = error.lineno or text.count("\n", 0, text.find("\0")) + 1
        raise DataError(f"line {line} is not a Python literal: {error.msg}") from None
    except (RecursionError, MemoryError):  # the parser reports a full stack as either
        raise _create_depth_error() from None
    _check_depth([content])
    return content


def _evaluate_statements(statements: list[ast.stmt]) -> Any:
    values, assigned = [], []
    for statement in statements:
        match statement:
            case ast.Expr(value):
                values.append(_evaluate_literal(value))
            case ast.Assign([ast.Name(name) | ast.Subscript(slice=ast.Constant(name))], value):
                assigned.append((name, _evaluate_literal(value)))
            case ast.Import() | ast.ImportFrom():
                pass
            case _:
                raise _create_code_error(statement)
    variables = _create_object(assigned)
    if isinstance(variables, RepeatedKeys) and len(variables) > 1:
        raise DataError("a variable is assigned twice; save each run in its own file")
    if len(variables) == 1 and isinstance(assigned[0][1], dict):
        values, variables = [value for _, value in assigned], {}
    return variables or (values[0] if len(values) == 1 else values)


def _evaluate_literal(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value) if value is ...:
            raise DataError(f"line {node.lineno} has '...', so its printer omitted some data")
        case ast.Constant(value):
            return value
        case ast.Dict(keys, values) if all(keys):
            names = [_evaluate_key(key) for key in keys if key]
            return _create_object(list(zip(names, map(_evaluate_literal, values), strict=True)))
        case ast.List(items) | ast.Tuple(items):
            return list(map(_evaluate_literal, items))
        case ast.Call(function, [argument, *_]) if _WRAPPER.fullmatch(ast.unparse(function)):
            return _evaluate_literal(argument)
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        raise _create_code_error(node) from None


def _evaluate_key(node: ast.expr) -> Any:
    key = _evaluate_literal(node)
    parts = key if isinstance(key, list) else [key]
    if not all(isinstance(part, str | int | float) for part in parts):
        raise DataError(
            f"line {node.lineno} has the key {key!r:.40}, which must be a string, a number or a "
            "tuple of them"
        )
    return tuple(key) if isinstance(key, list) else key


def _create_code_error(node: ast.expr | ast.stmt) -> DataError:
    return DataError(
        f"line {node.lineno} has {ast.unparse(node)!r:.40}, which is code and is never run; "
        "replace it by its value"
    )
