"""Strategies that are arithmetic on other forecasters' stored answers: ensembles, calibration and the market blend."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import orjson
import pandas as pd
from pydantic import Field, field_validator

from forecast_assets.questions.case import QUESTION_TYPES
from forecast_assets.strategies.baselines import CaseGroup
from forecast_assets.strategies.calibration import LOG_ODDS_CLIP, Floats, calibrated, from_log_odds, log_odds
from forecast_assets.strategies.options import Adjustments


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

    @property
    def question_types(self) -> tuple[str, ...]:
        return QUESTION_TYPES if self.options.calibrate == "none" else ("binary",)

    def compute(self, group: CaseGroup, answers: Mapping[str, Floats]) -> tuple[Floats, list[str | None]]:
        """A row for each case, which is NaN where it lacks a price to blend with, and each one's `details` as JSON.

        The cases have case_id, event_id, as_of, outcome and learnable_at. `answers` has each member's rows.
        """
        options, cases = self.options, group.cases
        shares = _combined(np.array(list(answers.values())), options.combine, group.question_type == "choice")
        details: list[dict[str, Any]] = [{} for _ in range(len(cases))]
        # Whole distributions would repeat hundreds of numbers that the members' own rows hold.
        if self.kind == "ensemble" and group.question_type == "binary":
            given = pd.DataFrame({member: rows[:, 0] for member, rows in answers.items()})
            details = [{"members": each} for each in given.to_dict("records")]
        if options.calibrate != "none":
            fits = calibrated(options.calibrate, cases.assign(probability=shares[:, 0]), options.min_history)
            notes = fits.drop(columns="probability").assign(uncalibrated=shares[:, 0]).to_dict("records")
            details, shares = list(map(dict.__or__, details, notes)), fits[["probability"]].to_numpy()
        if options.market_weight:
            shares = (1 - options.market_weight) * shares + options.market_weight * group.crowd
        return shares.clip(0, 1), [orjson.dumps(noted).decode() if noted else None for noted in details]

    def chosen(self) -> dict[str, Any]:
        return {"kind": self.kind, **self.options.model_dump(mode="json", exclude_defaults=True)}

    def built_in(self) -> object:
        return 1


def _combined(answers: Floats, how: str, is_choice: bool) -> Floats:
    """Combines the members, which are the first axis, number by number. A choice is then made to sum to 1 again."""
    if how == "log-odds" and is_choice:
        # With two options, this is the mean of the log-odds.
        shares = np.exp(np.log(np.maximum(answers, LOG_ODDS_CLIP)).mean(axis=0))
    elif how == "log-odds":
        shares = from_log_odds(log_odds(answers).mean(axis=0))
    else:
        shares = np.median(answers, axis=0) if how == "median" else answers.mean(axis=0)
    if not is_choice:
        return shares
    # Medians are all 0 where each member backs a different option. The mean then stands in.
    totals = shares.sum(axis=1, keepdims=True)
    return np.divide(shares, totals, out=answers.mean(axis=0), where=totals > 0)
