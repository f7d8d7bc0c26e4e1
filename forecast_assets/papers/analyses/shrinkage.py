"""Shrinks a forecaster towards 0.5 and holds cases out to test it: walking forward, or by the paper's own split."""

from dataclasses import dataclass

import numpy as np

from forecast_assets.evaluation.calibration import calibration
from forecast_assets.evaluation.question_types import Answers, unstored_answers
from forecast_assets.papers.analyses.study import StudiedForecaster, Study, size_of
from forecast_assets.store.schema import Row
from forecast_assets.utils.hashing import digest

WALK_FORWARD, TIME_BLIND = SPLITS = ("walk-forward", "time-blind")
TEST_SHARE = 0.2
MIN_TRAINING_EVENTS = 30


@dataclass(frozen=True)
class Shrunk:
    """The forecaster on the held-out cases, and its figures in `shrinkage`."""

    subject: StudiedForecaster
    row: Row


def shrunk(study: Study, subject: StudiedForecaster, split: str) -> Shrunk:
    answers = subject.answers
    learnable_at = study.column("learnable_at", answers.at)
    if split == WALK_FORWARD:
        known_from, asked_at = learnable_at, study.cases.as_of[answers.at]
    else:
        # To ignore time is to pretend that every training case came before every test case, and nothing else did.
        asked_at = _held_out(study, answers.at).astype(np.int64).astype("datetime64[s]")
        known_from = asked_at
    probability, weight, known = _fitted(answers, asked_at, known_from)
    tested = known > 0
    if not tested.any():
        lack = "no case comes after" if split == WALK_FORWARD else "the split needs a held-out event and"
        reason = f"too little data: {lack} {MIN_TRAINING_EVENTS} settled events to fit on"
        return Shrunk(subject.with_answers(answers[tested]), {"train_n": 0, "n": 0, "events": 0, "reason": reason})

    result = unstored_answers(study.cases, answers.at, probability)[tested]
    order = np.argsort(known_from, kind="stable")
    base_rate = np.cumsum(answers.outcome[order])[known[tested] - 1] / known[tested]
    trained_on = learnable_at[order[: known.max()]]
    row = {
        "weight": float(weight[known.argmax()]),
        "train_n": len(trained_on),
        "learned_from": np.nanmax(trained_on).item(),
        "brier": float(answers[tested].loss.mean()),
        "shrunk_brier": float(result.loss.mean()),
        "base_rate_brier": float(np.square(base_rate - result.outcome).mean()),
        "shrunk_resolution": calibration(result.probability, result.outcome)["murphy_resolution"],
    }
    return Shrunk(subject.with_answers(result), row | size_of(result))


def _fitted(answers: Answers, asked_at: np.ndarray, known_from: np.ndarray) -> list[np.ndarray]:
    """Per answer: the shrunk probability, the weight, and the number of cases that it was fitted on."""
    import pandas as pd

    from forecast_assets.strategies.calibration import calibrated

    event = answers.cases.event[answers.at]
    columns = {"case_id": answers.at, "probability": answers.probability, "outcome": answers.outcome}
    forecasts = pd.DataFrame(columns | {"event_id": event, "as_of": asked_at, "learnable_at": known_from})
    fits = calibrated("shrinkage", forecasts, MIN_TRAINING_EVENTS)
    return [fits[column].to_numpy() for column in ("probability", "lambda", "trained_on")]


def _held_out(study: Study, at: np.ndarray) -> np.ndarray:
    """True for a fifth of each topic's events, chosen by a seeded hash."""
    _, first, event = np.unique(study.cases.event[at], return_index=True, return_inverse=True)
    seed = study.home.settings.backtest.seed
    hashes = [digest(seed, event_id) for event_id in study.column("event_id", at[first])]
    # Every fifth event of the topics laid end to end, so that small topics are not all rounded down to none.
    order = np.lexsort((hashes, study.cases.domain.codes[at[first]]))
    held = np.zeros(len(first), dtype=bool)
    stride = round(1 / TEST_SHARE)
    held[order[stride // 2 :: stride]] = True
    return held[event]
