import numpy as np
import pytest

from forecast_assets.cases.building import refresh_cases
from forecast_assets.cases.loading import load_cases
from forecast_assets.home import Home
from forecast_assets.questions.case import Forecast
from forecast_assets.questions.distributions import GRID
from forecast_assets.settings import Settings
from forecast_assets.store.tables.cases import CASE_TIMES
from forecast_assets.store.tables.markets import EVENTS, MARKETS, PRICES, RESOLUTIONS
from forecast_assets_tests.archives import add_questions, day, question
from forecast_assets_tests.typed_archives import add_answers, add_typed, choice, dated, numeric

CLOSED = {"open_lower": False, "open_upper": False}


def cases_of(home):
    return {case.market_id: case for case in load_cases(home, home.store.query("FROM cases"))}


def test_the_views_give_the_check_values(home):
    square = numeric(range_max=1, **CLOSED)
    add_questions(home, [question("yes-no", outcome=1)])
    add_typed(home, [(choice(), "Green"), (square, 0.7525)])
    add_answers(home, "a", [(choice(), [0.5, 0.3, 0.2]), (square, Forecast(cdf=GRID**2))])

    (found,) = home.store.rows("SELECT brier, log_score, baseline_score FROM choice_scores")
    assert list(found.values()) == pytest.approx([0.39, 1.2040, -9.590], abs=5e-4)
    (found,) = home.store.rows("SELECT crps, pit, baseline_score FROM numeric_scores")
    assert (round(found["crps"], 6), round(found["pit"], 5)) == (0.064579, 0.56626)
    assert round(found["baseline_score"], 3) == 20.440
    assert home.store.rows("SELECT reason FROM exclusions") == [{"reason": "not_answered"}]
    assert not home.store.rows("FROM scores")
    assert {row["question_type"] for row in home.store.rows("FROM cases")} == {"binary", "choice", "numeric"}


def test_a_case_is_loaded_as_it_was_stored(home):
    markets = [choice(crowd=(0.2, 0.3, 0.5)), numeric(range_min=1, zero_point=0, unit="km", open_lower=False), dated()]
    add_typed(home, [(market, None) for market in markets])
    for market in markets:
        loaded = cases_of(home)[market.market_id].market
        assert (loaded.answer_form, loaded.crowd, loaded.unit) == (market.answer_form, market.crowd, market.unit)
    assert cases_of(home)["test:d"].range_max == day(100)


def test_an_imported_answer_is_not_scored_against_corrected_options(home):
    add_typed(home, [(choice(), "Green")])
    add_answers(home, "a", [(choice(), [0.5, 0.3, 0.2])])
    add_typed(home, [(choice(options=("Green", "Red", "Blue")), "Green")])
    assert not home.store.rows("FROM choice_scores")
    assert home.store.rows("SELECT reason FROM exclusions") == [{"reason": "stale"}]


def add_event(home, name, prices, source="kalshi", as_of=None):
    about = {"origin": "capture", "known_at": as_of or day(0)}
    event = about | {"event_id": f"{source}:{name}", "source": source, "domain": "Other"}
    ids = {label: f"{source}:{name}-{label}" for label in prices}
    home.store.add(EVENTS, [event | {"title": "Who wins?", "kind": "mutually_exclusive"}])
    worded = [
        {"market_id": ids[x], "question": f"Who wins? — {x}", "rules": f"If {x} wins.\n\nSee the list."} for x in ids
    ]
    home.store.add(MARKETS, [event | row for row in worded])
    home.store.add(
        PRICES, [about | {"market_id": ids[x], "quoted_at": about["known_at"], "price": prices[x]} for x in ids]
    )
    home.store.add(CASE_TIMES, [about | {"market_id": ids[x], "as_of": about["known_at"], "active": True} for x in ids])
    refresh_cases(home)


def settle(home, prefix, **statuses):
    about = {"resolved_at": day(9), "origin": "capture"}
    home.store.add(RESOLUTIONS, [about | {"market_id": f"{prefix}-{x}", "status": s} for x, s in statuses.items()])


def test_an_exclusive_event_is_a_choice_among_the_options_of_its_day(home):
    add_event(home, "race", {"Ann": 0.5, "Bo": 0.3})
    first = cases_of(home)["kalshi:race:choice"]
    assert (first.question, first.options) == ("Who wins?", ("Ann", "Bo", "None of these"))
    assert first.market.crowd == pytest.approx((0.5, 0.3, 0.2))
    assert first.rules == "If Ann wins.\n\nSee the list.\n\nIf Bo wins."
    assert len(cases_of(home)["kalshi:race-Ann"].markets) == 2
    assert home.store.value("SELECT answer_form FROM cases WHERE question_type = 'choice'") == first.market.answer_form

    add_event(home, "race", {"Ann": 0.2, "Bo": 0.2, "Cy": 0.8}, as_of=day(2))
    settle(home, "kalshi:race", Ann="no", Bo="no", Cy="yes")
    assert load_cases(home, home.store.query("FROM cases WHERE case_id = ?", [first.case_id]))[0].market == first.market
    found = home.store.rows("SELECT outcome_option, excluded, crowd FROM typed_outcomes ORDER BY as_of")
    assert [(row["outcome_option"], row["excluded"]) for row in found] == [("None of these", None), ("Cy", None)]
    assert found[1]["crowd"] == pytest.approx(np.array([0.2, 0.2, 0.8, 0]) / 1.2)


def test_an_exclusive_event_has_an_outcome_only_if_its_markets_say_so(home):
    expected = {
        ("no", "pending"): "pending",
        ("yes", "pending"): None,
        ("yes", "yes"): "several_winners",
        ("no", "void"): "void",
        ("no", "no"): "no_winner",
    }
    for a, b in expected:
        add_event(home, a + b, {"A": 0.5, "B": None}, "manifold")
        settle(home, f"manifold:{a}{b}", A=a, B=b)
    found = {row["event_id"]: row for row in home.store.rows("FROM typed_outcomes")}
    assert {pair: found["manifold:" + "".join(pair)]["excluded"] for pair in expected} == expected
    assert {(tuple(row["options"]), row["crowd"]) for row in found.values()} == {(("A", "B"), None)}


def test_an_older_archive_gains_choice_cases_only_when_asked(home):
    def with_choices(stated):
        return Home(home.path, Settings(backtest={"choice_from_events": stated}))

    binary = "SELECT case_id, input_hash, context_hash, event_markets FROM cases WHERE price IS NOT NULL ORDER BY 1"
    add_event(with_choices(False), "race", {"Ann": 0.5, "Bo": 0.3})
    add_event(home, "later", {"Ann": 0.5, "Bo": 0.3})
    before = home.store.rows(binary)
    assert len(cases_of(home)) == 4
    assert refresh_cases(with_choices(True)) == 2
    assert home.store.rows(binary) == before
