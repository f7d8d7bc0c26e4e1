"""An imitation leak judge, which knows the labelled passages of the judges' check and the sandbox's own leaks."""

import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import orjson

from forecast_assets.leaks.check import labelled_passages
from forecast_assets.sandbox.model_replies import Scripted, prompt_of
from forecast_assets.sandbox.pages import HINTS
from forecast_assets.sandbox.world import subjects_in

_TEXT = re.compile(r"^<((text_\d+)-\w+)>\n(.*?)\n</\1>$", re.MULTILINE | re.DOTALL)
_QUESTION = re.compile(r"^Question: .*", re.MULTILINE)
_RESULT = re.compile("|".join(["The final result is official", *HINTS]))


def verdict(result: str = "", odds: str = "") -> dict[str, Any]:
    """On one text, given the words that state the result and those that quote odds."""
    return {"states_outcome": bool(result), "evidence": result, "quotes_odds": bool(odds), "odds_evidence": odds}


def sandbox_verdict(text: str) -> dict[str, Any]:
    return verdict(found[0] if (found := _RESULT.search(text)) else "")


def judged(body: Mapping[str, Any], read: Callable[[str], object] = sandbox_verdict) -> Scripted | None:
    """The reply to a judge's prompt, or None to any other. `read` gives the verdict on a text that has no label."""
    prompt = prompt_of(body)
    asked = set(subjects_in(" ".join(_QUESTION.findall(prompt))))

    def verdict_on(text: str) -> object:
        # A search also finds the results of other events, which are no leak.
        elsewhere = asked and (named := subjects_in(text)) and asked.isdisjoint(named)
        return verdict() if elsewhere else _labelled().get(text) or read(text)

    verdicts = {key: verdict_on(text) for _, key, text in _TEXT.findall(prompt)}
    return Scripted(text=orjson.dumps(verdicts).decode()) if verdicts else None


@cache
def _labelled() -> dict[str, dict[str, Any]]:
    return {
        p.given.text: verdict(p.given.text if p.states_outcome else "", p.given.text if p.quotes_odds else "")
        for p in labelled_passages()
    }
