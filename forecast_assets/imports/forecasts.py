"""Users' forecasts. Nothing shows when they were really made, so they are marked as not verified."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import time
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from forecast_assets.backtesting.cases import CASE_ID_SQL
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.imports.change import Change, refuse_conflicts
from forecast_assets.imports.columns import Matcher, describes_a_question, listed
from forecast_assets.imports.forecastbench.forecast_set import ENTRANT_VERSION, IMPORTED_VERSION
from forecast_assets.imports.options import ImportOptions, counted
from forecast_assets.imports.readers.grid import Grid
from forecast_assets.imports.sheet import Sheet
from forecast_assets.imports.submissions import read_submission
from forecast_assets.store.store import Store
from forecast_assets.store.tables.forecasts import FORECASTERS, FORECASTS
from forecast_assets.strategies.baselines import BASELINES

# Each way of naming a case: by the file's own id, by market_id and by case_id, with and without its instant or day.
_MATCH = f"""
    WITH asked AS (SELECT market_id, as_of, {CASE_ID_SQL} AS case_id FROM case_times),
    named AS (
        SELECT market_id[len($1) + 1:] AS id, 1 AS choice, * FROM asked WHERE starts_with(market_id, $1)
        UNION ALL SELECT market_id, 2, * FROM asked
        UNION ALL SELECT case_id, 3, * FROM asked
    ),
    known AS (FROM named SEMI JOIN wanted USING (id) QUALIFY choice = min(choice) OVER (PARTITION BY id)),
    fitting AS (
        SELECT w.number, k.case_id, k.market_id, k.as_of, k.as_of = w.as_of AS exact
        FROM wanted w JOIN known k USING (id)
        WHERE w.as_of IS NULL OR k.as_of = w.as_of OR (w.only_a_day AND k.as_of::DATE = w.as_of::DATE)
        QUALIFY exact IS NOT DISTINCT FROM max(exact) OVER (PARTITION BY w.number)
    )
    SELECT number, count(case_id) AS cases, min(case_id) AS case_id, min(market_id) AS market_id,
        min(fitting.as_of) AS known_at
    FROM wanted LEFT JOIN fitting USING (number) GROUP BY number ORDER BY number
"""


def plan_forecasts(home: Home, grid: Grid, matcher: Matcher, options: ImportOptions) -> Change:
    store = home.store
    sheets = _per_forecaster(grid, matcher, options) if options.wide else [Sheet.matched(grid, matcher, options)]
    imported = store.query("SELECT forecaster FROM current_forecasters WHERE kind = 'imported'")[0].to_pylist()
    known = [name.removeprefix(options.prefix) for name in imported if name.startswith(options.prefix)]
    cases = _cases_of(store, sheets[0])
    rows = pa.concat_tables(_answers(store, sheet, cases, known) for sheet in sheets)
    if not rows["probability"].drop_null():
        raise ForecastError("none of its rows has a probability.")
    return _change(home, rows, sheets[0].notes)


def plan_forecast_set(home: Home, path: Path, options: ImportOptions) -> Change:
    """A ForecastBench forecast set. It may answer questions that were not imported, and those are counted."""
    return _change(home, *read_submission(home.store, path, options))


def _per_forecaster(grid: Grid, matcher: Matcher, options: ImportOptions) -> list[Sheet]:
    """A sheet with a column per forecaster, as one sheet for each."""
    shared = {name: place for name, place in matcher.match(grid.headers).items() if name in ("id", "as_of")}
    others = {place: name for place, name in enumerate(grid.headers) if name and place not in shared.values()}
    theirs = {place: name for place, name in others.items() if not describes_a_question(name)}
    theirs = {place: name for place, name in theirs.items() if _has_a_number(grid.columns[place])}
    if not theirs:
        raise ForecastError("--wide needs a column for each forecaster, and it has none.")
    if len({name.lower() for name in theirs.values()}) < len(theirs):
        raise ForecastError("two of its forecasters' columns have the same name.")
    notes = [f"Read {listed(list(theirs.values()), 30)} as forecasters."]
    if ignored := [name for place, name in others.items() if place not in theirs]:
        notes.append(f"Ignored {listed(ignored)}.")
    grid = replace(grid, notes=grid.notes + notes)
    return [
        Sheet(grid, shared | {"probability": place}, options.model_copy(update={"forecaster": name}))
        for place, name in theirs.items()
    ]


def _has_a_number(column: pa.ChunkedArray) -> bool:
    return bool(pc.any(pc.match_substring_regex(column, r"^[\s\d.,%eE+-]*\d[\s%]*$")).as_py())


def _answers(store: Store, sheet: Sheet, cases: pa.Table, known: list[str]) -> pa.Table:
    # Refuses a row that only one column of a wide sheet fills, so that every column's rows line up with the cases.
    sheet.identifier("id", required=True)
    if name := sheet.options.forecaster:
        names = pa.repeat(pa.scalar(" ".join(name.split()), pa.large_string()), len(sheet))
    else:
        names = sheet.label("forecaster", required=True, known=known)
    rows = pa.table(
        {
            "place": sheet.places,
            **{column: cases[column] for column in ("case_id", "market_id", "known_at")},
            "forecaster": pc.utf8_replace_slice(names, 0, 0, sheet.options.prefix),
            "probability": sheet.probability("probability"),
            "reasoning": sheet.text("reasoning"),
        }
    )
    advice = "A forecaster gives one probability for a question at one as_of."
    refuse_conflicts(store, sheet, rows, ("case_id", "forecaster"), ("probability",), advice)
    return rows.drop_columns("place")


def _cases_of(store: Store, sheet: Sheet) -> pa.Table:
    """The case that each row answers."""
    as_of, only_a_day = sheet.instants("as_of", time.min)
    rows = pa.table({"id": sheet.identifier("id", required=True), "as_of": as_of, "only_a_day": only_a_day})
    wanted = store.query("SELECT *, row_number() OVER () - 1 AS number FROM (SELECT DISTINCT * FROM rows)", rows=rows)
    numbers = store.query(
        """
        SELECT number FROM rows r JOIN wanted w
            ON w.id = r.id AND w.as_of IS NOT DISTINCT FROM r.as_of AND w.only_a_day = r.only_a_day
        ORDER BY place
        """,
        rows=rows.append_column("place", sheet.places),
        wanted=wanted,
    )["number"]
    cases = store.query(_MATCH, [f"{sheet.options.source}:"], wanted=wanted).take(numbers)
    unmatched = pc.not_equal(cases["cases"], 1)
    if count := pc.sum(unmatched).as_py():
        place = pc.index(unmatched, True).as_py()
        name, problem = _why_unmatched(store, sheet, rows["id"][place].as_py(), cases["cases"][place].as_py())
        raise sheet.fault(name, place, problem, count)
    return cases


def _why_unmatched(store: Store, sheet: Sheet, given: str, matches: int) -> tuple[str, str]:
    source = sheet.options.source
    sql = f"SELECT as_of FROM case_times WHERE $1 IN (market_id, {CASE_ID_SQL}) OR market_id = $2 ORDER BY 1"
    if times := store.query(sql, [given, f"{source}:{given}"])[0].to_pylist():
        shown = listed([moment.isoformat(" ").removesuffix(" 00:00:00") for moment in times], 4)
        if matches:
            return "id", f"is asked at several times ({shown}). Say which in an as_of column"
        return "as_of", f"is not an as_of of that question, which has {shown}. To ignore this column, add --map as_of="
    similar = store.value(
        """
        SELECT market_id FROM case_times WHERE ltrim(lower(market_id[instr(market_id, ':') + 1:]), '0') = ?
        ORDER BY NOT starts_with(market_id, ?), market_id
        """,
        [given.lower().removesuffix(".0").lstrip("0"), f"{source}:"],
    )
    if not similar:
        return "id", f"is an unknown id in the source `{source}`. Import its question first"
    other, _, native = similar.partition(":")
    if other != source:
        return "id", f"is an unknown id in the source `{source}`. Did you mean --source {other}?"
    return "id", f"is an unknown id. Did you mean {native!r}? Case and leading zeros count"


def _change(home: Home, rows: pa.Table, notes: list[str]) -> Change:
    # An empty probability is no forecast. It is stored only to take back one that an earlier file gave.
    found = home.store.query(
        """
        WITH given AS (
            SELECT case_id, market_id, known_at, forecaster,
                max(probability) AS probability, max(reasoning) AS reasoning
            FROM rows GROUP BY ALL
        ),
        earlier AS (SELECT case_id, forecaster FROM forecast_versions WHERE version = $1 AND $2)
        SELECT *, $1 AS version, 'ok' AS status, NULL::VARCHAR AS error_kind FROM given WHERE probability IS NOT NULL
        UNION ALL
        SELECT *, $1, 'skipped', 'not_answered' FROM given SEMI JOIN earlier USING (case_id, forecaster)
        WHERE probability IS NULL
        """,
        [IMPORTED_VERSION, bool(rows["probability"].null_count)],
        rows=rows,
    )
    names = sorted(found["forecaster"].unique().to_pylist())
    _refuse_taken_names(home, names)
    if empty := rows["probability"].null_count:
        notes.append(f"No probability, so counted as not answered: {counted(empty, 'forecast')}.")
    answered = found.num_rows - found["probability"].null_count
    if repeated := rows.num_rows - empty - answered:
        notes.append(f"Repeated, and counted once: {counted(repeated, 'forecast')}.")
    about = {"version": IMPORTED_VERSION, "kind": "imported", "verified": False, "time_blind": False}
    return Change(
        f"{counted(answered, 'forecast')} by {counted(len(names), 'forecaster')}, not verified for leaks",
        {FORECASTERS: [about | {"forecaster": name} for name in names], FORECASTS: found},
        notes,
    )


def _refuse_taken_names(home: Home, names: Iterable[str]) -> None:
    others = "SELECT forecaster FROM current_forecasters WHERE kind <> 'imported' OR version = ?"
    taken = {*BASELINES, *home.store.query(others, [ENTRANT_VERSION])[0].to_pylist()}
    for name in names:
        if name in taken or ("/" in name and name.partition("/")[0] in home.settings.models):
            raise ForecastError(
                f"the forecaster {name!r} has the name of a baseline, a ForecastBench entrant or a model that is run "
                "here. Rename it, or add --prefix my- to put that before every name."
            )
