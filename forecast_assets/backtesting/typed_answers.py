"""Choice, numeric and date answers of the forecasters that make no call: baselines and ensembles."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import pyarrow as pa

from forecast_assets.questions.answers import checked_answer
from forecast_assets.questions.case import Forecast, Market
from forecast_assets.store.schema import Row
from forecast_assets.store.store import Store
from forecast_assets.store.typed_columns import answer_columns, market_of
from forecast_assets.strategies.base import Computed
from forecast_assets.strategies.derived import Derived

_UNANSWERED = """
    WITH stored AS (
        SELECT case_id, input_hash FROM forecast_versions WHERE forecaster = $forecaster AND version = $version
    ),
    wanted AS (SELECT case_id FROM selected UNION ALL SELECT case_id FROM stored)
    FROM built_cases SEMI JOIN wanted USING (case_id) ANTI JOIN stored USING (case_id, input_hash)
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


def ensemble_rows(store: Store, derived: Derived, given: pd.DataFrame, members: int) -> pd.DataFrame:
    """By case_id, the answer to each case for which all members have `shares`: their probabilities or CDF."""
    shares: dict[str, list[Any]] = {}
    for case_id, answer in given.loc[given["shares"].notna(), ["case_id", "shares"]].itertuples(index=False):
        shares.setdefault(case_id, []).append(answer)
    complete = [case_id for case_id, answers in shares.items() if len(answers) == members]
    sql = "FROM built_cases SEMI JOIN complete USING (case_id)"
    rows = {}
    for case in store.rows(sql, complete=pa.table({"case_id": complete})) if complete else ():
        market = market_of(case)
        rows[case["case_id"]] = answered_or_skipped(market, derived.typed(market, shares[case["case_id"]]))
    return pd.DataFrame.from_dict(rows, orient="index")


def answered_or_skipped(market: Market, answer: Forecast | str) -> Row:
    if isinstance(answer, str):
        return {"status": "skipped", "error_kind": answer}
    return {"status": "ok", **answer_columns(market, checked_answer(market, answer))}
