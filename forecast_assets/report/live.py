"""Live skill beside backtest skill."""

from collections.abc import Iterator, Sequence

from forecast_assets.report.blocks import (
    NAME,
    Block,
    Field,
    Heading,
    Notes,
    PageSection,
    Plots,
    count,
    interval,
    signed,
    table,
    text,
)
from forecast_assets.report.plots.intervals import Estimate, Tone, ValueAxis, interval_plot, verdict_tone
from forecast_assets.report.results import MOST_ROWS, Results
from forecast_assets.store.schema import Row
from forecast_assets.utils.phrases import counted, listed

_TITLE = "Live against backtest"
_WORSE = "worse_live"
_MEANING = (
    "Skill is the market's loss minus the forecaster's, or a uniform guess's where a question has no price. The gap is "
    "live skill minus backtest skill. The two rest on different questions, which can cause a gap too."
)
_LEGEND: dict[Tone, str] = {
    "worse": "worse live",
    "worse on dates": "worse live, on these dates",
    "better": "better live",
    "better on dates": "better live, on these dates",
    "plain": "no clear gap",
    "weak": "too few events",
}


def live_summary(results: Results) -> list[Block]:
    """The section in brief, for under the leaderboard."""
    blocks: list[Block] = [Heading(_TITLE), _headline(results.live)]
    if scored := [row for row in results.live if row["live_n"]]:
        blocks += [table("Live and backtest skill", scored, _fields(results, wide=False)), _MEANING]
    return blocks


def live_against_backtest(results: Results) -> PageSection:
    scored = [row for row in results.live if row["live_n"]]
    gaps = [_estimate(results, row) for row in scored if row["gap"] is not None][:MOST_ROWS]
    scale = ValueAxis("Live skill minus backtest skill", legend=_LEGEND)
    caption = f"With {results.confidence} intervals. Left of the line, the backtest looked better than the live record."
    blocks: list[Block] = [_headline(results.live)]
    if scored:
        blocks += [
            Plots([interval_plot("Does the backtest hold up live?", gaps, scale, caption)] if gaps else []),
            table("Live and backtest skill", scored, _fields(results, wide=True)),
            Notes(
                ["A live forecast was stored before its outcome could be known, so it cannot have leaked.", _MEANING]
            ),
        ]
    return PageSection("live", _TITLE, blocks)


def _fields(results: Results, wide: bool) -> Iterator[Field]:
    yield from (NAME, ("Questions", _questions))
    for side in ("Live", "Backtest"):
        yield count(f"{side} cases" if wide else side, f"{side.lower()}_n")
        yield signed(f"{side} skill" if wide else "Skill", f"{side.lower()}_skill")
    yield from (signed("Gap", "gap"), interval(results.confidence))
    yield text("Verdict", "verdict") if wide else ("", lambda row: (row["finding"] or "").replace("_", " "))


def _questions(row: Row) -> str:
    return f"{row['question_type']}, unpriced" if row["reference"] == "uniform" else row["question_type"]


def _estimate(results: Results, row: Row) -> Estimate:
    tone: Tone = "plain" if min(row["live_events"], row["backtest_events"]) >= results.settings.min_events else "weak"
    if row["finding"]:
        tone = verdict_tone(row["finding"] != _WORSE, row["established"])
    return Estimate(f"{row['forecaster']} ({_questions(row)})", row["gap"], row["low"], row["high"], tone)


def _headline(rows: Sequence[Row]) -> str:
    """The answer to whether any backtest flatters, in a sentence or two."""
    waiting = sum(row["waiting"] for row in rows)
    verb = "is" if waiting == 1 else "are"
    to_come = f" {counted(waiting, 'live forecast')} {verb} still to be scored." if waiting else ""
    if not any(row["live_n"] for row in rows):
        return f"No live forecast has been scored yet.{to_come}"
    worse = [row for row in rows if row["finding"] == _WORSE]
    established = list(dict.fromkeys(row["forecaster"] for row in worse if row["established"]))
    so_far = list(dict.fromkeys(row["forecaster"] for row in worse if row["forecaster"] not in established))
    found = []
    if established:
        found.append(f"Live, {listed(established)} did worse than in backtests, which leak or flatter.")
    if so_far:
        found.append(
            f"Live, {listed(so_far)} did worse than in backtests on the dates so far, so check for a leak. "
            "To rule out a bad week, each side needs three weeks of cases."
        )
    if found:
        return " ".join(found) + to_come
    if not any(row["backtest_n"] and row["live_n"] for row in rows):
        return f"No forecaster has both live and backtest scores to compare.{to_come}"
    return f"No forecaster is shown to do worse live than in backtests. A gap within its interval is possible.{to_come}"
