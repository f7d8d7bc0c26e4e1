"""The labelled passages that ship with the package: the short check that a judge must pass, and the full measure."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from importlib.resources import files
from itertools import groupby, pairwise

from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.leaks.judging import Judge
from forecast_assets.leaks.texts import AuditText, Backlog, MarketWording, UnreadText
from forecast_assets.llm.budget import Cap
from forecast_assets.store.schema import Row
from forecast_assets.store.tables.audits import JUDGE_CHECKS, JUDGES
from forecast_assets.utils.hashing import digest

FLAGS = ("states_outcome", "quotes_odds")
# The short check reads ten events, at one call each. A weak model is stopped after two or four.
_CHECKPOINTS = (0, 2, 4, 10)
# Of its 20 leaks, and of its other passages.
MOST_MISSED, MOST_UNCLEARED = 3, 4


class CheckUnfinished(ForecastError):
    """The replies so far are cached, so the same check goes on from there."""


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


def short_check_passages() -> list[list[LabelledPassage]]:
    """The passages of each event of the short check."""
    return _by_event(labelled_passages())[: _CHECKPOINTS[-1]]


def short_check(judge: Judge, retry: bool = False) -> Row:
    """The judge's row of `judges`. It is checked only once, unless it failed and `retry` draws a new sample.

    Raises if the judge could not be asked about every passage.
    """
    store, redraw = judge.home.store, None
    if stored := store.rows("FROM judges WHERE revision = ?", [judge.revision]):
        if stored[0]["passed"] or not retry:
            return stored[0]
        redraw = stored[0]["batch_id"]
    events, pairs = short_check_passages(), list[tuple[bool, bool | None]]()
    for start, end in pairwise(_CHECKPOINTS):
        passages = [passage for event in events[start:end] for passage in event]
        answers = _verdicts_on(judge, passages, f"Checking {judge.name} as a leak judge", redraw)
        pairs += [(p.states_outcome, row.get("states_outcome")) for p, row in zip(passages, answers, strict=True)]
        leaks, found, cleared = sum(label for label, _ in pairs), pairs.count((True, True)), pairs.count((False, False))
        if not (passed := leaks - found <= MOST_MISSED and len(pairs) - leaks - cleared <= MOST_UNCLEARED):
            break
    row = {"revision": judge.revision, "model": judge.name, "passed": passed}
    row |= {"leaks": leaks, "found": found, "others": len(pairs) - leaks, "cleared": cleared}
    store.append(JUDGES, [row])
    return row


def short_check_in_words(row: Row) -> str:
    return (
        "`{model}` {result} the judges' check: it found {found} of {leaks} leaks, "
        "and cleared {cleared} of {others} other passages"
    ).format(**row, result="passed" if row["passed"] else "failed")


def check_judge(
    home: Home, judge: str | None = None, limit: int | None = None, caps: Sequence[Cap] | None = None
) -> list[Row]:
    """Store and return rows of `judge_checks`: the keyless screen's, the judge's, and those of the two together.

    `judge` defaults to that of `[audit]`, and the caps to its budget. `limit` takes a fixed sample of the passages.
    """
    passages = [passage for event in _by_event(labelled_passages()) for passage in event][:limit]
    from forecast_assets.leaks.screen import screen

    answers = {"keyless": [vars(screen(passage.given)) for passage in passages]}
    if name := judge or home.settings.audit.judge:
        caps = caps or [Cap(f"audit:{secrets.token_hex(8)}", home.settings.audit.usd_per_audit)]
        answers[name] = _verdicts_on(Judge(home, name, caps), passages, "Judging passages")
        answers[f"keyless + {name}"] = list(map(_combined_flags, answers["keyless"], answers[name]))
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


def _by_event(passages: Iterable[LabelledPassage]) -> list[list[LabelledPassage]]:
    """Shuffled in a fixed way, since the file is in order of subject and gives each event's leaks first."""
    events = [
        sorted(own, key=lambda passage: digest(passage.given.text))
        for _, own in groupby(passages, lambda passage: passage.given.wordings)
    ]
    return sorted(events, key=lambda own: digest(own[0].given.wordings[0].question))


def _verdicts_on(judge: Judge, passages: Sequence[LabelledPassage], label: str, redraw: str | None = None) -> list[Row]:
    items = [UnreadText({"place": place}, passage.given, redraw) for place, passage in enumerate(passages)]
    rows: list[Row] = []
    tally = judge.read(Backlog(len(items), [items]), rows.extend, label)
    if tally.left:
        raise CheckUnfinished(
            f"`{judge.name}` left {tally.left} of {len(items)} passages unread in its check: {tally.stopped}"
        )
    return sorted(rows, key=lambda row: row["place"])


def _combined_flags(*rows: Row) -> Row:
    """As the view `snapshots` combines the screens: true if either is, and else false if either is."""
    return {flag: max((row[flag] for row in rows if row.get(flag) is not None), default=None) for flag in FLAGS}
