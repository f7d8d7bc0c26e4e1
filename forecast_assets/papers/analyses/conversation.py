"""The conversation paper: does talking beat simpler methods, and does the gain survive shrinking both towards 0.5?"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from forecast_assets.evaluation.calibration import calibration
from forecast_assets.evaluation.question_types import unstored_answers
from forecast_assets.papers.analyses.findings import Finding, by_domain, compared, corrected, untested
from forecast_assets.papers.analyses.study import Setup, StudiedForecaster, Study, shared, size_of
from forecast_assets.store.schema import Row
from forecast_assets.strategies.calibration import calibrated
from forecast_assets.utils.hashing import digest

_METHODS = {"yes-no": "basic", "arguments": "arguments", "conversation": "conversation"}
# What must be equal for a comparison to be one of methods alone.
_CONDITIONS = ("context", "snapshots", "show_price", "detail_chars", "answer")
WALK_FORWARD, TIME_BLIND = SPLITS = ("walk-forward", "time-blind")
TEST_SHARE = 0.2
MIN_TRAINING_EVENTS = 30


def studied(setups: Sequence[Setup]) -> list[Setup]:
    """The conversations, and the simpler methods that can be set against one."""
    suitable = [setup for setup in setups if setup.kind in _METHODS]
    talks = [setup for setup in suitable if setup.kind == "conversation"]
    return [setup for setup in suitable if any(_comparable(setup, talk) for talk in talks)]


def method(setup: Setup) -> str:
    sampled = setup.kind != "conversation" and setup.options.get("samples", 1) > 1
    return "sampling" if sampled else _METHODS[setup.kind]


def shrinkage(study: Study) -> list[Row]:
    """Each method on the cases of the model's conversations, so that their weights can be compared."""
    rows = []
    for subject in study.subjects:
        talked = np.concatenate([talk.answers.at for talk in study.conversations if _comparable(subject, talk)])
        labels = {"forecaster": subject.name, "model": subject.model, "method": method(subject)}
        rows += [
            labels | {"split": split, "time_blind": split == TIME_BLIND} | shrunk(study, subject.on(talked), split)[1]
            for split in SPLITS
        ]
    return rows


def convergence(study: Study) -> list[Row]:
    rows = []
    for stage in ("raw", *SPLITS):
        findings = [
            finding.labelled(model=talk.model, stage=stage, time_blind=stage == TIME_BLIND)
            for talk in study.conversations
            for finding in _against_simpler(study, talk, stage)
        ]
        rows += corrected(findings, study.settings)
    return rows


def topics(study: Study) -> list[Row]:
    findings = [
        finding.labelled(model=talk.model)
        for talk in study.conversations
        for basic in _simpler(study, talk)
        if method(basic) == "basic"
        for finding, _ in by_domain(study, talk, basic)
    ]
    return corrected(findings, study.settings)


def _against_simpler(study: Study, talk: StudiedForecaster, stage: str) -> Iterator[Finding]:
    others = _simpler(study, talk)
    if not others and stage == "raw":
        yield untested(talk, None, "the model has not been run as `yes-no` or `arguments`").labelled(method="basic")
    for other in others:
        finding = compared(talk, other, study.settings) if stage == "raw" else _both_shrunk(study, talk, other, stage)
        yield finding.labelled(method=method(other))


def _both_shrunk(study: Study, talk: StudiedForecaster, other: StudiedForecaster, split: str) -> Finding:
    at = shared(talk, other)
    (ours, our_row), (theirs, their_row) = (shrunk(study, subject.on(at), split) for subject in (talk, other))
    if reason := our_row.get("reason"):
        return untested(talk, other.name, reason)
    finding = compared(ours, theirs, study.settings)
    return finding.labelled(delta_weight=round(our_row["weight"] - their_row["weight"], 2))


def _simpler(study: Study, talk: StudiedForecaster) -> list[StudiedForecaster]:
    return [other for other in study.subjects if other.kind != "conversation" and _comparable(other, talk)]


def _comparable(one: Setup, other: Setup) -> bool:
    return one.model == other.model and all(one.options.get(name) == other.options.get(name) for name in _CONDITIONS)


def shrunk(study: Study, subject: StudiedForecaster, split: str) -> tuple[StudiedForecaster, Row]:
    """The forecaster shrunk towards 0.5 on the cases that the split holds out, and its figures in `shrinkage`."""
    answers = subject.answers
    learnable_at = study.column("learnable_at", answers.at)
    if split == WALK_FORWARD:
        known_from, asked_at = learnable_at, study.cases.as_of[answers.at]
    else:
        # To ignore time is to pretend that every training case came before every test case, and nothing else did.
        asked_at = _held_out(study, answers.at).astype(np.int64).astype("datetime64[s]")
        known_from = asked_at
    columns = {"case_id": answers.at, "probability": answers.probability, "outcome": answers.outcome}
    columns |= {"event_id": study.cases.event[answers.at], "as_of": asked_at, "learnable_at": known_from}
    fits = calibrated("shrinkage", pd.DataFrame(columns), MIN_TRAINING_EVENTS)
    probability, weight, known = (fits[column].to_numpy() for column in ("probability", "lambda", "trained_on"))
    tested = known > 0
    if not tested.any():
        lack = "no case comes after" if split == WALK_FORWARD else "the split needs a held-out event and"
        reason = f"too little data: {lack} {MIN_TRAINING_EVENTS} settled events to fit on"
        return subject.with_answers(answers[tested]), {"train_n": 0, "n": 0, "events": 0, "reason": reason}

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
    return subject.with_answers(result), row | size_of(result)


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
