"""Turns tests into rows: the columns that the analyses share, Holm's correction over a family, and verdicts."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtr

from forecast_assets.evaluation.mixed import Effect
from forecast_assets.evaluation.paired import NEGLIGIBLE, PairedTest, holm, verdict
from forecast_assets.evaluation.pairs import Pair
from forecast_assets.papers.analyses.study import StudiedForecaster, Study, shared
from forecast_assets.settings.backtest import EvaluationSettings
from forecast_assets.store.schema import Row

_CLUSTERED = ("low", "high", "p_value", "detectable", "clustered_by")


@dataclass(frozen=True)
class Finding:
    """A row before Holm's correction. The first of `sides` wins if the estimate is negative, and else the second."""

    row: Row
    test: PairedTest | None = None
    sides: tuple[str, str] | None = None
    caveat: str | None = None

    def labelled(self, **columns: object) -> "Finding":
        return replace(self, row=self.row | columns)


def compared(one: StudiedForecaster, other: StudiedForecaster, settings: EvaluationSettings) -> Finding:
    """The paired test of two forecasters, on the cases that both answered."""
    pair = Pair.of(one.entrant, other.entrant, one.answers, other.answers, settings)
    if pair is None:
        return untested(one, other.name, "no shared cases")
    test = pair.test
    row = {
        "forecaster": one.name,
        "against": other.name,
        **{name: getattr(test, name) for name in ("n", "events", "difference", "cohens_d", *_CLUSTERED)},
        **time_columns(test),
        "brier": pair.loss_a,
        "against_brier": pair.loss_b,
        "reason": test.untestable,
    }
    if test.cohens_d is not None:
        row["paper_p_value"] = 2 * float(stdtr(test.n - 1, -abs(test.cohens_d) * math.sqrt(test.n)))
    if pair.loss_b and pair.loss_b > NEGLIGIBLE:
        row["improvement"] = -(test.difference or 0) / pair.loss_b
    else:
        row["reason"] = test.untestable or f"{other.name} scores 0, so there is no relative improvement"
    return Finding(row, test, (one.name, other.name), _caveats([one, other], pair.caveat))


def against_market(one: StudiedForecaster, settings: EvaluationSettings) -> Finding:
    """The paired test against the price, on the forecaster's own priced cases."""
    cases = one.answers.cases
    at = one.answers.where(cases.priced).at
    about = one.about | {"forecaster": "market", "kind": "market", "released": None}
    market = replace(one.entrant, about=about, scored=cases.market_answers(at), failed=0)
    return compared(one, StudiedForecaster(about, market), settings)


def by_domain(study: Study, one: StudiedForecaster, other: StudiedForecaster) -> Iterator[tuple[Finding, np.ndarray]]:
    """The paired test within each domain, with the cases that it rests on."""
    both, domain = shared(one, other), study.cases.domain
    for code in np.unique(domain.codes[both]):
        at = both[domain.codes[both] == code]
        yield compared(one.on(at), other, study.settings).labelled(domain=domain.names[code]), at


def untested(one: StudiedForecaster, against: str | None, reason: str) -> Finding:
    row = {"forecaster": one.name, "against": against, "n": 0, "events": 0, "reason": reason}
    return Finding(row, sides=(one.name, against or ""))


def _caveats(subjects: Sequence[StudiedForecaster], *others: str | None) -> str | None:
    provisional = "provisional" if all(subject.entrant.awaiting for subject in subjects) else None
    return "; ".join(filter(None, (provisional, *others))) or None


def model_caveats(subjects: Sequence[StudiedForecaster], settings: EvaluationSettings, *more: str | None) -> str | None:
    """What qualifies a model that was fitted to the subjects' answers."""
    failing = [f"{subject.name} {why}" for subject in subjects if (why := subject.entrant.too_many_failures(settings))]
    return _caveats(subjects, *failing, *more)


def time_columns(test: PairedTest | None) -> Row:
    if test is None or test.low is None:
        return {"weeks": test and test.dates, "caveat": None}
    caveat = "the intervals and p-values hold for these cases' dates, and may not carry over to others"
    return {"weeks": test.dates, "caveat": caveat if test.few_dates else None}


def effect_row(effect: Effect) -> Row:
    return {
        "estimate": effect.estimate,
        **{name: getattr(effect.clustered, name, None) for name in ("standard_error", *_CLUSTERED)},
        **time_columns(effect.clustered),
        "paper_standard_error": effect.standard_error,
        "paper_p_value": effect.p_value,
        "reason": effect.reason,
    }


def corrected(family: Sequence[Finding], settings: EvaluationSettings) -> list[Row]:
    """The rows with Holm's correction over all of them, and a verdict for each that has two sides."""
    # A lead that is in doubt must pass on the clear cases too.
    own = holm([f.test.deciding_p() if f.test and f.test.doubt else f.row.get("p_value") for f in family])
    papers = holm([finding.row.get("paper_p_value") if "estimate" in finding.row else None for finding in family])
    on_dates = holm([finding.test.p_on_dates if finding.test else None for finding in family])
    rows = []
    for finding, p, paper_p, p_on_dates in zip(family, own, papers, on_dates, strict=True):
        row = finding.row | {"p_holm": p} | ({} if paper_p is None else {"paper_p_holm": paper_p})
        if finding.sides:
            if finding.test:
                words = verdict(*finding.sides, finding.test, p, settings, p_on_dates=p_on_dates)
            else:
                words = f"undecided: {row['reason']}"
            row["verdict"] = f"{words} ({finding.caveat})" if finding.caveat else words
        rows.append(row)
    return rows
