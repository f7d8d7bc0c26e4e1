"""Small archives of choice, numeric and date questions, written as an importer writes them."""

from forecast_assets.cases.building import case_id, refresh_cases
from forecast_assets.questions.answers import checked_answer
from forecast_assets.questions.case import Market
from forecast_assets.questions.columns import answer_columns, outcome_columns, question_columns
from forecast_assets.store.tables.cases import CASE_TIMES
from forecast_assets.store.tables.forecasts import FORECASTERS, FORECASTS
from forecast_assets.store.tables.markets import MARKETS, PRICES, RESOLUTION_CHECKS, RESOLUTIONS
from forecast_assets_tests.archives import day


def choice(name="c", options=("Red", "Green", "Blue"), **more):
    return Market(market_id=f"test:{name}", question="Which colour?", question_type="choice", options=options, **more)


def numeric(name="n", range_min=0, range_max=100, **more):
    more = {"question": "How many?", "question_type": "numeric"} | more
    return Market(market_id=f"test:{name}", range_min=range_min, range_max=range_max, **more)


def dated(name="d", **more):
    return numeric(name, day(0), day(100), question="When?", question_type="date", **more)


def add_typed(home, questions):
    """Each is (market, outcome) or (market, outcome, as_of). An outcome may be None, or the columns of a resolution."""
    rows = {table: [] for table in (MARKETS, PRICES, CASE_TIMES, RESOLUTIONS)}
    for market, outcome, *rest in questions:
        as_of = rest[0] if rest else day(0)
        about = {"market_id": market.market_id, "origin": "user", "known_at": as_of}
        worded = {"event_id": market.market_id, "source": "test", "question": market.question, "domain": "Other"}
        rows[MARKETS].append(about | worded | question_columns(market))
        rows[CASE_TIMES].append(about | {"as_of": as_of, "active": True})
        if market.crowd:
            rows[PRICES].append(about | {"quoted_at": as_of, "crowd": market.crowd, "answer_form": market.answer_form})
        if outcome is not None:
            settled = outcome if isinstance(outcome, dict) else outcome_columns(market, outcome)
            rows[RESOLUTIONS].append(about | settled | {"resolved_at": day(400), "known_at": day(400)})
    for table, found in rows.items():
        home.store.add(table, found)
    home.store.add(RESOLUTION_CHECKS, [{"origin": "user", "source": "test", "checked_at": day(400)}])
    refresh_cases(home)


def add_answers(home, forecaster, answers):
    """Each is (market, answer) or (market, answer, as_of)."""
    who = {"forecaster": forecaster, "version": "imported"}
    home.store.add(FORECASTERS, [who | {"kind": "imported", "verified": False, "time_blind": False}])
    rows = [
        who
        | {"case_id": case_id(market.market_id, rest[0] if rest else day(0)), "market_id": market.market_id}
        | {"status": "ok", **answer_columns(market, checked_answer(market, answer))}
        for market, answer, *rest in answers
    ]
    home.store.add(FORECASTS, rows)
