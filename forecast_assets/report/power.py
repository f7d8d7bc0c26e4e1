"""What a planned run could detect, in words."""

from collections.abc import Iterable, Sequence
from datetime import date
from typing import TYPE_CHECKING

from forecast_assets.evaluation.power import PlannedTest, planned_tests
from forecast_assets.home import Home
from forecast_assets.report.results import TYPES, Results
from forecast_assets.settings import Settings
from forecast_assets.store.schema import Row

if TYPE_CHECKING:
    from forecast_assets.backtesting.backtest import Backtest


def history_to_settle(results: Results, pair: Row) -> str:
    """For an undecided row of `comparisons`: the weeks of history that would settle it, or why none would."""
    return ""


def effect_of_history(home: Home, source: str, days: Sequence[date], events_per_week: int) -> str:
    """What rebuilding these weeks should add, and the gap that could then be detected."""
    return ""


def planned_effect(home: Home, case_ids: Iterable[str], backtest: "Backtest | None" = None) -> str:
    """Per type of question, a sentence or two on the smallest difference that a run over the cases could detect."""
    state = "settled" if home.settings.backtest.include_early else "matured"
    sentences = [_in_words(plan, state, home.settings) for plan in planned_tests(home, case_ids)]
    return " ".join(sentences) or f"The run has no {state} case, so it cannot detect any difference yet."


def _in_words(plan: PlannedTest, state: str, settings: Settings) -> str:
    words, noise, test = TYPES[plan.question_type], plan.noise, plan.test
    cases = f"{state} cases" if plan.question_type == "binary" else f"{state} {words.adjective} cases"
    if noise is None or test is None:
        return f"What its {cases} can detect is estimated once two forecasters have been compared on such cases."
    if test.detectable is None:
        most = "The" if plan.events == 1 else "Nearly all of the"
        return f"{most} run's {cases} belong to one event, which is too few to detect any difference."
    if noise.measured_on:
        basis = "judging by how {} and {} differ on {:,} stored cases".format(*noise.measured_on)
    else:
        basis = (
            f"assuming that per-case differences have a standard deviation of {noise.spread} and a correlation of "
            f"{noise.within_event} within an event"
        )
    least = settings.evaluation.min_events
    too_few = f", but a rank or a verdict needs {least} events" if plan.events < least else ""
    sentence = (
        f"With {plan.cases:,} {cases} in {plan.events:,} events, one paired test could detect a {words.loss} "
        f"difference of about {test.detectable:.2g} ({100 * settings.evaluation.power:g}% power, {basis}){too_few}."
    )
    if test.few_dates:
        sentence += " Its cases fall mostly in one or two weeks, so it could only say who did better on those dates."
    return sentence
