"""The papers' analyses as blocks: the page's sections, and the findings that follow an experiment in the terminal.

A change in Brier is shown as a gain, so that positive is better here as it is everywhere else. The views keep the
papers' sign: a `difference`, `estimate` or `change` is negative where the Brier score improves.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from forecast_assets.report.blocks import (
    NAME,
    Block,
    Field,
    Heading,
    Notes,
    PageSection,
    Plots,
    Verbatim,
    count,
    figure,
    interval,
    number,
    p_value,
    table,
)
from forecast_assets.report.papers.layouts import PAPERS, Analysis, PaperSection
from forecast_assets.report.results import Results
from forecast_assets.store.schema import Row
from forecast_assets.store.tables import all_tables
from forecast_assets.strategies.names import as_text, model_and_strategy, parse, spelled
from forecast_assets.utils.grouping import grouped

if TYPE_CHECKING:
    from forecast_assets.papers.experiments.experiment import Experiment

MOST_PLOTS = 12
MOST_OPEN_ROWS = 12
MOST_PRINTED_ROWS = 25
MEANING = "A gain is a fall in the Brier score, so positive is better. The views store it with the opposite sign."
# The column that holds a change in Brier, in the views where it is not called `difference`.
_CHANGES = {"conversation_rounds": "change"} | dict.fromkeys(
    (
        *("snapshot_model", "granularity_contrasts", "staleness_trend", "staleness_contrasts"),
        *("round_trend", "final_prompts", "prompt_versions"),
    ),
    "estimate",
)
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


def experiments(results: Results) -> list[PageSection]:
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


def _paper(results: Results, paper: PaperSection, status: dict[str, Row]) -> PageSection:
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


def _analysis(results: Results, analysis: Analysis) -> Iterator[Block]:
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
    cut = [f"The plots show {MOST_PLOTS} of {len(plots)}. The table has the rest."] if plots[MOST_PLOTS:] else []
    yield Notes([*cut, *_few_weeks(rows)])
    reasons = list(_reasons(rows))
    yield Notes(reasons, f"{len(reasons)} reasons why figures are missing" if len(reasons) > 3 else "")
    columns = with_gain(analysis.view, analysis.columns.split(), rows)
    columns += ["time_blind", "reason"] if len(blind) > 1 else ["reason"]
    fields = [_field(column, results.confidence) for column in columns]
    folded = len(rows) > MOST_OPEN_ROWS or bool(plots and ("verdict" not in columns or len(rows) > 4))
    yield table(f"The figures, from {analysis.view}", rows, fields, folded)


def _few_weeks(rows: Sequence[Row]) -> list[str]:
    return list(
        dict.fromkeys(f"Where there are under 2.5 weeks, {row['caveat']}." for row in rows if row.get("caveat"))
    )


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


def findings(experiment: "Experiment", forecasters: Sequence[str]) -> Iterator[Block]:
    """The rows of the analyses that concern one experiment, in tables that fit a terminal."""
    results, current = Results(experiment.home), experiment.home.store.current_forecasters()
    # One setup under two names is analysed once, under either.
    ran = {current[name]["version"] for name in forecasters if name in current}
    names = {name for name, row in current.items() if row["version"] in ran}
    models = {current[name]["model"] for name in names}
    short = {name: brief for name in names if (brief := _without_options(name, experiment)) != name}
    status = {row["analysis"]: row for row in results.rows("analyses")}
    printed = {analysis.view: analysis for paper in PAPERS for analysis in paper.analyses if analysis.printed}
    unprinted = []
    yield Heading(f"{MEANING} The names below leave out the options under {experiment.table}." if short else MEANING)
    for view in experiment.analyses:
        stored = results.rows(view) if status[view]["rows"] else []
        rows = [row for row in stored if _concerns(row, experiment, names, models)]
        if rows and view in printed:
            rows = [{column: _shortened(value, short) for column, value in row.items()} for row in rows]
            yield from _finding(results, printed[view], rows)
        elif rows:
            unprinted.append(view)
        elif experiment.preset or experiment.settings.analyses:
            yield Heading(f"{view}: no rows. {(status[view]['reason'] or '').partition(' Run `')[0]}")
    if unprinted:
        yield Heading(f"More is in {', '.join(unprinted)}: see `forecast report`, or query them with `forecast sql`.")


def _concerns(row: Row, experiment: "Experiment", names: set[str], models: set[str]) -> bool:
    if named := {row.get(column) for column in ("forecaster", "learner", "against")} - {None}:
        return named - {"market"} <= names
    if not (experiment.preset or experiment.settings.analyses):
        return False
    in_pipeline = not experiment.preset or row.get("pipeline") in (None, experiment.pipeline)
    return in_pipeline and ("model" not in row or row["model"] in models)


def _without_options(forecaster: str, experiment: "Experiment") -> str:
    model, strategy = model_and_strategy(forecaster)
    if model is None or not experiment.settings.options:
        return forecaster
    base, options = parse(strategy)
    common = {(key, as_text(value)) for key, value in experiment.settings.options.items()}
    return f"{model}/{spelled(base, dict(options.items() - common))}"


def _shortened(value: Any, short: dict[str, str]) -> Any:
    for name in short if isinstance(value, str) else ():
        value = value.replace(name, short[name])
    return value


def _finding(results: Results, analysis: Analysis, rows: list[Row]) -> Iterator[Block]:
    view = analysis.view
    shown = as_gains(view, rows[:MOST_PRINTED_ROWS])
    columns = with_gain(view, analysis.printed.split(), shown)
    yield Heading(f"{view}: {all_tables()[view].doc} {analysis.units}")
    if "reference" in (first := rows[0]):
        yield f"The intercept is: {first['reference']}. {first['n']:,} forecasts in {first['events']:,} events."
    if view == "search_effects":
        yield _costs(rows)
    # A verdict says itself why a figure is missing, and when the weeks are too few.
    unexplained = "verdict" not in columns
    columns += ["reason"] if unexplained else []
    yield table(view, shown, [_field(column, results.confidence) for column in columns])
    yield Notes(_few_weeks(shown) if unexplained else [])
    if len(rows) > len(shown):
        yield Verbatim(f'And {len(rows) - len(shown):,} more: forecast sql "SELECT * FROM {view}"')


def _costs(rows: list[Row]) -> Block:
    """Each side of the comparisons once."""
    sides = {
        (row[name], row["n"]): {"forecaster": row[name], "n": row["n"]}
        | {"brier": row[f"{prefix}brier"], "usd": row[f"{prefix}usd_per_1000"]}
        for row in rows
        for name, prefix in (("against", "against_"), ("forecaster", ""))
    }
    cost: Field = "Cost per 1,000 cases", lambda row: "no price" if row["usd"] is None else f"${row['usd']:,.2f}"
    fields = (NAME, count("Cases", "n"), figure("Brier", "brier"), cost)
    return table("Costs", list(sides.values())[:MOST_PRINTED_ROWS], fields)


def as_gains(view: str, rows: Sequence[Row]) -> list[Row]:
    """The rows with each change in Brier moved to `gain`, and with `low` and `high` as the gain's interval."""
    column = _CHANGES.get(view, "difference")
    return [_flipped(row, column) if _is_change(row, column) else row | {"gain": None} for row in rows]


def with_gain(view: str, columns: Sequence[str], rows: Sequence[Row]) -> list[str]:
    """The columns to show for rows from `as_gains`. The stored column stays only if some row still uses it."""
    column = _CHANGES.get(view, "difference")
    shown = ["gain", column] if any(row.get(column) is not None for row in rows) else ["gain"]
    return [name for listed in columns for name in (shown if listed == column else [listed])]


def _is_change(row: Row, column: str) -> bool:
    term = row.get("term") or ""
    other = term == "intercept" or term.endswith("_variance") or row.get("measure") == "probability"
    return row.get(column) is not None and not other


def _flipped(row: Row, column: str) -> Row:
    low, high = (None if row.get(end) is None else -row[end] for end in ("high", "low"))
    return row | {"gain": -row[column], column: None, "low": low, "high": high}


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
