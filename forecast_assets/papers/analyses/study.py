"""The forecasters that an analysis is about, with their options and their scored answers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from forecast_assets.evaluation.mixed import OutcomeRisk, Sandwich, Terms, Unestimable, fit_least_squares, fit_mixed
from forecast_assets.evaluation.panel import Entrant, Panel
from forecast_assets.evaluation.question_types import Answers
from forecast_assets.home import Home
from forecast_assets.store.schema import Row
from forecast_assets.utils.grouping import grouped

CASE_COLUMNS = ("case_id", "event_id", "event_kind", "resolved_at", "learnable_at")


@dataclass(frozen=True)
class Setup:
    """A forecaster's current version. Its options hold only what differs from the kind's defaults."""

    about: Row

    @property
    def name(self) -> str:
        return self.about["forecaster"]

    @property
    def model(self) -> str:
        return self.about["model"]

    @property
    def kind(self) -> str:
        return self.about["kind"]

    @cached_property
    def options(self) -> dict[str, Any]:
        return {key: value for key, value in orjson.loads(self.about["options"] or "{}").items() if key != "kind"}

    @property
    def context(self) -> str:
        return self.options.get("context", "none")

    def apart_from(self, *names: str) -> bytes:
        """Equal for forecasters whose other options are equal."""
        others = {key: value for key, value in self.options.items() if key not in names}
        return orjson.dumps(others, option=orjson.OPT_SORT_KEYS)


@dataclass(frozen=True)
class StudiedForecaster(Setup):
    entrant: Entrant

    @property
    def answers(self) -> Answers:
        return self.entrant.scored

    def with_answers(self, answers: Answers) -> "StudiedForecaster":
        return replace(self, entrant=replace(self.entrant, scored=answers))

    def on(self, places: np.ndarray) -> "StudiedForecaster":
        """The same forecaster on those of its cases that are among `places`, their positions in the panel."""
        return self.with_answers(self.answers[np.isin(self.answers.at, places)])


class Study:
    """One paper's forecasters. The panel must have been read with `CASE_COLUMNS`."""

    def __init__(self, home: Home, panel: Panel, names: Iterable[str]) -> None:
        assert panel.extra is not None
        self.home, self.settings = home, home.settings.evaluation
        self.cases, self.columns = panel.cases, panel.extra
        wanted = set(names)
        subjects = [StudiedForecaster(entrant.about, entrant) for entrant in panel.entrants if entrant.name in wanted]
        # Two names for one setup share their cached replies, and would count each answer twice.
        twins = grouped(subjects, lambda subject: (subject.model, subject.kind, subject.apart_from()))
        self.subjects = [max(same, key=lambda subject: len(subject.answers)) for same in twins.values()]
        self.answering = [subject for subject in self.subjects if len(subject.answers)]
        self.conversations = [subject for subject in self.subjects if subject.kind == "conversation"]

    def fitted(
        self, parts: Sequence[Answers], terms: Terms, mixed: bool = True, measure: str = "brier"
    ) -> Sandwich | Unestimable:
        """The clustered tests of a fit to these answers, laid end to end. If `mixed`, each market has an intercept.

        `measure` is brier, which gets the floor for long shots, or probability.
        """
        at, said = np.concatenate([part.at for part in parts]), np.concatenate([part.probability for part in parts])
        response, market = np.concatenate([measured(part, measure) for part in parts]), self.cases.market[at]
        try:
            fit = fit_mixed(response, terms, market) if mixed else fit_least_squares(response, terms)
        except Unestimable as error:
            return error
        risk = OutcomeRisk.of_brier(said, market) if measure == "brier" else None
        return Sandwich(fit, self.cases.event[at], self.cases.as_of[at], self.settings, risk)

    def column(self, name: str, at: np.ndarray) -> np.ndarray:
        return self.columns[name].take(at).to_numpy()

    def details(self, subject: StudiedForecaster, select: str, at: np.ndarray) -> pa.Table:
        """`place` and the given SQL over `details`, for the subject's forecasts at those places."""
        return self.home.store.query(
            f"""
            SELECT place, {select} FROM forecast_versions JOIN wanted USING (case_id)
            WHERE forecaster = ? AND version = ? AND json_valid(details) ORDER BY place
            """,
            [subject.name, subject.about["version"]],
            wanted=pa.table({"case_id": pc.take(self.columns["case_id"], at), "place": at}),
        )


def shared(*subjects: StudiedForecaster) -> np.ndarray:
    """The places of the cases that all of them answered."""
    places, counts = np.unique(np.concatenate([subject.answers.at for subject in subjects]), return_counts=True)
    return places[counts == len(subjects)]


def size_of(answers: Answers) -> Row:
    return {"n": len(answers), "events": answers.events}


def measured(answers: Answers, measure: str) -> np.ndarray:
    return answers.loss if measure == "brier" else answers.probability
