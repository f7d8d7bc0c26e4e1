"""The snapshot paper's staleness trend: does a model get worse as its training data ages, and does context help?"""

from dataclasses import replace

import numpy as np

from forecast_assets.evaluation.mixed import Effect, OutcomeRisk, Sandwich, Unestimable, fit_least_squares
from forecast_assets.evaluation.panel import Answers
from forecast_assets.evaluation.scoring import Row
from forecast_assets.papers.analyses.findings import Finding, corrected, effect_row
from forecast_assets.papers.analyses.snapshots import GRANULARITY
from forecast_assets.papers.analyses.study import StudiedForecaster, Study, size_of

MONTH = np.timedelta64(30, "D")
# A line through two days only restates how their questions differed.
MIN_DATES = 3
# The band is computed on this many days and interpolated between them, since each takes a pass over the cases.
_BAND_DAYS = 9


def staleness(study: Study) -> tuple[list[Row], list[Row]]:
    """The rows of `staleness_trend` and of `staleness_points`."""
    findings, points = [], []
    for subject in study.subjects:
        if len(subject.answers):
            labels = {"forecaster": subject.name, "model": subject.model, "context": subject.context}
            risk = OutcomeRisk.of_brier(subject.answers.probability, study.cases.market[subject.answers.at])
            line = _Line(study, subject.answers, subject.answers.brier, risk)
            findings.append(_trend(study, subject, line).labelled(**labels))
            points += [labels | point for point in line.points()]
    return corrected(findings, study.settings), points


def _trend(study: Study, subject: StudiedForecaster, line: "_Line") -> Finding:
    row = {"granularity": GRANULARITY[subject.kind], "dates": len(line.days), **size_of(subject.answers)}
    row |= effect_row(line.slope())
    priced = subject.answers.where(study.cases.priced)
    price, said = study.cases.price[priced.at], priced.probability
    risk = OutcomeRisk(2 * (said - price), (said + price) / 2, study.cases.market[priced.at])
    skill = _Line(study, priced, study.cases.market_brier[priced.at] - priced.brier, risk).slope()
    row |= {"skill_slope": skill.estimate, "skill_p_value": skill.clustered and skill.clustered.p_value}
    if skill.reason and not row["reason"]:
        row["reason"] = f"skill on priced cases: {skill.reason}"
    return Finding(row)


class _Line:
    """The least-squares line of a value per case on as_of."""

    def __init__(self, study: Study, answers: Answers, values: np.ndarray, risk: OutcomeRisk) -> None:
        as_of, self.values = study.cases.as_of[answers.at], values
        self.days, self.day = np.unique(as_of.astype("datetime64[D]"), return_inverse=True)
        self.sandwich: Sandwich | None = None
        self.failure = f"too little data: cases on {len(self.days)} days, and a trend needs {MIN_DATES}"
        self.months = (as_of - as_of[:1]) / MONTH
        if len(self.days) < MIN_DATES:
            return
        self.months -= self.months.mean()
        try:
            fit = fit_least_squares(values, {"intercept": np.ones(len(values)), "months": self.months})
            self.sandwich = Sandwich(fit, study.cases.event[answers.at], as_of, study.settings, risk)
        except Unestimable as error:
            self.failure = str(error)

    def slope(self) -> Effect:
        effect = self.sandwich.effect({"months": 1}) if self.sandwich else Effect(reason=self.failure)
        if effect.clustered and effect.clustered.few_dates:
            # A trend is nothing but differences between dates, so it has no test that holds for those dates alone.
            reason = "no clustered test: the cases span too few weeks to tell a trend from a week's luck"
            return replace(effect, clustered=None, reason=reason)
        return effect

    def points(self) -> list[Row]:
        sizes = np.bincount(self.day)
        means, months = (np.bincount(self.day, values) / sizes for values in (self.values, self.months))
        rows = [
            {"day": day, "n": n, "brier": mean}
            for day, n, mean in zip(self.days.tolist(), sizes.tolist(), means.tolist(), strict=True)
        ]
        if self.sandwich is None:
            return [row | {"reason": self.failure} for row in rows]
        fitted = np.polyval(self.sandwich.fit.coefficients[::-1], months)
        anchors = np.linspace(months[0], months[-1], _BAND_DAYS)
        effects = [self.sandwich.effect({"intercept": 1, "months": month}) for month in anchors]
        tests = [effect.clustered for effect in effects if effect.clustered and not effect.clustered.few_dates]
        reason = self.slope().reason or next(filter(None, (effect.reason for effect in effects)), None)
        if reason or len(tests) < len(anchors):
            reason = reason or "no band: one end of the line rests on too few weeks"
            return [row | {"fitted": value, "reason": reason} for row, value in zip(rows, fitted, strict=True)]
        margins = np.interp(months, anchors, [test.margin(self.sandwich.settings.alpha) or 0 for test in tests])
        return [
            row | {"fitted": value, "low": value - margin, "high": value + margin}
            for row, value, margin in zip(rows, fitted, margins, strict=True)
        ]
