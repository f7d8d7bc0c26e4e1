"""One archive with every type of question: each gets the same results, and no released view mixes their losses."""

import numpy as np
import pytest

from forecast_assets.evaluation.evaluate import evaluate, filtered_tables
from forecast_assets.evaluation.paired import paired_test
from forecast_assets.evaluation.result_filter import ResultFilter
from forecast_assets.home import Home
from forecast_assets.questions.distributions import GRID
from forecast_assets.report.power import planned_effect
from forecast_assets.store.tables.forecasts import FORECASTS
from forecast_assets_tests.archives import add_forecasts, add_questions, day, question
from forecast_assets_tests.typed_archives import add_answers, add_typed, choice, dated, numeric

SIZE = 40
# A view's `loss` is the score that its type's own view has.
SCORES = """
    SELECT 'binary' AS question_type, case_id, forecaster, brier AS loss FROM scores
    UNION ALL SELECT 'choice', case_id, forecaster, brier FROM choice_scores
    UNION ALL SELECT 'numeric', case_id, forecaster, crps FROM numeric_scores
"""


def fill(home):
    random, questions, answers = np.random.default_rng(0), [], {"a": [], "b": []}
    for i in range(SIZE):
        options = tuple("ABCDEFG"[: 7 if i % 4 == 0 else 3])
        # Every fifth has no crowd.
        colours = choice(f"c{i}", options, crowd=tuple(random.dirichlet(np.ones(len(options)))) if i % 5 else None)
        crowd, position = tuple(0.05 + 0.9 * GRID**2) if i % 5 else None, int(random.integers(1, 99))
        make, value = (dated, day) if i % 4 == 0 else (numeric, float)
        number = make(f"n{i}", crowd=crowd)
        questions += [(colours, random.choice(options), day(i)), (number, value(position), day(i))]
        for own in answers.values():
            middle = int(random.integers(20, 80))
            own.append((colours, random.dirichlet(np.ones(len(options))), day(i)))
            own.append((number, {0.1: value(middle - 15), 0.9: value(middle + 15)}, day(i)))
    add_typed(home, questions)
    binary = add_questions(home, [question(f"b{i}", price=0.4, outcome=i % 2, as_of=day(i)) for i in range(SIZE)])
    for name, own in answers.items():
        add_forecasts(home, name, dict(zip(binary, random.random(SIZE), strict=True)), version="imported")
        add_answers(home, name, own)
    return home


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = fill(Home(tmp_path_factory.mktemp("together")))
    evaluate(home)
    return home


def by_key(home, sql):
    return {tuple(key): value for *key, value in map(dict.values, home.store.rows(sql))}


def test_each_type_has_its_own_loss_in_the_views_of_all_types(home):
    expected = by_key(home, f"SELECT question_type, forecaster, avg(loss) FROM ({SCORES}) GROUP BY ALL")
    assert len(expected) == 6
    for sql in (
        "SELECT question_type, forecaster, loss FROM all_leaderboards",
        "SELECT question_type, forecaster, event_loss FROM all_leaderboards",
        "SELECT question_type, forecaster, sum(n * loss) / sum(n) FROM all_standings GROUP BY ALL",
        "SELECT question_type, forecaster, sum(n * loss) / sum(n) FROM all_slices GROUP BY ALL",
        "SELECT replace(question_type, 'date', 'numeric'), forecaster, avg(loss) FROM all_attempts GROUP BY ALL",
        "SELECT question_type, b, sum(n * loss_b) / sum(n) FROM all_comparisons GROUP BY ALL "
        "UNION ALL SELECT question_type, a, sum(n * loss_a) / sum(n) FROM all_comparisons GROUP BY ALL",
    ):
        assert by_key(home, sql) == pytest.approx(expected), sql


def test_the_released_views_hold_binary_questions_only(home):
    for view in ("leaderboard", "standings", "comparisons", "comparisons_by_kind", "slices"):
        assert home.store.value(f"SELECT max(n) FROM {view}") == SIZE
    totals = by_key(home, "SELECT forecaster, dimension, sum(n)::INT FROM slices GROUP BY ALL")
    assert set(totals.values()) == {SIZE}
    assert home.store.value("SELECT sum(n) FROM reliability") == 2 * SIZE


def test_choices_and_numbers_have_slices_of_their_own(home):
    sql = """
        SELECT question_type, slice, n FROM typed_slices
        WHERE forecaster = 'a' AND dimension IN ('options', 'type', 'price')
    """
    assert by_key(home, sql) == {
        ("choice", "up to 3 options"): 30,
        ("choice", "over 6 options"): 10,
        ("numeric", "numbers"): 30,
        ("numeric", "dates"): 10,
        **{(kind, "sound price"): 32 for kind in ("choice", "numeric")},
        **{(kind, "no price"): 8 for kind in ("choice", "numeric")},
    }


def test_a_slices_skill_is_the_paired_test_of_its_cases_against_the_crowd(home):
    cases = home.store.frame("""
        SELECT market_loss - loss AS skill, event_id, as_of FROM all_attempts
        WHERE forecaster = 'a' AND question_type = 'numeric' AND market_loss IS NOT NULL
    """)
    bare = paired_test(cases["skill"], cases["event_id"], cases["as_of"])
    (row,) = home.store.rows("FROM typed_slices WHERE forecaster = 'a' AND slice = 'numbers'")
    assert (row["priced_n"], row["skill"]) == (24, pytest.approx(bare.difference))
    assert row["skill_low"] <= bare.low + 1e-12 and bare.high - 1e-12 <= row["skill_high"]


def test_a_failure_in_the_same_file_as_answers_leaves_them_scored(tmp_path):
    home, markets = Home(tmp_path), [choice("c1"), choice("c2"), numeric("n")]
    add_typed(home, list(zip(markets, ("Red", "Red", 50), strict=True)))
    add_answers(home, "a", list(zip(markets, ([1, 0, 0], [1, 0, 0], {0.1: 40, 0.9: 60}), strict=True)))
    rows = home.store.rows(
        "SELECT * EXCLUDE (recorded_at, batch_id, withdrawn) FROM forecasts_history ORDER BY case_id"
    )
    rows[1] |= {"status": "failed", "error_kind": "unreadable", "probabilities": None}
    home.store.append(FORECASTS, rows)
    (row,) = evaluate(home)["choice_leaderboard"]
    assert (row["n"], row["failed"], row["brier"]) == (1, 1, 0)
    assert home.store.value("SELECT count(loss) FROM all_attempts") == 2


def test_what_a_run_can_detect_is_estimated_for_each_type_once_a_pair_is_stored(home, tmp_path):
    ids = home.store.query("SELECT case_id FROM cases")[0].to_pylist()
    sentences = planned_effect(home, ids)
    assert "40 matured multiple-choice cases in 40 events, one paired test could detect a Brier" in sentences
    assert "40 matured numeric and date cases in 40 events, one paired test could detect a CRPS" in sentences
    assert sentences.count("judging by how a and b differ on 40 stored cases") == 3

    new = Home(tmp_path)
    add_typed(new, [(numeric(), 50)])
    assert planned_effect(new, [new.store.value("SELECT case_id FROM cases")]) == (
        "What its matured numeric and date cases can detect is estimated once two forecasters have been compared on "
        "such cases."
    )


def test_a_filter_over_pending_choice_cases_gives_no_second_fixed_look(tmp_path):
    home = Home(tmp_path)
    add_typed(home, [(choice("open"), None)])
    for numbers in (range(SIZE), range(SIZE, SIZE + 10)):
        add_typed(home, [(choice(f"c{i}"), "Red", day(7 * i)) for i in numbers])
        for name, share in (("a", 0.8), ("b", 0.4)):
            shares = {i: (red := share + np.sin(i * share) / 20, (1 - red) / 2, (1 - red) / 2) for i in numbers}
            add_answers(home, name, [(choice(f"c{i}"), shares[i], day(7 * i)) for i in numbers])
        evaluate(home)

    def test_of(where):
        return filtered_tables(home, ResultFilter(where).applied(home, "test"))["typed_comparisons"][0]["test"]

    assert (test_of("true"), test_of("market_id <> 'test:open'")) == ("sequential", "fixed")
