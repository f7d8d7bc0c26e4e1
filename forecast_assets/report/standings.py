"""The leaderboard of each rank group, and what accuracy costs."""

import math
from collections.abc import Iterator, Sequence
from string import ascii_uppercase

from forecast_assets.evaluation.doubts import CAUSES
from forecast_assets.evaluation.results import MARKET, MOST_ROWS, RankGroup, Results, featured
from forecast_assets.report.blocks import (
    Block,
    Field,
    Heading,
    Notes,
    PageSection,
    Plots,
    count,
    dollars,
    figure,
    interval,
    signed,
    span,
    table,
    text,
)
from forecast_assets.report.caveats import left_out, skill_meaning
from forecast_assets.report.plots.canvas import Plot
from forecast_assets.report.plots.charts import Plane, Point, cost_plot
from forecast_assets.report.plots.intervals import Estimate, Tone, ValueAxis, interval_plot
from forecast_assets.store.schema import Row
from forecast_assets.utils.phrases import listed

NAME = text("Forecaster", "forecaster")
_OTHER_SCORES = (
    *(count("Cases", "n"), count("Failed", "failed"), figure("Brier", "brier")),
    ("Cost", lambda row: dollars(row["cost_usd"])),
    *(figure("Log score", "log_score"), figure("Brier by event", "event_brier")),
    *(figure("Class-balanced Brier", "balanced_brier"), figure("ECE", "ece")),
    *(figure(name.title(), f"murphy_{name}") for name in ("reliability", "resolution", "uncertainty")),
    *(figure("Incoherence", "incoherence"), figure("Average return", "average_return", ".3f")),
    ("Return's interval", lambda row: span(row["average_return_low"], row["average_return_high"], ".3f")),
    *(text("Return paid at", "return_basis"), text("Version", "version")),
)
_AGAINST_MARKET: dict[Tone, str] = {
    "better": "better than the market",
    "worse": "worse",
    "better on dates": "better on its dates only",
    "worse on dates": "worse on its dates only",
    "plain": "undecided",
    "weak": "not ranked",
}


def leaderboard(results: Results) -> PageSection:
    reading = (
        "Forecasters are ranked only against those that shared cases link them to, and none ranks below one that it is "
        "shown to beat. A forecaster could be best unless some rival clearly beats it."
    )
    blocks: list[Block] = [reading]
    for group in results.main_groups:
        blocks += group_blocks(results, group)
    if others := [row for group in results.groups if group not in results.main_groups for row in _rows(results, group)]:
        fields = (NAME, count("Group", "rank_group"), text("Cases", "case_kind"), *_fields(results)[1:])
        blocks += [Heading("Other groups"), left_out(results, results.main_groups)]
        blocks.append(table("Their ranks", others, fields, folded=True))
    blocks.append(table("Other scores, over all of a forecaster's cases", results.board, (NAME, *_OTHER_SCORES), True))
    return PageSection("leaderboard", "Leaderboard", list(filter(None, blocks)))


def group_blocks(results: Results, group: RankGroup) -> Iterator[Block]:
    rows = _rows(results, group)
    shown = featured(rows)
    unscored = _rows(results, group, results.with_unscored(group, []))
    plot = _skill_plot(results, shown, len(rows)) if group.priced else _index_plot(results, shown, len(rows))
    yield Heading(results.title(group))
    yield Plots([plot] if plot else [])
    yield table(results.title(group), shown + unscored, _fields(results))
    if len(shown) < len(rows):
        yield table(f"All {len(rows):,} forecasters", rows, _fields(results), folded=True)


def _rows(results: Results, group: RankGroup, standings: Sequence[Row] | None = None) -> list[Row]:
    """The group's standings, each with a `value` and its interval: skill if there are prices, or else the Index."""
    leads = results.against_market(group) if group.priced else {}
    indexes = {} if group.priced else results.indexes(group)
    rows = []
    for row in group.rows if standings is None else standings:
        name = row["forecaster"]
        shown = dict.fromkeys(("skill", "index", "low", "high", "lead", "index_low", "index_high"))
        if group.priced:
            shown["skill"] = row["edge"]
        if lead := leads.get(name):
            shown |= {"lead": lead, "low": lead.interval[0], "high": lead.interval[1]}
        if index := indexes.get(name):
            shown |= {"index": index["brier_index"]}
            shown |= {"index_low": _index(index["adjusted_high"]), "index_high": _index(index["adjusted_low"])}
        rows.append(row | shown)
    return rows


def _index(adjusted_brier: float | None) -> float | None:
    return None if adjusted_brier is None else 100 * (1 - math.sqrt(max(adjusted_brier, 0)))


def _fields(results: Results) -> tuple[Field, ...]:
    """For both kinds of group. A table leaves out the columns that are empty."""
    best = {True: "yes", False: "no", None: ""}
    return (
        *(NAME, count("Rank", "rank"), signed("Skill", "skill"), interval(results.confidence)),
        ("Against the market", lambda row: row["lead"].short_verdict if row["lead"] else ""),
        *(figure("Index", "index", ".1f"), interval(results.confidence, "index_", ".1f")),
        *(("Could be best", lambda row: best[row["could_be_best"]]), figure(results.loss, "brier")),
        *(count("Events", "events"), count("Dates", "distinct_dates")),
        ("Kind", lambda row: "run here" if row["role"] == "own" else row["role"]),
        ("Note", lambda row: _note(results.by_name[row["forecaster"]])),
    )


def _note(row: Row) -> str:
    failed = f"{row['failed']:,} failed" if row["failed"] else None
    return ", ".join(filter(None, (row["unfinished"] and "unfinished", failed)))


def _skill_plot(results: Results, rows: Sequence[Row], total: int) -> Plot:
    estimates = [_estimate(row, "skill", "low", "high", _tone(row)) for row in rows]
    caption = (
        f"{skill_meaning(results, (row['forecaster'] for row in rows))} Bars are {results.confidence} "
        f"intervals. Each forecaster has its own test against the market, on its own cases.{_cut(rows, total)}"
    )
    for cause in CAUSES:
        if doubted := [row["forecaster"] for row in rows if row["lead"] and cause in row["lead"].doubts]:
            caption += f" Not established, because the lead {CAUSES[cause].words}: {listed(doubted, 3)}."
    return interval_plot(
        "Skill against the market", estimates, ValueAxis("Right is better.", legend=_AGAINST_MARKET), caption
    )


def _index_plot(results: Results, rows: Sequence[Row], total: int) -> Plot | None:
    estimates = [
        _estimate(row, "index", "index_low", "index_high", "plain" if row["rank"] else "weak")
        for row in rows
        if row["index"] is not None
    ]
    caption = (
        "The Index takes each case's difficulty out of the Brier score: 100 is perfect, and 50 is a coin. "
        "Its level is not that of ForecastBench's leaderboard. "
        f"Bars are {results.confidence} intervals.{_cut(rows, total)}"
    )
    scale = ValueAxis("Right is better.", reference=50, style=".1f", legend={"weak": "not ranked"})
    return interval_plot("The difficulty-adjusted Index", estimates, scale, caption) if estimates else None


def _cut(rows: Sequence[Row], total: int) -> str:
    return f" These are {len(rows)} of {total:,} forecasters." if len(rows) < total else ""


def _estimate(row: Row, value: str, low: str, high: str, tone: Tone) -> Estimate:
    return Estimate(row["forecaster"], row[value], row[low], row[high], tone, rank=row["rank"])


def _tone(row: Row) -> Tone:
    lead = row["lead"]
    if row["forecaster"] == MARKET:
        return "reference"
    if not row["rank"]:
        return "weak"
    if not (lead and lead.direction):
        return "plain"
    if lead.direction == "better":
        return "better" if lead.established else "better on dates"
    return "worse" if lead.established else "worse on dates"


def cost(results: Results) -> PageSection:
    per_thousand = _cost_per_thousand(results)
    for group in results.main_groups:
        paid = [
            row | {"cost": per_thousand[row["forecaster"]]}
            for row in _rows(results, group)
            if row["forecaster"] in per_thousand and row["skill" if group.priced else "index"] is not None
        ]
        if paid:
            return PageSection("cost", "Cost against accuracy", list(_costs(results, group, paid)))
    return PageSection("cost", "Cost against accuracy", ["No scored forecaster has paid for a model call."])


def _cost_per_thousand(results: Results) -> dict[str, float]:
    # Per forecast, since the total grows with the number of cases that a forecaster happened to be given.
    if not (paid := [row["forecaster"] for row in results.scored if row["cost_usd"]]):
        return {}
    answers, inputs = results.records("forecast_versions", paid)
    means = f"SELECT name, avg(cost_usd) AS cost FROM {answers} SEMI JOIN built_cases USING (case_id) GROUP BY ALL"
    return {row["name"]: 1000 * row["cost"] for row in results.home.store.rows(means, **inputs) if row["cost"]}


def _costs(results: Results, group: RankGroup, paid: list[Row]) -> Iterator[Block]:
    rows: list[Row] = [row | {"letter": letter} for letter, row in zip(ascii_uppercase, paid[:MOST_ROWS], strict=False)]
    value, low, high = ("skill", "low", "high") if group.priced else ("index", "index_low", "index_high")
    points = [Point(r["cost"], r[value], r[low], r[high], weak=not r["rank"], label=r["letter"]) for r in rows]
    plane = Plane("US dollars per 1,000 forecasts", f"{value.title()}. Up is better.", 0 if group.priced else None)
    fields = (
        ("Forecaster", lambda row: f"{row['letter']} · {row['forecaster']}"),
        ("Per 1,000 forecasts", lambda row: dollars(row["cost"])),
        ("In all", lambda row: dollars(results.by_name[row["forecaster"]]["cost_usd"])),
        *(signed("Skill", "skill"), figure("Index", "index", ".1f")),
    )
    note = (
        "The cost is that of the forecasts' own calls, without snapshots or the training of prompts. Baselines, "
        "imports, ensembles of stored forecasts and models with no price have none, and are left out."
    )
    yield f"Bars are {results.confidence} intervals, and hollow points are not ranked.{_cut(rows, len(paid))}"
    yield Plots([cost_plot(f"Accuracy on {group.questions}, and what it costs", points, plane)])
    yield table("Costs", rows, fields)
    yield Notes([note])
