"""What a conversation's options do: conversations that differ in one, and the score after each round."""

from collections.abc import Iterator, Sequence

import numpy as np

from forecast_assets.evaluation.mixed import Effect
from forecast_assets.evaluation.pairs import paired_answers
from forecast_assets.evaluation.provenance import with_refused_temperature
from forecast_assets.evaluation.question_types import Answers, unstored_answers
from forecast_assets.papers.analyses.findings import Finding, compared, corrected, effect_row, time_columns, untested
from forecast_assets.papers.analyses.study import StudiedForecaster, Study, shared, size_of
from forecast_assets.store.schema import Row
from forecast_assets.utils.grouping import grouped

PAPER_VALUES = {"agents": 20, "temperature": 0.7, "arguments": 4, "rounds": 4, "exchanges": 6}
_ALL_THE_SAME = "the model refused the temperature and used its own, so these differ only by chance"
PAPER_ROUNDS = 4
WINDOW = 3

_PROBABILITIES = "list_prepend((details->>'initial')::DOUBLE, (details->'rounds')::DOUBLE[]) AS probabilities"


def sweeps(study: Study) -> list[Row]:
    return corrected([found for option in PAPER_VALUES for found in _sweeps_of(study, option)], study.settings)


def _sweeps_of(study: Study, option: str) -> Iterator[Finding]:
    refused = with_refused_temperature(study.home) if option == "temperature" and study.conversations else set()
    for alike in grouped(study.conversations, lambda subject: (subject.model, subject.apart_from(option))).values():
        # An unset temperature is the model's own, if it has one.
        unset = getattr(study.home.settings.models.get(alike[0].model), option, None)
        unset = PAPER_VALUES[option] if unset is None else unset
        by_value = {subject.options.get(option, unset): subject for subject in alike}
        reference = PAPER_VALUES[option] if PAPER_VALUES[option] in by_value else max(by_value)
        if len(by_value) < 2:
            continue
        same = any(subject.name in refused for subject in alike)
        tuned, later = (None, {}) if same else _tuned(study, list(by_value.values()))
        for value in sorted(by_value.keys() - {reference}):
            subject, other = by_value[value], by_value[reference]
            finding = untested(subject, other.name, _ALL_THE_SAME) if same else compared(subject, other, study.settings)
            yield finding.labelled(
                model=subject.model,
                option=option,
                value=float(value),
                against_value=float(reference),
                tuned=tuned,
                later_brier=later.get(subject.name),
                against_later_brier=later.get(other.name),
                reason=finding.row["reason"] or (None if tuned else "not tuned: no outcome precedes the later events"),
            )


def _tuned(study: Study, sweep: Sequence[StudiedForecaster]) -> tuple[str | None, dict[str, float]]:
    """The best on what was known before the later half of the events began, and everyone's Brier on that half."""
    at = shared(*sweep)
    if not len(at):
        return None, {}
    # Cases are in order of event and as_of, so an event's first case is its earliest.
    _, first, event = np.unique(study.cases.event[at], return_index=True, return_inverse=True)
    begins = study.cases.as_of[at][first]
    cut = np.sort(begins)[len(begins) // 2]
    later, earlier = at[begins[event] >= cut], at[study.column("learnable_at", at) < cut]
    if not len(earlier):
        return None, {}
    best = min(sweep, key=lambda subject: subject.on(earlier).answers.loss.mean())
    return best.name, {subject.name: float(subject.on(later).answers.loss.mean()) for subject in sweep}


def rounds(study: Study) -> tuple[list[Row], list[Row]]:
    """The rows of `conversation_rounds` and of `round_trend`."""
    scores: list[Row] = []
    trends = []
    for subject in study.conversations:
        if after := _answers_by_round(study, subject):
            labels = {"forecaster": subject.name, "model": subject.model, **size_of(after[0])}
            scores += [labels | row for row in _scores(study, after)]
            plateau = _plateau([float(answers.loss.mean()) for answers in after], study.settings.target_effect)
            last = len(after) - 1
            trends += [
                Finding(labels | plateau | {"first_round": first, "last_round": last} | _trend(study, after[first:]))
                for first in (1, PAPER_ROUNDS)
                if first == 1 or first < last
            ]
    return scores, corrected(trends, study.settings)


def _answers_by_round(study: Study, subject: StudiedForecaster) -> list[Answers]:
    """From round 0, on the cases that have a forecast for every round."""
    stored = study.details(subject, _PROBABILITIES, subject.answers.at).to_pylist()
    length = max((len(row["probabilities"] or ()) for row in stored), default=0)
    whole = [row for row in stored if len(row["probabilities"] or ()) == length and None not in row["probabilities"]]
    if length < 2 or not whole:
        return []
    at = np.array([row["place"] for row in whole])
    return [unstored_answers(study.cases, at, column) for column in np.array([row["probabilities"] for row in whole]).T]


def _scores(study: Study, after: list[Answers]) -> Iterator[Row]:
    for number, answers in enumerate(after):
        test = paired_answers(answers, after[0], study.settings)
        yield {
            "round": number,
            "brier": float(answers.loss.mean()),
            "confidence": float(np.abs(answers.probability - 0.5).mean()),
            "change": test.difference,
            "low": test.low,
            "high": test.high,
            **time_columns(test),
            "reason": test.untestable if number else "the other rounds are compared with this one",
        }


def _trend(study: Study, after: list[Answers]) -> Row:
    if len(after) < 2:
        return effect_row(Effect(reason="one level: there is only one round"))
    number = np.repeat(np.arange(len(after)), len(after[0]))
    line = study.fitted(after, {"intercept": np.ones(len(number)), "round": number}, mixed=False)
    return effect_row(line.effect({"round": 1}))


def _plateau(briers: list[float], tolerance: float) -> Row:
    """`briers` starts at round 0, which takes no part."""
    starts = range(1, len(briers) - WINDOW + 1)
    if not starts:
        return {"plateau": f"too few rounds: the search needs {WINDOW}"}
    first = max((start + 1 for start in starts if np.ptp(briers[start : start + WINDOW]) >= tolerance), default=1)
    if first not in starts:
        return {"plateau": f"none: the last {WINDOW} rounds still span {tolerance:g} or more"}
    return {"plateau_round": first, "plateau": f"from round {first}, no {WINDOW} rounds span {tolerance:g}"}
