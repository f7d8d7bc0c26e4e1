"""What the pages on one forecaster and on two share: their answers, and the cases among those that may be listed."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from forecast_assets.evaluation.panel import Panel
from forecast_assets.explorer.controls import Tabs
from forecast_assets.explorer.visit import Visit
from forecast_assets.questions.columns import market_of
from forecast_assets.report.blocks import percent
from forecast_assets.report.case_text import outcome_text
from forecast_assets.report.costliest import scored_answers, without
from forecast_assets.report.results import TYPES, Results
from forecast_assets.store.schema import Row
from forecast_assets.store.sql import literal
from forecast_assets.strategies.answer_format import quantile_text

_CASES = """
    SELECT c.*, coalesce(w.question, c.event_title) AS question FROM (FROM {view} WHERE case_id IN ({ids})) c
    LEFT JOIN market_wordings w ON w.market_id = c.market_id AND w.known_at = c.worded_at
"""
_FORECASTS = "FROM forecast_versions WHERE forecaster = ? AND version = ? AND case_id IN ({ids})"


class NamedAnswers:
    """Those of one version or two, on the chosen cases. Making one is refused if that would open the test unasked."""

    def __init__(self, visit: Visit, *names: str) -> None:
        self.visit, self.names, self.sample = visit, names, visit.sample(*names)
        self.results = Results(visit.home, sample=self.sample)
        self.panels = visit.reader.panels(self.sample)

    @cached_property
    def types(self) -> list[str]:
        """The types of question on which there is a scored case, and for two a shared one, the largest first."""
        name, rival = self.names[0], next(iter(self.names[1:]), None)
        sizes = {panel.cases.question_type: len(scored_answers(panel, name, rival)[0]) for panel in self.panels}
        return sorted(filter(sizes.__getitem__, sizes), key=lambda kind: -sizes[kind])

    @property
    def question_type(self) -> str:
        """Losses of different types cannot be ranked together, so a page shows one type."""
        return self.visit.question_type or next(iter(self.types), "binary")

    def type_tabs(self) -> list[Tabs]:
        links = {kind: self.visit.here(TYPES[kind].name, type=kind) for kind in self.types}
        return [Tabs(list(links.values()), links.get(self.question_type))] if {*links} - {self.question_type} else []

    @cached_property
    def chosen(self) -> list[Panel]:
        """The panels of every type, unless the address names one."""
        return [panel for panel in self.panels if self.visit.question_type in ("", panel.cases.question_type)]

    @cached_property
    def readable(self) -> list[Panel]:
        """The same without the test's cases, unless those were asked for."""
        return without(self.chosen, self.visit.withheld)

    @property
    def shown(self) -> Panel | None:
        """The readable panel of the type that is shown, if it has a scored case."""
        found = (panel for panel in self.readable if panel.cases.question_type == self.question_type)
        return next(found) if self.question_type in self.types else None

    def cases(self, case_ids: Sequence[str]) -> dict[str, Row]:
        """By id, each with its question and outcome."""
        view = "case_outcomes" if self.question_type == "binary" else "typed_outcomes"
        rows = self.visit.home.store.rows(_CASES.format(view=view, ids=_listed(case_ids))) if case_ids else []
        return {row["case_id"]: row for row in rows}

    def forecasts(self, case_ids: Sequence[str]) -> dict[tuple[str, str], Row]:
        """By the forecaster's name as it was given, and the case's id."""
        # One version at a time, since only an equality lets DuckDB skip the other forecasters' rows.
        sql, store = _FORECASTS.format(ids=_listed(case_ids)), self.visit.home.store
        return {
            (name, row["case_id"]): row
            for name, version in (self.sample.versions.items() if case_ids else ())
            for row in store.rows(sql, [version["forecaster"], version["version"]])
        }


def said(case: Row, forecast: Row) -> str:
    """A scored answer in brief: the chance of YES or of the option that came true, or the median and 80% interval."""
    if case["question_type"] == "binary":
        return percent(forecast["probability"])
    if case["question_type"] == "choice":
        option = case["outcome_option"]
        return f"{percent(forecast['probabilities'][case['options'].index(option)])} for {option}"
    market = market_of(case)
    given = dict(zip(forecast["quantiles"] or (), forecast["quantile_values"] or (), strict=True))
    low, middle, high = (
        market.written(given[level], digits=4) if level in given else quantile_text(market, forecast["cdf"], level)
        for level in (0.1, 0.5, 0.9)
    )
    return f"{middle} (80%: {low} to {high})"


def outcome(case: Row) -> str:
    if case["question_type"] == "binary":
        return "YES" if case["outcome"] else "NO"
    return outcome_text(market_of(case), case) or ""


def _listed(values: Iterable[str]) -> str:
    return ", ".join(map(literal, values))
