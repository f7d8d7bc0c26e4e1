"""One forecaster's answers to a round, in the form that ForecastBench takes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from forecast_assets.cases.open_cases import round_markets
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.store.schema import Row
from forecast_assets.utils.phrases import listed


@dataclass(frozen=True)
class Submission:
    """`unanswered` has the `source`, `id`, `resolution_date` and `reason` of each forecast that `content` lacks."""

    due: date
    content: dict[str, Any]
    unanswered: list[Row]

    @property
    def file_name(self) -> str:
        return f"{self.due}.{re.sub(r'[^A-Za-z0-9 _-]', '_', self.content['organization'])}.1.json"


def require_one_forecaster(names: Sequence[str]) -> None:
    if len(names) > 1:
        raise ForecastError(
            f"A submission holds one forecaster's answers, and these would run: {listed(names)}. "
            "Name one with --forecaster."
        )


def submission(home: Home, due: date, forecaster: str, answers: Sequence[Row]) -> Submission:
    """Every question of the round is either among the forecasts or among the unanswered. None is filled in."""
    by_market, forecasts, unanswered = {row["market_id"]: row for row in answers}, [], []
    for market in round_markets(home, due):
        asked, answer = _asked(market, due), by_market.get(market["market_id"])
        if answer and answer["status"] == "ok":
            forecasts.append(asked | {"forecast": answer["probability"], "reasoning": answer["reasoning"]})
        else:
            reason = (answer["error"] or answer["status"]) if answer else "not_chosen"
            unanswered.append(asked | {"reason": reason})
    names = home.settings.live
    content = {
        "organization": names.organization,
        "model": forecaster,
        "model_organization": names.model_organization or names.organization,
        "question_set": f"{due}-llm.json",
        "forecasts": forecasts,
    }
    return Submission(due, content, unanswered)


def _asked(market: Row, due: date) -> Row:
    """Undoes `question_id` and `series_market_id`."""
    own = market["market_id"].removeprefix(f"{market['source']}:")
    series = re.fullmatch(rf"(.*)/{due}/(\d{{4}}-\d\d-\d\d)", own, re.DOTALL)
    return {"id": series[1] if series else own, "source": market["source"], "resolution_date": series and series[2]}
