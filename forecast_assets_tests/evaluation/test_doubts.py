"""Leads that an old price or an unread leak could explain are shown, and are not established."""

from dataclasses import replace

import numpy as np
import pytest

from forecast_assets.cli.output import print_leaderboard
from forecast_assets.evaluation.evaluate import evaluate
from forecast_assets.evaluation.panel import Panel
from forecast_assets.report.leaderboard import leaderboard
from forecast_assets.report.results import Results
from forecast_assets.report.wins import new_wins
from forecast_assets.store.tables.markets import PRICES
from forecast_assets_tests.archives import add_forecasts, add_questions, day, question
from forecast_assets_tests.evaluation.panels import cases_of, entrant_of, tables_of

PLACE = np.arange(600)
WOBBLE = np.sin(PLACE) / 20
EVERY_OTHER = PLACE % 2 == 0
OLD = "a is ahead, which is not established, because its lead is over prices more than 2 days old"


def look(error, age=0.0, rival="market", unjudged=(), rivals_unjudged=(), earlier=(), size=600, **settings):
    """All NO, in 30 weeks. The rival says 0.4. `unjudged` masks the cases on which one unread text was shown."""
    age, error = (np.broadcast_to(values, 600)[:size] for values in (age, error))
    cases = cases_of(np.zeros(size), day=PLACE[:size] // 20 * 7, price=0.4, price_age_days=age)
    entrants = [
        replace(entrant_of(cases, name, said), unjudged=np.flatnonzero(shown) << 32)
        for name, said, shown in (("a", error + WOBBLE[:size], unjudged), (rival, np.full(size, 0.4), rivals_unjudged))
    ]
    tables = tables_of(Panel(cases, entrants), earlier, **settings)
    return tables["comparisons_by_kind"][0], {row["forecaster"] for row in tables["standings"] if row["could_be_best"]}


@pytest.mark.parametrize("test", ["fixed", "sequential"])
def test_a_lead_over_old_prices_is_named_and_wins_nothing(test):
    pair, best = look(0.1, age=2.01, test=test)
    assert (pair["verdict"], pair["doubt"], pair["clear_n"], best) == (OLD, "old_price", 0, {"a", "market"})
    assert (pair["winner"], pair["did_better"], pair["anytime_p"]) == (None, None, 1)
    assert pair["high"] < 0
    assert look(0.1, age=2.0, test=test)[0]["verdict"] == "a is better"


def test_an_unclear_lead_over_old_prices_is_named_too():
    pair, _ = look(0.398, age=10.0)
    assert pair["verdict"] == "undecided: no clear gap, and the lead of a is over prices more than 2 days old"


def test_old_prices_are_no_excuse_for_losing_and_do_not_concern_other_pairs():
    assert look(0.7, age=10.0)[0]["winner"] == "market"
    assert look(0.1, age=10.0, rival="b")[0]["winner"] == "a"


def test_a_lead_counts_if_it_holds_on_the_fresh_prices_alone():
    age = np.where(PLACE % 5 == 0, 9.0, 0.0)
    pair, best = look(0.1, age)
    assert (pair["winner"], pair["doubt"], pair["clear_n"], best) == ("a", None, 480, {"a"})
    assert pair["caveat"] == "on 120 of these cases the lead of a is over prices more than 2 days old"
    pair, best = look(np.where(age, 0.05, 0.397), age)
    assert pair["price_age_days"] < 2
    assert (pair["verdict"], best) == (OLD, {"a", "market"})


def test_a_lead_on_unjudged_context_counts_only_against_those_who_saw_it_too():
    error = np.where(EVERY_OTHER, 0.1, 0.4)
    pair, best = look(error, rival="b", unjudged=EVERY_OTHER)
    assert (pair["doubt"], pair["winner"], best) == ("unjudged_context", None, {"a", "b"})
    assert pair["verdict"].endswith("because its lead rests on context that no checked judge has read for leaks")
    assert look(error, rival="b", unjudged=EVERY_OTHER, rivals_unjudged=EVERY_OTHER)[0]["winner"] == "a"
    assert look(error, rival="b", rivals_unjudged=EVERY_OTHER)[0]["winner"] == "a"
    assert look(error, rival="b", unjudged=PLACE == 0)[0]["winner"] == "a"
    assert look(error, age=3.0, unjudged=EVERY_OTHER)[0]["doubt"] == "old_price unjudged_context"


def test_a_stored_win_falls_once_its_cases_are_in_doubt():
    won, _ = look(0.1, earlier=[look(0.1, size=500)[0]])
    assert (won["test"], won["winner"]) == ("sequential", "a")
    pair, best = look(0.1, unjudged=PLACE >= 0, earlier=[won])
    assert (pair["winner"], pair["anytime_p"], best) == (None, 1, {"a", "market"})


def test_every_output_names_the_old_price_and_no_alert_is_due(home, forecast, capsys):
    for numbers in (range(300), range(300, 400)):
        asked = [question(f"q{n}", as_of=day(n), outcome=0) for n in numbers]
        quote = {"origin": "user", "price": 0.4}
        home.store.add(PRICES, [quote | {"market_id": f"test:q{n}", "quoted_at": day(n - 5)} for n in numbers])
        ids = add_questions(home, asked)
        add_forecasts(home, "a", dict(zip(ids, 0.1 + WOBBLE[numbers], strict=True)))
        add_forecasts(home, "market", dict.fromkeys(ids, 0.4), kind="market")
        tables = evaluate(home)
    assert (tables["comparisons"][0]["test"], tables["leaderboard"][0]["market_verdict"]) == ("sequential", OLD)
    assert new_wins(home) == []
    print_leaderboard(home, every=True)
    printed = " ".join(capsys.readouterr().out.split())
    said = "a is ahead of the market, which old prices could explain."
    assert printed.startswith(said) and "That is no win, since the lead of a is over prices more" in printed
    assert OLD in printed and "ahead of old prices" in printed and "That is no win over the market: a." in printed
    compared = forecast("compare", "market", "a").out
    assert compared.startswith(said) and OLD in compared
    assert "the lead is over prices more than 2 days old: a." in str(leaderboard(Results(home)).blocks)
