"""What a learner learns from, and when. All of it follows from the archive, with no call to a model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from forecast_assets.backtesting.forecasters import Forecaster
from forecast_assets.backtesting.loading import load_cases
from forecast_assets.home import Home
from forecast_assets.strategies.learner import Learner, Lesson
from forecast_assets.utils.clock import end_of, zoneless
from forecast_assets.utils.hashing import digest

_CASES_PER_LOAD = 1000


@dataclass(frozen=True)
class Update:
    """One link of the chain. Its id hashes all that was seen so far, and is the id of the prompt that it chooses."""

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
        size = learner.options.batch_size
        training = list(islice(self._training_cases(), size * learner.options.max_updates))
        # Walking forward, a short batch waits: were it used, each new resolution would replace its prompt.
        usable = len(training) if self.time_blind else len(training) // size * size
        accounts = self._explanations([lesson.case.market_id for lesson, _ in training[:usable]])
        for start in range(0, usable, size):
            self.updates.append(self._update(training[start : start + size], accounts))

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
        """The chain as far as the last prompt that one of the cases needs."""
        needed = set(self.prompt_ids(cases).unique().to_pylist())
        return self.updates[: max((update.number + 1 for update in self.updates if update.id in needed), default=0)]

    def stored(self) -> list[dict[str, Any]]:
        """The rows of `prompts` that this version of the forecaster has learned."""
        sql = "SELECT * EXCLUDE (known_at, recorded_at, batch_id) FROM prompts WHERE forecaster = ? AND version = ?"
        return self.home.store.rows(sql, [self.forecaster.name, self.forecaster.version])

    def _update(self, batch: Sequence[tuple[Lesson, dict[str, Any]]], accounts: list[dict[str, Any]]) -> Update:
        learned_from: datetime = batch[-1][1]["learnable_at"]
        if self.learner.reads_explanations:
            # They are captured just after a market settles. The wait is fixed, because a date that depended on
            # whether one came would let a later capture decide an earlier case's prompt.
            learned_from = zoneless(end_of(learned_from.date()))
        if not self.time_blind:
            accounts = [row for row in accounts if row["at_settlement"] and row["captured_at"] <= learned_from]
        texts = {row["market_id"]: row["text"] for row in accounts}
        lessons = tuple(replace(lesson, explanation=texts.get(lesson.case.market_id)) for lesson, _ in batch)
        seen = [
            (x.case.case_id, row["hash"], x.outcome, x.explanation) for x, (_, row) in zip(lessons, batch, strict=True)
        ]
        last = self.updates[-1]
        return Update(last.number + 1, digest(last.id, seen, learned_from), learned_from, lessons)

    def _training_cases(self) -> Iterator[tuple[Lesson, dict[str, Any]]]:
        """Each market's first case that the learner can take, in the order in which their outcomes became learnable."""
        options, start, split = self.learner.options, self.forecaster.starts_at, self.learner.split
        candidates = self.home.store.query(
            """
            SELECT case_id, market_id, event_id, as_of, outcome, learnable_at,
                if($context, context_hash, input_hash) AS hash
            FROM case_outcomes
            WHERE excluded IS NULL AND learnable_at IS NOT NULL AND coalesce(as_of >= $since, true)
                AND (snapshots > 0 OR NOT $context) AND (price IS NOT NULL OR NOT $priced)
            ORDER BY learnable_at, md5($seed || market_id), as_of
            """,
            {
                "context": options.context != "none",
                "priced": options.show_price,
                "since": start and zoneless(start),
                "seed": f"{options.seed}:",
            },
        )
        pupil = self.learner.following(self.learner.text)
        markets: set[str] = set()
        for first in range(0, candidates.num_rows, _CASES_PER_LOAD):
            part = candidates.slice(first, _CASES_PER_LOAD)
            rows = {row["case_id"]: row for row in part.to_pylist()}
            for case in load_cases(self.home, part, options.context, options.snapshots):
                if not (
                    case.market_id in markets or pupil.cannot_take(case) or (split and split.holds_out(case.event_id))
                ):
                    markets.add(case.market_id)
                    yield Lesson(case, rows[case.case_id]["outcome"]), rows[case.case_id]

    def _explanations(self, market_ids: list[str]) -> list[dict[str, Any]]:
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
