"""Hashes of the code behind a user's function, which make its version."""

import ast
import dis
import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from types import CodeType
from typing import Any

from forecast_assets.strategies.used_code import UsedCode, used_code
from forecast_assets.utils.hashing import digest

# Set on a strategy file's module, so that the hash is of the code that was loaded.
SOURCE = "__forecast_source__"
_FEWEST_WORDS = 5


class FunctionCode:
    """The code behind a function, as it is when this is made.

    A notebook has no module to read, so there both hashes cover the function, and the functions and plain values that
    it names.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function = inspect.unwrap(function)
        self._functions = _reachable(function, [])
        values = [value for found in self._functions for value in _read_by(found)]
        self._module = _module_source(function)
        # A script may set a constant from its arguments. A list or a dict is more likely the function's own state.
        containers = (tuple,) if self._module else (tuple, list, dict)
        self._values = [repr(value) for value in values if _is_plain(value, containers)]
        self._texts = [value for value in values if isinstance(value, str)]
        # Only a strategy file can be loaded again without running a whole program.
        self.file: str | None = function.__globals__["__file__"] if SOURCE in function.__globals__ else None

    @cached_property
    def module_hash(self) -> str:
        """Covers the whole module, apart from comments and layout, and the constants that the function reads."""
        if self._module:
            return self._hash(ast.unparse(ast.parse(self._module)))
        codes = [_bytecode(code) for found in self._functions for code in _codes(found.__code__)]
        return digest(codes, self._values, length=12)

    @property
    def used_hash(self) -> str:
        """The same, for only the parts of the module that the function depends on."""
        return self._hash(self._used.normal) if self._used else self.module_hash

    @property
    def text(self) -> str | None:
        """Those parts, as they were written."""
        with suppress(OSError, TypeError):
            return self._used.text if self._used else "\n".join(map(inspect.getsource, self._functions))
        return None

    @property
    def outside_texts(self) -> list[str]:
        """Prose that it reads but does not spell out, such as a prompt from a file. A key is too few words for it."""
        parts = ast.walk(ast.parse(self._module or ""))
        spelled = {part.value for part in parts if isinstance(part, ast.Constant)}
        return [text for text in self._texts if len(text.split()) >= _FEWEST_WORDS and text not in spelled]

    @property
    def _used(self) -> UsedCode | None:
        is_script = self._function.__globals__.get("__name__") == "__main__"
        return used_code(self._module, self._function.__code__.co_firstlineno, is_script) if self._module else None

    def _hash(self, normal: str) -> str:
        return digest(self._function.__qualname__, normal, self._values, length=12)


def _module_source(function: Any) -> str | None:
    with suppress(OSError, TypeError, SyntaxError):
        module: Any = inspect.getmodule(function)
        source = function.__globals__.get(SOURCE) or inspect.getsource(module)
        ast.parse(source)
        return source
    return None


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
