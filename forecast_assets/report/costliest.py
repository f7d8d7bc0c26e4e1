"""The cases that cost a forecaster most, alone or against a rival."""

import shlex
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from forecast_assets.errors import ForecastError
from forecast_assets.report.blocks import Block, Notes, Verbatim, count, figure, table, text
from forecast_assets.report.case_text import cut_short
from forecast_assets.report.results import Results
from forecast_assets.utils.phrases import counted

_ATTEMPTS = """
    SELECT case_id, event_id, as_of, status, outcome, price, probability, loss AS brier, question_type
    FROM {records} WHERE status <> 'skipped'
"""
_ALONE = "SELECT * EXCLUDE (status), brier AS loss FROM own WHERE status = 'ok'"
_AGAINST = """
    SELECT own.* EXCLUDE (status), other.probability AS other_probability, other.brier AS other_brier,
        own.brier - other.brier AS loss
    FROM own JOIN other USING (case_id) WHERE own.status = 'ok' AND other.status = 'ok'
"""
_COSTLY = """
    SELECT *, count(*) OVER (PARTITION BY {unit}) AS event_cases FROM compared
    QUALIFY loss > 0 AND row_number() OVER (PARTITION BY {unit} ORDER BY loss DESC, case_id) = 1
    ORDER BY loss DESC, case_id
"""
_WITH_QUESTIONS = """
    SELECT case_id, w.question, listed.* EXCLUDE (case_id) FROM listed JOIN built_cases c USING (case_id)
    JOIN market_wordings w ON w.market_id = c.market_id AND w.known_at = c.worded_at ORDER BY loss DESC, case_id
"""


def compared_cases(results: Results, name: str, against: str | None) -> tuple[pa.Table, pa.Table]:
    """The forecaster's attempts, and its scored cases. Their `loss` is the Brier score or CRPS, less any rival's."""
    own = results.query(_ATTEMPTS, "all_attempts", [name])
    rival = {"other": results.query(_ATTEMPTS, "all_attempts", [against])} if against else {}
    return own, results.home.store.query(_AGAINST if against else _ALONE, own=own, **rival)


def worst_first(results: Results, compared: pa.Table, per_event: bool = True) -> pa.Table:
    """The cases with a loss. By default only each event's worst, since its others would repeat the mistake."""
    return results.home.store.query(_COSTLY.format(unit="event_id" if per_event else "case_id"), compared=compared)


def with_questions(results: Results, listed: pa.Table) -> pa.Table:
    return results.home.store.query(_WITH_QUESTIONS, listed=listed)


def costliest_cases(results: Results, name: str, against: str | None, limit: int) -> tuple[pa.Table, list[Block]]:
    """Each event's costliest case, worst first, and the same in words."""
    own, compared = compared_cases(results, name, against)
    statuses = own.select(["case_id", "status"]).to_pylist()
    failures = sorted(row["case_id"] for row in statuses if row["status"] == "failed")
    if not compared.num_rows:
        who = f"`{name}` and `{against}` share" if against else f"`{name}` has"
        failed = f" It failed on {len(failures):,}, such as {failures[0]}." if failures else ""
        among = " among those chosen" if results.sample and results.sample.cases is not None else ""
        raise ForecastError(f"{who} no scored case{among}.{failed}")
    worst = with_questions(results, worst_first(results, compared)[: min(limit, compared.num_rows)])
    # Development cases are the ones to read, so they need no warning here.
    notes = Notes([] if results.exploratory else results.notes)
    return worst, [_share_of_losses(name, against, worst, compared), *_listing(name, against, worst, failures), notes]


def _share_of_losses(name: str, against: str | None, worst: pa.Table, compared: pa.Table) -> str:
    rival, cases = f" against {against}" if against else "", counted(compared.num_rows, "scored case")
    if not worst.num_rows:
        return f"{name} lost nothing{rival} on any of its {cases}."
    losses = compared["loss"].to_numpy().clip(0)
    share = losses[pc.is_in(compared["event_id"], worst["event_id"]).to_numpy()].sum() / losses.sum()
    what = f"what it lost on the cases where {against} did better" if against else "its summed loss"
    return (
        f"Out of {cases}, these are the costliest {counted(worst.num_rows, 'event')} for {name}{rival}, each by its "
        f"worst case. They make up {share:.0%} of {what}."
    )


def _listing(name: str, against: str | None, worst: pa.Table, failures: list[str]) -> Iterator[Block]:
    def command(case_id: str) -> str:
        return shlex.join(["forecast", "show", case_id, "--forecaster", name])

    fields = (
        text("Case", "case_id"),
        ("Outcome", lambda row: {1: "YES", 0: "NO"}.get(row["outcome"], f"({row['question_type']})")),
        figure("Said", "probability", ".3f"),
        figure("Rival said", "other_probability", ".3f") if against else figure("Price", "price", ".3f"),
        figure("Loss", "loss", ".3f"),
        count("Cases", "event_cases"),
        ("Question", lambda row: cut_short(row["question"], 70)),
    )
    if rows := worst.to_pylist():
        yield table("The costliest cases", rows, fields)
        yield Verbatim(f"For the prompt and reply: {command(rows[0]['case_id'])}")
    if failures:
        yield Verbatim(f"It also failed on {counted(len(failures), 'case')}: {command(failures[0])}")
