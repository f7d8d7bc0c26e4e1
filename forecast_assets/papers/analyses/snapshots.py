"""The snapshot paper: what granularity, context, domain and the market's price in the prompt do to the Brier score."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import pyarrow as pa

from forecast_assets.evaluation.mixed import Effect, Sandwich
from forecast_assets.evaluation.variance import mean
from forecast_assets.papers.analyses.findings import (
    Finding,
    against_market,
    by_domain,
    compared,
    corrected,
    effect_row,
    model_caveats,
    untested,
)
from forecast_assets.papers.analyses.study import Setup, StudiedForecaster, Study
from forecast_assets.store.schema import Row
from forecast_assets.utils.grouping import grouped

GRANULARITY = {"event": "event", "direct": "market"}
PAPER_SNAPSHOTS = 4
PAPER_DOMAIN = "Sports"
_DAYS = "has_context:days"
_SIDES = ("event-level", "market-level")
_HINTED = "only the event-level prompt said how the markets relate"


def studied(setups: Sequence[Setup]) -> list[Setup]:
    return [setup for setup in setups if setup.kind in GRANULARITY]


def snapshots_shown(setup: Setup) -> int:
    return 0 if setup.context == "none" else setup.options.get("snapshots", PAPER_SNAPSHOTS)


def mixed_models(study: Study) -> tuple[list[Row], list[Row]]:
    """The rows of `snapshot_model` and of `granularity_contrasts`, from one fit per pipeline."""
    terms: list[Row] = []
    contrasts: list[Row] = []
    for pipeline in sorted({subject.context for subject in study.answering} - {"none"}) or ["none"]:
        cells = _cells([subject for subject in study.answering if subject.context in (pipeline, "none")], pipeline)
        by_model = {name: _conditions(own) for name, own in grouped(cells, lambda cell: cell.model).items()}
        fullest = max(by_model.values(), key=len, default=set())
        if len(fullest) > 1:
            # A model that lacks a condition would add terms that cannot be estimated, and tilt the others.
            model = _Model(study, pipeline, [cell for cell in cells if by_model[cell.model] == fullest])
            terms += model.term_rows()
            findings = [model.contrast(name) for name in model.models]
            reason = f"left out of the fit: it was not run in every condition that {model.models[0]} was"
            left_out = {"pipeline": pipeline, "n": 0, "events": 0, "reason": reason}
            findings += [Finding(left_out | {"model": m}, sides=_SIDES) for m in by_model if m not in model.models]
            contrasts += corrected(findings, study.settings)
    return terms, contrasts


def _shows_kind(setup: Setup) -> bool:
    return setup.kind == "event" and setup.options.get("show_kind", True)


def _conditions(cells: Sequence[StudiedForecaster]) -> set[tuple[str, str]]:
    return {(cell.kind, cell.context) for cell in cells}


def _cells(subjects: Sequence[StudiedForecaster], pipeline: str) -> list[StudiedForecaster]:
    """One forecaster per model, granularity and context, all otherwise alike, on the cases that have context."""
    designs = []
    sets = [[s for s in subjects if s.kind != "event" or _shows_kind(s) == shown] for shown in (False, True)]
    groups = (grouped(own, lambda subject: subject.apart_from("context", "snapshots", "show_kind")) for own in sets)
    for alike in (alike for group in groups for alike in group.values()):
        counts = {snapshots_shown(subject) for subject in alike if subject.context == pipeline}
        for count in sorted(counts, key=lambda count: (count != PAPER_SNAPSHOTS, -count)):
            kept = {(s.model, s.kind, s.context): s for s in alike if snapshots_shown(s) in (0, count)}
            designs.append(list(kept.values()))
    cells = max(designs, key=lambda d: (len(_conditions(d)), not any(map(_shows_kind, d)), len(d)), default=[])
    if not cells or pipeline == "none":
        return cells
    with_context = np.concatenate([cell.answers.at for cell in cells if cell.context == pipeline])
    return [cell for cell in (cell.on(with_context) for cell in cells) if len(cell.answers)]


class _Model:
    """brier ~ model * granularity + no_context + domain + has_context:days + (1 | market)."""

    def __init__(self, study: Study, pipeline: str, cells: Sequence[StudiedForecaster]) -> None:
        self.study, self.pipeline, self.cells = study, pipeline, cells
        self.at = np.concatenate([cell.answers.at for cell in cells])
        self.models = sorted({cell.model for cell in cells})
        domains = study.cases.domain.counts(self.at)
        self.domains = sorted(domains, key=lambda name: (name != PAPER_DOMAIN, -domains[name], name))
        self.both_kinds = len({cell.kind for cell in cells}) > 1
        self.contexts = sorted({cell.context for cell in cells}, key=lambda context: context == "none")
        self.mean_days = 0.0
        terms = self._terms()
        self.names = list(terms)
        self.tests = study.fitted([cell.answers for cell in cells], terms)
        self.fit = self.tests.fit if isinstance(self.tests, Sandwich) else None

    def term_rows(self) -> list[Row]:
        granularity = "event" if self.both_kinds else GRANULARITY[self.cells[0].kind]
        context = "no context" if self.pipeline == "none" else "with context"
        about = {
            "pipeline": self.pipeline,
            "reference": f"{self.models[0]}, {granularity}-level, {context}, {self.domains[0]}",
            "n": len(self.at),
            "markets": len(np.unique(self.study.cases.market[self.at])),
            "events": len(np.unique(self.study.cases.event[self.at])),
            "engine": self.fit and "closed-form",
        }
        rows = [{"term": name, **effect_row(self.tests.effect({name: 1}))} for name in self.names]
        rows += [*self._variances(), *self._absent_terms()]
        return [about | row | {"position": position} for position, row in enumerate(rows)]

    def contrast(self, model: str) -> Finding:
        own = [cell for cell in self.cells if cell.model == model]
        at = np.unique(np.concatenate([cell.answers.at for cell in own]))
        events = len(np.unique(self.study.cases.event[at]))
        row = {"pipeline": self.pipeline, "model": model, "n": len(at), "events": events}
        if len({cell.kind for cell in own}) == 1:
            effect = Effect(
                reason=f"one level of granularity: {model} was asked only at {GRANULARITY[own[0].kind]} level"
            )
        else:
            by_event, by_market = self._marginal(model, 0), self._marginal(model, 1)
            effect = self.tests.effect({name: by_event[name] - by_market[name] for name in self.names})
            if self.fit:
                row["event_level"] = self.fit.effect(by_event).estimate
                row["market_level"] = self.fit.effect(by_market).estimate
            if row.get("event_level") is None and not effect.reason:
                row["reason"] = "singular design: the difference can be estimated, and the two means cannot"
        hinted = any(map(_shows_kind, own)) and (self.study.column("event_kind", at) != "non_exclusive").any()
        caveat = model_caveats(own, self.study.settings, _HINTED if hinted else None)
        return Finding(effect_row(effect) | row, effect.clustered, _SIDES, caveat)

    def _terms(self) -> dict[str, np.ndarray]:
        def per_cell(values: list[bool]) -> np.ndarray:
            return np.repeat(values, [len(cell.answers) for cell in self.cells])

        is_model = {model: per_cell([cell.model == model for cell in self.cells]) for model in self.models[1:]}
        by_market = per_cell([cell.kind == "direct" for cell in self.cells])
        has_context = per_cell([cell.context != "none" for cell in self.cells])
        terms = {"intercept": np.ones(len(self.at))} | {f"model[{name}]": rows for name, rows in is_model.items()}
        if self.both_kinds:
            terms["market_level"] = by_market
            terms |= {f"model[{name}]:market_level": rows & by_market for name, rows in is_model.items()}
        if len(self.contexts) > 1:
            terms["no_context"] = ~has_context
        domain = self.study.cases.domain
        terms |= {f"domain[{name}]": domain.codes[self.at] == domain.names.index(name) for name in self.domains[1:]}
        if self.pipeline != "none":
            days = self._days_to_resolution()
            # A constant number of days is only has_context again, and would leave neither term estimable.
            if np.ptp(days[has_context]) > 1e-6:
                terms[_DAYS], self.mean_days = days * has_context, float(days[has_context].mean())
        return terms

    def _days_to_resolution(self) -> np.ndarray:
        """From the newest snapshot that a case could be shown. The corpus is searched at `as_of` itself."""
        places, back = np.unique(self.at, return_inverse=True)
        cases = self.study.columns.select(["event_id", "resolved_at"]).take(places)
        cases = cases.append_column("as_of", pa.array(self.study.cases.as_of[places]))
        days = self.study.home.store.query(
            """
            SELECT epoch(coalesce(c.resolved_at, c.as_of) - coalesce(s.captured_at, c.as_of)) / 86400 AS days
            FROM fitted c ASOF LEFT JOIN (SELECT event_id, captured_at FROM snapshots WHERE pipeline = ?) s
                ON s.event_id = c.event_id AND s.captured_at <= c.as_of
            ORDER BY c.place
            """,
            [self.pipeline],
            fitted=cases.append_column("place", pa.array(places)),
        )
        return days["days"].to_numpy()[back]

    def _marginal(self, model: str, by_market: int) -> dict[str, float]:
        """The weights of the model's mean over a grid on which every context and domain counts equally."""
        weights = dict.fromkeys(self.names, 0.0)
        grid = list(product(self.contexts, self.domains))
        for context, domain in grid:
            point = {"intercept": 1, f"model[{model}]": 1, f"domain[{domain}]": 1, "no_context": context == "none"}
            point |= {"market_level": by_market, f"model[{model}]:market_level": by_market}
            for name, value in (*point.items(), (_DAYS, self.mean_days * (context != "none"))):
                if name in weights:
                    weights[name] += value / len(grid)
        return weights

    def _variances(self) -> Iterator[Row]:
        if self.fit is None:
            return
        fit, no_test = self.fit, "a variance is not tested"
        if fit.singular:
            reason = "singular fit: markets differ no more than chance would have it, so the terms are least squares"
            yield {"term": "market_variance", "reason": reason}
        else:
            yield {"term": "market_variance", "estimate": fit.group_variance, "reason": no_test}
        yield {"term": "residual_variance", "estimate": fit.residual_variance, "reason": no_test}

    def _absent_terms(self) -> Iterator[Row]:
        absent = {
            "model": len(self.models) == 1 and "one level: there is one model",
            "market_level": not self.both_kinds and "one level: run both `event` and `direct`",
            "no_context": len(self.contexts) == 1 and "one level: run both with and without context",
            "domain": len(self.domains) == 1 and f"one level: every case is in {self.domains[0]}",
            _DAYS: _DAYS not in self.names
            and "one level: no forecasts with context differ in their days to resolution",
        }
        return ({"term": term, "reason": reason} for term, reason in absent.items() if reason)


def context_ensemble(study: Study) -> list[Row]:
    findings = []
    for subject, other in _with_fewer_snapshots(study):
        alone = untested(subject, None, "it has not been run with fewer snapshots or with none")
        finding = compared(subject, other, study.settings) if other else alone
        findings.append(finding.labelled(**_labels(subject, other)))
    return corrected(findings, study.settings)


def ensemble_domains(study: Study) -> list[Row]:
    """Several snapshots against fewer within each domain, beside the market's Brier score there."""
    findings = []
    for subject, other in _with_fewer_snapshots(study):
        if other and snapshots_shown(other):
            for finding, at in by_domain(study, subject, other):
                priced = at[study.cases.priced[at]]
                market = mean(study.cases.market_loss[at]) if len(priced) == len(at) else None
                reason = finding.row["reason"] or ("not every case has a price" if market is None else None)
                findings.append(finding.labelled(**_labels(subject, other), market_brier=market, reason=reason))
    return corrected(findings, study.settings)


def price_in_prompt(study: Study) -> list[Row]:
    """Each forecaster that was shown the price, against itself without it and against the price alone."""
    findings = []
    for alike in grouped(study.subjects, lambda s: (s.model, s.kind, s.apart_from("show_price"))).values():
        for subject in (subject for subject in alike if subject.options.get("show_price")):
            own = [compared(subject, other, study.settings) for other in alike if other is not subject]
            labels = {"model": subject.model, "context": subject.context, "granularity": GRANULARITY[subject.kind]}
            findings += [finding.labelled(**labels) for finding in (*own, against_market(subject, study.settings))]
    return corrected(findings, study.settings)


def _with_fewer_snapshots(study: Study) -> Iterator[tuple[StudiedForecaster, StudiedForecaster | None]]:
    """Each forecaster with context, paired with the same one with the fewest snapshots and with none, or else None."""
    for alike in grouped(study.subjects, lambda s: (s.model, s.kind, s.apart_from("context", "snapshots"))).values():
        without = [other for other in alike if other.context == "none"][:1]
        for subject in (subject for subject in alike if subject.context != "none"):
            fewest = min((other for other in alike if other.context == subject.context), key=snapshots_shown)
            yield from ((subject, other) for other in (fewest, *without) if other is not subject)
            if len(alike) == 1:
                yield subject, None


def _labels(subject: StudiedForecaster, other: StudiedForecaster | None) -> Row:
    return {
        "model": subject.model,
        "pipeline": subject.context,
        "granularity": GRANULARITY[subject.kind],
        "snapshots": snapshots_shown(subject),
        "against_snapshots": snapshots_shown(other) if other else 0,
    }
