"""Reads a forecast set. One that holds many people's forecasts counts as their median."""

from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from statistics import median

from forecast_assets.backtesting.cases import case_id
from forecast_assets.imports.forecastbench.format import day_of, is_combination, market_id, optional, reading
from forecast_assets.store.store import Batch
from forecast_assets.store.tables.forecasts import FORECASTERS, FORECASTS
from forecast_assets.utils.clock import start_of

IMPORTED_VERSION = "imported"


@dataclass(frozen=True)
class Answer:
    probability: float
    reasoning: str | None


@dataclass(frozen=True)
class ForecastSet:
    name: str
    as_of: datetime
    answers: dict[str, Answer]
    combinations: int

    def store(self, batch: Batch, forecaster: str, asked: Container[str]) -> int:
        """Add the answers whose case ids are in `asked`, and return how many others there were."""
        who = {"forecaster": forecaster, "version": IMPORTED_VERSION}
        rows = [
            who | vars(answer) | {"case_id": case, "market_id": market, "status": "ok", "known_at": self.as_of}
            for market, answer in self.answers.items()
            if (case := case_id(market, self.as_of)) in asked
        ]
        if rows:
            batch.add(FORECASTERS, [who | {"kind": "imported", "verified": False, "time_blind": False}])
            batch.add(FORECASTS, rows)
        return len(self.answers) - len(rows)


def read_forecast_set(path: Path) -> ForecastSet:
    given: defaultdict[str, list[Answer]] = defaultdict(list)
    with reading(path) as content:
        due = day_of(content["forecast_due_date"])
        single = [row for row in content["forecasts"] if not is_combination(row)]
        for row in single:
            market = market_id(row, due, optional(row, "resolution_date"))
            # ForecastBench fills in what a forecaster left out, and marks it. Nobody made that forecast.
            if (value := optional(row, "forecast")) is None or row.get("imputed"):
                continue
            if isinstance(value, bool) or not 0 <= float(value) <= 1:
                raise ValueError(f"the forecast for {market} is {value!r}, which is not a probability")
            given[market].append(Answer(float(value), optional(row, "reasoning")))
        return ForecastSet(
            name=" ".join(filter(None, (content.get("organization"), content.get("model")))) or path.stem,
            as_of=start_of(due),
            answers={market: _median_of(answers) for market, answers in given.items()},
            combinations=len(content["forecasts"]) - len(single),
        )


def _median_of(answers: list[Answer]) -> Answer:
    if len(answers) == 1:
        return answers[0]
    return Answer(median(answer.probability for answer in answers), f"The median of {len(answers)} forecasts.")
