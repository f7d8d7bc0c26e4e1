"""What a learner learns from, and when. All of it follows from the archive, with no call to a model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import islice, pairwise
from operator import itemgetter

import numpy as np
import pyarrow as pa

from forecast_assets.cases.loading import load_cases
from forecast_assets.forecasters.forecaster import Forecaster
from forecast_assets.home import Home
from forecast_assets.store.schema import Row
from forecast_assets.strategies.learner import Learner, Lesson
from forecast_assets.utils.clock import zoneless
from forecast_assets.utils.hashing import digest

_CASES_PER_LOAD = 200
_MAY_BE_TAKEN = (
    "coalesce(as_of >= $since, true) AND (snapshots > 0 OR NOT $context) AND (price IS NOT NULL OR NOT $priced)"
)
# Explanations are captured just after a market settles, so a learner that reads them waits for the end of that day.
# The wait is fixed: a time that depended on whether one came would let a later capture decide an earlier prompt.
_SETTLED = f"""
    SELECT case_id, market_id, event_id, as_of, outcome, if($context, context_hash, input_hash) AS hash,
        if($explained, learnable_at::DATE + INTERVAL 1 DAY - INTERVAL 1 MICROSECOND, learnable_at) AS usable_at,
        md5($seed || market_id) AS draw
    FROM case_outcomes WHERE excluded IS NULL AND learnable_at IS NOT NULL AND {_MAY_BE_TAKEN}
    ORDER BY learnable_at, draw, as_of
"""

# A lesson, with its row of `_SETTLED`.
Drawn = tuple[Lesson, Row]


@dataclass(frozen=True)
class Update:
    """One rewrite of the prompt. Its id hashes all lessons so far, and is the id of the prompt that it chooses."""

    number: int
    id: str
    learned_from: datetime | None = None
    lessons: tuple[Lesson, ...] = ()


class Curriculum:
    """A learner's updates, from number 0, which stands for the starting prompt."""

    def __init__(self, home: Home, forecaster: Forecaster, learner: Learner) -> None:
        self.home, self.forecaster, self.learner = home, forecaster, learner
        self.time_blind = learner.split is not None
        self.updates = [Update(0, digest(forecaster.name, forecaster.version))]
        options, start = learner.options, forecaster.starts_at
        self._takes: Row = {"context": options.needs_snapshots, "priced": options.show_price}
        self._takes |= {"since": start and zoneless(start)}
        about = {"seed": f"{options.seed}:", "explained": learner.reads_explanations}
        settled = home.store.query(_SETTLED, self._takes | about)
        batches = list(islice((self._earliest if self.time_blind else self._spread)(settled), options.max_updates))
        accounts = self._explanations([row["market_id"] for batch, _ in batches for _, row in batch])
        for batch, learned_from in batches:
            self.updates.append(self._update(batch, learned_from, accounts))

    @classmethod
    def of(cls, home: Home, forecaster: Forecaster) -> "Curriculum | None":
        """None for a forecaster that does not learn."""
        strategy = forecaster.strategy
        return (
            cls(home, forecaster, strategy)
            if isinstance(strategy, Learner) and not strategy.options.prompt_id
            else None
        )

    def prompt_ids(self, cases: pa.Table) -> pa.Array:
        """For each case, the prompt that must answer it."""
        dates = np.array([update.learned_from for update in self.updates[1:]], "datetime64[us]")
        numbers = np.searchsorted(dates, cases["as_of"].to_numpy(), side="left")
        if self.time_blind:
            numbers[:] = len(dates)
        return pa.array([update.id for update in self.updates]).take(numbers)

    def needed_for(self, cases: pa.Table) -> list[Update]:
        """The updates as far as the last prompt that one of the cases needs."""
        needed = set(self.prompt_ids(cases).unique().to_pylist())
        return self.updates[: max((update.number + 1 for update in self.updates if update.id in needed), default=0)]

    def stored(self) -> list[Row]:
        """The rows of `prompts` that this version of the forecaster has learned."""
        sql = "SELECT * EXCLUDE (known_at, recorded_at, batch_id) FROM prompts WHERE forecaster = ? AND version = ?"
        return self.home.store.rows(sql, [self.forecaster.name, self.forecaster.version])

    def _update(self, batch: Sequence[Drawn], learned_from: datetime, accounts: list[Row]) -> Update:
        if not self.time_blind:
            accounts = [row for row in accounts if row["at_settlement"] and row["captured_at"] <= learned_from]
        texts = {row["market_id"]: row["text"] for row in accounts}
        lessons = tuple(replace(lesson, explanation=texts.get(lesson.case.market_id)) for lesson, _ in batch)
        seen = [
            (x.case.case_id, row["hash"], x.outcome, x.explanation) for x, (_, row) in zip(lessons, batch, strict=True)
        ]
        last = self.updates[-1]
        return Update(last.number + 1, digest(last.id, seen, learned_from), learned_from, lessons)

    def _spread(self, settled: pa.Table) -> Iterator[tuple[list[Drawn], datetime]]:
        """Each update's batch and date. An update is made just before cases are asked, so that every prompt is used.

        Its lessons are drawn from the outcomes that became known since the last update, at most one from each event.
        """
        options = self.learner.options
        # Settled or not, so that no later outcome moves an update.
        asked = self.home.store.query(
            f"SELECT DISTINCT as_of FROM built_cases WHERE {_MAY_BE_TAKEN} ORDER BY 1", self._takes
        )
        instants: list[datetime] = asked[0].to_pylist()
        known = np.searchsorted(settled["usable_at"].to_numpy(), asked[0].to_numpy(), side="left")
        pool: list[Row] = []
        taught: set[str] = set()
        read, last_update = 0, datetime.min  # noqa: DTZ901
        for (before, now), count in zip(pairwise(instants), known[1:], strict=True):
            if count == read or now - last_update < timedelta(days=options.days_between_updates):
                continue
            pool += [row for row in settled[read:count].to_pylist() if row["market_id"] not in taught]
            read = count
            if len({row["event_id"] for row in pool}) < options.batch_size:
                continue
            pool.sort(key=itemgetter("draw", "as_of"))
            batch = list(islice(self._lessons(pa.Table.from_pylist(pool), one_per="event_id"), options.batch_size))
            pool = [row for _, row in batch]
            if len(batch) == options.batch_size:
                # Not before the previous cases were asked, or those would be given this prompt after all.
                yield batch, max(before, *(row["usable_at"] for row in pool))
                taught.update(row["market_id"] for row in pool)
                pool, last_update = [], now

    def _earliest(self, settled: pa.Table) -> Iterator[tuple[list[Drawn], datetime]]:
        """Each update's batch and date, taking each market once in the order in which the outcomes became known."""
        lessons, size = self._lessons(settled, one_per="market_id"), self.learner.options.batch_size
        while batch := list(islice(lessons, size)):
            yield batch, batch[-1][1]["usable_at"]

    def _lessons(self, candidates: pa.Table, one_per: str) -> Iterator[Drawn]:
        """The candidates that the learner can take, in their order, and only the first for each value of a column."""
        options, split = self.learner.options, self.learner.split
        pupil = self.learner.following(self.learner.text)
        seen: set[str] = set()
        for first in range(0, candidates.num_rows, _CASES_PER_LOAD):
            part = candidates.slice(first, _CASES_PER_LOAD)
            rows = {row["case_id"]: row for row in part.to_pylist()}
            for case in load_cases(self.home, part, options.context, options.snapshots):
                row = rows[case.case_id]
                if not (row[one_per] in seen or pupil.cannot_take(case) or (split and split.holds_out(case.event_id))):
                    seen.add(row[one_per])
                    briefed = pupil.briefed(case)
                    # So that an import which changes a lesson's passages changes the updates that follow from it.
                    passages = () if briefed is case else briefed.snapshots
                    shown = {"hash": digest(row["hash"], passages)} if passages else {}
                    yield Lesson(briefed, row["outcome"]), row | shown

    def _explanations(self, market_ids: list[str]) -> list[Row]:
        if not (self.learner.reads_explanations and market_ids):
            return []
        return self.home.store.rows(
            """
            SELECT market_id, text, captured_at, at_settlement FROM explanations_history
            WHERE NOT withdrawn AND text IS NOT NULL AND market_id IN (SELECT unnest(?::VARCHAR[]))
            ORDER BY captured_at, recorded_at
            """,
            [market_ids],
        )
