"""How much each forecaster searched and read, with one case's trail for each."""

from collections.abc import Iterator

from forecast_assets.backtesting.trails import stored_trails
from forecast_assets.report.blocks import Block, MacroBlock, PageSection, count, figure, table, text
from forecast_assets.report.results import Results
from forecast_assets.store.tables.forecasts import TOOL_CALLS

MOST_EXAMPLES = 3

_SEARCHERS = """
    WITH used AS (
        SELECT trail_id, count(*) FILTER (tool = 'search' AND NOT failed) AS searches,
            count(*) FILTER (tool = 'read' AND NOT failed) AS reads, count(*) FILTER (failed) AS bad
        FROM trails GROUP BY ALL
    )
    SELECT name, forecaster, version, count(*) AS cases, avg(coalesce(searches, 0)) AS mean_searches,
        avg(coalesce(reads, 0)) AS mean_reads, avg(coalesce(bad, 0)) AS mean_bad,
        avg((trail_id IS NULL)::INT) AS unaided,
        arg_max(case_id, (as_of, case_id)) FILTER (trail_id IS NOT NULL) AS example
    FROM {attempts}
    JOIN (SELECT case_id, forecaster, version, trail_id FROM forecast_versions) USING (case_id, forecaster, version)
    LEFT JOIN used USING (trail_id)
    WHERE status = 'ok' AND (matured OR $include_early)
    GROUP BY name, forecaster, version HAVING example IS NOT NULL OR bool_or(kind = 'agent')
    ORDER BY mean_searches + mean_reads DESC, name
"""
_EXAMPLE = """
    SELECT case_id, $name AS forecaster, f.probability, f.reasoning, f.trail_id, c.as_of, c.outcome, m.question
    FROM forecast_versions f JOIN case_outcomes c USING (case_id)
    JOIN market_wordings m ON m.market_id = c.market_id AND m.known_at = c.worded_at
    WHERE case_id = $example AND f.forecaster = $forecaster AND f.version = $version
"""


def searches(results: Results) -> Iterator[PageSection]:
    """The section, if any forecaster on the leaderboard has called a tool."""
    store = results.home.store
    if not store.files.of(TOOL_CALLS):
        return
    names = [row["forecaster"] for row in results.board if row["role"] != "baseline"]
    attempts, inputs = results.records("attempts", names)
    rows = store.rows(_SEARCHERS.format(attempts=attempts), {"include_early": results.include_early}, **inputs)
    if not rows:
        return
    fields = [
        text("Forecaster", "name"),
        count("Cases", "cases"),
        figure("Searches per case", "mean_searches", ".1f"),
        figure("Reads per case", "mean_reads", ".1f"),
        figure("Failed calls per case", "mean_bad", ".1f"),
        figure("Cases with no call", "unaided", ".0%"),
    ]
    chosen = [
        {key: row[key] for key in ("example", "name", "forecaster", "version")} for row in rows if row["example"]
    ][:MOST_EXAMPLES]
    examples = [example for about in chosen for example in store.rows(_EXAMPLE, about)]
    trails = stored_trails(store, (example["trail_id"] for example in examples))
    cards = [example | {"trail": trails.get(example["trail_id"], [])} for example in examples]
    reading = (
        "A search finds only documents that were captured by the case's date. Below the table, those that searched "
        "most each show their latest case. `forecast show CASE_ID` gives the trail of any other."
    )
    blocks: list[Block] = [reading, table("Tool calls", rows, fields), MacroBlock("trails", cards)]
    yield PageSection("trails", "What was searched and read", blocks)
