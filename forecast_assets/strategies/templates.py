"""Prompt templates: the project's own under prompts/, or a user's file, fitted to the model's window."""

import re
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
from jinja2 import meta

from forecast_assets.case import Case, Market
from forecast_assets.errors import ForecastError
from forecast_assets.llm.errors import CallFailure
from forecast_assets.llm.tokens import estimate_tokens

if TYPE_CHECKING:
    from forecast_assets.strategies.base import Options

_SHORTEST_USEFUL_TEXT = 200


@dataclass(frozen=True)
class Prompt:
    text: str
    # For `Forecast.details`: what was cut to fit the window, if anything.
    details: dict[str, Any]


class Template:
    """A template sees `case` and `show_price`, and whatever else its strategy passes."""

    def __init__(self, name: str, options: "Options", folder: Path) -> None:
        self.options = options
        self.own = _read_own(folder / options.prompt) if options.prompt else None
        source = self.own if self.own is not None else _source(name)
        try:
            self._compiled = _environment().from_string(source)
            # Part of the forecaster's version: the text of each of the project's templates that is used.
            self.shipped = _included_by(source) | ({} if self.own is not None else {name: source})
        except jinja2.TemplateError as error:
            raise ForecastError(f"The template {options.prompt} is not valid: {error!r}") from None

    def render(self, case: Case, window: int | None = None, reply_tokens: int = 0, **values: Any) -> Prompt:
        """The prompt. If it leaves no room for the reply, the longest texts are cut first, and the question never."""
        if self.options.detail_chars is not None:
            case = _with_details_cut(case, self.options.detail_chars)
        text = self._fill(case, values)
        if window is None or estimate_tokens(text) + reply_tokens <= window:
            return Prompt(text, {})

        whole = len(text)
        texts = [s.text for s in case.snapshots] + [m.rules + m.background for m in case.markets]
        limit, snapshots = max(map(len, texts)), case.snapshots
        while estimate_tokens(text) + reply_tokens > window:
            if limit <= _SHORTEST_USEFUL_TEXT and len(snapshots) > 1:
                snapshots = snapshots[:-1]
            elif limit > (_SHORTEST_USEFUL_TEXT if snapshots else 0):
                limit = int(limit * 0.85)
            else:
                raise CallFailure("rejected", f"the prompt cannot be cut to fit a window of {window} tokens")
            shown = tuple(replace(snapshot, text=_cut(snapshot.text, limit)) for snapshot in snapshots)
            text = self._fill(replace(_with_details_cut(case, limit), snapshots=shown), values)
        trimmed = {"characters_cut": whole - len(text), "snapshots_dropped": len(case.snapshots) - len(snapshots)}
        return Prompt(text, {"trimmed": trimmed})

    def _fill(self, case: Case, values: dict[str, Any]) -> str:
        try:
            return self._compiled.render(case=case, show_price=self.options.show_price, **values).strip()
        except jinja2.UndefinedError as error:
            raise ForecastError(f"The template {self.options.prompt} cannot be filled in: {error}") from None


def _read_own(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise ForecastError(f"Cannot read the template {path}: {error}") from None


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("forecast_assets.strategies", "prompts"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    environment.filters["utc"] = lambda moment: f"{moment:%Y-%m-%d %H:%M} UTC"
    # A page must not be able to close its own fence and pass for instructions.
    environment.filters["fenced"] = lambda text: re.sub(r"<(?=[\s/]{0,20}evidence)", "&lt;", text, flags=re.IGNORECASE)
    return environment


def _source(name: str) -> str:
    environment = _environment()
    assert environment.loader
    # A checkout on Windows may have other line ends, which must not give another version.
    return environment.loader.get_source(environment, name)[0].replace("\r\n", "\n")


def _included_by(source: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for name in filter(None, meta.find_referenced_templates(_environment().parse(source))):
        found |= {name: _source(name)} | _included_by(_source(name))
    return found


def _with_details_cut(case: Case, limit: int) -> Case:
    def shortened(market: Market) -> Market:
        background = _cut(market.background, limit - len(market.rules))
        return replace(market, rules=_cut(market.rules, limit), background=background)

    return replace(case, market=shortened(case.market), markets=tuple(map(shortened, case.markets)))


def _cut(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[:limit].rstrip()} [...]" if limit > 0 else ""
