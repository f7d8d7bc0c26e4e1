"""The result tables of choice, numeric and date questions."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

import numpy as np

from forecast_assets.evaluation.breakdowns import funnel
from forecast_assets.evaluation.difficulty import Difficulty
from forecast_assets.evaluation.leaderboard import common_columns, in_order, standing_columns
from forecast_assets.evaluation.paired import paired_test
from forecast_assets.evaluation.pairs import paired_answers
from forecast_assets.evaluation.panel import Answers, Entrant, Panel
from forecast_assets.evaluation.rank_groups import rank_groups
from forecast_assets.evaluation.ranking import ranked_groups
from forecast_assets.evaluation.scoring import BINS, calibration, mean, reliability_bins
from forecast_assets.evaluation.typed.panel import TYPED_CASES, ChoiceCases, TypedAnswers, TypedCases
from forecast_assets.evaluation.typed.scores import NumericScores
from forecast_assets.home import Home
from forecast_assets.settings.evaluation import EvaluationSettings
from forecast_assets.store.schema import Row
from forecast_assets.store.tables import typed_results as tables

# The share of outcomes that should fall between a forecast's 0.1 and 0.9 quantiles.
COVERAGE = 0.8


def types_in(home: Home) -> list[type[TypedCases]]:
    """Those of which the archive has a case."""
    sql = "SELECT DISTINCT question_type = 'choice' FROM cases_history WHERE question_type <> 'binary'"
    found = home.store.remembered(sql)[0].to_pylist()
    return [kind for kind in TYPED_CASES if (kind is ChoiceCases) in found]


def typed_tables(
    panels: Iterator[Panel], settings: EvaluationSettings, now: datetime, earlier: Callable[[str], Sequence[Row]]
) -> dict[str, list[Row]]:
    """Every table by name, from a panel per type. `earlier` gives a type's comparisons as of the last look."""
    found: dict[str, list[Row]] = {table.name: [] for table in tables.TYPED_RESULTS}
    for panel in panels:
        assert isinstance(panel.cases, TypedCases)
        kind = panel.cases.question_type
        difficulties = [Difficulty.of(group) for group in rank_groups(panel, settings)]
        ranked, pairs = ranked_groups(difficulties, settings, now, earlier(kind))
        standing = standing_columns(panel, ranked, pairs, settings)
        found[f"{kind}_leaderboard"] = in_order(
            [standing[e.name] | _row(e, settings) for e in panel.entrants if _takes_part(e)]
        )
        for table, rows in ((tables.STANDINGS, ranked), (tables.COMPARISONS, pairs), (tables.FUNNEL, funnel(panel))):
            found[table.name] += [row | {"question_type": kind} for row in rows]
        bins = found[(tables.CHOICE_RELIABILITY if kind == "choice" else tables.PIT_HISTOGRAM).name]
        bins += [{"forecaster": entrant.name} | row for entrant in panel.entrants for row in _bins(entrant.scored)]
    return found


def _takes_part(entrant: Entrant) -> bool:
    """One that was run here gets a row even if it has no answer, so that the row can say why."""
    return bool(len(entrant.scored) or len(entrant.early) or entrant.failed) or entrant.role == "own"


def _row(entrant: Entrant, settings: EvaluationSettings) -> Row:
    scored = entrant.scored
    assert isinstance(scored, TypedAnswers)
    row = common_columns(entrant) | {"n": len(scored), "events": scored.events}
    if not len(scored):
        unable = any(reason.startswith("cannot_answer") for reason in entrant.left_out)
        return (
            row | {"priced_n": 0, "priced_events": 0} | ({"unranked": "it cannot answer this type"} if unable else {})
        )
    # One infinite baseline score leaves the mean null, since a mean of the rest would flatter.
    row |= {name: mean(values) for name, values in scored.scores._asdict().items() if name != "pit"}
    row |= _skill(scored, settings)
    if isinstance(scored.scores, NumericScores):
        row["market_crps"] = row.pop("market_brier", None)
        return row | _coverage(scored, scored.scores.pit, settings)
    return row | {"ece": calibration(*_every_option(scored))["ece"]}


def _skill(scored: TypedAnswers, settings: EvaluationSettings) -> Row:
    cases = scored.cases
    test, at = paired_answers(cases.crowd, scored, settings), scored.at[cases.priced[scored.at]]
    return {
        "priced_n": test.n,
        "priced_events": test.events,
        "priced_dates": test.dates,
        "skill": test.difference,
        "skill_low": 0.0 if test.identical else test.low,
        "skill_high": 0.0 if test.identical else test.high,
        "market_brier": mean(cases.market_brier[at]),
        "price_age_days": mean(cases.price_age_days[at]),
    }


def _coverage(scored: Answers, pit: np.ndarray, settings: EvaluationSettings) -> Row:
    """Whether the central interval holds its share of outcomes. Unlike Kolmogorov-Smirnov, this allows for events."""
    inside, cases = np.abs(pit - 0.5) < COVERAGE / 2, scored.cases
    floor = COVERAGE * (1 - COVERAGE) / len(pit)
    test = paired_test(inside - COVERAGE, cases.event[scored.at], cases.as_of[scored.at], settings, floor=floor)
    verdict = "undecided"
    if test.p_value is not None and test.p_value < settings.alpha and test.events >= settings.min_events:
        verdict = ("too narrow" if inside.mean() < COVERAGE else "too wide") + " on these dates" * test.few_dates
    return {
        "coverage": mean(inside),
        "coverage_low": None if test.low is None else max(COVERAGE + test.low, 0),
        "coverage_high": None if test.high is None else min(COVERAGE + test.high, 1),
        "coverage_p": test.p_value,
        "coverage_verdict": verdict,
    }


def _every_option(answers: Answers) -> tuple[np.ndarray, np.ndarray]:
    """Each option's probability, and whether it came true."""
    cases = answers.cases
    assert isinstance(cases, ChoiceCases)
    row, column = cases.listed(answers.at)
    return answers.probability[row, column], (column == cases.winner[answers.at][row]).astype(float)


def _bins(scored: Answers) -> list[Row]:
    assert isinstance(scored, TypedAnswers)
    if not len(scored):
        return []
    if not isinstance(scored.scores, NumericScores):
        return reliability_bins(*_every_option(scored))
    place = np.minimum(np.round(BINS * scored.scores.pit, 9).astype(np.intp), BINS - 1)
    counts = np.bincount(place, minlength=BINS).tolist()
    return [{"bin": k, "n": n, "share": n / len(scored)} for k, n in enumerate(counts)]
