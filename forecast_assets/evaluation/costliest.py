"""The cases that cost a forecaster most, alone or against a rival."""

import shlex
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from forecast_assets.errors import ForecastError
from forecast_assets.evaluation.result_filter import ResultFilter, Sample
from forecast_assets.home import Home
from forecast_assets.store.schema import Row
from forecast_assets.store.views.typed_scores import CHOICE_BRIER, CRPS
from forecast_assets.utils.phrases import counted

_QUESTION_WIDTH = 70
_CHOSEN = """{within}
    WHERE forecaster = $forecaster AND version = $version AND (matured OR $include_early) AND status <> 'skipped'"""
_OWN = f"""
    SELECT case_id, event_id, as_of, status, outcome, price, probability, brier, 'binary' AS question_type
    FROM attempts {_CHOSEN}
    UNION ALL BY NAME
    SELECT case_id, event_id, as_of, status, question_type,
        CASE WHEN status <> 'ok' THEN NULL WHEN question_type = 'choice' THEN {CHOICE_BRIER} ELSE {CRPS} END AS brier
    FROM typed_attempts {_CHOSEN}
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

    def summary(self) -> str:
        label, shown = self.sample.label, self.rows.num_rows
        rival = f" against {self.against}" if self.against else ""
        if not shown:
            return f"{label}{self.name} lost nothing{rival} on any of its {counted(self.compared, 'scored case')}."
        share = sum(self.rows["loss"].to_pylist()) / self.all_losses
        what = f"what it lost on the cases where {self.against} did better" if self.against else "its summed loss"
        return (
            f"{label}The costliest {shown:,} of {counted(self.compared, 'scored case')} for {self.name}{rival}. "
            f"They make up {share:.0%} of {what}."
        )

    def table(self) -> tuple[list[str], list[list[Any]]]:
        other = "other_probability" if self.against else "price"
        headers = ["case_id", "outcome", "said", "rival said" if self.against else "price", "loss", "question"]
        return headers, [
            [
                row["case_id"],
                {1: "YES", 0: "NO"}.get(row["outcome"], f"({row['question_type']})"),
                *(None if row[key] is None else f"{row[key]:.3f}" for key in ("probability", other, "loss")),
                _shortened(row["question"]),
            ]
            for row in self.rows.to_pylist()
        ]

    def notes(self) -> list[str]:
        notes = [f"For the prompt and reply: {self._show(case)}" for case in self.rows["case_id"][:1].to_pylist()]
        if self.failures:
            notes.append(f"It also failed on {counted(len(self.failures), 'case')}: {self._show(self.failures[0])}")
        return notes

    def _show(self, case_id: str) -> str:
        return shlex.join(["forecast", "show", case_id, "--forecaster", self.name])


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
        raise ForecastError(f"{who} no scored case{' among those chosen' * (sample.cases is not None)}.{failed}")
    worst = home.store.query(_WORST, {"limit": min(limit, compared.num_rows)}, compared=compared)
    all_losses = float(compared["loss"].to_numpy().clip(0).sum())
    return CostliestCases(name, against, sample, worst, compared.num_rows, all_losses, failures)


def _attempts(home: Home, sample: Sample, version: Row) -> pa.Table:
    chosen = {} if sample.cases is None else {"chosen": sample.cases}
    about = {key: version[key] for key in ("forecaster", "version")}
    sql = _OWN.format(within="SEMI JOIN chosen USING (case_id)" * bool(chosen))
    return home.store.query(sql, about | {"include_early": home.settings.backtest.include_early}, **chosen)


def _shortened(question: str) -> str:
    line = " ".join(question.split())
    return line if len(line) <= _QUESTION_WIDTH else f"{line[: _QUESTION_WIDTH - 3]}..."
