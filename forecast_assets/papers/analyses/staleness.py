"""The snapshot paper's staleness: does a model get worse as its training data ages, and does context help?"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from forecast_assets.evaluation.mixed import Effect, OutcomeRisk, Sandwich, Unestimable, fit_least_squares
from forecast_assets.evaluation.question_types import Answers
from forecast_assets.papers.analyses.findings import Finding, corrected, effect_row, model_caveats
from forecast_assets.papers.analyses.snapshots import GRANULARITY
from forecast_assets.papers.analyses.study import StudiedForecaster, Study, shared, size_of
from forecast_assets.store.schema import Row
from forecast_assets.utils.grouping import grouped

MONTH = np.timedelta64(30, "D")
# A line through two days only restates how their questions differed.
MIN_DATES = 3
# The band is computed on this many days and interpolated between them, since each takes a pass over the cases.
_BAND_DAYS = 9


def staleness(study: Study) -> tuple[list[Row], list[Row]]:
    """The rows of `staleness_trend` and of `staleness_points`."""
    findings, points = [], []
    for subject in study.answering:
        labels = {"forecaster": subject.name, "model": subject.model, "context": subject.context}
        risk = OutcomeRisk.of_brier(subject.answers.probability, study.cases.market[subject.answers.at])
        line = _Line(study, subject.answers, subject.answers.loss, risk)
        findings.append(_trend(study, subject, line).labelled(**labels))
        points += [labels | point for point in line.points()]
    return corrected(findings, study.settings), points


def staleness_contrasts(study: Study) -> list[Row]:
    """Each model against the newest, without context and with it, and whether context helps one more than the other."""
    findings: list[Finding] = []
    for alike in grouped(study.answering, lambda s: (s.kind, s.apart_from("context", "snapshots"))).values():
        without = {subject.model: subject for subject in alike if subject.context == "none"}
        informed = [subject for subject in alike if subject.context != "none" and subject.model in without]
        for peers in grouped(informed, lambda subject: subject.apart_from()).values():
            *older, newest = sorted(peers, key=lambda s: (str(s.about["starts_at"] or ""), s.model))
            for subject in older:
                findings += _model_by_context(study, [without[newest.model], newest, without[subject.model], subject])
    return corrected(findings, study.settings)


def _model_by_context(study: Study, cells: list[StudiedForecaster]) -> Iterator[Finding]:
    """brier ~ model * context + (1 | market). `cells` are the newer model without and with context, then the older."""
    at = shared(*cells)
    cells = [cell.on(at) for cell in cells]
    newer, older = cells[1], cells[3]
    is_older, informed = np.repeat([0, 0, 1, 1], len(at)), np.repeat([0, 1, 0, 1], len(at))
    terms = {"intercept": np.ones(4 * len(at)), "model": is_older, "context": informed, "both": is_older * informed}
    unshared = Unestimable("no case was answered by both models, with context and without")
    model = study.fitted([cell.answers for cell in cells], terms) if len(at) else unshared
    labels = {"forecaster": older.name, "against": newer.name, "model": older.model, "against_model": newer.model}
    labels |= {"pipeline": older.context, **size_of(older.answers)}
    caveat = model_caveats(cells, study.settings)
    models = (older.model, newer.model)
    for term, weights, sides in (
        ("without context", {"model": 1}, models),
        ("with context", {"model": 1, "both": 1}, models),
        ("model by context", {"both": 1}, (f"{older.model}'s gain from context", f"{newer.model}'s gain from context")),
    ):
        effect = model.effect(weights)
        yield Finding(labels | {"term": term} | effect_row(effect), effect.clustered, sides, caveat)


def _trend(study: Study, subject: StudiedForecaster, line: "_Line") -> Finding:
    row = {"granularity": GRANULARITY[subject.kind], "dates": len(line.days), **size_of(subject.answers)}
    row |= effect_row(line.slope)
    priced = subject.answers.where(study.cases.priced)
    price, said = study.cases.price[priced.at], priced.probability
    risk = OutcomeRisk(2 * (said - price), (said + price) / 2, study.cases.market[priced.at])
    skill = _Line(study, priced, study.cases.market_loss[priced.at] - priced.loss, risk).slope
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

    @cached_property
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
        fitted = np.polyval(self.sandwich.fit.coefficients[::-1], months).clip(0, 1)
        anchors = np.linspace(months[0], months[-1], _BAND_DAYS)
        effects = [self.sandwich.effect({"intercept": 1, "months": month}) for month in anchors]
        tests = [effect.clustered for effect in effects if effect.clustered and not effect.clustered.few_dates]
        reason = self.slope.reason or next(filter(None, (effect.reason for effect in effects)), None)
        if reason or len(tests) < len(anchors):
            reason = reason or "no band: one end of the line rests on too few weeks"
            return [row | {"fitted": value, "reason": reason} for row, value in zip(rows, fitted, strict=True)]
        margins = np.interp(months, anchors, [test.margin(self.sandwich.settings.alpha) or 0 for test in tests])
        return [
            row | {"fitted": value, "low": max(value - margin, 0), "high": min(value + margin, 1)}
            for row, value, margin in zip(rows, fitted, margins, strict=True)
        ]
