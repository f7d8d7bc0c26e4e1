"""Live skill beside backtest skill: the one direct test of whether a backtest leaks or flatters."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from forecast_assets.evaluation.gap import gap_test
from forecast_assets.evaluation.paired import PairedTest, ahead, floor_terms, holm, paired_test, winner
from forecast_assets.evaluation.panel import CURRENT
from forecast_assets.evaluation.sequential import anytime_p, look_alpha
from forecast_assets.home import Home
from forecast_assets.questions.distributions import uniform_cdf
from forecast_assets.questions.numeric_range import BINS
from forecast_assets.report.live_words import BETTER, WORSE
from forecast_assets.settings.evaluation import EvaluationSettings
from forecast_assets.store.schema import Row
from forecast_assets.store.tables.forecasts import FINAL
from forecast_assets.store.views.scores import LIVE

if TYPE_CHECKING:
    from forecast_assets.evaluation.result_filter import Sample

_SORT = """if(question_type = 'date', 'numeric', question_type) AS question_type,
    if(price IS NULL AND crowd IS NULL, 'uniform', 'market') AS reference"""
_LIVE = f"""
    SELECT name, version, {_SORT}, count(*) FILTER (excluded = 'pending' OR excluded IS NULL AND NOT counted) AS waiting
    FROM (FROM forecasts_history WHERE {FINAL} AND NOT withdrawn) f JOIN who USING (forecaster, version)
    JOIN (SELECT *, matured OR $early AS counted FROM all_outcomes {{within}}) c USING (case_id)
    WHERE {LIVE} GROUP BY ALL ORDER BY question_type, reference, name
"""
# Earlier versions that have predicted, except those whose every answer a later version has given again.
_EARLIER = f"""
    SELECT DISTINCT forecaster, version FROM (
        SELECT forecaster, version, case_id, predicted_at FROM forecasts_history WHERE {FINAL} AND NOT withdrawn
    ) JOIN forecaster_versions USING (forecaster, version)
    QUALIFY recorded_at = max(recorded_at) OVER (PARTITION BY forecaster, case_id, predicted_at)
        AND NOT current AND NOT hidden
"""
# A prediction that came too late to be live is on neither side, since it is no backtest either.
_SCORED = """
    SELECT name, case_id, market_id, event_id, as_of, live, {columns}
    FROM {attempts} JOIN who USING (forecaster, version) {within}
    WHERE status = 'ok' AND (matured OR $early) AND (live OR predicted_at IS NULL) ORDER BY case_id
"""
_BINARY = "'binary' AS question_type, if(price IS NULL, 'uniform', 'market') AS reference, probability, price, outcome"
_TYPED = """if(question_type = 'date', 'numeric', question_type) AS question_type,
    if(crowd IS NULL, 'uniform', 'market') AS reference, coalesce(probabilities, cdf) AS answer, crowd, position,
    list_position(options, outcome_option) - 1 AS chosen, open_lower, open_upper"""


def live_skill(home: Home, sample: "Sample | None" = None) -> list[Row]:
    """The rows of `live_skill`, for the current forecasters or else for a sample's. None without a live forecast.

    An edit takes nothing out of the live record: earlier versions keep their rows, as name@version.
    """
    store, settings = home.store, home.settings.evaluation
    versions = sample.versions if sample else {row["forecaster"]: row for row in store.rows(CURRENT)}
    predicting = store.rows(f"SELECT DISTINCT forecaster, version FROM forecasts_history WHERE {FINAL}")
    named = [
        {"name": name, "forecaster": row["forecaster"], "version": row["version"]} for name, row in versions.items()
    ]
    who = [row for row in named if {"forecaster": row["forecaster"], "version": row["version"]} in predicting]
    # A side of the split is shown only for the versions that were chosen, since opening the test is recorded.
    if predicting and not (sample and sample.asked.split):
        earlier = [{"name": f"{row['forecaster']}@{row['version']}"} | row for row in store.rows(_EARLIER)]
        who += [row for row in earlier if row["forecaster"] in versions and row["name"] not in versions]
    if not who:
        return []
    inputs = {"who": pa.Table.from_pylist(who)} | ({"chosen": sample.cases} if sample and sample.cases else {})
    about = {"early": home.settings.backtest.include_early}
    within = "SEMI JOIN chosen USING (case_id)" * ("chosen" in inputs)

    def scored(attempts: str, columns: str) -> pd.DataFrame:
        return store.frame(_SCORED.format(attempts=attempts, columns=columns, within=within), about, **inputs)

    cases = pd.concat([_binary_skills(scored("attempts", _BINARY)), _typed_skills(scored("typed_attempts", _TYPED))])
    groups = dict(list(cases.groupby(["name", "question_type", "reference", "live"])))
    rows, gaps = [], []
    for found in store.rows(_LIVE.format(within=within), about, **inputs):
        key = found.pop("name"), found["question_type"], found["reference"]
        live, backtest = (_tested(groups.get((*key, side)), settings) for side in (True, False))
        rows.append({"forecaster": key[0], **found, **_side("live", live), **_side("backtest", backtest)})
        gaps.append(gap_test(live, backtest, settings))
    return [row | verdict for row, verdict in zip(rows, judged(gaps, settings), strict=True)]


def judged(gaps: Sequence[PairedTest], settings: EvaluationSettings) -> list[Row]:
    """Each gap's interval and verdict. A live record grows and is looked at daily, which the test allows for."""
    daily = [settings.test != "fixed" and not gap.few_dates for gap in gaps]

    def corrected(name: str) -> list[float | None]:
        raw = [getattr(gap, name) if gap.events >= settings.min_events else None for gap in gaps]
        looks = zip(raw, gaps, daily, strict=True)
        return holm([anytime_p(p, gap.events) if often and p is not None else p for p, gap, often in looks])

    rows = []
    for gap, often, p, p_on_dates in zip(gaps, daily, corrected("p_value"), corrected("p_on_dates"), strict=True):
        ends = gap.interval(look_alpha(gap.events, settings.alpha) if often and gap.errors else settings.alpha)
        established = winner(WORSE, BETTER, gap, p, settings)
        finding = established or ahead(WORSE, BETTER, gap, p_on_dates, settings)
        rows.append(
            {"gap": gap.difference, "low": ends[0], "high": ends[1], "p_value": gap.p_value, "p_holm": p}
            | {"test": ("sequential" if often else "fixed") if gap.errors else None, "dates": gap.dates}
            | {"finding": finding, "established": bool(established)}
            | {"verdict": _verdict(gap, finding, bool(established), settings)}
        )
    return rows


def _verdict(gap: PairedTest, finding: str | None, established: bool, settings: EvaluationSettings) -> str:
    if finding:
        words = f"{'worse' if finding == WORSE else 'better'} live than in backtests"
        return words if established else f"{words} on these dates; that may not carry over to others"
    if gap.untestable:
        return f"undecided: {gap.untestable}"
    if gap.events < settings.min_events:
        return f"undecided: only {gap.events} events on one side, and a verdict needs {settings.min_events}"
    return "undecided: no clear gap"


def _tested(cases: pd.DataFrame | None, settings: EvaluationSettings) -> PairedTest:
    if cases is None:
        return PairedTest(0, 0)
    floor = float(np.square(cases.groupby("market_id")["spread"].sum()).sum()) / len(cases) ** 2
    return paired_test(cases["skill"], cases["event_id"], cases["as_of"], settings, floor=floor)


def _side(side: str, test: PairedTest) -> Row:
    return {f"{side}_n": test.n, f"{side}_events": test.events, f"{side}_skill": test.difference}


def _binary_skills(cases: pd.DataFrame) -> pd.DataFrame:
    """Adds each case's `skill`, and as `spread` its term of the long-shot floor."""
    own, reference, outcome = (cases[name].to_numpy(float) for name in ("probability", "price", "outcome"))
    reference = np.nan_to_num(reference, nan=0.5)
    return cases.assign(skill=(reference - outcome) ** 2 - (own - outcome) ** 2, spread=floor_terms(reference, own))


def _typed_skills(cases: pd.DataFrame) -> pd.DataFrame:
    found = np.reshape([_typed_skill(case) for case in cases.itertuples()], (-1, 2))
    return cases.assign(skill=found[:, 0], spread=found[:, 1])


def _typed_skill(case: Any) -> tuple[float, float]:
    """Its skill, and that figure's standard deviation if the outcome were drawn from the mean of the two forecasts."""
    own = np.asarray(case.answer)
    if case.question_type == "choice":
        reference = np.asarray(case.crowd) if case.reference == "market" else np.full(len(own), 1 / len(own))
        by_outcome = (reference @ reference - own @ own) / 2 - (reference - own)
        chances, outcome = (own + reference) / 2, int(case.chosen)
    else:
        reference = (
            np.asarray(case.crowd) if case.reference == "market" else uniform_cdf(case.open_lower, case.open_upper)
        )
        # An outcome is named by the first point of the grid that it does not exceed.
        from_there_on = np.append(np.cumsum((reference - own)[::-1])[::-1], 0)
        by_outcome = (reference @ reference - own @ own - 2 * from_there_on) / len(own)
        chances = np.diff((own + reference) / 2, prepend=0, append=1)
        outcome = int(np.clip(np.ceil(round(BINS * case.position, 9)), 0, BINS + 1))
    return by_outcome[outcome], np.sqrt(max(chances @ np.square(by_outcome - chances @ by_outcome), 0))
