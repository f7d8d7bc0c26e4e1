"""A hash of the code behind a user's function, which makes its version."""

import ast
import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import CodeType
from typing import Any

from forecast_assets.hashing import digest

# Set on a strategy file's module, so that the hash is of the code that was loaded.
SOURCE = "__forecast_source__"


def source_hash(function: Callable[..., Any]) -> str:
    """Covers the whole module, apart from comments and layout. A notebook has no module to read, so there it covers
    the function, and the functions and plain values that it names.
    """
    function = inspect.unwrap(function)
    own = function.__qualname__, [repr(value) for value in _enclosed(function) if _is_plain(value)]
    with suppress(OSError, TypeError, SyntaxError):
        module = function.__globals__.get(SOURCE) or inspect.getsource(inspect.getmodule(function))  # type: ignore[arg-type]
        return digest(own, ast.unparse(ast.parse(module)), length=12)
    return digest(own, list(_reachable(function, set())), length=12)


def _reachable(function: Any, seen: set[Any]) -> Iterator[str]:
    seen.add(function)
    codes = list(_codes(function.__code__))
    yield repr((function.__defaults__, function.__kwdefaults__))
    for code in codes:
        constants = [sorted(map(repr, c)) if isinstance(c, frozenset) else c for c in code.co_consts]
        yield repr((code.co_code, code.co_names, [c for c in constants if not isinstance(c, CodeType)]))
    named = [function.__globals__[name] for code in codes for name in code.co_names if name in function.__globals__]
    for value in (*named, *_enclosed(function)):
        if _is_plain(value):
            yield repr(value)
        elif inspect.isfunction(value) and value.__globals__ is function.__globals__ and value not in seen:
            yield from _reachable(value, seen)


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _enclosed(function: Any) -> list[Any]:
    with suppress(ValueError):  # A cell that is not filled yet.
        return [cell.cell_contents for cell in function.__closure__ or ()]
    return []


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_plain, value.items()))
    return (
        all(map(_is_plain, value)) if isinstance(value, list | tuple) else isinstance(value, str | int | float | None)
    )
