"""Turns tests into rows: the columns that the analyses share, Holm's correction over a family, and verdicts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from scipy.special import stdtr

from forecast_assets.evaluation.comparisons import pairs
from forecast_assets.evaluation.leaderboard import too_many_failures
from forecast_assets.evaluation.mixed import Effect
from forecast_assets.evaluation.paired import NEGLIGIBLE, PairedTest, holm, verdict
from forecast_assets.evaluation.scoring import Row
from forecast_assets.papers.analyses.study import StudiedForecaster
from forecast_assets.settings.evaluation import EvaluationSettings

_CLUSTERED = ("low", "high", "p_value", "detectable", "clustered_by")


@dataclass(frozen=True)
class Finding:
    """A row that awaits its family's correction. `sides` names who wins if the estimate is negative, and if not."""

    row: Row
    test: PairedTest | None = None
    sides: tuple[str, str] | None = None
    caveat: str | None = None

    def labelled(self, **columns: object) -> "Finding":
        return replace(self, row=self.row | columns)


def compared(one: StudiedForecaster, other: StudiedForecaster, settings: EvaluationSettings) -> Finding:
    """The paired test of two forecasters, on the cases that both answered."""
    pair = next(pairs([one.entrant, other.entrant], settings), None)
    if pair is None:
        return untested(one, other.name, "no shared cases")
    test = pair.test
    row = {
        "forecaster": one.name,
        "against": other.name,
        **{name: getattr(test, name) for name in ("n", "events", "difference", "cohens_d", *_CLUSTERED)},
        "brier": pair.brier_a,
        "against_brier": pair.brier_b,
        "reason": test.untestable,
    }
    if test.cohens_d is not None:
        row["paper_p_value"] = 2 * float(stdtr(test.n - 1, -abs(test.cohens_d) * math.sqrt(test.n)))
    if pair.brier_b and pair.brier_b > NEGLIGIBLE:
        row["improvement"] = -(test.difference or 0) / pair.brier_b
    else:
        row["reason"] = test.untestable or f"{other.name} scores 0, so there is no relative improvement"
    return Finding(row, test, (one.name, other.name), caveats([one, other], pair.caveat))


def untested(one: StudiedForecaster, against: str | None, reason: str) -> Finding:
    row = {"forecaster": one.name, "against": against, "n": 0, "events": 0, "reason": reason}
    return Finding(row, sides=(one.name, against or ""))


def caveats(subjects: Sequence[StudiedForecaster], *others: str | None) -> str | None:
    provisional = "provisional" if all(subject.entrant.awaiting for subject in subjects) else None
    return "; ".join(filter(None, (provisional, *others))) or None


def doubts(subjects: Sequence[StudiedForecaster], settings: EvaluationSettings) -> list[str]:
    """What qualifies a model that was fitted to the subjects' answers."""
    return [f"{subject.name} {why}" for subject in subjects if (why := too_many_failures(subject.entrant, settings))]


def effect_row(effect: Effect) -> Row:
    return {
        "estimate": effect.estimate,
        **{name: getattr(effect.clustered, name, None) for name in ("standard_error", *_CLUSTERED)},
        "paper_standard_error": effect.standard_error,
        "paper_p_value": effect.p_value,
        "reason": effect.reason,
    }


def corrected(family: Sequence[Finding], settings: EvaluationSettings) -> list[Row]:
    """The rows with Holm's correction over all of them, and a verdict for each that has two sides."""
    own = holm([finding.row.get("p_value") for finding in family])
    papers = holm([finding.row.get("paper_p_value") if "estimate" in finding.row else None for finding in family])
    rows = []
    for finding, p, paper_p in zip(family, own, papers, strict=True):
        row = finding.row | {"p_holm": p} | ({} if paper_p is None else {"paper_p_holm": paper_p})
        if finding.sides:
            words = (
                verdict(*finding.sides, finding.test, p, settings) if finding.test else f"undecided: {row['reason']}"
            )
            row["verdict"] = f"{words} ({finding.caveat})" if finding.caveat else words
        rows.append(row)
    return rows
