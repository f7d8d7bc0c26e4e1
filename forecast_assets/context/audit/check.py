"""Measures the keyless screen and a model judge on the labelled passages that ship with the package."""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from importlib.resources import files
from typing import Any

from forecast_assets.context.audit.judges import judge_text
from forecast_assets.context.audit.judging import Judge
from forecast_assets.context.audit.pending import Backlog, UnreadText
from forecast_assets.context.audit.screen import screen
from forecast_assets.context.audit.texts import AuditText, MarketWording
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.llm.budget import Cap
from forecast_assets.store.tables.audits import JUDGE_CHECKS
from forecast_assets.utils.hashing import digest

FLAGS = ("states_outcome", "quotes_odds")
Row = dict[str, Any]


@dataclass(frozen=True)
class LabelledPassage:
    given: AuditText
    states_outcome: bool
    quotes_odds: bool


def labelled_passages(source: str | None = None) -> Iterator[LabelledPassage]:
    """Read the shipped passages, or a text in their format, which the head of labelled_passages.txt describes."""
    source = source or files(__package__).joinpath("labelled_passages.txt").read_text(encoding="utf-8")
    for line in source.splitlines():
        mark, _, text = line.partition(" ")
        if mark == "@":
            day, question, *rules = text.split(" | ")
            event = (MarketWording(question=question, rules=" ".join(rules)),), datetime.fromisoformat(f"{day}T12:00")
        elif mark in ("+", "-", "$"):
            yield LabelledPassage(AuditText(text.replace("\\n", "\n"), *event), mark == "+", mark == "$")


def check_judge(
    home: Home, judge: str | None = None, limit: int | None = None, caps: Sequence[Cap] | None = None
) -> list[Row]:
    """Store and return rows of `judge_checks`: the keyless screen's, the judge's, and those of the two together.

    `judge` defaults to that of `[audit]`, and the caps to its budget. `limit` takes a fixed sample of the passages.
    """
    passages = list(labelled_passages())
    sample = set(sorted(passages, key=lambda passage: digest(passage.given.text))[:limit])
    # In the file's order, so that a server can reuse the start of the prompt for an event's passages.
    passages = [passage for passage in passages if passage in sample]
    answers = {"keyless": [vars(screen(passage.given)) for passage in passages]}
    if name := judge or home.settings.audit.judge:
        caps = caps or [Cap(f"audit:{secrets.token_hex(8)}", home.settings.audit.budget_usd)]
        answers[name] = _judged(home, name, passages, caps)
        answers[f"keyless + {name}"] = list(map(_together, answers["keyless"], answers[name]))
    rows = [
        {"judge": reader} | accuracy(flag, [getattr(p, flag) for p in passages], [row.get(flag) for row in given])
        for flag in FLAGS
        for reader, given in answers.items()
    ]
    home.store.add(JUDGE_CHECKS, rows)
    return rows


def accuracy(flag: str, labels: Sequence[bool], answers: Sequence[bool | None]) -> Row:
    """An answer of None counts against recall, since the leak would get through."""
    pairs = list(zip(labels, answers, strict=True))
    labelled, flagged, found = sum(labels), answers.count(True), pairs.count((True, True))
    return {
        "flag": flag,
        "passages": len(pairs),
        "labelled": labelled,
        "flagged": flagged,
        "found": found,
        "wrongly_cleared": pairs.count((True, False)),
        "unjudged": answers.count(None),
        "recall": found / labelled if labelled else None,
        "precision": found / flagged if flagged else None,
    }


def share_in_words(hits: int, total: int) -> str:
    """The share, with its 95% Wilson interval."""
    from scipy.stats import binomtest

    if not total:
        return "-"
    low, high = binomtest(hits, total).proportion_ci(method="wilson")
    return f"{hits}/{total} = {hits / total:.0%} ({low:.0%} to {high:.0%})"


def _judged(home: Home, name: str, passages: Sequence[LabelledPassage], caps: Sequence[Cap]) -> list[Row]:
    items = [UnreadText({"place": place}, passage.given) for place, passage in enumerate(passages)]
    rows: list[Row] = []
    tally = Judge(home, name, judge_text, caps).read(Backlog(len(items), [items]), rows.extend, "Judging passages")
    if tally.left:
        raise ForecastError(
            f"`{name}` left {tally.left} of {len(items)} passages unread: {tally.stopped}\n"
            "Run the check again to go on. The replies so far are cached."
        )
    return sorted(rows, key=lambda row: row["place"])


def _together(*rows: Row) -> Row:
    """As the view `snapshots` combines the screens: true if either is, and else false if either is."""
    return {flag: max((row[flag] for row in rows if row.get(flag) is not None), default=None) for flag in FLAGS}
