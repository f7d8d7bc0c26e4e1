"""Where the scores come from: slices of the cases, reliability bins, and the funnel of exclusions."""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from forecast_assets.evaluation import scoring
from forecast_assets.evaluation.calibration import calibration_bins
from forecast_assets.evaluation.panel import NOT_CHOSEN, Entrant, Panel
from forecast_assets.evaluation.question_types import Cases, Labels
from forecast_assets.settings.backtest import EvaluationSettings
from forecast_assets.store.schema import Row

# By the scheduled close: the actual time to resolution gives the outcome away.
_HORIZONS = {"up to 7 days": 7, "7 to 30 days": 30, "30 to 90 days": 90, "90 to 365 days": 365, "over 365 days": np.inf}
_FIRST_STEPS = ("resolved_before_as_of", "pending", "before_release", "before_cutoff")


def slices(panel: Panel, wholes: Mapping[str, Row], settings: EvaluationSettings) -> list[Row]:
    """`wholes` holds each forecaster's summary over all its cases, which is that of any slice that has them all."""
    dimensions = dimensions_of(panel.cases)
    return [
        {"forecaster": entrant.name, "dimension": dimension, "slice": name, "position": position} | row
        for entrant in panel.entrants
        for dimension, position, name, row in _parts(entrant, dimensions, wholes[entrant.name], settings)
    ]


def reliability(panel: Panel) -> list[Row]:
    return [
        {"forecaster": entrant.name} | row for entrant in panel.entrants for row in calibration_bins(entrant.scored)
    ]


def funnel(panel: Panel) -> list[Row]:
    cases = panel.cases
    common = sorted(_in_order(cases.excluded.counts(~cases.eligible)), key=lambda step: step[0] != NOT_CHOSEN)
    rows = list(_steps(None, common, 1, cases.size))
    for entrant in panel.entrants:
        steps = _in_order(entrant.left_out)
        if len(entrant.early) and not cases.include_early:
            steps.append(("early", len(entrant.early)))
        steps.append(("scored", len(entrant.scored)))
        rows += _steps(entrant.name, steps, len(common) + 1, int(cases.eligible.sum()))
    return rows


def dimensions_of(cases: Cases) -> dict[str, Labels]:
    months, month = np.unique(cases.as_of.astype("datetime64[M]"), return_inverse=True)
    # A missing horizon is NaN, which sorts after every limit.
    horizon = np.searchsorted(list(_HORIZONS.values()), cases.horizon_days)
    return {
        "domain": cases.domain,
        "source": cases.source,
        "horizon": Labels(horizon, [*_HORIZONS, "no scheduled close"]),
        "month": Labels(month, months.astype(str).tolist()),
        "odds": Labels(cases.quotes_odds.astype(int), ["without quoted odds", "with quoted odds"]),
        "price": Labels(np.where(cases.priced, cases.flagged, 2), ["sound price", "flagged price", "no price"]),
        **cases.own_dimensions,
    }


def _parts(
    entrant: Entrant, dimensions: dict[str, Labels], whole: Row, settings: EvaluationSettings
) -> Iterator[tuple[str, int, str, Row]]:
    scored = entrant.scored
    if entrant.about["released"]:
        dimensions = dimensions | {"release": Labels(~entrant.before_release, ["before release", "after release"])}
    for dimension, labels in dimensions.items() if len(scored) else ():
        # numpy sorts 16-bit numbers in linear time.
        part = labels.codes[scored.at].astype(np.int16 if len(labels.names) < 2**15 else np.intp)
        rows = {int(part[0]): whole} if part.min() == part.max() else scoring.summaries(scored, part, settings)
        for code, row in rows.items():
            yield dimension, code, labels.names[code], row
    for position, name, answers in ((0, "matured", scored.where(scored.cases.matured)), (1, "early", entrant.early)):
        if len(answers):
            yield "maturity", position, name, whole if answers is scored else scoring.summary(answers, settings)


def _in_order(reasons: Counter[str]) -> list[tuple[str, int]]:
    return sorted(reasons.items(), key=lambda step: (step[0] not in _FIRST_STEPS, step[0] == "failed", step[0]))


def _steps(forecaster: str | None, steps: list[tuple[str, int]], first: int, reached: int) -> Iterator[Row]:
    for step, (reason, cases) in enumerate(steps, first):
        yield {"forecaster": forecaster, "step": step, "reason": reason, "cases": cases, "reached": reached}
        reached -= cases
