"""The headline and the printed leaderboard, from forecasts whose answer is known."""

import re

import numpy as np
import pytest

from forecast_assets import compare
from forecast_assets.cli.output import paragraph, print_leaderboard
from forecast_assets.evaluation.evaluate import evaluate
from forecast_assets.report.blocks import Notes, Plots, TableBlock
from forecast_assets.report.headline import Answer, headline, opening
from forecast_assets.report.leaderboard import summary
from forecast_assets.report.methods import methods
from forecast_assets.report.page import Report
from forecast_assets.report.pairs import pair_in_brief
from forecast_assets.report.results import Results, featured
from forecast_assets.report.text import plain_text
from forecast_assets.report.verdicts import Lead, figures
from forecast_assets.store.tables.forecasters import BACKTEST_STATUS
from forecast_assets.store.tables.forecasts import FORECASTERS, FORECASTS
from forecast_assets_tests.archives import add_questions, day, question

ENTRANT = {"kind": "imported", "verified": True}
IMPORTED = {"kind": "imported", "verified": False}


class Contest:
    """Questions asked over some weeks. A forecaster's error is its mean distance from the outcome."""

    def __init__(self, home, weeks, events=200, priced=True, baselines=True):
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
        self.price = price
        if baselines:
            self.add("coin", [0.5] * events, kind="coin")
        if priced and baselines:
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


def details(results):
    return " ".join(Answer(results).details().items)


def test_a_clear_winner_is_named_and_its_test_is_in_the_details(home):
    results = Contest(home, weeks=20).results(sharp=0.06, dull=0.2)
    sharp, dull = (results.by_name[name]["loss"] for name in ("sharp", "dull"))
    assert headline(results) == [
        "sharp forecasts best and beats the market.",
        f"It has a Brier of {sharp:.4f} against {dull:.4f} for dull, on 200 events. That gap is unlikely to be luck.",
    ]
    assert f"the lead of sharp over dull is +{dull - sharp:.4f} (95% interval +" in details(results)
    assert "200 events on 20 dates; fixed test): sharp is better." in details(results)
    assert f"over the market, in a test of its own, is +{results.by_name['sharp']['skill']:.4f}" in details(results)
    printed = plain_text(summary(results))
    assert not any(words in printed for words in ("rank group", "fixed test", "own test", "test of its own"))
    assert "fixed test" in plain_text(summary(results, every=True))


def test_the_leader_is_compared_with_the_market_if_that_is_next_and_not_with_the_last(home):
    contest = Contest(home, weeks=20)
    jitter = contest.rng.normal(0, 0.05, 200) + 0.004 * (2 * contest.outcome - 1)
    contest.add("close", (contest.price + jitter - jitter.mean() + 0.006 * (2 * contest.outcome - 1)).tolist())
    results = contest.results(last=0.52)
    assert [row["forecaster"] for row in results.groups[0].rows] == ["close", "market", "coin", "last"]
    leads = results.leads(results.groups[0], "close")
    assert leads["last"].size == pytest.approx(0.18, abs=0.01) and not leads["market"].direction
    answer, rest, others = headline(results)
    assert answer == "Nobody has beaten the market yet."
    assert rest.startswith("close is closest, with a Brier of 0.0") and "for the market, on 200 events." in rest
    assert "could be luck" in rest and others.startswith("close beats last.")


def test_the_best_of_a_field_behind_the_market_is_not_called_the_leader(home):
    results = Contest(home, weeks=20).results(poor=0.6, poorer=0.7)
    answer, rest = headline(results)
    assert answer == "Nobody has beaten the market yet." and "leads" not in rest
    assert rest.startswith("poor is closest, with a Brier of 0.3") and "That gap is unlikely to be luck." in rest
    assert "): market is better." in details(results)


def test_nobody_is_not_said_if_someone_on_other_cases_has_beaten_the_market(home):
    contest = Contest(home, weeks=20)
    for name, error in (("poor", 0.4), ("poorer", 0.45)):
        contest.add(name, contest.off_by(error)[:120] + [None] * 80)
    contest.add("stranger", [None] * 120 + contest.off_by(0.06)[120:], **ENTRANT)
    assert headline(contest.results())[0] == "poor ranks 2 of 4 and loses to the market."


def test_a_close_race_names_no_winner(home):
    contest = Contest(home, weeks=20, events=60, priced=False)
    for name in ("one", "other"):
        contest.add(name, abs(contest.outcome - contest.rng.uniform(0, 0.6, 60)).tolist())
    answer, rest, others = headline(results := contest.results())
    first, second = (row["forecaster"] for row in results.board[:2])
    assert others == f"So far, {first} and {second} could be best."
    assert answer == f"{first} leads, but cannot yet be told apart from {second}."
    assert "That gap could be luck." in rest
    assert f" {contest.tables['comparisons'][-1]['verdict']}." in details(results)


def test_equal_scores_share_the_lead(home):
    contest = Contest(home, weeks=20, events=60)
    for name, said in dict.fromkeys(("one", "twin"), contest.off_by(0.06)).items():
        contest.add(name, said)
    assert headline(contest.results())[0] == "one shares the lead with twin and beats the market."


def test_a_rival_that_the_leader_never_met_is_named(home):
    contest = Contest(home, weeks=20)
    contest.add("first", contest.off_by(0.06)[:100] + [None] * 100)
    contest.add("second", [None] * 100 + contest.off_by(0.1)[100:])
    answer, rest = headline(contest.results(link=0.2))
    assert answer == "first leads and beats the market."
    assert "It has not been tested against second, which comes next." in rest


def test_baselines_alone_claim_nothing(home):
    assert headline(Contest(home, weeks=5, events=40).results())[0] == "Only the baselines have been scored so far."


def test_straight_after_an_import_no_test_against_the_market_is_claimed(home):
    contest = Contest(home, weeks=2, events=40, baselines=False)
    results = contest.results(one=0.1, other=0.4)
    assert "one has not been tested against the market" in headline(results)[2]
    blocks = Report(home).sections[1].blocks
    (plot,) = (plot for block in blocks if isinstance(block, Plots) for plot in block.plots)
    assert "None has been tested against it." in plot.caption and "intervals" not in plot.caption
    assert "undecided" not in plot.alt
    text = methods(results)
    assert "Nobody was tested against the market." in text and "p-value of two" in text
    assert not any(words in text for words in ("baseline", "calendar week", "days old"))


def test_two_dates_say_who_did_better_and_establish_nothing(home, capsys):
    contest = Contest(home, weeks=2)
    for model, error in (("small", 0.1), ("medium", 0.1), ("large", 0.06)):
        contest.add(f"{model} search", error, **IMPORTED)
        contest.add(f"{model} alone", error + 0.3, **IMPORTED)
    text = " ".join(headline(contest.results()))
    assert 'Those with "search" in their names did better on these 2 dates: they hold the first 3 places' in text
    assert text.startswith("large search leads and did better than small search and the market on these 2 dates.")
    assert "beats" not in text and "forecasts best" not in text
    paragraph(pair_in_brief(home, compare("small alone", "small search", home=home)))
    printed = capsys.readouterr().out
    assert printed.startswith("small alone did worse than small search on these 2 dates. It has a Brier of 0.1")
    assert "That may not carry over to other dates." in " ".join(printed.split()) and printed.count("\n") <= 3


def test_a_pair_is_told_from_the_side_of_the_better_one(home):
    Contest(home, weeks=20, events=60).results(dull=0.6)
    printed = plain_text(compare("dull", "market", home=home).blocks)
    assert printed.startswith("The market beats dull.\nIt has a Brier of 0.0")
    assert re.search(r"lead of market +\+0\.", printed) and re.search(r"Cohen's d +\+", printed)


def test_a_run_that_got_no_score_says_so_first(home):
    contest = Contest(home, weeks=5, events=40)
    contest.add("silent", [None] * 40)
    contest.results(other=0.1)
    assert headline(Results(home, focus=["silent"]))[0] == "There is no score for silent (no scored case)."


def test_a_forecaster_with_few_events_has_no_rank_and_no_verdict(home):
    contest = Contest(home, weeks=5)
    contest.add("new", contest.off_by(0.06)[:10] + [None] * 190)
    answer, rest = headline(results := contest.results())[:2]
    assert answer == "It is too early to rank new: it has 10 of the 30 events needed."
    assert "for the market, on 10 events. That is too few to tell a gap from luck." in rest
    assert "undecided: only 10 events, and a verdict needs 30" in details(results)


def test_the_group_with_most_to_say_comes_first_unless_another_was_just_run(home):
    contest = Contest(home, weeks=20)
    contest.add("stranger", contest.off_by(0.05)[:160] + [None] * 40, **ENTRANT)
    contest.add("hermit", [None] * 160 + contest.off_by(0.05)[160:165] + [None] * 35, **ENTRANT)
    for number in range(4):
        contest.add(f"mine {number}", [None] * 165 + contest.off_by(0.4 + number / 10)[165:])
    results = contest.results()
    answer, _, mine, left_out = headline(results)
    assert answer == "stranger beats the market." and results.board[0]["forecaster"] == "stranger"
    assert mine.startswith("On other market questions, mine 0 ranks 2 of 6") and "stranger" not in mine
    assert left_out == "Left out: hermit (too few events)."
    tables = [block for block in Report(home).sections[1].blocks if isinstance(block, TableBlock) and not block.folded]
    assert [table.rows[0][table.naming_column] for table in tables] == ["stranger", "market", "hermit"]

    answer, *_, left_out = headline(Results(home, focus=["mine 1", "market"]))
    assert answer == "mine 1 ranks 4 of 6 and loses to the market."
    assert left_out == "Left out: stranger (ranked on other cases); hermit (too few events)."


def test_caveats_take_three_lines_and_none_that_bears_is_lost(home):
    contest = Contest(home, weeks=20, events=60)
    long = "a-name-as-long-as-those-of-sweeps/direct[context=rag,snapshots=5]"
    contest.add(f"{long} 1", [0.5] * 7 + contest.off_by(0.06)[7:], **IMPORTED)
    contest.add(f"{long} 2", contest.off_by(0.22)[:50] + [None] * 10, verified=False)
    contest.add("entrant", 0.21, **ENTRANT)
    contest.add("far behind", 0.8, **IMPORTED)
    home.store.add(BACKTEST_STATUS, [{"forecaster": f"{long} 2", "unattended": False, "stopped": "No money."}])
    shown, folded = (block for block in opening(contest.results()) if isinstance(block, Notes))
    printed = plain_text([shown], 110)
    assert len(printed.splitlines()) <= 3 and "far behind" not in printed
    for topic in ("Unfinished", "unverified imports", "unverified bots", "entrants had the web", "answers of 0.5"):
        assert topic in " ".join(printed.split())
    for sentence in ("No money.", "far behind", "outside programs", "live web", "exactly 0.5"):
        assert sentence in " ".join(folded.items)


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
    assert text.count("live web") == 1 and "hedger (50%)" not in text
    assert "The best of your own, mine, ranks 72 of 74 and " in text and "every table, with 74 forecasters" in text
    print_leaderboard(home, every=True)
    text = " ".join(capsys.readouterr().out.split())
    assert "entrant 40" in text
    for once in ("live web", "checked for leaks: hedger.", "exactly 0.5, which may stand for no answer: hedger (50%)"):
        assert text.count(once) == 1

    shown = forecast("show", contest.cases[0]).out
    assert shown.count("===") <= 10 and "of 74 forecasts" in shown
    assert all(f"=== {name}:" in shown for name in ("entrant 0", "market", "mine", "hedger"))
    assert forecast("show", contest.cases[0], "--all").out.count("===") == 74


def test_results_that_are_not_stored_are_shown_like_stored_ones(home):
    contest = Contest(home, weeks=20)
    first, earlier = headline(contest.results(sharp=0.1)), contest.tables
    contest.who, contest.answers = [], []
    assert "sharper forecasts best" in headline(contest.results(sharper=0.06))[0]
    assert headline(Results(home, earlier)) == first
    assert "sharper" not in Report(home, Results(home, earlier)).html()


@pytest.mark.parametrize("role", ["own", "imported", "entrant"])
def test_a_forecaster_that_was_just_run_always_gets_a_row(role):
    rows = [{"forecaster": str(n), "role": role} for n in range(500)] + [{"forecaster": "coin", "role": "baseline"}]
    shown = [row["forecaster"] for row in featured(rows, 20, including=["400"])]
    assert shown[:3] == ["0", "1", "2"] and shown[-2:] == ["400", "coin"] and len(shown) <= 20


def test_the_figures_stand_beside_the_pair_that_they_are_about(home):
    contest = Contest(home, weeks=1)
    contest.add("stranger", 0.1, **ENTRANT)
    text = " ".join(headline(contest.results(mine=0.45)))
    assert text.index("stranger leads") < text.index("may not carry over") < text.index("The best of your own")


def test_a_doubt_about_an_untestable_lead_is_said_once(home):
    contest = Contest(home, weeks=1, events=1)
    results = contest.results(mine=0.1)
    pair = results.leads(results.groups[0], "mine")["market"].pair
    said = figures(results, Lead("mine", pair | {"doubt": "old_price"}))
    assert said.endswith("too few to tell a gap from luck, and the lead of mine is over prices more than 2 days old.")
    assert said.count("over prices") == 1
