"""Conversations that differ in one option."""

from collections.abc import Iterator, Sequence

import numpy as np

from forecast_assets.evaluation.temperatures import with_refused_temperature
from forecast_assets.papers.analyses.findings import Finding, compared, corrected, untested
from forecast_assets.papers.analyses.study import StudiedForecaster, Study, grouped, shared
from forecast_assets.store.schema import Row

PAPER_VALUES = {"agents": 20, "temperature": 0.7, "arguments": 4, "rounds": 4, "exchanges": 6}
_ALL_THE_SAME = "the model refused the temperature and used its own, so these differ only by chance"


def sweeps(study: Study) -> list[Row]:
    conversations = [subject for subject in study.subjects if subject.kind == "conversation"]
    return corrected([found for option in PAPER_VALUES for found in _of(study, conversations, option)], study.settings)


def _of(study: Study, conversations: Sequence[StudiedForecaster], option: str) -> Iterator[Finding]:
    refused = with_refused_temperature(study.home) if option == "temperature" and conversations else set()
    for alike in grouped(conversations, lambda subject: (subject.model, subject.apart_from(option))).values():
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
