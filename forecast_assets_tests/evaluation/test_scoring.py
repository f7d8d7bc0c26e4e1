import arena_evaluation as arena
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forecast_assets.evaluation import scoring
from forecast_assets.evaluation.calibration import calibration, reliability_bins
from forecast_assets.evaluation.difficulty import places
from forecast_assets.evaluation.evaluate import evaluate
from forecast_assets.evaluation.paired import DEFAULTS
from forecast_assets.evaluation.scoring import incoherence
from forecast_assets.home import Home
from forecast_assets_tests.archives import add_forecasts, add_questions, question
from forecast_assets_tests.evaluation.panels import answers_to, cases_of, panel_of, tables_of

NAN = np.nan


def test_agrees_with_arena_evaluation():
    random = np.random.default_rng(0)
    p, m, y = random.random(300).round(1), random.random(300), random.integers(0, 2, 300)
    # Arena weighs events equally, which is the same as weighing cases where events are of one size.
    event = np.arange(300) // 3
    cells = [
        arena.Cell(
            "me",
            str(e),
            0,
            {str(i): float(p[i]) for i in rows},
            {str(i): "yes" if y[i] else "no" for i in rows},
            {str(i): float(m[i]) for i in rows},
        )
        for e, rows in enumerate(np.arange(300).reshape(-1, 3))
    ]
    theirs = arena.evaluate_cells(cells).score_for("me")
    answers = answers_to(cases_of(y, event, price=m), p)
    skill = scoring.summary(answers, DEFAULTS)
    assert scoring.summary(answers, DEFAULTS)["loss"] == pytest.approx(theirs.brier)
    assert skill["skill"] == pytest.approx(theirs.skill)
    assert skill["skill_high"] - skill["skill"] == pytest.approx(1.984217 * theirs.skill_se)
    assert calibration(p, y)["ece"] == pytest.approx(theirs.ece)
    assert [row["n"] for row in reliability_bins(p, y)] == [b.count for b in theirs.reliability]


@given(st.lists(st.tuples(st.floats(0, 1), st.sampled_from([0.0, 1.0])), min_size=1, max_size=60))
def test_murphys_terms_give_the_brier_exactly(rows):
    p, y = map(np.array, zip(*rows, strict=True))
    terms = {name.removeprefix("murphy_"): value for name, value in calibration(p, y).items()}
    total = terms["reliability"] - terms["resolution"] + terms["uncertainty"] + terms["wbv"] - terms["wbc"]
    assert total == pytest.approx(np.mean((p - y) ** 2), abs=1e-12)


def test_bins_are_closed_on_the_left_and_hold_one_in_the_last():
    p = np.array([0, 0.0999, 0.1, 0.7 - 0.4, 1])
    assert [(row["bin"], row["n"]) for row in reliability_bins(p, p * 0)] == [(0, 2), (1, 1), (3, 1), (9, 1)]


def test_certainty_has_a_finite_log_score_and_one_class_has_no_balance(tmp_path):
    home = Home(tmp_path)
    wrong, right = add_questions(home, [question("a", outcome=1), question("b", outcome=1)])
    add_forecasts(home, "sure", {wrong: 0.0, right: 1.0})
    (row,) = evaluate(home)["leaderboard"]
    assert row["log_score"] == pytest.approx(-np.log([0.001, 0.999]).mean())
    assert row["balanced_brier"] is None
    assert scoring.balanced_brier(answers_to(cases_of([1, 0, 0, 0]), [0] * 4)) == 0.5


def test_skill_is_also_given_without_flagged_prices_and_quoted_odds():
    cases = cases_of(
        [1, 1, 1],
        price=[0.0, 0.5, 0.5],
        flagged=[True, False, False],
        quotes_odds=[False, False, True],
        horizon_days=[7, 400, NAN],
    )
    rows = {row["slice"]: row for row in tables_of(panel_of(cases, a=[0.5, 0.5, 1]))["slices"]}
    expected = {"sound price": 0.125, "flagged price": 0.75, "with quoted odds": 0.25, "without quoted odds": 0.375}
    expected |= {"up to 7 days": 0.75, "over 365 days": 0, "no scheduled close": 0.25}
    assert {name: rows[name]["skill"] for name in expected} == expected
    assert (rows["Other"]["priced_n"], rows["Other"]["sound_n"], rows["Other"]["sound_skill"]) == (3, 2, 0.125)


def test_equal_scores_share_a_place():
    assert places({"a": 0.1 + 0.2, "b": 0.3, "c": 0.1}) == {"a": 1, "b": 1, "c": 3}


def test_a_perfect_market_leaves_no_ratio():
    assert scoring.summary(answers_to(cases_of([1, 0], price=[1.0, 0.0]), [0.5, 0.5]), DEFAULTS)["skill_ratio"] is None


@pytest.mark.parametrize(
    ("columns", "probabilities", "breach", "sets"),
    [
        ({"exclusive": True}, [0.5, 0.4, 0.3], 0.2, 1),
        ({"exclusive": True}, [0.1, 0.1, 0.1], 0, 1),
        ({"exclusive": True}, [0.9, NAN, NAN], None, 0),
        ({"exclusive": True, "day": [0, 0, 7]}, [0.5, 0.4, 0.9], 0, 1),
        ({"rung": [3.0, 1.0, 2.0]}, [0.1, 0.9, 0.5], 0, 1),
        ({"rung": [1.0, 2.0, 3.0]}, [0.2, 0.4, 0.7], 0.5, 1),
        ({"rung": [1.0, 1.0, 2.0]}, [0.3, 0.8, 0.4], 0.1, 1),
        ({}, [0.9, 0.9, 0.9], None, 0),
    ],
)
def test_incoherence(columns, probabilities, breach, sets):
    answers = answers_to(cases_of([0, 0, 0], [0, 0, 0], **columns), probabilities)
    assert incoherence(answers) == {"incoherence": pytest.approx(breach), "incoherence_n": sets}


def test_ladders_are_judged_apart():
    cases = cases_of([0] * 4, [0, 0, 1, 1], rung=[1.0, 2.0, 1.0, 2.0])
    assert incoherence(answers_to(cases, [0.1, 0.0, 0.8, 1.0]))["incoherence"] == pytest.approx(0.1)
