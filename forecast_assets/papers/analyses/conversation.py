"""The conversation paper: does talking beat simpler methods, and does the gain survive shrinking both?"""

from collections.abc import Iterator, Sequence

import numpy as np

from forecast_assets.papers.analyses.findings import Finding, by_domain, compared, corrected, untested
from forecast_assets.papers.analyses.shrinkage import SPLITS, TIME_BLIND, shrunk
from forecast_assets.papers.analyses.study import Setup, StudiedForecaster, Study, shared
from forecast_assets.store.schema import Row

_METHODS = {"yes-no": "basic", "arguments": "arguments", "conversation": "conversation"}
# What must be equal for a comparison to be one of methods alone.
_CONDITIONS = ("context", "snapshots", "show_price", "detail_chars", "answer")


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
        talked = np.concatenate([talk.answers.at for talk in _talks(study) if _comparable(subject, talk)])
        labels = {"forecaster": subject.name, "model": subject.model, "method": method(subject)}
        rows += [
            labels | {"split": split, "time_blind": split == TIME_BLIND} | shrunk(study, subject.on(talked), split).row
            for split in SPLITS
        ]
    return rows


def convergence(study: Study) -> list[Row]:
    rows = []
    for stage in ("raw", *SPLITS):
        findings = [
            finding.labelled(model=talk.model, stage=stage, time_blind=stage == TIME_BLIND)
            for talk in _talks(study)
            for finding in _against_simpler(study, talk, stage)
        ]
        rows += corrected(findings, study.settings)
    return rows


def topics(study: Study) -> list[Row]:
    findings = [
        finding.labelled(model=talk.model)
        for talk in _talks(study)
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
    ours, theirs = shrunk(study, talk.on(at), split), shrunk(study, other.on(at), split)
    if reason := ours.row.get("reason"):
        return untested(talk, other.name, reason)
    finding = compared(ours.subject, theirs.subject, study.settings)
    return finding.labelled(delta_weight=round(ours.row["weight"] - theirs.row["weight"], 2))


def _talks(study: Study) -> list[StudiedForecaster]:
    return [subject for subject in study.subjects if subject.kind == "conversation"]


def _simpler(study: Study, talk: StudiedForecaster) -> list[StudiedForecaster]:
    return [other for other in study.subjects if other.kind != "conversation" and _comparable(other, talk)]


def _comparable(one: Setup, other: Setup) -> bool:
    return one.model == other.model and all(one.options.get(name) == other.options.get(name) for name in _CONDITIONS)
