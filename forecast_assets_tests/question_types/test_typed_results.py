"""Forecasters of known skill, from stored answers to the leaderboards, the terminal and the report."""

import re

import numpy as np
import pytest
from scipy.stats import norm

from forecast_assets import costliest
from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.cli.output import print_leaderboard
from forecast_assets.evaluation.compare import tests_in as rows_of
from forecast_assets.evaluation.evaluate import evaluate
from forecast_assets.evaluation.paired import paired_test
from forecast_assets.evaluation.result_filter import ResultFilter
from forecast_assets.home import Home
from forecast_assets.questions.answers import QUANTILES
from forecast_assets.questions.distributions import GRID
from forecast_assets.report.page import Report
from forecast_assets.report.use_cases import compare, filtered_results
from forecast_assets.settings import Settings
from forecast_assets_tests.archives import day
from forecast_assets_tests.typed_archives import add_answers, add_typed, choice, numeric

OPTIONS = ("Red", "<b>Green</b>", "Blue", "Grey")
ENSEMBLES = {
    "both": {"kind": "ensemble", "members": ["honest", "narrow"]},
    "blend": {"kind": "ensemble", "members": ["narrow"], "market_weight": 0.5, "combine": "log-odds"},
    "fitted": {"kind": "ensemble", "members": ["narrow"], "calibrate": "platt"},
}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("typed"), Settings(strategies=ENSEMBLES))
    random, questions, answers = np.random.default_rng(0), [], {"honest": [], "narrow": []}
    for i in range(300):
        truth, middle, as_of = random.dirichlet(np.ones(3 + i % 2)), random.uniform(10, 90), day(i)
        crowd = (truth + random.dirichlet(np.ones(len(truth)))) / 2
        colours = choice(f"c{i}", OPTIONS[: len(truth)], crowd=tuple(crowd))
        count = numeric(f"n{i}", unit="km", crowd=tuple(norm.cdf(100 * GRID, middle + random.normal(0, 8), 12)))
        questions += [
            (colours, random.choice(colours.options, p=truth), as_of),
            (count, random.normal(middle, 10), as_of),
        ]
        for name, sharpness in (("honest", 1), ("narrow", 5)):
            answers[name].append((colours, truth**sharpness / (truth**sharpness).sum(), as_of))
            values = norm.ppf(QUANTILES, middle, 10 / sharpness)
            answers[name].append((count, dict(zip(QUANTILES, values, strict=True)), as_of))
    add_typed(home, questions)
    for name, own in answers.items():
        add_answers(home, name, own)
    backtest = Backtest(home, BacktestRequest(("market", "base-rate", "coin", *ENSEMBLES)))
    for name in backtest.forecasters:
        backtest.run(name)
    evaluate(home)
    return home


@pytest.fixture(scope="module")
def report(home):
    return Report(home)


def board(home, kind):
    return {row["forecaster"]: row for row in home.store.rows(f"FROM {kind}_leaderboard")}


@pytest.mark.parametrize(("kind", "loss"), [("choice", "brier"), ("numeric", "crps")])
def test_a_leaderboard_finds_the_honest_forecaster_and_agrees_with_its_scores(home, kind, loss):
    rows = board(home, kind)
    assert (rows["honest"]["rank"], rows["honest"]["market_verdict"]) == (1, "honest is better")
    assert rows["narrow"]["could_be_best"] is False
    assert rows["coin"]["baseline_score"] == pytest.approx(0, abs=1e-9)
    assert (rows["fitted"]["unranked"], "base-rate" in rows) == ("it cannot answer this type", False)
    sql = (
        f"SELECT forecaster, count(*) AS n, avg(COLUMNS(['{loss}', 'baseline_score'])) FROM {kind}_scores GROUP BY ALL"
    )
    for means in home.store.rows(sql):
        assert {name: rows[means["forecaster"]][name] for name in means} == pytest.approx(means, abs=1e-9)


def test_a_comparison_is_the_usual_paired_test_of_the_scores(home):
    found = home.store.frame(
        """
        SELECT a.crps - b.crps AS gap, a.event_id, a.as_of FROM numeric_scores a JOIN numeric_scores b USING (case_id)
        WHERE a.forecaster = 'honest' AND b.forecaster = 'narrow'
        """
    )
    bare = paired_test(found["gap"], found["event_id"], found["as_of"])
    choices, numbers = rows_of(compare(home, "honest", "narrow"))
    assert (choices["question_type"], choices["winner"], numbers["winner"]) == ("choice", "honest", "honest")
    assert numbers["difference"] == pytest.approx(bare.difference)
    assert numbers["p_value"] >= bare.p_value * (1 - 1e-9)


def test_calibration_catches_narrow_intervals_only(home):
    rows = board(home, "numeric")
    assert (rows["honest"]["coverage_verdict"], rows["narrow"]["coverage_verdict"]) == ("undecided", "too narrow")
    sql = (
        "SELECT least(floor(10 * pit), 9) AS bin, count(*) AS n FROM numeric_scores "
        "WHERE forecaster = 'narrow' GROUP BY 1"
    )
    stored = home.store.rows("SELECT bin, n FROM pit_histogram WHERE forecaster = 'narrow' ORDER BY 1")
    assert stored == home.store.rows(f"{sql} ORDER BY 1")
    assert home.store.value("SELECT sum(n) FROM choice_reliability WHERE forecaster = 'honest'") == 150 * 3 + 150 * 4
    assert board(home, "choice")["honest"]["ece"] < board(home, "choice")["narrow"]["ece"] / 2


def test_ensembles_average_their_members(home):
    def given(case):
        sql = "SELECT forecaster, coalesce(probabilities, cdf) AS shares FROM forecasts WHERE market_id = ?"
        return {row["forecaster"]: np.array(row["shares"]) for row in home.store.rows(sql, [case])}

    for shares in map(given, ("test:c1", "test:n1")):
        assert shares["both"] == pytest.approx((shares["honest"] + shares["narrow"]) / 2)
        assert shares["blend"] == pytest.approx((shares["market"] + shares["narrow"]) / 2, abs=0.01)


def test_binary_results_are_untouched_and_every_case_is_accounted_for(home):
    assert home.store.value("SELECT max(n) FROM leaderboard") == 0
    assert not home.store.rows("FROM comparisons")
    reasons = "SELECT DISTINCT reason FROM exclusions WHERE forecaster IN ('base-rate', 'fitted') ORDER BY 1"
    assert home.store.query(reasons)[0].to_pylist() == ["cannot_answer_choice", "cannot_answer_numeric"]
    totals = home.store.rows("SELECT sum(cases) AS n FROM typed_funnel GROUP BY forecaster")
    assert {row["n"] for row in totals} == {600}


def test_running_again_adds_nothing(home):
    before = len(home.store.written)
    backtest = Backtest(home, BacktestRequest(("market", "coin", "both")))
    for name in backtest.forecasters:
        backtest.run(name)
    evaluate(home)
    assert home.store.written[before:] == []


def test_a_filter_applies_to_each_type(home):
    sample = ResultFilter.of("as_of < '2025-04-10'", None, "honest").applied(home, "evaluate")
    results = filtered_results(home, sample)
    for kind in ("choice", "numeric"):
        found = results.frame(f"{kind}_leaderboard")
        assert dict(zip(found["forecaster"], found["n"], strict=True)) == {"honest": 40, "market": 40, "coin": 40}


def test_the_terminal_leads_with_the_types_that_have_scores(home, capsys):
    print_leaderboard(home, every=True)
    out = " ".join(capsys.readouterr().out.split())
    assert out.startswith("On multiple-choice questions, honest leads and beats the market, but cannot yet be told")
    assert re.search(r"On numeric and date questions, honest [^.]*beats the market[^.]*\. It has a CRPS of", out)
    assert "intervals too narrow" in out
    assert "no scored" not in out


def test_the_report_draws_forecasts_against_their_outcomes(report):
    assert [section.anchor for section in report.sections][:3] == ["verdicts", "choice", "numeric"]
    page = report.html()
    assert page.count("honest: worst") >= 2
    assert "&lt;b&gt;Green" in page
    assert "<b>Green" not in page


@pytest.mark.parametrize(("kind", "loss"), [("choice", "Brier"), ("numeric", "CRPS")])
def test_the_report_slices_each_type_by_its_own_loss(home, report, kind, loss):
    (section,) = (section for section in report.sections if section.anchor == kind)
    (months,) = (block for block in section.blocks if getattr(block, "title", "") == "Figures by month")
    shown = [dict(zip(months.headers, row, strict=True)) for row in months.rows if row[0] == "honest"]
    sql = f"SELECT strftime(as_of, '%Y-%m'), avg({loss}) FROM {kind}_scores WHERE forecaster = 'honest' GROUP BY 1"
    means = dict(zip(*home.store.query(sql).to_pydict().values(), strict=True))
    assert {row["Slice"]: float(row[loss]) for row in shown} == pytest.approx(means, abs=5e-5)
    plots = " ".join(plot.alt for block in section.blocks for plot in getattr(block, "plots", ()))
    assert f"Mean {loss}" in plots and "Lead over a coin" not in plots


def test_errors_and_show_cover_these_types(home, forecast, monkeypatch):
    monkeypatch.setenv("FORECAST_HOME", str(home.path))
    losses = "SELECT case_id, brier FROM choice_scores WHERE forecaster = 'narrow' ORDER BY brier DESC LIMIT 1"
    (worst,) = home.store.rows(losses)
    found = costliest("narrow", where="question_type = 'choice'", limit=1)
    assert (found["case_id"][0], found["loss"][0]) == (worst["case_id"], pytest.approx(worst["brier"]))
    assert "(numeric)" in forecast("errors", "narrow", "--against", "honest", "--where", "unit = 'km'").out
    shown = forecast("show", worst["case_id"], "--forecaster", "narrow").out
    assert "Options: Red | <b>Green</b> | Blue" in shown and "=== narrow: Red 0." in shown
    assert "Range: 0 to 100, km" in forecast("show", "test:n1").out


def test_errors_leads_with_the_patterns_of_each_type(home):
    narrow, honest = (" ".join(map(str, costliest(name, home=home.path).blocks[:3])) for name in ("narrow", "honest"))
    assert "On multiple-choice questions, narrow is overconfident: making its answers" in narrow
    assert "On numeric and date questions, it is overconfident: its 80% intervals held" in narrow
    assert "No pattern in the loss of honest" in honest
