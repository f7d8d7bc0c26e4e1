"""The headline and the printed leaderboard, from forecasts whose answer is known."""

import numpy as np
import pytest

from forecast_assets import compare
from forecast_assets.cli.output import paragraph, print_leaderboard
from forecast_assets.evaluation.evaluate import evaluate
from forecast_assets.report.headline import headline
from forecast_assets.report.page import Report
from forecast_assets.report.pairs import pair_in_brief
from forecast_assets.report.results import Results, featured
from forecast_assets.report.verdicts import Lead, lead_in_words
from forecast_assets.store.tables.forecasts import FORECASTERS, FORECASTS
from forecast_assets_tests.archives import add_questions, day, question

ENTRANT = {"kind": "imported", "verified": True}
IMPORTED = {"kind": "imported", "verified": False}


class Contest:
    """Questions asked over some weeks. A forecaster's error is its mean distance from the outcome."""

    def __init__(self, home, weeks, events=200, priced=True):
        self.home, self.rng, self.who, self.answers = home, np.random.default_rng(0), [], []
        self.outcome = self.rng.integers(0, 2, events)
        price = self.off_by(0.3)
        self.cases = add_questions(
            home,
            [
                question(f"q{n}", as_of=day(7 * (n % weeks)), outcome=int(y), price=price[n] if priced else None)
                for n, y in enumerate(self.outcome)
            ],
        )
        self.add("coin", [0.5] * events, kind="coin")
        if priced:
            self.add("market", price, kind="market")

    def off_by(self, error):
        return abs(self.outcome - error - self.rng.uniform(-0.05, 0.05, len(self.outcome))).tolist()

    def add(self, name, said, **about):
        who = {"forecaster": name, "version": "v1"}
        self.who.append(who | {"kind": "direct", "verified": True, "time_blind": False} | about)
        said = self.off_by(said) if isinstance(said, float) else said
        self.answers += [
            who | {"case_id": case, "market_id": case.rpartition("@")[0], "status": "ok", "probability": p}
            for case, p in zip(self.cases, said, strict=True)
            if p is not None
        ]

    def results(self, **errors):
        for name, error in errors.items():
            self.add(name, error)
        self.home.store.add(FORECASTERS, self.who)
        self.home.store.append(FORECASTS, self.answers)
        self.tables = evaluate(self.home)
        return Results(self.home)


def test_a_clear_winner_is_named_with_its_lead_and_test(home):
    results = Contest(home, weeks=20).results(sharp=0.06, dull=0.4)
    answer, details = headline(results)
    lead = results.by_name["dull"]["loss"] - results.by_name["sharp"]["loss"]
    assert answer.startswith(
        f"On market questions, sharp leads. Its Brier lead over dull is +{lead:.4f} (95% interval +"
    )
    assert answer.endswith("200 events on 20 dates; fixed test): sharp is better.")
    assert "Only sharp could be best." in details
    assert f"over the market, in a test of its own, is +{results.by_name['sharp']['skill']:.4f}" in details
    assert "picked the best of 2, the market is still beaten" in details


def test_the_best_of_a_field_behind_the_market_is_not_called_the_leader(home):
    answer = headline(Contest(home, weeks=20).results(poor=0.6, poorer=0.7))[0]
    assert (
        "the market leads, and poor comes closest. Its Brier lead over the market, in a test of its own, is -" in answer
    )
    assert answer.endswith("): market is better.")


def test_a_close_race_says_what_would_settle_it(home):
    contest = Contest(home, weeks=20, events=60, priced=False)
    for name in ("one", "other"):
        contest.add(name, abs(contest.outcome - contest.rng.uniform(0, 0.6, 60)).tolist())
    answer = headline(contest.results())[0]
    assert answer.startswith("On unpriced questions") and "which is undecided: about " in answer
    assert "more events would detect 0.01" in answer
    assert answer.endswith(f" {contest.tables['comparisons'][-1]['verdict']}.")


def test_two_dates_say_who_did_better_and_establish_nothing(home, capsys):
    contest = Contest(home, weeks=2)
    for model, error in (("small", 0.1), ("medium", 0.1), ("large", 0.06)):
        contest.add(f"{model} search", error, **IMPORTED)
        contest.add(f"{model} alone", error + 0.3, **IMPORTED)
    text = " ".join(headline(contest.results()))
    assert 'Those with "search" in their names did better on these 2 dates: they hold the first 3 places' in text
    assert " is better." not in text
    assert text.count("These 2 dates cannot establish") == 1 and "more events." in text
    paragraph(pair_in_brief(home, compare("small alone", "small search", home=home)))
    printed = capsys.readouterr().out
    assert "The lead of the first is -0.1" in " ".join(printed.split()) and printed.count("\n") <= 4


def test_a_forecaster_with_few_events_has_no_rank_and_no_verdict(home):
    contest = Contest(home, weeks=5)
    contest.add("new", contest.off_by(0.06)[:10] + [None] * 190)
    (answer,) = headline(contest.results())
    assert "a rank so far" in answer and "undecided: only 10 events, and a verdict needs 30" in answer


def test_the_users_group_comes_first_and_strangers_are_not_compared(home, capsys):
    contest = Contest(home, weeks=20)
    contest.add("perfect stranger", contest.off_by(0.05)[:100] + [None] * 100, **ENTRANT)
    contest.add("mine", [None] * 100 + contest.off_by(0.2)[100:])
    text = " ".join(headline(contest.results()))
    assert text.startswith("On market questions, mine leads its rank group.") and "stranger" not in text
    print_leaderboard(home)
    assert "Ranked apart, because they share no case with these: perfect stranger." in capsys.readouterr().out


def test_a_crowd_is_cut_to_the_leaders_the_baselines_and_the_users_own(home, capsys, forecast):
    contest = Contest(home, weeks=5, events=40)
    for number in range(70):
        contest.add(f"entrant {number}", 0.06 + number / 200, **ENTRANT)
    contest.add("hedger", [0.5] * 20 + contest.off_by(0.6)[20:], **IMPORTED)
    contest.results(mine=0.45)
    print_leaderboard(home)
    printed = capsys.readouterr().out
    text = " ".join(printed.split())
    assert printed.count("\n") <= 40 and "entrant 40" not in text
    for name in ("entrant 0 ", "market ", "coin ", "mine ", "hedger "):
        assert f"  {name}" in printed
    for once in ("live web", "checked for leaks: hedger.", "exactly 0.5, which may stand for no answer: hedger (50%)"):
        assert text.count(once) == 1
    assert (
        "The best of your own, mine, has rank 72." in text
        and "--all` prints every table in full, with 74 forecasters" in text
    )
    print_leaderboard(home, every=True)
    assert "entrant 40" in capsys.readouterr().out

    shown = forecast("show", contest.cases[0]).out
    assert shown.count("===") <= 10 and "of 74 forecasts" in shown
    assert all(f"=== {name}:" in shown for name in ("entrant 0", "market", "mine", "hedger"))
    assert forecast("show", contest.cases[0], "--all").out.count("===") == 74


def test_results_that_are_not_stored_are_shown_like_stored_ones(home):
    contest = Contest(home, weeks=20)
    first, earlier = headline(contest.results(sharp=0.1)), contest.tables
    contest.who, contest.answers = [], []
    assert "sharper leads" in headline(contest.results(sharper=0.06))[0]
    assert headline(Results(home, earlier)) == first
    assert "sharper" not in Report(home, Results(home, earlier)).html()


@pytest.mark.parametrize("role", ["own", "imported", "entrant"])
def test_a_forecaster_that_was_just_run_always_gets_a_row(role):
    rows = [{"forecaster": str(n), "role": role} for n in range(500)] + [{"forecaster": "coin", "role": "baseline"}]
    shown = [row["forecaster"] for row in featured(rows, 20, including=["400"])]
    assert shown[:3] == ["0", "1", "2"] and shown[-2:] == ["400", "coin"] and len(shown) <= 20


def test_advice_stands_beside_the_pair_that_it_is_about(home):
    contest = Contest(home, weeks=1)
    contest.add("stranger", 0.1, **ENTRANT)
    text = " ".join(headline(contest.results(mine=0.45)))
    assert text.index("stranger leads") < text.index("cannot establish") < text.index("The best of your own")


def test_a_doubt_about_an_untestable_lead_is_said_once(home):
    contest = Contest(home, weeks=1, events=1)
    results = contest.results(mine=0.1)
    pair = results.leads(results.groups[0], "mine")["market"].pair
    verdict = f"{pair['verdict']}, and the lead of mine is over prices more than 2 days old"
    said = lead_in_words(results, Lead("mine", pair | {"doubt": "old_price", "verdict": verdict}))
    assert said.endswith("undecided: only one event, and the lead of mine is over prices more than 2 days old")
    assert said.count("over prices") == 1
