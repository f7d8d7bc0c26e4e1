"""Metaculus's numeric, discrete and date questions: their range, the crowd's CDF and the outcome."""

import math
from collections.abc import Sequence
from datetime import datetime

import numpy as np

from forecast_assets.markets.exchange import Settlement
from forecast_assets.markets.field_types import Record
from forecast_assets.markets.quotes import Quote
from forecast_assets.questions.answers import checked_answer
from forecast_assets.questions.case import Forecast, Market
from forecast_assets.questions.distributions import GRID
from forecast_assets.questions.numeric_range import as_number

# A discrete question's range runs half a step past its first and last values, so it is scored as a number.
KINDS = ("numeric", "discrete", "date")
_BEYOND = {"below_lower_bound": "below_range", "above_upper_bound": "above_range"}


class Scaling(Record):
    """A date's bounds are in seconds since 1970."""

    range_min: float | None = None
    range_max: float | None = None
    zero_point: float | None = None


def crowd_quote(form: Market, cdf: Sequence[float | None] | None) -> Quote:
    """A discrete question's CDF has a point per value, and is spread over the usual grid."""
    if not cdf or len(cdf) < 2 or None in cdf:
        return Quote(None, flag="withheld")
    points = np.interp(GRID, np.linspace(0, 1, len(cdf)), np.array(cdf, dtype=float))
    return Quote(None, crowd=checked_answer(form, Forecast(cdf=points.tolist())).cdf)


def outcome(form: Market, resolution: str, resolved_at: datetime | None) -> Settlement:
    """Raises ValueError unless the resolution is a number, a date or one of the bounds."""
    if resolution in _BEYOND:
        return Settlement(_BEYOND[resolution], None, resolved_at)
    value = as_number(datetime.fromisoformat(resolution)) if form.question_type == "date" else float(resolution)
    if not math.isfinite(value):
        raise ValueError(f"the resolution {resolution!r} is not a number")
    return Settlement("number", value, resolved_at)
