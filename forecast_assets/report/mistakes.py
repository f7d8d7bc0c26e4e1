"""Single forecasts that are worth reading: the largest errors on yes/no questions, and drawn distributions."""

import orjson
import pyarrow as pa

from forecast_assets.backtesting.trails import stored_trails
from forecast_assets.cases.loading import load_cases
from forecast_assets.questions.case import Case, Snapshot
from forecast_assets.report.blocks import (
    MacroBlock,
    PageSection,
    Plots,
    grouped,
)
from forecast_assets.report.case_text import cut_short, outcome_text
from forecast_assets.report.plots.canvas import Plot
from forecast_assets.report.plots.distributions import options_plot, range_plot
from forecast_assets.report.results import Results, is_users
from forecast_assets.store.schema import Row
from forecast_assets.store.tables.results import MARKET
from forecast_assets.strategies.options import Options
from forecast_assets.utils.safe_text import web_address

MOST_ERRORS = 10
MOST_EACH = 3
MOST_CHARACTERS = 2000
MOST_DRAWN = 2

# A bounded heap per forecaster, in place of a sort of every score. The spare ones stand in for repeated events.
_WORST = """
    WITH worst AS (
        SELECT name, forecaster, version,
            max({{'brier': brier, 'case_id': case_id, 'event_id': event_id}}, 50) AS answers
        FROM {attempts} WHERE (matured OR $include_early) AND brier > 0.25 GROUP BY ALL
    )
    FROM (SELECT * EXCLUDE (answers), unnest(answers, recursive := true) FROM worst) ORDER BY brier DESC, case_id, name
"""
_DETAILS = """
    SELECT chosen.name AS forecaster, case_id, f.probability, f.reasoning, f.trail_id, who.options,
        coalesce(f.input_hash = c.input_hash AND len(f.call_ids) > 0, false) AS unaided,
        c.event_id, c.as_of, c.source, c.domain, c.price, c.price_age_days, c.outcome, m.question, m.rules, m.url
    FROM chosen
    JOIN forecast_versions f USING (forecaster, version, case_id)
    JOIN forecasters who USING (forecaster, version)
    JOIN case_outcomes c USING (case_id)
    JOIN market_wordings m ON m.market_id = c.market_id AND m.known_at = c.worded_at
    ORDER BY chosen.brier DESC, case_id, chosen.name
"""
_PAGES = """
    SELECT DISTINCT snapshot_id, url, title FROM snapshot_sources
    WHERE kept AND snapshot_id IN (SELECT unnest(?::VARCHAR[])) ORDER BY ALL
"""
# Per forecaster, its median case and its worst.
_EXAMPLES = """
    WITH picked AS (
        SELECT name, case_id, row_number() OVER (PARTITION BY name ORDER BY loss, case_id) AS place,
            count(*) OVER (PARTITION BY name) AS n
        FROM {attempts} WHERE status = 'ok' AND (matured OR $include_early) AND (question_type = 'choice') = $choice
            AND question_type <> 'binary'
        QUALIFY place IN (n, (n + 1) // 2)
    )
    SELECT name, case_id, loss, place = n AS worst, event_id, as_of, probabilities, cdf, outcome_option, outcome_value,
        position
    FROM picked JOIN {attempts} USING (name, case_id) ORDER BY list_position($names, name), place
"""


def mistakes(results: Results) -> PageSection:
    """The largest errors on yes/no questions, each with its reasoning and the evidence that was shown."""
    shown = [row for row in results.featured() if row["n"] and row["role"] != "baseline"]
    names = [row["forecaster"] for row in list(filter(is_users, shown)) or shown] or [MARKET]
    chosen = _worst(results, names)
    if not chosen:
        reason = "No model, import or market price has been on the wrong side of 50% in a scored case."
        return PageSection("errors", "Largest errors", [reason])
    rows = results.home.store.rows(_DETAILS, chosen=pa.Table.from_pylist(chosen))
    evidence = _evidence(results, rows)
    trails = stored_trails(results.home.store, (row["trail_id"] for row in rows))
    cards = [
        row
        | {"url": web_address(row["url"])}
        | {"reasoning": _both_ends(row["reasoning"]), "rules": _both_ends(row["rules"])}
        | {"evidence": evidence.get((row["forecaster"], row["case_id"]), [])}
        | {"trail": trails.get(row["trail_id"], [])}
        for row in rows
    ]
    share = f" and at most {_each(names)} to a forecaster" if len(names) > 1 else ""
    reading = (
        f"The scored forecasts that were furthest from the outcome, one to an event{share}. "
        "They were picked with hindsight, and a good forecaster is sometimes confidently wrong. "
        "`forecast show CASE_ID` gives the full prompts and replies."
    )
    return PageSection("errors", "Largest errors", [reading, MacroBlock("errors", cards)])


def _each(names: list[str]) -> int:
    return max(MOST_EACH, MOST_ERRORS // len(names))


def _worst(results: Results, names: list[str]) -> list[Row]:
    chosen: dict[str, Row] = {}
    attempts, inputs = results.records("attempts", [name for name in names if name in results.by_name])
    for row in results.home.store.rows(
        _WORST.format(attempts=attempts), {"include_early": results.include_early}, **inputs
    ):
        if sum(other["name"] == row["name"] for other in chosen.values()) < _each(names):
            chosen.setdefault(row["event_id"], row)
    return list(chosen.values())[:MOST_ERRORS]


def _evidence(results: Results, rows: list[Row]) -> dict[tuple[str, str], list[Row]]:
    """Loaded as for the backtest, so these are the very snapshots that the forecaster was given."""
    shown: dict[tuple[str, str], tuple[Snapshot, ...]] = {}
    for (name, stored), own in grouped(rows, "forecaster", "options").items():
        options = Options().model_dump() | orjson.loads(stored or "{}")
        if options["context"] != "none":
            cases = load_cases(results.home, pa.Table.from_pylist(own), options["context"], options["snapshots"])
            shown |= {(name, case.case_id): case.snapshots for case in cases}
    ids = [snapshot.snapshot_id for snapshots in shown.values() for snapshot in snapshots]
    found = results.home.store.rows(_PAGES, [ids]) if ids else []
    pages = grouped((page for page in found if web_address(page["url"])), "snapshot_id")
    return {
        key: [
            {"captured_at": s.captured_at, "text": _both_ends(s.text), "pages": pages.get(s.snapshot_id, [])}
            for s in snapshots
        ]
        for key, snapshots in shown.items()
    }


def _both_ends(whole: str | None) -> str:
    """The start and the end, where the conclusion is."""
    whole, half = (whole or "").strip(), MOST_CHARACTERS // 2
    if len(whole) <= MOST_CHARACTERS + 100:
        return whole
    return f"{whole[:half]}\n[{len(whole) - 2 * half:,} characters left out]\n{whole[-half:]}"


def drawn_forecasts(results: Results) -> PageSection:
    """Typical and worst forecasts on choice or numeric questions, of the user's own forecasters first."""
    scored = (row for row in results.featured() if row["n"])
    shown = [row for row in scored if row["role"] != "baseline" or row["forecaster"] == MARKET]
    shown.sort(key=lambda row: (not is_users(row), row["role"] == "baseline"))
    if not (names := [row["forecaster"] for row in shown[:MOST_DRAWN]]):
        return PageSection("examples", "", [])
    choice = results.question_type == "choice"
    attempts, inputs = results.records("all_attempts", names)
    about = {"include_early": results.include_early, "names": names, "choice": choice}
    rows = results.home.store.rows(_EXAMPLES.format(attempts=attempts), about, **inputs)
    cases = {case.case_id: case for case in load_cases(results.home, pa.Table.from_pylist(rows))}
    key = (
        "Bars are the forecast, and ticks the crowd."
        if choice
        else "Bars are the forecast's chance of each fortieth of the range, and the line is the crowd's. A dark bar at "
        "either end is the chance of passing that bound."
    )
    reading = (
        f"A typical forecast, the one with the median score, and the worst. {key} "
        "`forecast show CASE_ID` gives the prompts and replies."
    )
    plots = Plots([_drawn(results, row, cases[row["case_id"]]) for row in rows])
    return PageSection("examples", "Forecasts against their outcomes", [reading, plots])


def _drawn(results: Results, row: Row, case: Case) -> Plot:
    title = f"{row['name']}: {'worst' if row['worst'] else 'typical'}"
    outcome, loss = outcome_text(case.market, row), f"{results.words.loss} {row['loss']:.3f}"
    caption = f"{cut_short(case.question, 200)} Outcome: {outcome}. {loss}. {case.case_id}"
    if results.question_type == "choice":
        return options_plot(title, case.market, row["probabilities"], row["outcome_option"], caption)
    return range_plot(title, case.market, row["cdf"], row["position"], caption)
