"""The leaderboard: the one table of a rank group, its plot, and the summary and the page's sections that hold them."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from string import ascii_uppercase

from forecast_assets.report.blocks import (
    NAME,
    Block,
    Field,
    Heading,
    Headline,
    Notes,
    PageSection,
    Plots,
    TableBlock,
    count,
    dollars,
    figure,
    interval,
    number,
    signed,
    span,
    table,
    text,
)
from forecast_assets.report.caveats import caveats, left_out, skill_meaning, tests_used
from forecast_assets.report.headline import headline
from forecast_assets.report.live import live_summary
from forecast_assets.report.plots.canvas import Plot
from forecast_assets.report.plots.charts import Plane, Point, cost_plot
from forecast_assets.report.plots.intervals import Estimate, Tone, ValueAxis, interval_plot
from forecast_assets.report.results import MOST_ROWS, RankGroup, Results, featured, is_users
from forecast_assets.report.verdicts import DOUBTS_IN_BRIEF
from forecast_assets.store.schema import Row
from forecast_assets.store.tables.results import MARKET, causes_in_words
from forecast_assets.utils.phrases import counted, listed

# The most rows in a summary's table: beside another of its type, in the brief form, and if not the first of its kind.
ROWS_BESIDE_ANOTHER, BRIEF_ROWS, LATER_ROWS = 15, 12, 7
_BASELINE_SCORE = figure("Baseline", "baseline_score", "+z.1f")
_COVERAGE = figure("In 80%", "coverage", ".0%")
_AGAINST_MARKET: dict[Tone, str] = {
    "better": "better than the market",
    "worse": "worse",
    "better on dates": "better on its dates only",
    "worse on dates": "worse on its dates only",
    "plain": "undecided",
    "weak": "not ranked",
}


# For each type of question, the groups that are shown, each with the rows of its table.
Shown = Mapping[Results, Sequence[tuple[RankGroup, list[Row]]]]


def summary(
    results: Results, *, every: bool = False, brief: bool = False, including: Collection[str] = ()
) -> list[Block]:
    """The headline, a short table for each rank group, and the caveats.

    `every` gives all groups and rows, and `brief` only the first group. The names in `including` get a row, as do
    forecasters that were chosen by name.
    """
    if not any(own.board for own in results.types):
        return ["There are no forecasts to score yet. Run `forecast backtest`."]
    if results.sample and results.sample.asked.forecasters:
        including = results.sample.versions
    shown = _choose_rows(results.types[:1] if brief else results.types, every, brief, including)
    names = [row["forecaster"] for groups in shown.values() for _, rows in groups for row in rows]
    notes = list(caveats(results, names))
    if not brief:
        groups = {own: [group for group, _ in chosen] for own, chosen in shown.items()}
        apart = (left_out(own, chosen) for own, chosen in groups.items())
        notes = [*tests_used(groups), *notes, *dict.fromkeys(filter(None, apart))]
    if len(names) < sum(len(group.rows) for own in results.types for group in own.groups):
        everyone = {row["forecaster"] for own in results.types for row in own.scored}
        command = "--all" if results.sample else "`forecast evaluate --all`"
        notes.append(f"{command} prints every table in full, with {counted(len(everyone), 'forecaster')}.")
    answer, *details = headline(results, brief=brief)
    live = live_summary(results) if results.live and not brief else []
    return [Headline(results.with_banner(answer)), *details, *_tables(shown), Notes(notes), *live]


def overview(results: Results, types: Sequence[Results]) -> list[Block]:
    """The summary's headline and tables, for these types of question."""
    answer, *details = headline(results, types)
    return [Headline(results.with_banner(answer)), *details, *leaderboard_tables(types)]


def leaderboard_tables(types: Sequence[Results]) -> list[Block]:
    """The summary's tables alone, with what their columns mean."""
    return list(_tables(_choose_rows(types)))


def _choose_rows(
    types: Sequence[Results], every: bool = False, brief: bool = False, including: Collection[str] = ()
) -> Shown:
    def chosen(results: Results) -> Iterator[tuple[RankGroup, list[Row]]]:
        groups = results.groups if every else results.groups[:1] if brief else results.main_groups
        most = BRIEF_ROWS if brief else ROWS_BESIDE_ANOTHER if len(groups) > 1 or len(types) > 1 else MOST_ROWS
        for group in groups:
            room = most if group in results.first_groups else LATER_ROWS
            yield group, group.rows if every else featured(group.rows, room, including)

    return {results: list(chosen(results)) for results in types}


def _tables(shown: Shown) -> Iterator[Block]:
    for results, groups in shown.items():
        for group, rows in groups:
            title = results.title(group)
            yield Heading(f"{title} ({len(rows)} of {len(group.rows):,})" if len(rows) < len(group.rows) else title)
            yield group_table(results, group, rows)
    yield _legend(shown)


def group_table(results: Results, group: RankGroup, standings: Sequence[Row], wide: bool = False) -> TableBlock:
    """The leaderboard's table, wherever it is shown. `wide` adds the columns that a terminal has no room for."""
    rows = _rows(results, group, [*standings, *_unscored(results, group)])
    return table(results.title(group), rows, _fields(results, wide))


def _fields(results: Results, wide: bool) -> Iterator[Field]:
    """For every type of question, with or without prices. A table leaves out the columns that are empty."""
    yield from (count("Rank", "rank"), text("", "marks"), NAME, count("Cases", "n"), count("Events", "events"))
    if wide:
        yield count("Dates", "distinct_dates")
    yield from (figure(results.words.loss, "loss"), signed("Skill", "skill"), interval(results.confidence, "skill_"))
    yield "Against the market", lambda row: row["lead"].short_verdict if row["lead"] else ""
    yield figure("Index", "index", ".1f")
    if wide:
        yield interval(results.confidence, "index_", ".1f")
    yield from (_BASELINE_SCORE, _COVERAGE)
    yield "Failed", lambda row: number(row["failed"] or None, ",")
    yield "Cost", lambda row: dollars(row["cost_usd"] or None)
    if wide:
        yield "Kind", lambda row: "run here" if row["role"] == "own" else row["role"]


def _rows(results: Results, group: RankGroup, standings: Sequence[Row]) -> list[Row]:
    """Each standing with its `skill` if there are prices or else its `index`, their intervals, and its other cells."""
    leads, indexes = results.against_market(group), results.indexes(group)
    rows = []
    for row in standings:
        whole, lead = results.by_name[row["forecaster"]], leads.get(row["forecaster"])
        low, high = lead.interval if lead else (None, None)
        index = indexes.get(row["forecaster"], {})
        # These cover all of a forecaster's cases. The totals stand in the group that ranks it, and the means only
        # beside figures of the same cases.
        totals = whole if whole["rank_group"] in (group.number, None) else {}
        means = whole if whole["n"] == row["n"] else {}
        rows.append(
            row
            | {"marks": ("*" if row["could_be_best"] else "") + ("!" if whole["unfinished"] else "")}
            | {"skill": row["edge"] if group.priced else None, "lead": lead, "skill_low": low, "skill_high": high}
            | {"index": index.get("brier_index")}
            | {"index_low": _index(index.get("adjusted_high")), "index_high": _index(index.get("adjusted_low"))}
            | {column: totals.get(column) for column in ("failed", "cost_usd")}
            | {column: means.get(column) for column in ("baseline_score", "coverage")}
        )
    return rows


def _index(adjusted_brier: float | None) -> float | None:
    return None if adjusted_brier is None else 100 * (1 - math.sqrt(max(adjusted_brier, 0)))


def _unscored(results: Results, group: RankGroup) -> list[Row]:
    """The first group's table also has the user's forecasters that got no answer at all."""
    if group is not results.groups[0]:
        return []
    failed = [row for row in results.board if is_users(row) and not row["n"] and (row["failed"] or row["unfinished"])]
    return [row | {"edge": None, "distinct_dates": None} for row in failed[:MOST_ROWS]]


def _legend(shown: Shown) -> str:
    parts = [f"Scores are on {next(iter(shown)).cases}, weighed equally.", *_marks_meaning(list(shown))]
    priced = {
        results: names
        for results, groups in shown.items()
        if (names := [row["forecaster"] for group, rows in groups if group.priced for row in rows])
    }
    if priced:
        parts.append(skill_meaning(priced))
    if any(results.indexes(group) for results, groups in shown.items() for group, _ in groups):
        parts.append("The Index allows for difficulty: 100 is perfect, 50 is a coin. Its level is not ForecastBench's.")
    return " ".join([*parts, *_types_meaning(list(shown))])


def _marks_meaning(types: Sequence[Results]) -> Iterator[str]:
    if any(row["could_be_best"] for results in types for group in results.groups for row in group.rows):
        yield "* could be best."
    if any(row["unfinished"] for results in types for row in results.board):
        yield "! is unfinished."


def _types_meaning(types: Sequence[Results]) -> Iterator[str]:
    names = {results.question_type for results in types}
    if names - {"binary"}:
        yield (
            "Each type of question is ranked apart. Where it is not binary, `market` is the crowd, `coin` is uniform, "
            "and the baseline score is Metaculus': 0 for uniform, and higher is better."
        )
    if "numeric" in names:
        yield "CRPS is the mean Brier score along the range. A calibrated 80% interval holds 80% of outcomes."


def leaderboard(results: Results) -> PageSection:
    """One type of question's rank groups, each as a plot and a table, and then its other scores."""
    reading = (
        "Forecasters are ranked only against those that shared cases link them to, and none ranks below one that it is "
        "shown to beat. A forecaster could be best unless some rival clearly beats it."
    )
    blocks: list[Block] = [" ".join([reading, *_types_meaning([results])])]
    marks = " ".join(_marks_meaning([results]))
    for group in results.main_groups:
        rows, plot = featured(group.rows), group_plot(results, group)
        # The heading of a section that is named after the type would be repeated.
        if results.title(group) != results.words.name:
            blocks.append(Heading(results.title(group)))
        blocks += [Plots([plot] if plot else []), replace(group_table(results, group, rows, wide=True), caption=marks)]
        if len(rows) < len(group.rows):
            whole = group_table(results, group, group.rows, wide=True)
            blocks.append(replace(whole, title=f"All {len(whole.rows):,} forecasters", folded=True, caption=marks))
    others = [group for group in results.groups if group not in results.main_groups]
    if rows := [row for group in others for row in _rows(results, group, group.rows)]:
        fields = (count("Group", "rank_group"), text("Kind of case", "case_kind"), *_fields(results, wide=True))
        blocks += [Heading("Other groups"), left_out(results, results.main_groups)]
        blocks.append(replace(table("Their ranks", rows, fields, folded=True), caption=marks))
    blocks.append(table("Other scores, over all of a forecaster's cases", results.board, _other_scores(results), True))
    return PageSection("leaderboard", "Leaderboard", list(filter(None, blocks)))


def _other_scores(results: Results) -> Iterator[Field]:
    loss = results.words.loss
    yield from (NAME, count("Cases", "n"), count("Failed", "failed"), figure(loss, "loss"))
    yield "Cost", lambda row: dollars(row["cost_usd"])
    yield from (figure("Log score", "log_score"), _BASELINE_SCORE, figure(f"{loss} by event", "event_loss"))
    yield from (_COVERAGE, interval(results.confidence, "coverage_", ".0%"))
    yield text("Its intervals are", "coverage_verdict")
    yield from (figure("Class-balanced Brier", "balanced_brier"), figure("ECE", "ece"))
    yield from (figure(name.title(), f"murphy_{name}") for name in ("reliability", "resolution", "uncertainty"))
    yield from (figure("Incoherence", "incoherence"), figure("Average return", "average_return", ".3f"))
    yield "Return's interval", lambda row: span(row["average_return_low"], row["average_return_high"], ".3f")
    yield from (text("Return paid at", "return_basis"), text("Version", "version"))


def leaderboard_plot(results: Results) -> Plot | None:
    """That of the first group which has one."""
    return next(filter(None, (group_plot(results, group) for group in results.main_groups)), None)


def group_plot(results: Results, group: RankGroup) -> Plot | None:
    """Skill if there are prices, or else the Index if there is one."""
    rows = _rows(results, group, featured(group.rows))
    return (_skill_plot if group.priced else _index_plot)(results, rows, len(group.rows))


def _skill_plot(results: Results, rows: Sequence[Row], total: int) -> Plot:
    estimates = [_estimate(row, "skill", _tone(row)) for row in rows]
    meaning = skill_meaning({results: [row["forecaster"] for row in rows]})
    caption = (
        f"{meaning} Bars are {results.confidence} intervals. "
        f"Each forecaster has its own test against the market, on its own cases.{_how_many(rows, total)}"
    )
    for cause in DOUBTS_IN_BRIEF:
        if doubted := [row["forecaster"] for row in rows if row["lead"] and cause in row["lead"].doubts]:
            caption += f" Not established, because the lead {causes_in_words([cause])}: {listed(doubted, 3)}."
    return interval_plot(
        "Skill against the market", estimates, ValueAxis("Right is better.", legend=_AGAINST_MARKET), caption
    )


def _index_plot(results: Results, rows: Sequence[Row], total: int) -> Plot | None:
    estimates = [
        _estimate(row, "index", "plain" if row["rank"] else "weak") for row in rows if row["index"] is not None
    ]
    caption = (
        "The Index takes each case's difficulty out of the Brier score: 100 is perfect, and 50 is a coin. "
        "Its level is not that of ForecastBench's leaderboard. "
        f"Bars are {results.confidence} intervals.{_how_many(rows, total)}"
    )
    scale = ValueAxis("Right is better.", reference=50, style=".1f", legend={"weak": "not ranked"})
    return interval_plot("The difficulty-adjusted Index", estimates, scale, caption) if estimates else None


def _how_many(rows: Sequence[Row], total: int) -> str:
    return f" These are {len(rows)} of {total:,} forecasters." if len(rows) < total else ""


def _estimate(row: Row, value: str, tone: Tone) -> Estimate:
    return Estimate(row["forecaster"], row[value], row[f"{value}_low"], row[f"{value}_high"], tone, rank=row["rank"])


def _tone(row: Row) -> Tone:
    if row["forecaster"] == MARKET:
        return "reference"
    if not row["rank"]:
        return "weak"
    return row["lead"].tone if row["lead"] else "plain"


def cost(results: Results) -> PageSection:
    per_thousand = _cost_per_thousand(results)
    for group in results.main_groups:
        paid = [
            row | {"cost": per_thousand[row["forecaster"]]}
            for row in _rows(results, group, group.rows)
            if row["forecaster"] in per_thousand and row["skill" if group.priced else "index"] is not None
        ]
        if paid:
            return PageSection("cost", "Cost against accuracy", list(_costs(results, group, paid)))
    return PageSection("cost", "Cost against accuracy", ["No scored forecaster has paid for a model call."])


def _cost_per_thousand(results: Results) -> dict[str, float]:
    # Per forecast, since the total grows with the number of cases that a forecaster happened to be given.
    if not (paid := [row["forecaster"] for row in results.scored if row["cost_usd"]]):
        return {}
    sql = "SELECT name, avg(cost_usd) AS cost FROM {records} SEMI JOIN built_cases USING (case_id) GROUP BY ALL"
    means = results.query(sql, "forecast_versions", paid).to_pylist()
    return {row["name"]: 1000 * row["cost"] for row in means if row["cost"]}


def _costs(results: Results, group: RankGroup, paid: list[Row]) -> Iterator[Block]:
    rows: list[Row] = [row | {"letter": letter} for letter, row in zip(ascii_uppercase, paid[:MOST_ROWS], strict=False)]
    value, low, high = ("skill", "skill_low", "skill_high") if group.priced else ("index", "index_low", "index_high")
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
    yield f"Bars are {results.confidence} intervals, and hollow points are not ranked.{_how_many(rows, len(paid))}"
    yield Plots([cost_plot(f"Accuracy on {group.questions}, and what it costs", points, plane)])
    yield table("Costs", rows, fields)
    yield Notes([note])
