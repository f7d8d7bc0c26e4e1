"""The experiments that were run, and a section for each paper whose analyses have something to show."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from forecast_assets.report.blocks import (
    Block,
    Field,
    Heading,
    Notes,
    PageSection,
    Plots,
    grouped,
    interval,
    number,
    p_value,
    table,
)
from forecast_assets.report.papers.gains import MEANING, as_gains, with_gain
from forecast_assets.report.papers.layouts import PAPERS, Analysis, PaperSection
from forecast_assets.store.schema import Row

if TYPE_CHECKING:
    from forecast_assets.evaluation.results import Results

MOST_PLOTS = 12
MOST_OPEN_ROWS = 12
_TIME_BLIND = (
    "TIME-BLIND results follow the paper's split, which lets later outcomes into training. They may flatter, and "
    "never reach the leaderboard."
)
_HEADERS = {
    "n": "Cases",
    "train_n": "Training cases",
    "p_value": "p",
    "p_holm": "Holm p",
    "paper_p_value": "Paper's p",
    "skill_p_value": "Its p",
    "against_brier": "Other's Brier",
    "against_value": "Other's value",
    "sd_probability": "Its standard deviation",
    "against_later_brier": "Other's later Brier",
    "delta_weight": "Difference in weight",
    "changed_share": "Share of versions that differ",
    "number": "Version",
    "ece": "ECE",
    "yes_rate": "YES rate",
    "parameters_billions": "Parameters (billions)",
    "r_squared": "R²",
    "usd_per_1000": "$ per 1,000 cases",
    "against_usd_per_1000": "Other's $",
}
_STYLES = dict.fromkeys(("gain", "estimate", "skill_slope"), "+z.4f") | {
    "value": "g",
    "weeks": ".1f",
    "usd_per_1000": ",.2f",
    "against_usd_per_1000": ",.2f",
    "improvement": "+z.1%",
    "spearman": "+z.2f",
    "parameters_billions": "g",
    "against_value": "g",
    "weight": ".2f",
    "delta_weight": "+z.2f",
    "changed_share": ".0%",
    "probability": ".3f",
}
_NAMING = ("forecaster", "learner", "model", "term")


def experiments(results: "Results") -> list[PageSection]:
    status = {row["analysis"]: row for row in results.rows("analyses")}
    runs = results.rows("experiments", "experiment")
    promised = {view for run in runs if run["preset"] for view in run["analyses"]}
    wanted = promised | {view for view, row in status.items() if row["rows"]}
    shown = [paper for paper in PAPERS if any(analysis.view in wanted for analysis in paper.analyses)]
    if not (results.scored or runs or shown):
        return []
    absent = [
        f"{paper.title}: not run. `forecast backtest --experiment {paper.preset}` runs it."
        for paper in PAPERS
        if paper not in shown
    ]
    reading = (
        f"The analyses use every suitable stored forecast on {results.cases}, whichever run made it. Cases weigh "
        f"equally. Bars and bands are {results.confidence} clustered intervals, and verdicts are Holm-corrected and "
        "provisional. “Paper's p” is the paper's own test, which takes related markets as independent: no verdict "
        f"uses it. {MEANING}"
    )
    blocks = [*(block for run in runs for block in _run(run)), Notes(absent)]
    overview = PageSection("experiments", "Experiments", [reading, *blocks] if shown else blocks)
    return [overview, *(_paper(results, paper, status) for paper in shown)]


def _run(run: Row) -> Iterator[Block]:
    yield Heading(run["experiment"], "TIME-BLIND, in whole or part" if run["time_blind"] else "")
    yield run["description"]
    facts = {"Forecasters": ", ".join(run["forecasters"]), "Cases": run["filter"], "Most events": run["event_limit"]}
    yield Notes([f"{name}: {fact}" for name, fact in facts.items() if fact], folded_under="What it ran")


def _paper(results: "Results", paper: PaperSection, status: dict[str, Row]) -> PageSection:
    blocks: list[Block] = [f"The analyses of “{paper.source}”, on this archive."] if paper.source else []
    missing = []
    for analysis in paper.analyses:
        about = status.get(analysis.view, {"rows": 0, "reason": "Run `forecast evaluate`."})
        if about["rows"]:
            blocks += _analysis(results, analysis)
        else:
            missing.append(f"{analysis.title.removesuffix('?')}: {about['reason']}")
    if any(isinstance(block, Heading) and block.label for block in blocks):
        blocks.insert(1, _TIME_BLIND)
    if missing:
        blocks += [Heading("Not made"), Notes(missing)]
    return PageSection(paper.name, paper.title, blocks)


def _analysis(results: "Results", analysis: Analysis) -> Iterator[Block]:
    store = results.home.store
    rows = store.rows(analysis.query) if analysis.query else results.rows(analysis.view)
    rows = [row | {"few_events": row.get("events", 0) < results.settings.min_events} for row in rows]
    rows = as_gains(analysis.view, rows)
    plotted = store.rows(analysis.plotted) if analysis.plotted else rows
    plots = list(analysis.plots(plotted)) if analysis.plots else []
    blind = {row["time_blind"] for row in (*rows, *plotted) if "time_blind" in row}
    yield Heading(analysis.title, "" if True not in blind else "partly TIME-BLIND" if False in blind else "TIME-BLIND")
    yield analysis.reading
    yield Plots(plots[:MOST_PLOTS])
    cut = [f"The plots show {MOST_PLOTS} of {len(plots)}. The table has the rest."] * (len(plots) > MOST_PLOTS)
    caveats = dict.fromkeys(f"Where there are under 2.5 weeks, {row['caveat']}." for row in rows if row.get("caveat"))
    yield Notes([*cut, *caveats])
    reasons = list(_reasons(rows))
    yield Notes(reasons, f"{len(reasons)} reasons why figures are missing" if len(reasons) > 3 else "")
    columns = [
        *with_gain(analysis.view, analysis.columns.split(), rows),
        *(["time_blind"] if len(blind) > 1 else []),
        "reason",
    ]
    fields = [_field(column, results.confidence) for column in columns]
    folded = len(rows) > MOST_OPEN_ROWS or bool(plots and ("verdict" not in columns or len(rows) > 4))
    yield table(f"The figures, from {analysis.view}", rows, fields, folded)


def _reasons(rows: list[Row]) -> Iterator[str]:
    """Why each row that has no result or no interval has none, in the open rather than in a table's last column."""
    lacking = [row | {"lacks": lacks} for row in rows if row.get("reason") and (lacks := _lacks(row))]
    for (lacks, reason), alike in grouped(lacking, "lacks", "reason").items():
        yield f"No {lacks} for {', '.join(dict.fromkeys(map(_subject, alike)))}: {reason}."


def _subject(row: Row) -> str:
    name = next(row[column] for column in _NAMING if column in row)
    parts = [str(row[column]) for column in ("domain", "stage", "split", "number") if column in row]
    return f"{name} ({parts[0]})" if parts else name


def _lacks(row: Row) -> str | None:
    # The first of a series is its reference, and a variance is never tested.
    if 0 in (row.get("number"), row.get("round")) or row.get("term", "").endswith("_variance"):
        return None
    if all(row.get(column) is None for column in ("gain", "estimate", "shrunk_brier", "score", "improvement")):
        return "result"
    return "interval" if "low" in row and row["low"] is None else None


def _field(column: str, confidence: str) -> Field:
    if column == "interval":
        return interval(confidence)
    header = _HEADERS.get(column) or column.replace("_", " ").capitalize().replace("brier", "Brier")
    return header, lambda row: _cell(column, row.get(column))


def _cell(column: str, value: object) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case int() if column == "outcome":
            return "YES" if value else "NO"
        case int():
            return number(value, ",")
        case float() if column.endswith(("p_value", "p_holm")):
            return p_value(value)
        case float():
            return number(value, _STYLES.get(column, ".4f"))
        case str():
            return value.replace("_", " ") if column == "sort" else value
    return number(None)
