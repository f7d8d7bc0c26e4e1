"""An experiment's filters, as conditions on `cases`, and how many settled cases each one leaves."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.store.sql import literal
from forecast_assets.store.user_sql import explained, require_one_query
from forecast_assets.utils.clock import as_utc, zoneless


@dataclass(frozen=True)
class Filter:
    """`remedy` says how to loosen it, should it leave no case."""

    label: str
    sql: str
    remedy: str = ""


def joined(filters: Sequence[Filter]) -> str | None:
    return " AND ".join(f"({one.sql})" for one in filters) or None


def users_filter(home: Home, where: str, source: str) -> Filter:
    # On lines of its own, so that a comment at its end cannot swallow what follows.
    found = Filter(f"match {source}", f"\n{where}\n")
    sql = f"SELECT count(*) FROM cases WHERE {joined([found])}"
    with explained(f"{source} is not a condition on `cases`"):
        require_one_query(sql)
        home.store.value(sql)
    return found


def only_binary(home: Home) -> list[Filter]:
    """The presets' analyses read no other type, so answers to those would be paid for and not used."""
    has_others = home.store.value("SELECT 1 FROM built_cases WHERE question_type <> 'binary' LIMIT 1")
    return [Filter("are yes/no questions", "question_type = 'binary'")] if has_others else []


def asked_since(start: datetime) -> Filter:
    label = f"were asked on or after {start:%Y-%m-%d}, when every model may be tested"
    return Filter(label, f"as_of >= {_instant(start)}", "Leave out the newest model.")


def snapshot_papers(start: datetime, most_markets: int, table: str) -> list[Filter]:
    off = f"Set paper_filters = false under {table}."
    return [
        Filter("are of markets not published before then", f"coalesce(opened_at >= {_instant(start)}, true)", off),
        Filter(
            f"belong to an event of at most {most_markets} markets",
            f"event_markets <= {most_markets}",
            f"Raise max_event_markets under {table}.",
        ),
        Filter("have a price", "price IS NOT NULL", off),
    ]


def with_snapshots(pipeline: str, least: int, age: timedelta, table: str) -> Filter:
    sql = (
        f"case_id IN (SELECT case_id FROM {_shown(age)} WHERE s.pipeline = {literal(pipeline)} "
        f"GROUP BY case_id HAVING count(*) >= {least})"
    )
    remedy = f"Take more with `forecast snapshot`, or change `snapshots` or `pipeline` under {table}."
    return Filter(f"have {least} or more {pipeline} snapshots", sql, remedy)


def with_recent_documents(age: timedelta) -> Filter:
    """Which passages a search finds is known only once it is made, so this asks only for news of the time."""
    sql = f"""as_of IN (
        SELECT c.as_of FROM (SELECT DISTINCT as_of FROM built_cases) c
        ASOF JOIN (SELECT DISTINCT captured_at FROM corpus_captures) d ON d.captured_at <= c.as_of
        WHERE d.captured_at >= c.as_of - to_seconds({age.total_seconds()})
    )"""
    label = f"have documents that were captured in the {age / timedelta(days=1):g} days before"
    return Filter(label, sql, "Add some with `forecast import news`.")


def with_traders(home: Home, least: int, table: str) -> list[Filter]:
    """By the number at `as_of`. A market's final number would select by what happened later."""
    if not least or not home.store.value("SELECT 1 FROM cases WHERE traders IS NOT NULL LIMIT 1"):
        return []
    label = f"had {least} or more traders by then, or an unknown number"
    return [Filter(label, f"coalesce(traders >= {least}, true)", f"Lower min_traders under {table}.")]


def leave_any(home: Home, filters: Sequence[Filter]) -> bool:
    """Whether any settled case passes them all."""
    sql = f"""
        SELECT 1 FROM (SELECT case_id FROM cases WHERE {joined(filters)})
        WHERE case_id IN (SELECT case_id FROM all_outcomes WHERE excluded IS NULL) LIMIT 1
    """
    return bool(home.store.value(sql))


def with_documents(home: Home) -> Filter:
    first = home.store.value("SELECT min(captured_at) FROM corpus_captures")
    remedy = "Add some with `forecast import news`, `forecast import wikipedia` or `forecast import documents`."
    if first is None:
        raise ForecastError(f"There are no documents to search. {remedy}")
    return Filter(
        f"were asked after the first document was captured ({first:%Y-%m-%d})",
        f"as_of >= {_instant(as_utc(first))}",
        remedy,
    )


def first_of_each_market(earlier: Sequence[Filter]) -> Filter:
    first = f"SELECT arg_min(case_id, as_of) FROM cases WHERE {joined(earlier) or 'true'} GROUP BY market_id"
    return Filter("are the first such case of their market", f"case_id IN ({first})")


def coverage(home: Home, wanted: int) -> dict[str, float]:
    """Per pipeline, the share of its settled cases that have `wanted` snapshots. The most useful comes first."""
    rows = home.store.rows(
        f"""
        SELECT pipeline, avg((shown >= $wanted)::INT) AS share FROM (
            SELECT pipeline, count(*) AS shown FROM {_shown(home.settings.backtest.max_snapshot_age)}
            WHERE c.case_id IN (SELECT case_id FROM case_outcomes WHERE excluded IS NULL) GROUP BY pipeline, c.case_id
        )
        GROUP BY pipeline ORDER BY sum(least(shown, $wanted)) DESC, pipeline
        """,
        {"wanted": wanted},
    )
    return {row["pipeline"]: row["share"] for row in rows}


def counted(home: Home, filters: Sequence[Filter]) -> list[tuple[int, str]]:
    """The cases left after each filter. Refuses a sample with none, and names the filter that emptied it."""
    steps = [Filter("are settled, and were not decided when asked", "true"), *filters]
    # The filters see `cases` alone, as they will in the backtest, so that none can name an outcome.
    passes = ", ".join(f"({step.sql}) AS passes_{place}" for place, step in enumerate(steps))
    left = [" AND ".join(f"passes_{earlier}" for earlier in range(place + 1)) for place in range(len(steps))]
    counts = home.store.value(
        f"""
        SELECT [{", ".join(f"count(*) FILTER ({condition})" for condition in left)}]
        FROM (SELECT case_id, {passes} FROM cases)
        WHERE case_id IN (SELECT case_id FROM all_outcomes WHERE excluded IS NULL)
        """
    )
    if not counts[0]:
        raise ForecastError("There is no settled case to run an experiment on. Import some, or capture and resolve.")
    if 0 in counts:
        place = counts.index(0)
        step = steps[place]
        raise ForecastError(f"Of the {counts[place - 1]:,} cases left, none {step.label}. {step.remedy}".strip())
    return [(count, step.label) for count, step in zip(counts, steps, strict=True)]


def _shown(age: timedelta) -> str:
    since = f"c.as_of - to_seconds({age.total_seconds()})"
    return (
        f"built_cases c JOIN snapshot_texts s ON s.event_id = c.event_id AND s.captured_at BETWEEN {since} AND c.as_of"
    )


def _instant(moment: datetime) -> str:
    return f"TIMESTAMP '{zoneless(moment)}'"
