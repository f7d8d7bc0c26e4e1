"""The leaderboard: each forecaster's scores, and its rank or the reason that it has none."""

import math

from forecast_assets.evaluation import scoring, siblings
from forecast_assets.evaluation.difficulty import broadest
from forecast_assets.evaluation.panel import Entrant, Panel
from forecast_assets.evaluation.scoring import Row
from forecast_assets.settings.evaluation import EvaluationSettings


def leaderboard(panel: Panel, adjusted: list[Row], settings: EvaluationSettings) -> list[Row]:
    """Ranked forecasters first. `adjusted` holds the rows of `adjusted_scores`."""
    index = broadest(adjusted, settings)
    # In this order, since the leaderboard's n and events are not those of one group.
    rows = [index.get(entrant.name, {}) | _row(entrant, settings) for entrant in panel.entrants]
    ranks = scoring.places({row["forecaster"]: row["skill"] for row in rows if not row["unranked"]})
    for row in rows:
        row["rank"] = ranks.get(row["forecaster"])
    return sorted(rows, key=_order)


def too_many_failures(entrant: Entrant, settings: EvaluationSettings) -> str | None:
    if entrant.failure_rate <= settings.max_failure_rate:
        return None
    tried = entrant.failed + len(entrant.scored)
    return f"failed on {entrant.failed:,} of {tried:,} cases, over {100 * settings.max_failure_rate:g}%"


def _order(row: Row) -> tuple[float, bool, str, float]:
    return row["rank"] or math.inf, "index_group" not in row, row.get("index_group", ""), -row.get("brier_index", 0)


def _row(entrant: Entrant, settings: EvaluationSettings) -> Row:
    scored = entrant.scored
    skill = scoring.skill(scored, settings)
    return {
        **{name: entrant.about[name] for name in ("forecaster", "model", "strategy", "version", "verified")},
        **scoring.accuracy(scored),
        **skill,
        **scoring.reweighted_briers(scored),
        **scoring.calibration(scored.probability, scored.outcome),
        **siblings.incoherence(scored),
        **siblings.returns(scored),
        "failed": entrant.failed,
        "cost_usd": entrant.cost_usd,
        "unranked": too_many_failures(entrant, settings) or _too_few(entrant, skill["priced_events"], settings),
        "early": len(entrant.early),
        "include_early": scored.cases.include_early,
        "before_release": int(entrant.before_release[scored.at].sum()),
    }


def _too_few(entrant: Entrant, priced_events: int, settings: EvaluationSettings) -> str | None:
    if not len(entrant.scored):
        return "no matured case yet" if len(entrant.early) else "no scored case"
    if not priced_events:
        return "no case with a price"
    if priced_events < settings.min_events:
        return f"only {priced_events} of the {settings.min_events} priced events that a rank needs"
    return None
