"""The cases that cost a forecaster most, alone or against a rival."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forecast_assets.errors import ForecastError
from forecast_assets.evaluation.pairs import shared_answers
from forecast_assets.evaluation.panel import Panel, read_panel, types_in
from forecast_assets.evaluation.question_types import Answers
from forecast_assets.evaluation.result_filter import Sample, settled_test_cases
from forecast_assets.home import Home
from forecast_assets.report.blocks import Block, Notes, Verbatim, count, figure, table, text
from forecast_assets.report.case_text import cut_short
from forecast_assets.report.results import Results
from forecast_assets.utils.phrases import counted

_FAILED = "SELECT min(case_id) FROM {records} WHERE status = 'failed'"
_COSTLY = """
    SELECT *, count(*) OVER (PARTITION BY event_id) AS event_cases FROM compared
    QUALIFY loss > 0 AND row_number() OVER (PARTITION BY event_id ORDER BY loss DESC, case_id) = 1
    ORDER BY loss DESC, case_id
"""
# A choice that is made of an event has no wording of its own.
_WITH_QUESTIONS = """
    SELECT case_id, coalesce(w.question, c.event_title) AS question, listed.* EXCLUDE (case_id)
    FROM listed JOIN built_cases c USING (case_id)
    LEFT JOIN market_wordings w ON w.market_id = c.market_id AND w.known_at = c.worded_at ORDER BY loss DESC, case_id
"""


def withheld_cases(home: Home, split: str | None) -> pa.Table:
    """The case_id of those that no list may show: the test's, unless a side of the split was asked for."""
    cases = settled_test_cases(home.store)
    return cases.slice(0, 0) if split else cases


def withheld_note(results: Results) -> list[str]:
    """To go with a list of cases, if any are withheld from it."""
    split = results.sample.asked.split if results.sample else None
    note = "Test cases are left out. `--split test` shows them, and opens the test."
    return [note] if withheld_cases(results.home, split).num_rows else []


def whole_panels(home: Home, sample: Sample) -> list[Panel]:
    """The sample's answers on each type of question, with the columns that `compared_cases` needs."""
    extra = ("case_id", "event_id", "as_of", "question_type")
    return [read_panel(home, sample.versions, sample.cases, kind, extra) for kind in types_in(home)]


def named_panels(home: Home, sample: Sample) -> list[Panel]:
    """The same with only the answers that may be listed."""
    return without(whole_panels(home, sample), withheld_cases(home, sample.asked.split))


def without(panels: Sequence[Panel], cases: pa.Table) -> list[Panel]:
    def kept(panel: Panel) -> np.ndarray:
        assert panel.extra is not None
        return ~pc.is_in(panel.extra["case_id"], cases["case_id"]).to_numpy()

    return [within(panel, kept(panel)) for panel in panels]


def within(panel: Panel, kept: np.ndarray) -> Panel:
    """With only the scored answers to those cases that are true in the mask."""
    return replace(panel, entrants=[replace(one, scored=one.scored.where(kept)) for one in panel.entrants])


def scored_answers(panel: Panel, name: str, against: str | None) -> list[Answers]:
    """The forecaster's scored answers. With a rival, those of each on the cases that both have."""
    scored = {entrant.name: entrant.scored for entrant in panel.entrants}
    return list(shared_answers(scored[name], scored[against])) if against else [scored[name]]


def compared_cases(panel: Panel, name: str, against: str | None) -> pa.Table:
    """A row for each of those cases. Its `loss` is the Brier score or CRPS, less any rival's."""
    assert panel.extra is not None
    own, *rival = scored_answers(panel, name, against)

    def if_binary(values: np.ndarray) -> pa.Array:
        binary = panel.cases.question_type == "binary"
        return pa.array(values, from_pandas=True) if binary else pa.nulls(len(own), pa.float64())

    columns = {column: panel.extra[column].take(own.at) for column in ("case_id", "event_id", "as_of")}
    columns |= {"outcome": if_binary(own.outcome).cast(pa.int32()), "price": if_binary(panel.cases.price[own.at])}
    columns |= {"probability": if_binary(own.probability), "brier": own.loss}
    columns["question_type"] = panel.extra["question_type"].take(own.at)
    for other in rival:
        columns |= {"other_probability": if_binary(other.probability), "other_brier": other.loss}
    return pa.table(columns | {"loss": own.loss - sum(other.loss for other in rival)})


def worst_first(results: Results, compared: pa.Table) -> pa.Table:
    """Each event's worst case, if it has a loss. Its others would repeat the mistake."""
    return results.home.store.query(_COSTLY, compared=compared)


def share_of_loss(listed: pa.Table, compared: pa.Table) -> float:
    """The part that the listed events have in the sum of the losses above zero."""
    losses = compared["loss"].to_numpy().clip(0)
    return losses[pc.is_in(compared["event_id"], listed["event_id"]).to_numpy()].sum() / losses.sum()


def with_questions(results: Results, listed: pa.Table) -> pa.Table:
    return results.home.store.query(_WITH_QUESTIONS, listed=listed)


def costliest_cases(
    results: Results, panels: Sequence[Panel], name: str, against: str | None, limit: int
) -> tuple[pa.Table, list[Block]]:
    """Each event's costliest case, worst first, and the same in words. `panels` are those of `named_panels`."""
    compared = pa.concat_tables(compared_cases(panel, name, against) for panel in panels)
    failures = sum(entrant.failed for panel in panels for entrant in panel.entrants if entrant.name == name)
    example = results.query(_FAILED, "all_attempts", [name])[0][0].as_py() if failures else ""
    if not compared.num_rows:
        who = f"`{name}` and `{against}` share" if against else f"`{name}` has"
        failed = f" It failed on {failures:,}, such as {example}." if failures else ""
        among = " among those chosen" if results.sample and results.sample.cases is not None else ""
        raise ForecastError(" ".join([f"{who} no scored case{among}.{failed}", *withheld_note(results)]))
    worst = with_questions(results, worst_first(results, compared)[: min(limit, compared.num_rows)])
    # Development cases are the ones to read, so they need no warning here.
    notes = Notes([] if results.exploratory else [*results.notes, *withheld_note(results)])
    listing = _listing(name, against, worst, failures, example)
    return worst, [_share_of_losses(name, against, worst, compared), *listing, notes]


def _share_of_losses(name: str, against: str | None, worst: pa.Table, compared: pa.Table) -> str:
    rival, cases = f" against {against}" if against else "", counted(compared.num_rows, "scored case")
    if not worst.num_rows:
        return f"{name} lost nothing{rival} on any of its {cases}."
    what = f"what it lost on the cases where {against} did better" if against else "its summed loss"
    return (
        f"Out of {cases}, these are the costliest {counted(worst.num_rows, 'event')} for {name}{rival}, each by its "
        f"worst case. They make up {share_of_loss(worst, compared):.0%} of {what}."
    )


def _listing(name: str, against: str | None, worst: pa.Table, failures: int, example: str) -> Iterator[Block]:
    def command(case_id: str) -> str:
        return shlex.join(["forecast", "show", case_id, "--forecaster", name])

    fields = (
        ("Outcome", lambda row: {1: "YES", 0: "NO"}.get(row["outcome"], f"({row['question_type']})")),
        figure("Said", "probability", ".3f"),
        figure("Rival said", "other_probability", ".3f") if against else figure("Price", "price", ".3f"),
        figure("Loss", "loss", ".3f"),
        count("Cases", "event_cases"),
        ("Question", lambda row: cut_short(row["question"], 70)),
        # Last, since an id can be a hundred characters long.
        text("Case", "case_id"),
    )
    if rows := worst.to_pylist():
        yield table("The costliest cases", rows, fields)
        yield Verbatim(f"For the prompt and reply: {command(rows[0]['case_id'])}")
    if failures:
        yield Verbatim(f"It also failed on {counted(failures, 'case')}: {command(example)}")
