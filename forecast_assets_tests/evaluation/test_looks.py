"""Which test decides a pair, and what one evaluation remembers of the one before it."""

import numpy as np
import pytest

from forecast_assets.evaluation.evaluate import evaluate, filtered_tables
from forecast_assets.evaluation.panel import Panel
from forecast_assets.evaluation.result_filter import ResultFilter
from forecast_assets.home import Home
from forecast_assets.migrations import with_looks_counted
from forecast_assets.report.use_cases import compare
from forecast_assets.settings import Settings
from forecast_assets_tests.archives import add_forecasts, add_questions, day, question
from forecast_assets_tests.evaluation.panels import cases_of, entrant_of, tables_of

WOBBLE = np.sin(np.arange(3000)) / 20


def look(errors, earlier=None, now=0, awaiting=True, version="v1", **settings):
    """One case a day, all NO, on which b says about 0.4 and a says about `errors`."""
    size = len(errors)
    cases = cases_of(np.zeros(size), day=np.arange(size))
    a = entrant_of(cases, "a", errors + WOBBLE[:size], awaiting, version=version)
    panel = Panel(cases, [a, entrant_of(cases, "b", np.full(size, 0.4), awaiting)])
    return tables_of(panel, [earlier] if earlier else [], now, **settings)["comparisons_by_kind"][0]


CLEAR, SLIGHT = np.full(100, 0.1), np.resize([0.05, 0.45], 100)


def test_the_first_look_is_the_fixed_test_whatever_is_pending():
    assert look(SLIGHT, awaiting=False)["verdict"] == "a is better"
    first = look(SLIGHT)
    assert (first["test"], first["looks"], first["verdict"]) == ("fixed", 1, "a is better (provisional)")
    assert look(SLIGHT, first, now=1) == first
    forced = look(SLIGHT, test="sequential")
    assert forced["anytime_low"] < forced["low"] < forced["high"] < 0 < forced["anytime_high"]
    assert (forced["winner"], forced["more_events"] > first["more_events"]) == (None, True)


def test_a_correction_gives_no_second_fixed_look():
    second = look(np.append(SLIGHT, 0.05), look(SLIGHT))
    assert [look(SLIGHT, second)[name] for name in ("test", "looks", "winner")] == ["sequential", 2, None]
    assert look(SLIGHT, second, version="v2")["test"] == "fixed"


def test_a_win_under_an_earlier_releases_test_must_be_won_again():
    def stored(errors):
        win = {"test": "sequential", "anytime_p": 0.001, "winner": "a", "established_at": day(1)}
        return with_looks_counted(look(errors) | win | {"looks": None, "clear_n": None})

    drifting = np.linspace(0.1, 0.5, 300)
    assert look(drifting, stored(drifting), now=5)["winner"] is None
    grown = look(drifting, stored(drifting[:290]), now=5)
    assert (grown["test"], grown["winner"]) == ("sequential", None)
    assert look(np.append(CLEAR, 0.1), stored(CLEAR), now=5)["established_at"] == day(1)


def test_a_sample_that_grew_after_a_look_is_no_longer_fixed():
    first = look(SLIGHT, awaiting=False)
    assert look(SLIGHT, first, now=1, awaiting=False) == first
    second = look(np.append(SLIGHT, 0.05), first, awaiting=False)
    assert (second["test"], second["winner"]) == ("sequential", None)
    assert look(np.append(SLIGHT, 0.05), second, awaiting=False) == second


def test_a_look_at_too_few_events_does_not_count():
    assert look(SLIGHT, look(SLIGHT[:20]), awaiting=False)["test"] == "fixed"


def test_a_winner_stays_with_its_date_while_the_evidence_fades():
    won = look(CLEAR, now=5)
    assert (won["winner"], won["established_at"]) == ("a", day(5))
    assert won["anytime_p"] == pytest.approx(1 / won["e_value"])
    later = look(np.append(CLEAR, np.full(100, 0.5)), won, now=9)
    assert later["e_value"] < 20
    assert (later["winner"], later["established_at"], later["anytime_p"]) == ("a", day(5), won["anytime_p"])


@pytest.mark.parametrize(
    ("errors", "version"),
    [
        pytest.param(np.full(100, 0.39), "v1", id="corrected"),
        pytest.param(CLEAR[:31], "v1", id="partly undone"),
        pytest.param(np.full(200, 0.39), "v2", id="new version"),
        pytest.param(np.append(CLEAR, np.full(100, 0.58)), "v1", id="overtaken"),
    ],
)
def test_a_stored_win_does_not_outlive_its_grounds(errors, version):
    later = look(errors, look(CLEAR), version=version, test="sequential")
    assert (later["winner"], later["established_at"]) == (None, None)


def add_round(home, numbers, error):
    ids = add_questions(home, [question(f"q{n}", as_of=day(n), outcome=0) for n in numbers])
    add_forecasts(home, "a", dict(zip(ids, error + WOBBLE[numbers], strict=True)))
    add_forecasts(home, "b", dict.fromkeys(ids, 0.4))


def test_the_archive_remembers_a_win_unless_early_cases_count(home):
    add_questions(home, [question("open")])
    add_round(home, range(100), 0.1)
    (won,) = evaluate(home)["comparisons"]
    add_round(home, range(100, 200), 0.5)
    evaluate(home)
    (later,) = home.store.rows("FROM comparisons")
    assert (later["n"], later["test"], later["winner"]) == (200, "sequential", "a")
    assert later["established_at"] == won["established_at"].replace(tzinfo=None)
    (biased,) = evaluate(Home(home.path, Settings(backtest={"include_early": True})))["comparisons"]
    assert (biased["test"], biased["anytime_p"], biased["winner"]) == ("fixed", None, None)


def test_rounding_long_shots_to_zero_does_not_beat_the_market(home):
    prices = [0.01 + n % 3 / 100 for n in range(40)]
    ids = add_questions(home, [question(f"q{n}", as_of=day(n), price=p, outcome=0) for n, p in enumerate(prices)])
    add_forecasts(home, "market", dict(zip(ids, prices, strict=True)), kind="market")
    add_forecasts(home, "rounder", dict.fromkeys(ids, 0.0))
    rounder = evaluate(home)["leaderboard"][0]
    assert rounder["skill_low"] < 0 < rounder["skill"]
    assert rounder["market_verdict"].startswith("undecided")
    assert compare(home, "rounder", "market")["clustered_by"] == "floor"


def test_a_filter_gives_no_second_fixed_look_unless_its_cases_have_all_settled(home):
    add_questions(home, [question("open")])
    for numbers in (range(100), range(100, 110)):
        add_round(home, numbers, 0.1)
        evaluate(home)

    def test_of(**chosen):
        return filtered_tables(home, ResultFilter(**chosen).applied(home, "test"))["comparisons"][0]["test"]

    assert test_of(forecasters=("a", "b")) == test_of(where="true") == "sequential"
    assert test_of(where="market_id <> 'test:open'") == "fixed"
