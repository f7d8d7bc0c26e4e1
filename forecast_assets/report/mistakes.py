"""The largest errors, each with the forecaster's reasoning and the evidence that it was shown."""

import orjson
import pyarrow as pa

from forecast_assets.backtesting.trails import stored_trails
from forecast_assets.cases.loading import load_cases
from forecast_assets.evaluation.results import MARKET, Results, is_users
from forecast_assets.questions.case import Snapshot
from forecast_assets.report.blocks import MacroBlock, PageSection, grouped
from forecast_assets.report.trails import shown_trail
from forecast_assets.store.schema import Row
from forecast_assets.strategies.options import Options
from forecast_assets.utils.safe_text import web_address

MOST_ERRORS = 10
MOST_EACH = 3
MOST_CHARACTERS = 2000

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


def mistakes(results: Results) -> PageSection:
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
        | {"reasoning": _shortened(row["reasoning"]), "rules": _shortened(row["rules"])}
        | {"evidence": evidence.get((row["forecaster"], row["case_id"]), [])}
        | {"trail": shown_trail(trails.get(row["trail_id"], []))}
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
            {"captured_at": s.captured_at, "text": _shortened(s.text), "pages": pages.get(s.snapshot_id, [])}
            for s in snapshots
        ]
        for key, snapshots in shown.items()
    }


def _shortened(text: str | None) -> str:
    """The start and the end, where the conclusion is."""
    text, half = (text or "").strip(), MOST_CHARACTERS // 2
    if len(text) <= MOST_CHARACTERS + 100:
        return text
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"
