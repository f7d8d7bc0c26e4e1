"""What `forecast import history` says: the exchanges' terms, what a run would cost, and what it has rebuilt."""

import shlex
from collections.abc import Iterator, Sequence
from datetime import date

from forecast_assets.home import Home
from forecast_assets.imports.history.drawing import REASONS
from forecast_assets.imports.history.rebuild import Rebuilt
from forecast_assets.imports.history.weeks import WEEK, unfinished_days
from forecast_assets.markets.sources import open_source
from forecast_assets.report.blocks import Block, Notes, Verbatim, count, table, text
from forecast_assets.report.power import effect_of_history
from forecast_assets.store.schema import Row
from forecast_assets.utils.phrases import counted

# How many markets are priced for each event that is drawn: a guess, for events of a few markets with half of them live.
_MARKETS_PER_EVENT = 4
_CLOSE_PRICES = 0.02
_THESE_WEEKS = "source = $source AND as_of BETWEEN $first AND $last"
_TOTALS = f"""
    SELECT count(*) FILTER (complete) AS weeks, count(*) FILTER (complete AND events_drawn < events_per_week) AS short,
        coalesce(max(unreadable), 0) AS unreadable,
        coalesce(sum(COLUMNS(['markets_reached', 'already_asked', 'cases', 'matured', 'pending'])), 0)::BIGINT
    FROM history_weeks WHERE {_THESE_WEEKS}
"""
_EVENTS = f"SELECT count(DISTINCT event_id) FROM built_cases WHERE origin = 'history' AND {_THESE_WEEKS}"
_LEFT_OUT = f"""
    SELECT left_out, count(*) AS n, min(market_id) AS example FROM history_draws
    WHERE left_out IS NOT NULL AND {_THESE_WEEKS} GROUP BY ALL ORDER BY n DESC, left_out
"""
_LEFT_OUT_FIELDS = count("Markets", "n"), text("Why", "why"), text("Such as", "example")
_AGREEMENT = f"""
    SELECT count(*) AS n, avg((round(abs(rebuilt_price - captured_price), 9) <= {_CLOSE_PRICES})::INT) AS price,
        avg(same_wording::INT) AS wording, avg(same_close::INT) AS close
    FROM history_agreement WHERE {_THESE_WEEKS}
"""


def terms_of(home: Home, sources: Sequence[str]) -> Iterator[str]:
    for name in sources:
        with open_source(home, name) as source:
            yield source.history.terms


def planned_weeks(home: Home, sources: Sequence[str], days: Sequence[date], events_per_week: int) -> list[Block]:
    blocks: list[Block] = []
    for name in sources:
        missing = unfinished_days(home.store, name, days, events_per_week)
        weeks = f"{name}: {counted(len(days), 'week')}, {_span(days)}, of up to {counted(events_per_week, 'event')}."
        if len(missing) < len(days):
            weeks += f" Already complete: {len(days) - len(missing):,}."
        cost = _cost(home, name, len(missing), events_per_week) if missing else "There is nothing more to draw."
        blocks.append(f"{weeks} {cost}")
    return [*blocks, effect_of_history(home, sources, days, events_per_week), "Nothing was asked for or stored."]


def rebuilt_weeks(home: Home, done: Sequence[Rebuilt], days: Sequence[date]) -> list[Block]:
    blocks: list[Block] = []
    cases = 0
    for own in done:
        about = {"source": own.source, "first": days[0], "last": days[-1]}
        totals = home.store.rows(_TOTALS, about)[0]
        cases += totals["cases"]
        blocks.append(_headline(own, days, totals, home.store.value(_EVENTS, about)))
        if left_out := _left_out(home, about, totals):
            dropped, reached = totals["markets_reached"] - totals["cases"], counted(totals["markets_reached"], "market")
            blocks.append(f"No case for {dropped:,} of the {reached} that the draws reached (view history_draws):")
            blocks.append(table("Markets with no case", left_out, _LEFT_OUT_FIELDS))
        if notes := [*_shortfalls(totals), *_agreement(home, about)]:
            blocks.append(Notes(notes))
    if not cases or any(own.failures for own in done):
        return blocks
    news = shlex.join(["forecast", "import", "news", "--since", str(days[0] - 2 * WEEK), "--dry-run"])
    return [
        *blocks,
        "The wording is today's, less what is dated later. The view history_weeks has each week. Next, add news for "
        "forecasters to search, and backtest:",
        Verbatim(f"{news}\nforecast backtest --model NAME --dry-run"),
    ]


def _headline(own: Rebuilt, days: Sequence[date], totals: Row, events: int) -> str:
    weeks = counted(len(days), "week")
    if totals["weeks"] < len(days):
        weeks = f"{totals['weeks']:,} complete of {weeks}"
    line = f"{own.source}: {counted(totals['cases'], 'case')} in {counted(events, 'event')} ({weeks}, {_span(days)})."
    if not totals["cases"]:
        return line
    ready, pending = totals["matured"], totals["pending"]
    line += f" New: {own.new_cases:,}. Ready to be ranked: {ready:,}. Waiting to settle or close: {pending:,}."
    return f"{line} Void or excluded: {rest:,}." if (rest := totals["cases"] - ready - pending) else line


def _left_out(home: Home, about: Row, totals: Row) -> list[Row]:
    rows = [row | {"why": REASONS[row["left_out"]]} for row in home.store.rows(_LEFT_OUT, about)]
    asked = {"n": totals["already_asked"], "why": "its event has a captured or imported case that week", "example": ""}
    return [*rows, asked] if asked["n"] else rows


def _shortfalls(totals: Row) -> Iterator[str]:
    if totals["unreadable"]:
        yield f"{counted(totals['unreadable'], 'record')} of the list could not be read: see the view rejects."
    if totals["short"]:
        yield f"In {counted(totals['short'], 'week')} the draw ran out of events, so asking for more adds none."


def _agreement(home: Home, about: Row) -> Iterator[str]:
    if (row := home.store.rows(_AGREEMENT, about)[0])["n"]:
        parts = {"price": f"price (within {_CLOSE_PRICES})", "wording": "wording", "close": "close"}
        shares = ", ".join(f"{words} {row[name]:.0%}" for name, words in parts.items() if row[name] is not None)
        yield f"Agreement with capture on {counted(row['n'], 'market')}: {shares}. See the view history_agreement."


def _cost(home: Home, name: str, weeks: int, events_per_week: int) -> str:
    with open_source(home, name) as source:
        per_week = events_per_week * _MARKETS_PER_EVENT * source.history.requests_per_market
        requests = int(float(f"{source.history.list_requests(weeks) + weeks * per_week:.2g}"))
    if not (rate := home.settings.sources.named(name).requests_per_second):
        return f"That is roughly {requests:,} requests."
    minutes = max(1, round(requests / rate / 60))
    time = counted(minutes, "minute") if minutes < 120 else counted(round(minutes / 60), "hour")
    return f"That is roughly {requests:,} requests: {time} at its limit of {rate:g} a second."


def _span(days: Sequence[date]) -> str:
    return f"{days[0]} to {days[-1]}" if len(days) > 1 else str(days[0])
