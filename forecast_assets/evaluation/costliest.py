"""The cases that cost a forecaster most, alone or against a rival."""

from dataclasses import dataclass

import pyarrow as pa

from forecast_assets.errors import ForecastError
from forecast_assets.evaluation.result_filter import ResultFilter, Sample
from forecast_assets.home import Home
from forecast_assets.store.schema import Row

_OWN = """
    SELECT case_id, event_id, as_of, status, outcome, price, probability, loss AS brier, question_type
    FROM all_attempts {within}
    WHERE forecaster = $forecaster AND version = $version AND (matured OR $include_early) AND status <> 'skipped'
"""
_ALONE = "SELECT * EXCLUDE (status), brier AS loss FROM own WHERE status = 'ok'"
_AGAINST = """
    SELECT own.* EXCLUDE (status), other.probability AS other_probability, other.brier AS other_brier,
        own.brier - other.brier AS loss
    FROM own JOIN other USING (case_id) WHERE own.status = 'ok' AND other.status = 'ok'
"""
_WORST = """
    SELECT case_id, w.question, worst.* EXCLUDE (case_id)
    FROM (FROM compared WHERE loss > 0 ORDER BY loss DESC, case_id LIMIT $limit) worst
    JOIN built_cases c USING (case_id)
    JOIN market_wordings w ON w.market_id = c.market_id AND w.known_at = c.worded_at ORDER BY loss DESC, case_id
"""


@dataclass(frozen=True)
class CostliestCases:
    """`rows` has the worst first. A case's `loss` is its Brier score or CRPS, less any rival's."""

    name: str
    against: str | None
    sample: Sample
    rows: pa.Table
    compared: int
    # The sum of the losses that are above 0.
    all_losses: float
    failures: list[str]


def costliest_cases(
    home: Home, name: str, against: str | None, limit: int, where: str | None = None, split: str | None = None
) -> CostliestCases:
    if not (isinstance(limit, int) and limit >= 1):
        raise ForecastError(f"`limit` is a number of cases, 1 or more, not {limit!r}.")
    names = [name, against] if against else [name]
    sample = ResultFilter.of(where, split, names).applied(home, "errors", baselines=False)
    if len(sample.versions) < len(names):
        raise ForecastError(f"`{name}` and `{against}` are the same forecaster.")
    attempts = dict(
        zip(("own", "other"), (_attempts(home, sample, row) for row in sample.versions.values()), strict=False)
    )
    compared = home.store.query(_AGAINST if against else _ALONE, **attempts)
    own = attempts["own"].select(["case_id", "status"]).to_pylist()
    failures = sorted(row["case_id"] for row in own if row["status"] == "failed")
    if not compared.num_rows:
        who = f"`{name}` and `{against}` share" if against else f"`{name}` has"
        failed = f" It failed on {len(failures):,}, such as {failures[0]}." if failures else ""
        among = "" if sample.cases is None else " among those chosen"
        raise ForecastError(f"{who} no scored case{among}.{failed}")
    worst = home.store.query(_WORST, {"limit": min(limit, compared.num_rows)}, compared=compared)
    all_losses = float(compared["loss"].to_numpy().clip(0).sum())
    return CostliestCases(name, against, sample, worst, compared.num_rows, all_losses, failures)


def _attempts(home: Home, sample: Sample, version: Row) -> pa.Table:
    chosen = {} if sample.cases is None else {"chosen": sample.cases}
    about = {key: version[key] for key in ("forecaster", "version")}
    sql = _OWN.format(within="SEMI JOIN chosen USING (case_id)" if chosen else "")
    return home.store.query(sql, about | {"include_early": home.settings.backtest.include_early}, **chosen)
