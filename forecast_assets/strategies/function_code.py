"""Finds and hashes the code behind a user's function, which makes its version unless one is stated."""

import ast
import copy
import dis
import inspect
import symtable
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from types import CodeType
from typing import Any

from forecast_assets.utils.hashing import digest

# Set on a strategy file's module, so that the hash is of the code that was loaded.
SOURCE = "__forecast_source__"
_FEWEST_WORDS = 5

# Code that names one of these can reach anything in its file.
_DYNAMIC = frozenset({"globals", "vars", "eval", "exec", "__import__", "import_module", "modules", "__globals__"})
# A script's own calls to this package come after the function is complete.
_RUNNERS = frozenset({"backtest", "predict"})
_DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_IMPORTS = ast.Import | ast.ImportFrom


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
    def _used(self) -> "UsedCode | None":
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


@dataclass(frozen=True)
class UsedCode:
    """`text` is as it was written, and `normal` has no comments, layout or unused imported names."""

    text: str
    normal: str


class _Statement:
    def __init__(self, node: ast.stmt) -> None:
        self.node = node
        self.first_line = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
        self.binds, self.reads = _names(node)
        # What runs when the file is loaded. A function's body does not.
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            at_load: list[ast.AST] = [*node.decorator_list]
        else:
            at_load = [*node.decorator_list, *node.bases] if isinstance(node, ast.ClassDef) else [node]
        inert = _sets_only_names(node) and not any(isinstance(part, ast.Call) for part in ast.walk(node))
        parts = (part for top in at_load for part in ast.walk(top) if not inert)
        self.may_change = {part.id for part in parts if isinstance(part, ast.Name)}

    @property
    def runs_for_its_effect(self) -> bool:
        """Such as `random.seed(1)`, which changes answers although it shares no name with the function."""
        node = self.node
        if isinstance(node, ast.Expr):
            return not isinstance(node.value, ast.Constant) and "print" not in self.reads
        if isinstance(node, ast.ImportFrom):
            return node.module == "__future__" or node.names[0].name == "*"
        return not (isinstance(node, _DEFINITIONS | ast.Import) or _sets_only_names(node))


@cache
def used_code(source: str, line: int, is_script: bool = False) -> UsedCode:
    """The parts of a file that the function which starts on `line` depends on. In doubt, a statement is counted in.

    Only in a script does the block under `__name__ == "__main__"` run.
    """
    module = ast.parse(source)
    statements = [_Statement(node) for node in _top_level(module, is_script)]
    kept = _needed(statements, line)
    if not kept or _DYNAMIC & _words(kept) or any("__doc__" in statement.reads for statement in kept):
        return UsedCode(source, ast.unparse(module))
    read = set().union(*(statement.reads for statement in kept))
    normal = [ast.unparse(node) for statement in kept for node in _one_name_each(statement.node, read)]
    lines, text, last = source.split("\n"), "", None
    for statement in kept:
        node = statement.node
        shared = any(other.first_line == node.end_lineno for other in statements if other is not statement)
        whole_lines = not node.col_offset and not shared
        own = "\n".join(lines[statement.first_line - 1 : node.end_lineno]) if whole_lines else ast.unparse(node)
        if last is not None and (isinstance(node, _DEFINITIONS) or isinstance(last, _DEFINITIONS)):
            text += "\n"
        text, last = f"{text}{own}\n", node
    return UsedCode(text, "\n".join(normal))


def _needed(statements: list[_Statement], line: int) -> list[_Statement]:
    runners = [statement for statement in statements if _is_runner(statement.node)]
    run_from = runners[0].first_line if runners else float("inf")
    kept = {s for s in statements if s.first_line <= line <= (s.node.end_lineno or 0)}
    if not kept:
        return []
    own = set().union(*(statement.binds for statement in kept))
    kept |= {s for s in statements if s.runs_for_its_effect and s.first_line < run_from}
    changes = {statement: _through_functions(statement.may_change, statements) for statement in statements}
    defined_here = set().union(*(s.binds for s in statements if not isinstance(s.node, _IMPORTS)))
    while True:
        names = own.union(*(statement.reads for statement in kept))
        # A function that assigns to a needed name matters wherever it is called from.
        changeable = (names & defined_here).union(*(s.binds for s in kept if not isinstance(s.node, _IMPORTS)))
        more = {s for s in statements if s.binds & names or (changes[s] & changeable and s not in runners)}
        if more <= kept:
            return [statement for statement in statements if statement in kept]
        kept |= more


def _through_functions(names: set[str], statements: list[_Statement]) -> set[str]:
    """With what the named functions read in turn, as when a decorator adds to a table that the strategy uses."""
    definitions = [statement for statement in statements if isinstance(statement.node, _DEFINITIONS)]
    while more := set().union(*(own.reads for own in definitions if own.binds & names)) - names:
        names = names | more
    return names


def _top_level(module: ast.Module, is_script: bool) -> Iterator[ast.stmt]:
    for node in module.body:
        if isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'" and not node.orelse:
            yield from node.body if is_script else ()
        else:
            yield node


def _names(node: ast.stmt) -> tuple[set[str], set[str]]:
    """The module's names that a statement binds, and those that it reads. A function's locals are neither."""
    binds, reads = set(), set()
    top = symtable.symtable(ast.unparse(node), "", "exec")
    tables = [top]
    while tables:
        table = tables.pop()
        tables += table.get_children()
        for symbol in table.get_symbols():
            # In a class's body, `limit = limit` reads the module's.
            if symbol.is_referenced() and (symbol.is_global() or table.get_type() != "function"):
                reads.add(symbol.get_name())
            if (symbol.is_assigned() or symbol.is_imported()) and (table is top or symbol.is_declared_global()):
                binds.add(symbol.get_name())
    for part in ast.walk(node):
        # An option's type may be written as text, and is then looked up by name.
        if isinstance(part, ast.arg) and isinstance(part.annotation, ast.Constant):
            reads.update(str(part.annotation.value).replace("[", " ").replace("]", " ").split())
    return binds, reads


def _sets_only_names(node: ast.stmt) -> bool:
    if not isinstance(node, ast.Assign | ast.AnnAssign):
        return False
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    return not any(isinstance(part, ast.Attribute | ast.Subscript) for target in targets for part in ast.walk(target))


def _is_runner(node: ast.stmt) -> bool:
    called = (part.func for part in ast.walk(node) if isinstance(part, ast.Call))
    names = (getattr(function, "id", None) or getattr(function, "attr", None) for function in called)
    return not isinstance(node, _DEFINITIONS) and not _RUNNERS.isdisjoint(names)


def _words(statements: list[_Statement]) -> set[str]:
    parts = (part for statement in statements for part in ast.walk(statement.node))
    return {getattr(part, "id", None) or getattr(part, "attr", "") for part in parts}


def _one_name_each(node: ast.stmt, read: set[str]) -> Iterator[ast.stmt]:
    if not isinstance(node, _IMPORTS) or getattr(node, "module", None) == "__future__":
        yield node
        return
    for alias in sorted(node.names, key=lambda alias: alias.name):
        if alias.name == "*" or (alias.asname or alias.name.partition(".")[0]) in read:
            single = copy.copy(node)
            single.names = [alias]
            yield single
