"""A section for multiple-choice questions, and one for numbers and dates: ranks, calibration and drawn forecasts."""

from collections.abc import Iterator

import pyarrow as pa

from forecast_assets.cases.loading import load_cases
from forecast_assets.evaluation.results import MARKET, is_users
from forecast_assets.evaluation.typed.results import TypedResults, typed_legend
from forecast_assets.questions.case import Case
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
    grouped,
    interval,
    table,
    text,
)
from forecast_assets.report.case_words import outcome_text
from forecast_assets.report.caveats import provenance, typed_caveats
from forecast_assets.report.funnel import funnel
from forecast_assets.report.plots.canvas import Plot
from forecast_assets.report.plots.charts import reliability_plot
from forecast_assets.report.plots.distributions import options_plot, pit_plot, range_plot
from forecast_assets.report.standings import NAME, group_blocks
from forecast_assets.store.schema import Row
from forecast_assets.store.views.typed_scores import CHOICE_BRIER, CRPS
from forecast_assets.utils.phrases import counted

MOST_PANELS, MOST_DRAWN = 6, 2

# Per forecaster, its median case and its worst.
_EXAMPLES = """
    WITH scored AS (
        SELECT name, case_id, {loss} AS loss FROM {attempts}
        WHERE status = 'ok' AND (matured OR $include_early) AND question_type {which}
    ),
    picked AS (
        SELECT *, row_number() OVER (PARTITION BY name ORDER BY loss, case_id) AS place,
            count(*) OVER (PARTITION BY name) AS n
        FROM scored QUALIFY place IN (n, (n + 1) // 2)
    )
    SELECT name, case_id, loss, place = n AS worst, event_id, as_of, probabilities, cdf, outcome_option, outcome_value,
        position
    FROM picked JOIN {attempts} USING (name, case_id) ORDER BY list_position($names, name), place
"""


def typed_section(results: TypedResults) -> PageSection:
    blocks: list[Block] = [typed_legend([results])]
    for group in results.main_groups:
        # The first group's heading would repeat the section's.
        blocks += list(group_blocks(results, group))[results.title(group) == results.name :]
    shown = [row["forecaster"] for row in results.featured()]
    blocks.append(
        table("Other scores, over all of a forecaster's cases", results.scored, _fields(results), folded=True)
    )
    blocks.append(Notes([*provenance(results.board), *typed_caveats(results, shown)]))
    if results.scored:
        blocks += [*_calibration(results), *_examples(results)]
    blocks += [Heading("Where these cases go"), *funnel(results, []).blocks]
    return PageSection(results.question_type, results.name, blocks)


def _fields(results: TypedResults) -> Iterator[Field]:
    yield from (NAME, count("Cases", "n"), count("Failed", "failed"), figure(results.loss, "brier"))
    yield figure("Baseline score", "baseline_score", "+z.1f")
    if results.question_type == "choice":
        yield from (figure("Log score", "log_score"), figure("ECE", "ece"))
    else:
        yield from (figure("In its 80% interval", "coverage", ".0%"), interval(results.confidence, "coverage_", ".0%"))
        yield text("Its intervals are", "coverage_verdict")
    yield "Cost", lambda row: dollars(row["cost_usd"])


def _featured(results: TypedResults) -> list[Row]:
    """The user's own first, and no baseline but the crowd."""
    rows = [
        row for row in results.featured() if row["n"] and (row["role"] != "baseline" or row["forecaster"] == MARKET)
    ]
    return sorted(rows, key=lambda row: (not is_users(row), row["role"] == "baseline"))


def _calibration(results: TypedResults) -> Iterator[Block]:
    choice, rows = results.question_type == "choice", _featured(results)[:MOST_PANELS]
    bins = grouped(results.featured_rows("choice_reliability" if choice else "pit_histogram", "bin"), "forecaster")
    plots = []
    for row in rows:
        name, cases = row["forecaster"], counted(row["n"], "case")
        if choice:
            plots.append(reliability_plot(name, bins[name], f"{cases}. ECE {row['ece']:.3f}.", "Share that came true"))
        else:
            verdict = "" if row["coverage_verdict"] == "undecided" else f": {row['coverage_verdict']}"
            plots.append(pit_plot(name, bins[name], f"{cases}, {row['coverage']:.0%} in its 80% interval{verdict}."))
    if plots:
        yield Heading("Calibration")
        yield (
            "Every option counts as a forecast. A calibrated forecaster lies on the dashed line."
            if choice
            else "Where each outcome fell in the forecast's distribution (the PIT). A calibrated forecaster's bars are "
            "level. Tall bars at both ends mean that its intervals are too narrow, and a slope that it is biased."
        )
        yield Plots(plots)


def _examples(results: TypedResults) -> Iterator[Block]:
    choice, names = results.question_type == "choice", [row["forecaster"] for row in _featured(results)[:MOST_DRAWN]]
    if not names:
        return
    attempts, inputs = results.records("typed_attempts", names)
    sql = _EXAMPLES.format(
        attempts=attempts, loss=CHOICE_BRIER if choice else CRPS, which=f"{'=' if choice else '<>'} 'choice'"
    )
    rows = results.home.store.rows(sql, {"include_early": results.include_early, "names": names}, **inputs)
    cases = {case.case_id: case for case in load_cases(results.home, pa.Table.from_pylist(rows))}
    yield Heading("Forecasts against their outcomes")
    yield (
        "A typical forecast, the one with the median score, and the worst. "
        + (
            "Bars are the forecast, and ticks the crowd."
            if choice
            else "Bars are the forecast's chance of each fortieth "
            "of the range, and the line is the crowd's. A dark bar at either end is the chance of passing that bound."
        )
        + " `forecast show CASE_ID` gives the prompts and replies."
    )
    yield Plots([_drawn(results, row, cases[row["case_id"]]) for row in rows])


def _drawn(results: TypedResults, row: Row, case: Case) -> Plot:
    title = f"{row['name']}: {'worst' if row['worst'] else 'typical'}"
    question = case.question if len(case.question) <= 200 else f"{case.question[:200]}…"
    caption = f"{question} Outcome: {outcome_text(case.market, row)}. {results.loss} {row['loss']:.3f}. {case.case_id}"
    if results.question_type == "choice":
        return options_plot(title, case.market, row["probabilities"], row["outcome_option"], caption)
    return range_plot(title, case.market, row["cdf"], row["position"], caption)
