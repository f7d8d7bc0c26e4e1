"""Strategies that are arithmetic on other forecasters' stored answers: ensembles, calibration and the market blend."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import orjson
import pandas as pd
from pydantic import Field, field_validator

from forecast_assets.questions.case import Forecast, Market
from forecast_assets.strategies.calibration import calibrated, from_log_odds, log_odds
from forecast_assets.strategies.options import Adjustments
from forecast_assets.strategies.typed_pooling import combined


class EnsembleOptions(Adjustments):
    members: tuple[str, ...] = Field(min_length=1, description="Forecasters, or strategies to run on each model.")
    combine: Literal["mean", "median", "log-odds"] = Field("mean", description="How their answers become one.")

    @field_validator("members")
    @classmethod
    def _check_distinct(cls, members: tuple[str, ...]) -> tuple[str, ...]:
        if len(set(members)) < len(members):
            raise ValueError("names a member twice")
        return members


@dataclass(frozen=True)
class Derived:
    """The mean, median or log-odds mean of other forecasters' stored answers."""

    options_type: ClassVar[type[Adjustments]] = EnsembleOptions

    options: EnsembleOptions
    # `ensemble`, or `adjusted` for the calibrated or blended form of one strategy.
    kind: str = "ensemble"

    def compute(self, cases: pd.DataFrame, answers: pd.DataFrame) -> pd.DataFrame:
        """Per row of `cases`: `probability` and `details`, or else null and a reason in `skipped`.

        `cases` has case_id, event_id, as_of, price, outcome and learnable_at. `answers` has the same index, a column
        per member, and no gaps.
        """
        options, probability = self.options, self._combined(answers)
        details: list[dict[str, Any]] = [{} for _ in range(len(cases))]
        if self.kind == "ensemble":
            details = [{"members": given} for given in answers.to_dict("records")]
        if options.calibrate != "none":
            fits = calibrated(options.calibrate, cases.assign(probability=probability), options.min_history)
            notes = fits.drop(columns="probability").assign(uncalibrated=probability).to_dict("records")
            details, probability = list(map(dict.__or__, details, notes)), fits["probability"]
        if options.market_weight:
            probability = (1 - options.market_weight) * probability + options.market_weight * cases["price"]
        return pd.DataFrame(
            {
                "probability": probability.clip(0, 1),
                "skipped": probability.isna().map({True: "no_price", False: None}),
                "details": [orjson.dumps(noted).decode() if noted else None for noted in details],
            },
            cases.index,
        )

    def typed(self, market: Market, answers: Sequence[Sequence[float]]) -> Forecast | str:
        """From each member's probabilities or CDF, the answer to a question that is not binary, or why not."""
        if self.options.calibrate != "none":
            return f"cannot_answer_{market.question_type}"
        if self.options.market_weight and not market.crowd:
            return "no_price"
        return combined(market, np.array(answers), self.options.combine, self.options.market_weight)

    def chosen(self) -> dict[str, Any]:
        return {"kind": self.kind, **self.options.model_dump(mode="json", exclude_defaults=True)}

    def built_in(self) -> object:
        return 1

    def _combined(self, answers: pd.DataFrame) -> pd.Series:
        if self.options.combine == "log-odds":
            return pd.Series(from_log_odds(log_odds(answers.to_numpy(float)).mean(axis=1)), answers.index)
        return answers.median(axis=1) if self.options.combine == "median" else answers.mean(axis=1)
