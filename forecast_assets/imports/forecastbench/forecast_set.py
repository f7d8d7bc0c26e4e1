"""Reads a forecast set. One that holds many people's forecasts counts as their median."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import median

from forecast_assets.imports.forecastbench.format import (
    Record,
    day_of,
    is_combination,
    market_among,
    optional,
    row_name,
    rows_in,
)
from forecast_assets.imports.public_data import UNREADABLE, Skipped, probability_of

IMPORTED_VERSION = "imported"
# The version of an entrant from the processed forecast sets.
ENTRANT_VERSION = "forecastbench"


@dataclass
class ForecastSet:
    """Each mapping is by the numbers that `read_forecast_set` was given for the round's markets."""

    probabilities: dict[int, float] = field(default_factory=dict)
    reasonings: dict[int, str] = field(default_factory=dict)
    # For a data series this is a reading, and not a price.
    day_before_values: dict[int, float] = field(default_factory=dict)
    combinations: int = 0
    imputed: int = 0
    not_asked: int = 0


def read_forecast_set(content: Record, asked: Mapping[str, int], file: str, skipped: Skipped) -> ForecastSet:
    """`asked` numbers the markets of the set's round. Forecasts of any other are only counted."""
    due, found = str(day_of(content["forecast_due_date"])), ForecastSet()
    repeats: defaultdict[int, list[float]] = defaultdict(list)
    for number, row in enumerate(rows_in(content, "forecasts"), 1):
        # Not `skipped.if_unreadable`, which would double the time that millions of rows take.
        try:
            if is_combination(row):
                found.combinations += 1
                continue
            if (case := asked.get(market_among(asked, row, due))) is None:
                found.not_asked += 1
                continue
            # Never `market_value_on_due_date`, which is from after the case's as_of.
            if type(value := row.get("market_value_on_due_date_minus_one")) in (float, int) and 0 <= value <= 1:
                found.day_before_values[case] = value
            # ForecastBench fills in what a forecaster left out, and marks it. Nobody made that forecast.
            if row.get("imputed") or (value := optional(row, "forecast")) is None:
                found.imputed += 1
                continue
            probability = probability_of(value, "its forecast")
            if case in found.probabilities:
                repeats[case].append(probability)
                continue
            found.probabilities[case] = probability
            if "reasoning" in row and (reasoning := optional(row, "reasoning")):
                found.reasonings[case] = str(reasoning)
        except UNREADABLE as error:
            skipped.add(row_name(file, number, row), error)
    for case, others in repeats.items():
        found.probabilities[case] = median([found.probabilities[case], *others])
        found.reasonings[case] = f"The median of {len(others) + 1} forecasts."
    return found
