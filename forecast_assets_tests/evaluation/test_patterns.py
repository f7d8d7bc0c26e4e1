from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import ndtr

from forecast_assets import costliest
from forecast_assets.evaluation.patterns import find_patterns
from forecast_assets.report.patterns import loss_patterns
from forecast_assets.settings.backtest import EvaluationSettings
from forecast_assets_tests.archives import add_forecasts, add_questions, day, question
from forecast_assets_tests.evaluation.panels import answers_to, cases_of, panel_of

SETTINGS = EvaluationSettings()


def world(seed, size=4000, weeks=26, priced=True):
    """Each case's true probit, and cases whose price is the truth."""
    draw = np.random.default_rng(seed)
    probit = draw.normal(0, 0.8, size)
    columns = {
        "source": draw.choice(["a", "b", "c"], size),
        "domain": draw.choice(list("uvwxyz"), size),
        "horizon_days": draw.choice([3.0, 20.0, 60.0], size),
        "price": ndtr(probit) if priced else np.nan,
    }
    outcome = draw.random(size) < ndtr(probit)
    return draw, probit, columns, cases_of(outcome, day=7 * draw.integers(weeks, size=size), **columns)


def found(cases, probabilities):
    return find_patterns([(answers_to(cases, probabilities), None)], SETTINGS).patterns


def sentences(cases, against=None, **probabilities):
    results = SimpleNamespace(sample=None, settings=SETTINGS)
    return loss_patterns(results, "mine", against, [panel_of(cases, **probabilities)])


def test_long_shots_that_have_not_come_in_are_no_bias():
    # 40 events of ten rungs, given 3% to 7%. With 13% probability, none comes in.
    event = np.arange(400) // 10
    cases = cases_of(np.zeros(400), event, day=7 * (event % 20))
    assert found(cases, 0.03 + event % 5 / 100) == []


def test_a_forecaster_with_no_fault_is_rarely_given_one():
    def blamed(seed):
        draw, probit, columns, _ = world(seed, size=400)
        # Calibrated, and behind the market alike in every slice.
        price = ndtr((probit + draw.normal(0, 0.5, 400)) / np.sqrt(0.75))
        cases = cases_of(draw.random(400) < price, day=7 * draw.integers(26, size=400), **columns | {"price": price})
        return bool(found(cases, ndtr(probit)))

    assert sum(map(blamed, range(60))) <= 3


def test_bias_costs_what_a_shift_would_save():
    _, probit, _, cases = world(1)
    said = ndtr(probit) * 0.85 + 0.15
    bias = found(cases, said)[0]
    shifted = said - (bias.seen - bias.expected)
    assert bias.kind == "bias"
    assert bias.cost == pytest.approx(np.mean((said - cases.outcome) ** 2 - (shifted - cases.outcome) ** 2))
    figures = f"it says {said.mean():.0%} on average, and {cases.outcome.mean():.0%} came true"
    assert sentences(cases, mine=said)[0].startswith(f"On market questions, mine leans to YES: {figures}")


@pytest.mark.parametrize(("stretch", "words"), [(2.5, "is overconfident"), (0.4, "is too cautious"), (-1, "wrong way")])
def test_confidence_costs_what_rescaling_would_save(stretch, words):
    _, probit, _, cases = world(2)
    said = ndtr(stretch * probit)
    (pattern,) = found(cases, said)
    rescaled = said.mean() + pattern.seen * (said - said.mean())
    assert pattern.cost == pytest.approx(np.mean((said - cases.outcome) ** 2 - (rescaled - cases.outcome) ** 2))
    assert words in sentences(cases, mine=said)[0]


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [("source", "b", "the source is b"), ("horizon_days", 60, "the horizon is 30 to 90 days")],
)
def test_the_slice_that_it_knows_nothing_about_is_named(column, value, words):
    _, probit, columns, cases = world(3)
    said = np.where(columns[column] == value, 0.5, ndtr(probit))
    (line,) = sentences(cases, mine=said)
    assert f"mine falls behind the market where {words}" in line
    assert f"falls behind other where {words}" in sentences(cases, "other", mine=said, other=ndtr(probit))[0]
    assert "No pattern" in sentences(cases, "other", mine=said, other=said)[0]


def test_without_prices_a_slice_is_compared_with_the_rest():
    _, probit, columns, cases = world(4, priced=False)
    (line,) = sentences(cases, mine=np.where(columns["source"] == "c", 0.5, ndtr(probit)))
    assert line.startswith("On unpriced questions, mine loses more where the source is c: a Brier of 0.250, against")


def test_sure_misses_count_by_event():
    said = np.full(300, 0.001)
    siblings = cases_of(np.arange(300) < 3, event=np.arange(300) // 3, day=7 * (np.arange(300) // 30))
    assert found(siblings, said) == []
    apart = cases_of(np.isin(np.arange(300), [0, 100, 200, 290]), event=np.arange(300) // 3)
    assert sentences(apart, mine=said) == [
        "On unpriced questions of only 1 date, mine gave 5% or less to what happened in 4 of "
        "100 events, where its own answers allow for 0.3. That is 0.013 of its Brier of 0.013.",
        "On so few dates, a pattern may be their luck and no fault of the forecaster.",
    ]


def test_too_few_events_are_not_called_free_of_patterns():
    assert "too few scored events" in sentences(cases_of([0] * 20), mine=[0.9] * 20)[0]


def test_a_slice_from_one_week_says_so():
    draw, probit, columns, _ = world(5)
    odd = columns["source"] == "a"
    cases = cases_of(
        draw.random(4000) < ndtr(probit), day=np.where(odd, 0, 7 * draw.integers(26, size=4000)), **columns
    )
    line, _ = sentences(cases, mine=np.where(odd, 0.5, ndtr(probit)))
    assert line.startswith("On market questions of only 1 date, mine falls behind")


def test_errors_lists_a_market_once_by_its_worst_case(home):
    again = [question("m", as_of=day(n), outcome=1, close_at=day(9), resolved_at=day(9)) for n in range(3)]
    cases = add_questions(home, [*again, question("other", outcome=1), question("third", outcome=1)])
    add_forecasts(home, "mine", dict(zip(cases, [0.2, 0.1, 0.2, 0.5, 0.6], strict=True)))
    listed = costliest("mine", limit=2)
    assert listed[["case_id", "event_cases"]].to_numpy().tolist() == [[cases[1], 3], [cases[3], 1]]
    assert f"They make up {1 - 0.16 / 2.5:.0%} of its summed loss." in listed.blocks[1]
