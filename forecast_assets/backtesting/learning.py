"""Pays for the updates that a learner has yet to make, and stores their prompts."""

import asyncio
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from forecast_assets.backtesting.curriculum import Curriculum, Update
from forecast_assets.errors import ForecastError
from forecast_assets.forecasters.forecaster import forecaster_named
from forecast_assets.home import Home
from forecast_assets.home.spending import call_rows, record_calls
from forecast_assets.llm.model import Model
from forecast_assets.store.tables.forecasts import FORECASTS
from forecast_assets.store.tables.prompts import PROMPTS
from forecast_assets.strategies import names
from forecast_assets.strategies.base import Strategy, Usage
from forecast_assets.strategies.learner import DraftPrompt, Past
from forecast_assets.utils.hashing import digest
from forecast_assets.utils.progress import track


async def learn(curriculum: Curriculum, updates: Sequence[Update], model: Model) -> dict[str, Strategy]:
    """Make those of the updates that are not stored. Returns the strategy that follows each one's prompt, by its id."""
    store, learner, name = curriculum.home.store, curriculum.learner, curriculum.forecaster.name
    known = {row["prompt_id"]: row for row in await asyncio.to_thread(curriculum.stored)}
    model = model.for_sample("learning").with_own_log()
    rows: list[dict[str, Any]] = []
    try:
        with track(f"{name}, learning", sum(update.id not in known for update in updates[1:])) as advance:
            for update in updates:
                if update.id in known:
                    continue
                earlier = updates[: update.number]
                drafts = [DraftPrompt(text=learner.starting_text, chosen=True)]
                if earlier:
                    drafts = await learner.learn(_past(earlier, known), update.lessons, model)
                    advance()
                rows += _rows(curriculum, update, drafts)
                known |= {row["prompt_id"]: row for row in rows}
    finally:
        # One write for the whole chain. After a crash its replies come back from the cache.
        record_calls(store, call_rows(model, "learning", name))
        store.append(PROMPTS, rows)
    return {update.id: learner.following(known[update.id]["text"], split=learner.split) for update in updates}


def learning_usage(curriculum: Curriculum, missing: pa.Table) -> Usage:
    """What the updates that these cases need, and that are not stored, are expected to use."""
    stored = {row["prompt_id"] for row in curriculum.stored()}
    unpaid = [update for update in curriculum.needed_for(missing)[1:] if update.id not in stored]
    return sum((curriculum.learner.learning_usage(update.lessons) for update in unpaid), Usage())


def retire_outdated(curriculum: Curriculum) -> None:
    """Mark the prompts that the archive no longer leads to, and take their answers out of the scores.

    That includes answers which this run does not select, or cannot afford to replace.
    """
    store, forecaster = curriculum.home.store, curriculum.forecaster
    if not (prompts := curriculum.stored()):
        return
    current = {update.id for update in curriculum.updates}
    store.add(PROMPTS, [row | {"outdated": row["update_id"] not in current} for row in prompts])
    answered = store.query(
        """
        SELECT f.case_id, f.market_id, f.forecaster, f.version, f.input_hash, f.attempt, f.prompt_id, c.as_of
        FROM forecast_versions f JOIN built_cases c USING (case_id)
        WHERE f.forecaster = ? AND f.version = ? AND f.status <> 'skipped'
        """,
        [forecaster.name, forecaster.version],
    )
    wrong = answered.filter(pc.not_equal(answered["prompt_id"], curriculum.prompt_ids(answered)))
    retired = wrong.drop_columns(["prompt_id", "as_of"]).to_pylist()
    store.append(FORECASTS, [row | {"status": "skipped", "error_kind": "prompt_outdated"} for row in retired])


def unexplained(curriculum: Curriculum) -> list[str]:
    """The training markets that a time-blind learner would have a search model explain first."""
    home = curriculum.home
    if not (
        curriculum.time_blind and curriculum.learner.reads_explanations and home.settings.context.explanation_model
    ):
        return []
    asked = set(home.store.query("SELECT DISTINCT market_id FROM explanations_history")[0].to_pylist())
    markets = [lesson.case.market_id for update in curriculum.updates for lesson in update.lessons]
    return [market_id for market_id in markets if market_id not in asked]


def prompt_forecasters(home: Home, name: str) -> list[str]:
    """For each prompt that a learner has chosen so far, from number 0, the forecaster that answers with it alone."""
    curriculum = Curriculum.of(home, forecaster_named(home, name))
    if curriculum is None:
        raise ForecastError(f"`{name}` does not learn prompts: its kind must be reflection or evolution.")
    stored = {row["prompt_id"] for row in curriculum.stored()}
    model, strategy = names.model_and_strategy(name)
    base, options = names.parse(strategy)
    ids = [update.id for update in curriculum.updates if update.id in stored]
    return [f"{model}/{names.spelled(base, options | {'prompt_id': prompt_id})}" for prompt_id in ids]


def _past(updates: Sequence[Update], known: dict[str, dict[str, Any]]) -> Past:
    summaries = tuple(filter(None, (known[update.id]["summary"] for update in updates)))
    return Past(known[updates[-1].id]["text"], summaries, tuple(x for update in updates for x in update.lessons))


def _rows(curriculum: Curriculum, update: Update, drafts: Sequence[DraftPrompt]) -> list[dict[str, Any]]:
    ids = [update.id if draft.chosen else digest(update.id, place) for place, draft in enumerate(drafts)]
    previous = [curriculum.updates[update.number - 1].id] if update.number else []
    split = curriculum.learner.split
    shared = {
        "forecaster": curriculum.forecaster.name,
        "version": curriculum.forecaster.version,
        "number": update.number,
        "update_id": update.id,
        "learned_from": update.learned_from,
        "case_ids": [lesson.case.case_id for lesson in update.lessons],
        "outdated": False,
        "time_blind": curriculum.time_blind,
        "test_share": split and split.test_share,
        "seed": curriculum.learner.options.seed,
    }
    return [
        vars(draft) | shared | {"prompt_id": prompt_id, "parents": [ids[place] for place in draft.parents] or previous}
        for prompt_id, draft in zip(ids, drafts, strict=True)
    ]
