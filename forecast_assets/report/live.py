"""Live skill beside backtest skill."""

from forecast_assets.evaluation.results import MOST_ROWS, Results
from forecast_assets.report.blocks import Block, Notes, PageSection, Plots, count, interval, signed, table, text
from forecast_assets.report.live_words import LEGEND, WORSE, live_headline, sort_of_question
from forecast_assets.report.plots.intervals import Estimate, Tone, ValueAxis, interval_plot
from forecast_assets.report.standings import NAME
from forecast_assets.store.schema import Row

_LEGEND: dict[Tone, str] = {
    "worse": "worse live",
    "worse on dates": "worse live, on these dates",
    "better": "better live",
    "better on dates": "better live, on these dates",
    "plain": "no clear gap",
    "weak": "too few events",
}


def live_against_backtest(results: Results) -> PageSection:
    scored = [row for row in results.live if row["live_n"]]
    gaps = [_estimate(results, row) for row in scored if row["gap"] is not None][:MOST_ROWS]
    scale = ValueAxis("Live skill minus backtest skill", legend=_LEGEND)
    caption = f"With {results.confidence} intervals. Left of the line, the backtest looked better than the live record."
    fields = (
        *(NAME, ("Questions", sort_of_question), count("Live cases", "live_n"), signed("Live skill", "live_skill")),
        *(count("Backtest cases", "backtest_n"), signed("Backtest skill", "backtest_skill"), signed("Gap", "gap")),
        *(interval(results.confidence), text("Verdict", "verdict")),
    )
    blocks: list[Block] = [live_headline(results.live)]
    if scored:
        blocks += [
            Plots([interval_plot("Does the backtest hold up live?", gaps, scale, caption)] if gaps else []),
            table("Live and backtest skill", scored, fields),
            Notes(["A live forecast was stored before its outcome could be known, so it cannot have leaked.", LEGEND]),
        ]
    return PageSection("live", "Live against backtest", blocks)


def _estimate(results: Results, row: Row) -> Estimate:
    tone: Tone = "plain" if min(row["live_events"], row["backtest_events"]) >= results.settings.min_events else "weak"
    if row["finding"] == WORSE:
        tone = "worse" if row["established"] else "worse on dates"
    elif row["finding"]:
        tone = "better" if row["established"] else "better on dates"
    return Estimate(f"{row['forecaster']} ({sort_of_question(row)})", row["gap"], row["low"], row["high"], tone)
