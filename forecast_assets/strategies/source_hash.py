"""A hash of the code behind a user's function, which makes its version."""

import ast
import dis
import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import CodeType
from typing import Any

from forecast_assets.utils.hashing import digest

# Set on a strategy file's module, so that the hash is of the code that was loaded.
SOURCE = "__forecast_source__"


def source_hash(function: Callable[..., Any]) -> str:
    """Covers the whole module, apart from comments and layout, and the constants that the function reads.

    A notebook has no module to read, so there it covers the function, and the functions and plain values that it names.
    """
    function = inspect.unwrap(function)
    functions = _reachable(function, [])
    values = [value for found in functions for value in _read_by(found)]
    with suppress(OSError, TypeError, SyntaxError):
        module: Any = inspect.getmodule(function)
        source = function.__globals__.get(SOURCE) or inspect.getsource(module)
        # A script may set a constant from its arguments. A list or a dict is more likely the function's own state.
        constants = [repr(value) for value in values if _is_plain(value, (tuple,))]
        return digest(function.__qualname__, ast.unparse(ast.parse(source)), constants, length=12)
    plain = [repr(value) for value in values if _is_plain(value, (tuple, list, dict))]
    return digest([_bytecode(code) for found in functions for code in _codes(found.__code__)], plain, length=12)


def _reachable(function: Any, found: list[Any]) -> list[Any]:
    """The function, and the functions of its module that it refers to, directly or not."""
    found.append(function)
    for value in _read_by(function):
        if inspect.isfunction(value) and value.__globals__ is function.__globals__ and value not in found:
            _reachable(value, found)
    return found


def _read_by(function: Any) -> Iterator[Any]:
    """Its defaults, and the outer values that it names and does not itself assign."""
    steps = [step for code in _codes(function.__code__) for step in dis.get_instructions(code)]
    assigned = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    yield from (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    for name in dict.fromkeys(step.argval for step in steps if step.opname == "LOAD_GLOBAL"):
        if name in function.__globals__ and name not in assigned:
            yield function.__globals__[name]
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # A closure variable that is not assigned yet.
            yield from () if name in assigned else (cell.cell_contents,)


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _bytecode(code: CodeType) -> str:
    constants = [sorted(map(repr, value)) if isinstance(value, frozenset) else value for value in code.co_consts]
    return repr((code.co_code, code.co_names, [value for value in constants if not isinstance(value, CodeType)]))


def _is_plain(value: Any, containers: tuple[type, ...]) -> bool:
    if isinstance(value, str | int | float | None):
        return True
    parts: Any = value.items() if isinstance(value, dict) else value
    return isinstance(value, containers) and all(_is_plain(part, containers) for part in parts)
