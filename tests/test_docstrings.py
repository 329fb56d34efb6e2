"""The docstrings of the names in the API reference have Args, Returns and Raises."""

import annotationlib
import inspect
import re
import runpy

from tests.support.paths import ROOT


def list_missing_sections(function):
    docstring = inspect.getdoc(function) or ""
    signature = inspect.signature(function, annotation_format=annotationlib.Format.STRING)
    names = [name for name in signature.parameters if name not in ("self", "cls")]
    has_result = signature.return_annotation not in ("None", signature.empty)
    is_described = not names and docstring.startswith("Return")
    can_raise = re.search(r"\braise |validate_\w+\(|require_\w+\(", inspect.getsource(function))
    is_missing = {
        "Args": not all(re.search(rf"^\s+\**{name}\b.*?:", docstring, re.M) for name in names),
        "Returns": has_result and not is_described and not re.search("Returns:|Yields:", docstring),
        "Raises": can_raise and "Raises:" not in docstring,
    }
    # An override refers to the interface that documents it.
    return (
        []
        if re.search(r"(^S|; s)ee `", docstring)
        else [key for key in is_missing if is_missing[key]]
    )


def test_public_functions_document_their_arguments_results_and_errors():
    reference = runpy.run_path(str(ROOT / "docs" / "_extensions" / "api_reference.py"))
    functions = []
    for package in reference["list_packages"]():
        for value in (getattr(package, name) for name in package.__all__):
            members = reference["list_members"](value) if inspect.isclass(value) else []
            functions += [value, *(getattr(value, name) for name in members)]
    functions = [f for f in functions if inspect.isfunction(f) or inspect.ismethod(f)]
    assert len(functions) > 200
    assert not {f.__qualname__: gaps for f in functions if (gaps := list_missing_sections(f))}
