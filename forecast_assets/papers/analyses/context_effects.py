"""The snapshot paper's paired comparisons: more snapshots against fewer, and the market's price in the prompt."""

from collections.abc import Iterator

from forecast_assets.evaluation.variance import mean
from forecast_assets.papers.analyses.findings import against_market, by_domain, compared, corrected, untested
from forecast_assets.papers.analyses.snapshots import GRANULARITY, snapshots_shown
from forecast_assets.papers.analyses.study import StudiedForecaster, Study, grouped
from forecast_assets.store.schema import Row


def context_ensemble(study: Study) -> list[Row]:
    findings = [
        (
            compared(subject, other, study.settings)
            if other
            else untested(subject, None, "it has not been run with fewer snapshots or with none")
        ).labelled(**_labels(subject, other))
        for subject, other in _with_fewer_snapshots(study)
    ]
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
