"""Shared by the pipelines: rendering prompts, and reading queries, lists and citations from replies."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import jinja2

from forecast_assets.context.web.reader import Page
from forecast_assets.llm.errors import CallFailure
from forecast_assets.llm.messages import Reply
from forecast_assets.llm.model import Model
from forecast_assets.llm.parsing import read_json, read_text
from forecast_assets.llm.tokens import estimate_tokens
from forecast_assets.strategies.answer_format import object_schema
from forecast_assets.utils.unicode import valid_text

_FENCE = re.compile(r"<(?=\s*/?\s*(?:page|note|event)\b)", re.IGNORECASE)
_BULLET = re.compile(r"^\s*(?:[-*•]|\d{1,2}[.)])\s+")
_SUMMARY_TOKENS = 2000
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "prompts"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    # No value, wherever it comes from, can open or close a fence.
    finalize=lambda value: _FENCE.sub("&lt;", value) if isinstance(value, str) else value,
)


def prompt(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(f"{template}.jinja").render(values).strip()


def answer_tokens(model: Model) -> int:
    return min(_SUMMARY_TOKENS, model.context_tokens // 4) if model.context_tokens else _SUMMARY_TOKENS


def fitted_prompt(model: Model, template: str, characters: int, **values: Any) -> str:
    """The prompt with each fenced text cut to `characters`, or to less until it fits the model's window."""
    # Addresses and figures take more tokens than the estimate allows them.
    room = (model.context_tokens - answer_tokens(model)) * 0.75 if model.context_tokens else float("inf")
    while estimate_tokens(text := prompt(template, characters=characters, **values)) > room and characters > 100:
        characters = characters * 3 // 4
    return text


def tidy_queries(lines: Iterable[object], count: int, most_words: int) -> list[str]:
    """Up to `count` distinct queries, without the numbering, quotes and headings that models add."""
    queries: dict[str, str] = {}
    for line in lines:
        words = _BULLET.sub("", line).strip(" \t\"'`*“”").split() if isinstance(line, str) else []
        query = valid_text(" ".join(words[:most_words]))[:200]
        if re.search(r"\w", query) and not words[-1].endswith(":"):
            queries.setdefault(query.casefold(), query)
    if not queries:
        raise CallFailure("unreadable", "the reply holds no search query")
    return list(queries.values())[:count]


def list_schema(key: str, items: dict[str, Any], most: int, least: int = 0) -> dict[str, Any]:
    """An object with a short `explanation` and one list."""
    listed = {"type": "array", "items": items, "minItems": least, "maxItems": most}
    return object_schema({"explanation": {"type": "string"}, key: listed})


def read_list(reply: Reply, key: str) -> list[Any]:
    answer = read_json(reply)
    listed = answer.get(key) if isinstance(answer, dict) else answer
    if not isinstance(listed, list):
        raise CallFailure("unreadable", f"the reply has no list of `{key}`")
    return listed


def read_choices(reply: Reply, key: str, count: int) -> list[int]:
    """Zero-based indices of the items that a reply names. The reply counts from 1."""
    places = {str(place + 1): place for place in range(count)}
    named = [str(number).strip() for number in read_list(reply, key)]
    if any(number not in places for number in named):
        raise CallFailure("unreadable", f"`{key}` names something other than the numbers 1 to {count}")
    return [places[number] for number in dict.fromkeys(named)]


def read_unless(reply: Reply, word: str) -> str | None:
    """The reply's text, or None if it is only the word that the prompt set for "nothing to report"."""
    text = read_text(reply)
    return None if text.strip(" .*`\"'\n").upper() == word else text


def citation(page: Page) -> str:
    return f"{page.claimed_date or 'undated'}, {page.url}"


def with_sources(text: str, pages: Sequence[Page]) -> str:
    """A model's summary, followed by the pages that it was given unless it dates and cites some of them itself."""
    cited = [page for page in pages if page.url in text]
    missing = [page for page in cited if page.claimed_date and page.claimed_date not in text] if cited else pages
    return "\n".join([text, "", "Sources:", *map(citation, missing)]) if missing else text
