"""Reads cases and forecasts once, into compact arrays that every statistic shares.

The arrays hold what the `scores` and `exclusions` views hold. Those views sort and join on long ids for every
forecast, which for millions of forecasts takes several times the time and memory.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forecast_assets.evaluation.jackknife import Cells, floor_variances, run_starts, weeks
from forecast_assets.evaluation.paired import floor_terms
from forecast_assets.evaluation.unjudged import NOTHING_UNJUDGED, unjudged_context, with_members
from forecast_assets.evaluation.unproven import rest_on_unproven_documents
from forecast_assets.home import Home
from forecast_assets.store.sql import scan, visible
from forecast_assets.store.tables.backtests import BACKTEST_STATUS
from forecast_assets.store.tables.forecasts import FORECASTS
from forecast_assets.store.views.scores import LIVE, NOT_LIVE, STALE

BASELINES = ("market", "base-rate", "coin")
# Run here, imported from the user's files, published by others, and the baselines. Earlier ones are shown first.
ROLES = ("own", "imported", "entrant", "baseline")
CURRENT = "SELECT * FROM shown_forecasters WHERE NOT time_blind ORDER BY forecaster"

_STOPPED = "SELECT forecaster, arg_max_null(stopped, recorded_at) AS stopped FROM backtest_status GROUP BY ALL"
_NUMBER_CASES = """
    CREATE TEMP TABLE numbered AS
    SELECT (row_number() OVER (ORDER BY event_id, as_of, case_id) - 1)::INT AS place, case_id, event_id, source, domain,
        market_id, as_of, close_at, outcome, price, price_age_days, bid, ask, price_flag, event_kind, rung, matured,
        quotes_odds, {excluded} AS excluded, input_hash, context_hash, answer_form, live_until{more}
    FROM {outcomes}
"""
# Such a case stays among the cases, so that the funnel counts it and its siblings do not pass for a whole event.
NOT_CHOSEN = "not_chosen"
_UNLESS_CHOSEN = f"if(case_id IN (SELECT case_id FROM chosen), excluded, '{NOT_CHOSEN}')"
_CASES = """
    SELECT coalesce(event_id <> lag(event_id) OVER (ORDER BY place), false) AS new_event, market_id, source, domain,
        as_of, epoch(close_at - as_of) / 86400 AS horizon_days, outcome::DOUBLE AS outcome, price, price_age_days,
        bid, ask, price_flag IS NOT NULL AS flagged, event_kind = 'mutually_exclusive' AS exclusive,
        CASE WHEN event_kind = 'ladder' THEN rung END AS rung, matured, quotes_odds, excluded{more}
    FROM numbered ORDER BY place
"""
_FORECASTS = f"""
    SELECT who.number, c.place, f.recorded_at, f.{{answer}} AS answer, f.cost_usd, {LIVE} AS live, CASE
        WHEN {NOT_LIVE} THEN 'not_live'
        WHEN {STALE.format(form="c.answer_form")} THEN 'stale'
        WHEN f.status = 'skipped' THEN coalesce(f.error_kind, 'skipped')
        WHEN f.status = 'failed' THEN 'failed'
    END AS unscored
    FROM {{forecasts}} f
    JOIN who ON who.forecaster = f.forecaster AND who.version = f.version
    JOIN numbered c ON c.case_id = f.case_id
    WHERE {{visible}}{{chosen}}
"""


@dataclass(frozen=True)
class Labels:
    """A label per case, as its place among the names."""

    codes: np.ndarray
    names: Sequence[str]

    @classmethod
    def of(cls, texts: pa.ChunkedArray) -> "Labels":
        """Names are sorted, and a null gets the code -1."""
        names = texts.unique().drop_null().sort()
        return cls(pc.index_in(texts, names).fill_null(-1).to_numpy(), names.to_pylist())

    def counts(self, where: np.ndarray) -> Counter[str]:
        codes = self.codes[where]
        return +Counter(dict(zip(self.names, np.bincount(codes[codes >= 0]).tolist(), strict=False)))


class Cases:
    """Every case, in order of event and as_of. A missing number is NaN."""

    # Where they are read from, the column of `forecasts` that answers them, and what else a subclass reads.
    outcomes = "(SELECT *, NULL::VARCHAR AS answer_form FROM case_outcomes)"
    answer = "probability"
    columns: tuple[str, ...] = ()

    def __init__(self, rows: pa.Table, include_early: bool) -> None:
        def column(name: str) -> np.ndarray:
            return rows[name].to_numpy()

        self.size = rows.num_rows
        self.include_early = include_early
        self.event = np.cumsum(column("new_event"))
        self.as_of = column("as_of")
        self.day = np.unique(self.as_of.astype("datetime64[D]"), return_inverse=True)[1]
        self.week = weeks(self.as_of)
        self.cells = Cells.of(self.event, self.week)
        self.market = pc.index_in(rows["market_id"], rows["market_id"].unique()).to_numpy().astype(np.intp)
        # Siblings, an event's cases at one as_of, share a number.
        self.siblings = np.cumsum(run_starts(self.event) | run_starts(self.as_of)) - 1
        self.source, self.domain = Labels.of(rows["source"]), Labels.of(rows["domain"])
        self.horizon_days, self.outcome = column("horizon_days"), column("outcome")
        self.price, self.price_age_days = column("price"), column("price_age_days")
        self.bid, self.ask, self.flagged = column("bid"), column("ask"), column("flagged")
        self.exclusive, self.rung = column("exclusive"), column("rung")
        self.matured, self.quotes_odds = column("matured"), column("quotes_odds")
        self.excluded = Labels.of(rows["excluded"])
        self.eligible = self.excluded.codes < 0
        self.counted = self.eligible & (self.matured | include_early)
        pending = pc.equal(rows["excluded"], "pending").fill_null(False).to_numpy()
        self.unsettled = pending | (self.eligible & ~self.counted)
        self.overdue = pending & self.matured & ~np.isnan(self.horizon_days)
        self.priced = ~np.isnan(self.price)
        self.market_brier = (self.price - self.outcome) ** 2

    def answers(self, at: np.ndarray, given: pa.ChunkedArray) -> "Answers":
        return Answers(self, at, given.to_numpy())

    def days(self, at: np.ndarray) -> int:
        """On how many days those cases were asked."""
        return int(np.count_nonzero(np.bincount(self.day[at])))


@dataclass(frozen=True)
class Answers:
    """Probabilities for some of the cases. `at` holds their places, in ascending order."""

    cases: Cases
    at: np.ndarray
    probability: np.ndarray

    def __len__(self) -> int:
        return len(self.at)

    def __getitem__(self, which: np.ndarray) -> "Answers":
        return type(self)(self.cases, self.at[which], self.probability[which])

    def where(self, wanted: np.ndarray) -> "Answers":
        """Those whose case is true in a mask over all cases."""
        kept = wanted[self.at]
        return self if kept.all() else self[kept]

    @property
    def outcome(self) -> np.ndarray:
        return self.cases.outcome[self.at]

    @cached_property
    def brier(self) -> np.ndarray:
        return (self.probability - self.outcome) ** 2

    def floors(self, other: "Answers", starts: np.ndarray) -> np.ndarray:
        """Per run of answers, the least variance of its mean difference from the other's, on the same cases."""
        return floor_variances(floor_terms(self.probability, other.probability), self.cases.market[self.at], starts)

    @cached_property
    def events(self) -> int:
        return int(np.count_nonzero(run_starts(self.cases.event[self.at])))

    @cached_property
    def dates(self) -> float:
        """The effective number of weeks."""
        return round(len(self) ** 2 / max(int(np.square(np.bincount(self.cases.week[self.at])).sum()), 1), 9)


@dataclass(frozen=True)
class Entrant:
    """One version of a forecaster. `about` is its row of `forecasters`."""

    about: dict[str, Any]
    scored: Answers
    early: Answers
    failed: int
    # Eligible cases with no answer, by reason. Failures on early cases are among them.
    left_out: Counter[str]
    cost_usd: float | None
    # Whether a case that it may yet be scored on has still to settle or mature.
    awaiting: bool
    # How many of those are unsettled although their scheduled close has passed.
    overdue: int = 0
    # The places of the cases that it answered live, for which its model's dates do not matter.
    live: Sequence[int] = ()
    # What it was shown that no checked judge has read, as `unjudged_context` gives it.
    unjudged: np.ndarray = field(default_factory=lambda: NOTHING_UNJUDGED)
    # Why its last backtest stopped, if it still lacks cases.
    unfinished: str | None = None

    @property
    def name(self) -> str:
        return self.about["forecaster"]

    @property
    def role(self) -> str:
        if self.about["kind"] == "imported":
            return "entrant" if self.about["verified"] else "imported"
        return "baseline" if self.about["kind"] in BASELINES else "own"

    @property
    def unproven_documents(self) -> bool:
        return self.about.get("unproven_documents", False)

    @property
    def failure_rate(self) -> float:
        return self.failed / max(self.failed + len(self.scored), 1)

    @cached_property
    def before_release(self) -> np.ndarray:
        """A mask over all cases."""
        return _before(self.scored.cases, self.about["released"], self.live)


@dataclass(frozen=True)
class Panel:
    cases: Cases
    entrants: list[Entrant]
    # Further columns of `case_outcomes`, in the order of `cases`.
    extra: pa.Table | None = None


def read_panel(
    home: Home,
    forecasters: Sequence[dict[str, Any]] | None = None,
    extra: Sequence[str] = (),
    chosen: pa.Table | None = None,
    kind: type[Cases] = Cases,
) -> Panel:
    """The answers of the given rows of `forecasters`, or else of every current one that is not hidden or time-blind.

    Given `chosen`, a case whose case_id it lacks is excluded. `kind` decides the type of question.
    """
    about = home.store.rows(CURRENT) if forecasters is None else forecasters
    who = pa.table(
        {
            "number": pa.array(range(len(about)), pa.int32()),
            **{name: pa.array([row[name] for row in about], pa.string()) for name in ("forecaster", "version")},
        }
    )
    files = home.store.files
    forecasts = _FORECASTS.format(
        answer=kind.answer,
        forecasts=scan(files, FORECASTS, large=True),
        visible=visible(files, FORECASTS),
        chosen="" if chosen is None else f" AND c.excluded IS DISTINCT FROM '{NOT_CHOSEN}'",
    )
    excluded, inputs = ("excluded", {}) if chosen is None else (_UNLESS_CHOSEN, {"chosen": chosen})
    with home.store.session(kind.outcomes, who=who, **inputs) as session:
        own_columns = "".join(f", {name}" for name in kind.columns)
        more_columns = own_columns + "".join(f", {name} AS extra_{name}" for name in extra)
        session.execute(_NUMBER_CASES.format(outcomes=kind.outcomes, excluded=excluded, more=more_columns))
        listed = ", ".join(f"extra_{name} AS {name}" for name in extra)
        more = session.sql(f"SELECT {listed} FROM numbered ORDER BY place").to_arrow_table() if extra else None
        cases = kind(
            session.sql(_CASES.format(more=own_columns)).to_arrow_table(), home.settings.backtest.include_early
        )
        case_ids = session.sql("SELECT case_id FROM numbered ORDER BY place").to_arrow_table()[0]
        pieces: list[list[pa.RecordBatch]] = [[] for _ in about]
        reader = session.sql(forecasts).to_arrow_reader(250_000)
        for batch in reader:
            numbers = batch["number"].to_numpy()
            for number, rows in groups(numbers):
                pieces[number].append(batch.take(rows))
    marks = rest_on_unproven_documents(home.store, about)
    about = [row | {"unproven_documents": mark} for row, mark in zip(about, marks, strict=True)]
    stopped = stopped_backtests(home)

    def why_stopped(row: dict[str, Any]) -> str | None:
        """Its own run, or that of any forecaster which it is computed from."""
        family = with_members(home.store, row) if stopped else ()
        return next(filter(None, (stopped.get(own["forecaster"]) for own in family)), None)

    entrants = [
        _entrant(cases, row, pa.Table.from_batches(pieces.pop(0), reader.schema), unjudged, why_stopped(row))
        for row, unjudged in zip(about, unjudged_context(home, about, case_ids), strict=True)
    ]
    return Panel(cases, entrants, more)


def stopped_backtests(home: Home) -> dict[str, str]:
    """Per forecaster whose last backtest did not reach the end, the reason."""
    rows = home.store.remembered(_STOPPED).to_pylist() if home.store.files.of(BACKTEST_STATUS) else []
    return {row["forecaster"]: row["stopped"] for row in rows if row["stopped"]}


def groups(codes: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each code that occurs, with its positions in ascending order."""
    # numpy sorts 16-bit numbers in linear time.
    order = np.argsort(codes.astype(np.int16) if codes.max(initial=0) < 2**15 else codes, kind="stable")
    starts = np.flatnonzero(run_starts(codes[order]))
    return list(zip(codes[order[starts]].tolist(), np.split(order, starts[1:]), strict=False))


def _entrant(
    cases: Cases, about: dict[str, Any], history: pa.Table, unjudged: np.ndarray, stopped: str | None
) -> Entrant:
    ordered = history.sort_by([("place", "ascending"), ("recorded_at", "descending")])
    latest = ordered.filter(run_starts(ordered["place"].to_numpy()))
    at = latest["place"].to_numpy().astype(np.intp)
    unscored = Labels.of(latest["unscored"])
    ok = unscored.codes < 0
    failed = pc.equal(latest["unscored"], "failed").fill_null(False).to_numpy()

    live = at[latest["live"].to_numpy()].tolist()
    too_soon = _before(cases, about["starts_at"], live)
    takeable = cases.eligible & ~too_soon
    imported = about["kind"] == "imported"
    left_out = unscored.counts(takeable[at])
    left_out["before_release" if about["starts_at"] == about["released"] else "before_cutoff"] += int(
        (cases.eligible & too_soon).sum()
    )
    left_out["not_answered" if imported else "not_run"] += int(takeable.sum() - takeable[at].sum())

    kept = ok & takeable[at]
    answers = cases.answers(at[kept], latest["answer"].filter(kept))
    lacks_cases = left_out["not_run"] + left_out["stale"] + left_out["member_missing"] > 0
    may_score = at[ok] if imported else ~too_soon
    return Entrant(
        about,
        scored=answers.where(cases.counted),
        early=answers.where(~cases.matured),
        failed=int((failed & (takeable & cases.counted)[at]).sum()),
        left_out=+left_out,
        cost_usd=0.0 if about["kind"] in BASELINES else _cost(latest["cost_usd"].to_numpy(), ok),
        awaiting=bool(cases.unsettled[may_score].any()),
        overdue=int(np.count_nonzero(cases.overdue[may_score])),
        live=live,
        unjudged=unjudged,
        unfinished=stopped if lacks_cases and about.get("current", True) else None,
    )


def _before(cases: Cases, instant: datetime | None, unless: Sequence[int] = ()) -> np.ndarray:
    before = cases.as_of < np.datetime64(instant, "us") if instant else np.zeros(cases.size, dtype=bool)
    before[list(unless)] = False
    return before


def _cost(costs: np.ndarray, ok: np.ndarray) -> float | None:
    # A sum that leaves out unpriced answers would pass for the whole cost.
    unpriced = np.isnan(costs)
    return None if unpriced.all() or (unpriced & ok).any() else float(np.nansum(costs))
