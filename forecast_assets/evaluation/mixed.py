"""Linear models with or without one random intercept, and clustered tests of their effects.

The papers' mixed models have a random intercept per market, and so take markets as independent. Each effect here
carries that test, and beside it a sandwich test that is clustered by event like every other comparison.
"""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import ndtr, stdtr

from forecast_assets.evaluation.jackknife import Cells, variances
from forecast_assets.evaluation.paired import DEFAULTS, NEGLIGIBLE, PairedTest, from_variances, paired_test
from forecast_assets.settings.evaluation import EvaluationSettings

# statsmodels loops over groups in Python at every step of its optimiser.
MOST_GROUPS_FOR_STATSMODELS = 150
MIN_GROUPS = 5
# A sandwich error is far too small for an effect that a handful of clusters decide, such as that of a rare domain.
MIN_DECIDING_EVENTS = 10
_LOG_RATIOS = np.linspace(-14, 20, 35)
_RANK_TOLERANCE = 1e-9

Engine = Literal["statsmodels", "closed-form"]
Terms = Mapping[str, np.ndarray]


class Unestimable(Exception):
    """The data cannot support the model. The message says why."""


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
    engine: Engine | None
    response: np.ndarray
    groups: np.ndarray

    @property
    def singular(self) -> bool:
        """Whether the group variance is estimated at its bound of 0, which leaves ordinary least squares."""
        return self.engine is not None and self.group_variance == 0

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
        return Effect(estimate, error, 2 * float(ndtr(statistic) if self.engine else stdtr(freedom, statistic)))


class Sandwich:
    """Tests a fit's effects with errors clustered by event, and by date where that is wider."""

    def __init__(
        self, fit: Fit, events: np.ndarray, dates: np.ndarray | None = None, settings: EvaluationSettings = DEFAULTS
    ) -> None:
        self.fit, self.dates, self.settings = fit, dates, settings
        self.events = np.unique(events, return_inverse=True)[1]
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
        shares = np.bincount(self.events, leverage**2)
        deciding = shares.sum() ** 2 / np.square(shares).sum()
        if deciding < np.clip(len(shares) / 3, 2, MIN_DECIDING_EVENTS):
            return replace(effect, reason=f"no clustered test: in effect it rests on {deciding:.0f} of the events")
        # The estimate is the mean of these, and each row's share of its error is its distance from that mean.
        influence = leverage * self._residuals
        values = effect.estimate + len(influence) * (influence - influence.mean())
        test = paired_test(values, self.events, self.dates, self.settings)
        return replace(effect, clustered=test, reason=test.untestable and f"no clustered test: {test.untestable}")

    def band(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The fitted value at each row of terms, and the half-width of its interval, in one pass over the data."""
        blocks = np.zeros_like(self.events) if self.dates is None else np.unique(self.dates, return_inverse=True)[1]
        (event, block), cell = np.unique([self.events, blocks], axis=1, return_inverse=True)
        cells, share = Cells(cell, event, block), np.bincount(cell) / len(cell)
        scores = np.column_stack([self._whitened(column) * self._residuals for column in self.fit.design.matrix.T])
        margins = np.zeros(len(points))
        for place, influence in enumerate((_sums(scores, cell) @ np.linalg.solve(self._information, points.T)).T):
            found = variances(cells, np.arange(len(share)), share, influence)[0]
            margins[place] = from_variances(len(cell), 0.0, found, 0.0, None, None, self.settings).high or 0
        return points @ self.fit.coefficients, margins

    def _whitened(self, values: np.ndarray) -> np.ndarray:
        groups = self.fit.groups
        return values - (self._share * np.bincount(groups, values) / self._sizes)[groups]


def fit_least_squares(response: np.ndarray, terms: Terms) -> Fit:
    """Ordinary least squares. Raises `Unestimable`."""
    design = Design.of(terms)
    inverse = np.linalg.inv(design.matrix.T @ design.matrix)
    coefficients = inverse @ (design.matrix.T @ response)
    variance = float(np.square(response - design.matrix @ coefficients).sum() / (len(response) - len(inverse)))
    if variance <= NEGLIGIBLE:
        raise Unestimable("singular fit: the terms explain every value exactly, so no error can be estimated")
    return Fit(design, coefficients, variance * inverse, variance, 0.0, None, response, np.arange(len(response)))


def fit_mixed(response: np.ndarray, terms: Terms, markets: np.ndarray, engine: Engine | None = None) -> Fit:
    """`response ~ terms + (1 | market)` by REML. Raises `Unestimable`.

    Unless `engine` says otherwise, statsmodels fits small samples and the closed form fits large ones. The closed form
    always runs first, since it tells a singular fit for certain, where statsmodels may warn, raise or return NaN.
    """
    groups = np.unique(markets, return_inverse=True)[1]
    count = int(groups.max(initial=-1)) + 1
    if count < MIN_GROUPS:
        raise Unestimable(f"too little data: {count} markets, and a mixed model needs {MIN_GROUPS}")
    if count == len(response):
        raise Unestimable("too little data: no market has two forecasts, so the market's own effect is unknown")
    fit = _closed_form(Design.of(terms), response, groups)
    if engine == "closed-form" or fit.singular or (engine is None and count > MOST_GROUPS_FOR_STATSMODELS):
        return fit
    return _by_statsmodels(fit) or fit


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
    return Fit(design, coefficients, covariance, variance, ratio * variance, "closed-form", response, groups)


def _by_statsmodels(fit: Fit) -> Fit | None:
    """The same model as statsmodels fits it, or None if its optimiser does not reach the maximum."""
    from statsmodels.regression.mixed_linear_model import MixedLM

    with warnings.catch_warnings():
        # It warns of a boundary whenever a variance is under 0.01, which on the scale of Brier scores is usual.
        warnings.simplefilter("ignore")
        try:
            result = MixedLM(fit.response, fit.design.matrix, fit.groups).fit(method=["bfgs", "powell"], gtol=1e-7)
        except (np.linalg.LinAlgError, ValueError):
            return None
        terms = len(fit.coefficients)
        covariance, group_variance = result.cov_params()[:terms, :terms], float(result.cov_re[0, 0])
    if not (math.isclose(group_variance, fit.group_variance, rel_tol=1e-3) and np.isfinite(covariance).all()):
        return None
    if np.linalg.eigvalsh(covariance)[0] <= 0:
        return None
    return Fit(
        fit.design, result.fe_params, covariance, result.scale, group_variance, "statsmodels", fit.response, fit.groups
    )


def _sums(matrix: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return np.column_stack([np.bincount(groups, column) for column in matrix.T])
