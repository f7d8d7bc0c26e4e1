"""Choice, numeric and date answers of the forecasters that make no call: baselines and ensembles."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from forecast_assets.answers import checked_answer
from forecast_assets.case import Forecast, Market
from forecast_assets.store.store import Store
from forecast_assets.store.typed_columns import answer_columns, question_fields
from forecast_assets.strategies.base import Computed

Row = dict[str, Any]

_UNANSWERED = """
    WITH stored AS (
        SELECT case_id, input_hash FROM forecast_versions WHERE forecaster = $forecaster AND version = $version
    ),
    wanted AS (SELECT case_id FROM selected UNION ALL SELECT case_id FROM stored)
    FROM cases SEMI JOIN wanted USING (case_id) ANTI JOIN stored USING (case_id, input_hash)
    WHERE question_type <> 'binary'
"""


def baseline_rows(store: Store, baseline: Computed, who: Mapping[str, str], selected: pa.Table) -> list[Row]:
    """Rows of `forecasts` for the selected cases that lack one, and for stored answers whose case has changed."""
    rows = []
    for case in store.rows(_UNANSWERED, dict(who), selected=selected.select(["case_id"])):
        market = market_of(case)
        about = {name: case[name] for name in ("case_id", "market_id", "input_hash")}
        rows.append({**about, **who, "cost_usd": 0.0, **answered_or_skipped(market, baseline.typed(market))})
    return rows


def market_of(case: Row) -> Market:
    """The form of a row of `cases`, without its wording."""
    return Market(market_id=case["market_id"], question="", **question_fields(case))


def answered_or_skipped(market: Market, answer: Forecast | str) -> Row:
    if isinstance(answer, str):
        return {"status": "skipped", "error_kind": answer}
    return {"status": "ok", **answer_columns(market, checked_answer(market, answer))}
