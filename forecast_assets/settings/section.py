"""The base of every table in forecast.toml."""

import difflib
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator


def nearest(word: str, choices: Iterable[str]) -> str:
    """The end of an error message: the closest valid name, or failing that all of them."""
    choices = sorted(choices)
    if close := difflib.get_close_matches(word.lower(), choices, n=1, cutoff=0.6):
        return f"Did you mean `{close[0]}`?"
    return f"Choose from: {', '.join(choices)}." if choices else "There are none yet."


def explain(error: ValidationError, *prefix: str) -> str:
    """The first problem, with the dotted key that has it."""
    problem = error.errors()[0]
    key = ".".join([*prefix, *map(str, problem["loc"])])
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] not in ("value_error", "missing"):
        message += f", not {problem['input']!r}"
    return f"{key}: {message}" if key else message


class Section(BaseModel):
    """Refuses keys that it does not know, since a mistyped budget or date must not pass for a default."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            for key in given:
                if key not in cls.model_fields:
                    raise ValueError(f"unknown key `{key}`. {nearest(str(key), cls.model_fields)}")
        return given
