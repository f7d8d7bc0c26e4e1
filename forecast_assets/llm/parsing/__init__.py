"""Strict readers of model replies."""

from forecast_assets.llm.parsing.distribution import answer_to, read_answer
from forecast_assets.llm.parsing.readers import (
    read_json,
    read_probability,
    read_reasoning,
    read_text,
    read_yes_no,
    to_probability,
)

__all__ = [
    "answer_to",
    "read_answer",
    "read_json",
    "read_probability",
    "read_reasoning",
    "read_text",
    "read_yes_no",
    "to_probability",
]
