"""Plain Python functions as a model's tools: their schemas, their arguments, and their results as text."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import lru_cache, partial
from typing import Any, get_type_hints

import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from forecast_assets.llm.messages import ToolSchema
from forecast_assets.questions.case import Document, Hit
from forecast_assets.utils.unicode import valid_text

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_CUT_MARK = " [...]"
_LONGEST_ERROR = 500
_JSON = orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS | orjson.OPT_UTC_Z


class BadToolCall(ValueError):
    """The model named no tool that it has, or gave arguments that the tool does not take."""


@dataclass(frozen=True, slots=True)
class Tool:
    """A function as a model sees it: its name, its docstring, and its parameters with their annotations."""

    function: Callable[..., Any]
    schema: ToolSchema
    parameters: type[BaseModel]

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Tool":
        # What a `partial` has fixed is not the model's to change.
        inner = function.func if isinstance(function, partial) else function
        filled, fixed = (len(function.args), tuple(function.keywords)) if isinstance(function, partial) else (0, ())
        if inspect.ismethod(inner):
            inner, filled = inner.__func__, filled + 1
        if not _NAME.fullmatch(getattr(inner, "__name__", "")):
            raise TypeError(f"a tool is a function with a name of up to 64 ASCII letters and digits, not {inner!r}")
        return cls(function, *_described(inner, filled, fixed))

    def bound_to(self, arguments: str) -> Callable[[], Any]:
        """The function with the arguments that a model wrote, once they are checked."""
        try:
            checked = self.parameters.model_validate_json(arguments)
        except ValidationError as error:
            found = (": ".join([*map(str, problem["loc"]), problem["msg"]]) for problem in error.errors())
            raise BadToolCall(f"Bad arguments for `{self.schema['name']}`. {'; '.join(found)}") from None
        declared = self.parameters.model_fields
        return partial(self.function, **{str(declared[k].alias): getattr(checked, k) for k in checked.model_fields_set})


def as_text(result: Any, most: int | None = None) -> str:
    """A tool's result as a model reads it: text as it is, and anything else as JSON.

    To keep within `most` characters, a list loses its last items and a document the end of its text, so that both
    stay valid JSON.
    """
    text = valid_text(result) if isinstance(result, str) else orjson.dumps(result, _plain, _JSON).decode()
    if most is None or len(text) <= most:
        return text
    if isinstance(result, Document):
        kept = len(result.text) * most // len(text)
        while len(text := as_text(replace(result, text=result.text[:kept] + _CUT_MARK))) > most and kept:
            kept = max(0, kept - (len(text) - most))
        return text
    if isinstance(result, list | tuple) and len(result) > 1:
        return as_text(result[: max(1, len(result) * most // len(text))], most)
    is_hit = isinstance(result, list | tuple) and all(isinstance(item, Hit) for item in result)
    return text if is_hit else text[: max(0, most - len(_CUT_MARK))] + _CUT_MARK


def error_text(error: Exception) -> str:
    """What a model is told of a call that failed."""
    said = str(error) if isinstance(error, ValueError) and str(error) else f"{type(error).__name__}: {error}"
    return as_text({"error": valid_text(said[:_LONGEST_ERROR])})


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        # Any earlier document moves every score a little. Were scores shown, each import would change every prompt.
        hidden = ("score",) if isinstance(value, Hit) else ()
        return {field.name: getattr(value, field.name) for field in fields(value) if field.name not in hidden}
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    # A set's order differs from run to run, and the next request would then miss the cache.
    return sorted(value, key=str) if isinstance(value, set | frozenset) else str(value)


@lru_cache(maxsize=256)
def _described(function: Callable[..., Any], filled: int, fixed: tuple[str, ...]) -> tuple[ToolSchema, type[BaseModel]]:
    hints = get_type_hints(function, include_extras=True)
    declared: dict[str, Any] = {}
    for parameter in list(inspect.signature(function).parameters.values())[filled:]:
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY) and parameter.name not in fixed:
            default = ... if parameter.default is parameter.empty else parameter.default
            guessed = type(default) if isinstance(default, str | int | float) else Any
            # Under an alias, since pydantic keeps names such as `json` and `schema` for itself.
            declared[f"p{len(declared)}"] = hints.get(parameter.name, guessed), Field(default, alias=parameter.name)
    parameters = create_model("Arguments", __config__=ConfigDict(extra="forbid"), **declared)
    shape = parameters.model_json_schema()
    for part in (shape, *shape["properties"].values()):
        part.pop("title", None)
    return {"name": function.__name__, "description": inspect.getdoc(function) or "", "parameters": shape}, parameters
