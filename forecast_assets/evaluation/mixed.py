"""Linear models with or without one random intercept, and clustered tests of their effects.

The papers' mixed models have a random intercept per market, and so take markets as independent. Each effect carries
that test, and beside it the paired test's own: the widest of the errors by event, by week, for lasting luck and
for long shots.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtr

from forecast_assets.evaluation.paired import DEFAULTS, NEGLIGIBLE, UNBOUNDED, Bounds, PairedTest, from_variances
from forecast_assets.evaluation.variance import Cells, variances, weeks
from forecast_assets.settings.backtest import EvaluationSettings

MIN_GROUPS = 5
# A sandwich error is far too small for an effect that a handful of clusters decide, such as that of a rare domain.
MIN_DECIDING_EVENTS = 10
_LOG_RATIOS = np.linspace(-14, 20, 35)
_RANK_TOLERANCE = 1e-9

Terms = Mapping[str, np.ndarray]


class Unestimable(Exception):
    """The data cannot support the model. The message says why."""

    def effect(self, weights: Mapping[str, float]) -> "Effect":
        """Lets it stand in for the model, each of whose effects then has this reason."""
        return Effect(reason=str(self))


@dataclass(frozen=True)
class Effect:
    """A weighted sum of coefficients. Where figures are missing, `reason` says why."""

    estimate: float | None = None
    standard_error: float | None = None
    p_value: float | None = None
    clustered: PairedTest | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Design:
    """The terms as columns, without those that earlier ones already determine."""

    names: tuple[str, ...]
    kept: np.ndarray
    matrix: np.ndarray
    # Directions in which the coefficients can move without changing a fitted value.
    free: np.ndarray

    @classmethod
    def of(cls, terms: Terms) -> "Design":
        matrix = np.array(list(terms.values()), dtype=float).T
        products = matrix.T @ matrix
        lengths = np.sqrt(products.diagonal())
        lengths[lengths == 0] = 1
        cosines = products / np.outer(lengths, lengths)
        kept: list[int] = []
        for column in range(len(terms)):
            if np.linalg.eigvalsh(cosines[np.ix_([*kept, column], [*kept, column])])[0] > _RANK_TOLERANCE:
                kept.append(column)
        free = np.linalg.eigh(cosines)[1][:, : len(terms) - len(kept)].T / lengths
        free /= np.linalg.norm(free, axis=1, keepdims=True)
        if len(matrix) <= len(kept) + 1:
            raise Unestimable(f"too little data: {len(matrix)} rows for {len(terms)} terms")
        return cls(tuple(terms), np.array(kept), matrix if len(kept) == len(terms) else matrix[:, kept], free)

    def contrast(self, weights: Mapping[str, float]) -> np.ndarray | None:
        """The weights on the kept columns, or None if the data do not determine that sum."""
        vector = np.zeros(len(self.names))
        for name, weight in weights.items():
            vector[self.names.index(name)] = weight
        return None if np.abs(self.free @ vector).max(initial=0) > 1e-6 else vector[self.kept]


@dataclass(frozen=True)
class Fit:
    design: Design
    coefficients: np.ndarray
    covariance: np.ndarray
    residual_variance: float
    group_variance: float
    mixed: bool
    response: np.ndarray
    groups: np.ndarray

    @property
    def singular(self) -> bool:
        """Whether the group variance is estimated at its bound of 0, which leaves ordinary least squares."""
        return self.mixed and self.group_variance == 0

    @property
    def r_squared(self) -> float:
        residuals = self.response - self.design.matrix @ self.coefficients
        return float(1 - residuals.var() / self.response.var())

    def effect(self, weights: Mapping[str, float]) -> Effect:
        """The estimate with the model's own test: z for a mixed model, and t for least squares."""
        contrast = self.design.contrast(weights)
        if contrast is None:
            return Effect(reason="singular design: the stored forecasts cannot separate this term from the others")
        estimate, error = float(contrast @ self.coefficients), math.sqrt(contrast @ self.covariance @ contrast)
        statistic, freedom = -abs(estimate) / error, len(self.response) - len(contrast)
        return Effect(estimate, error, 2 * float(ndtr(statistic) if self.mixed else stdtr(freedom, statistic)))


class OutcomeRisk(NamedTuple):
    """Per row of a fit: what YES instead of NO adds to its response, the chance of YES, and its market's number."""

    step: np.ndarray
    chance: np.ndarray
    market: np.ndarray

    @classmethod
    def of_brier(cls, probability: np.ndarray, market: np.ndarray) -> "OutcomeRisk":
        return cls(1 - 2 * probability, probability, market)

    def floor(self, weights: np.ndarray) -> float:
        """The variance of a weighted sum of responses, if each market's true chance were the mean of its rows'."""
        size = np.abs(weights)
        chance = np.bincount(self.market, size * self.chance) / np.maximum(np.bincount(self.market, size), 1e-300)
        return float(np.square(np.bincount(self.market, weights * self.step)) @ (chance * (1 - chance)).clip(0))


class Sandwich:
    """Tests a fit's effects as the paired test does a mean difference. Events are whole numbers, one per row.

    A group of rows counts by its share of an effect's leverage, so an effect that two weeks decide has two dates,
    however many weeks the fit covers.
    """

    def __init__(
        self,
        fit: Fit,
        events: np.ndarray,
        as_of: np.ndarray | None = None,
        settings: EvaluationSettings = DEFAULTS,
        risk: OutcomeRisk | None = None,
    ) -> None:
        self.fit, self.settings, self.risk = fit, settings, risk
        self._days = None if as_of is None else len(np.unique(as_of.astype("datetime64[D]")))
        week = np.zeros_like(events) if as_of is None else weeks(as_of)
        keys, cell = np.unique(events * (week.max() + 1) + week, return_inverse=True)
        self._cells = Cells(cell, *np.divmod(keys, week.max() + 1))
        self._sizes = np.bincount(fit.groups)
        # Taking this share of its group's mean from every row turns generalised least squares into ordinary.
        self._share = 1 - (1 + self._sizes * fit.group_variance / fit.residual_variance) ** -0.5
        self._residuals = self._whitened(fit.response - fit.design.matrix @ fit.coefficients)
        matrix = fit.design.matrix
        sums = _sums(matrix, fit.groups)
        self._information = matrix.T @ matrix - (sums.T * (1 - (1 - self._share) ** 2) / self._sizes) @ sums

    def effect(self, weights: Mapping[str, float]) -> Effect:
        effect, contrast = self.fit.effect(weights), self.fit.design.contrast(weights)
        if effect.estimate is None or contrast is None:
            return effect
        leverage = self._whitened(self.fit.design.matrix @ np.linalg.solve(self._information, contrast))
        # Rounding error must not pass for a share, or events that the effect does not rest on would be counted.
        leverage[np.abs(leverage) < _RANK_TOLERANCE * np.abs(leverage).max()] = 0
        share, influence = (np.bincount(self._cells.of_case, leverage * other) for other in (leverage, self._residuals))
        (found,) = variances(self._cells, np.arange(len(share)), share / share.sum(), influence)
        deciding = found.by_event.effective
        if deciding < np.clip(found.by_event.groups / 3, 2, MIN_DECIDING_EVENTS):
            return replace(effect, reason=f"no clustered test: in effect it rests on {deciding:.0f} of the events")
        of_responses = self._whitened(leverage)
        floor, bounds = self.risk.floor(of_responses) if self.risk else 0.0, _bounds(of_responses, self.fit.response)
        test = from_variances(len(leverage), effect.estimate, found, floor, self._days, None, self.settings, bounds)
        return replace(effect, clustered=test, reason=test.untestable and f"no clustered test: {test.untestable}")

    def _whitened(self, values: np.ndarray) -> np.ndarray:
        if not self.fit.group_variance:
            return values
        groups = self.fit.groups
        return values - (self._share * np.bincount(groups, values) / self._sizes)[groups]


def _bounds(weights: np.ndarray, responses: np.ndarray) -> Bounds:
    """What a weighted sum of the responses can be, if they are scores within 0 and 1, or differences of such."""
    if np.abs(responses).max() > 1:
        return UNBOUNDED
    up, down = float(weights.clip(min=0).sum()), float(weights.clip(max=0).sum())
    return (down, up) if responses.min() >= 0 else (down - up, up - down)


def fit_least_squares(response: np.ndarray, terms: Terms) -> Fit:
    """Ordinary least squares. Raises `Unestimable`."""
    design = Design.of(terms)
    inverse = np.linalg.inv(design.matrix.T @ design.matrix)
    coefficients = inverse @ (design.matrix.T @ response)
    variance = float(np.square(response - design.matrix @ coefficients).sum() / (len(response) - len(inverse)))
    if variance <= NEGLIGIBLE:
        raise Unestimable("singular fit: the terms explain every value exactly, so no error can be estimated")
    return Fit(design, coefficients, variance * inverse, variance, 0.0, False, response, np.arange(len(response)))


def fit_mixed(response: np.ndarray, terms: Terms, markets: np.ndarray) -> Fit:
    """`response ~ terms + (1 | market)` by REML. Raises `Unestimable`."""
    groups = np.unique(markets, return_inverse=True)[1]
    count = int(groups.max(initial=-1)) + 1
    if count < MIN_GROUPS:
        raise Unestimable(f"too little data: {count} markets, and a mixed model needs {MIN_GROUPS}")
    if count == len(response):
        raise Unestimable("too little data: no market has two forecasts, so the market's own effect is unknown")
    return _closed_form(Design.of(terms), response, groups)


def _closed_form(design: Design, response: np.ndarray, groups: np.ndarray) -> Fit:
    """With the ratio of the two variances fixed, all else has a formula, which leaves a search in one dimension."""
    from scipy.optimize import minimize_scalar

    matrix, sizes = design.matrix, np.bincount(groups)
    freedom = len(response) - matrix.shape[1]
    crossed = matrix.T @ response
    total = np.block([[matrix.T @ matrix, crossed[:, None]], [crossed, response @ response]])
    sums = np.column_stack([_sums(matrix, groups), np.bincount(groups, response)])
    # Groups of one size weigh the same, so the search never touches a row or a group.
    distinct, counts = np.unique(sizes, return_counts=True)
    between = np.array([sums[sizes == size].T @ sums[sizes == size] / size for size in distinct])
    within = total - between.sum(axis=0)

    def solved(ratio: float) -> tuple[np.ndarray, np.ndarray, float]:
        products = within + np.tensordot(1 / (1 + distinct * ratio), between, 1)
        information, moments = products[:-1, :-1], products[:-1, -1]
        coefficients = np.linalg.solve(information, moments)
        return information, coefficients, float(products[-1, -1] - moments @ coefficients) / freedom

    def deviance(log_ratio: float) -> float:
        ratio = math.exp(log_ratio)
        information, _, variance = solved(ratio)
        spread = freedom * math.log(max(variance, NEGLIGIBLE))
        return spread + counts @ np.log1p(distinct * ratio) + np.linalg.slogdet(information)[1]

    try:
        best = int(np.argmin([deviance(log_ratio) for log_ratio in _LOG_RATIOS]))
        bounds = _LOG_RATIOS[best] - 1, _LOG_RATIOS[best] + 1
        ratio = math.exp(minimize_scalar(deviance, bounds=bounds, options={"xatol": 1e-9}).x) if best else 0.0
        information, coefficients, variance = solved(ratio)
        covariance = variance * np.linalg.inv(information)
    except np.linalg.LinAlgError:
        raise Unestimable("singular fit: the terms cannot be told apart from the markets' own effects") from None
    if best == len(_LOG_RATIOS) - 1 or variance <= 10 * NEGLIGIBLE:
        raise Unestimable("singular fit: nothing varies within a market beyond what the terms explain")
    return Fit(design, coefficients, covariance, variance, ratio * variance, True, response, groups)


def _sums(matrix: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return np.column_stack([np.bincount(groups, column) for column in matrix.T])
