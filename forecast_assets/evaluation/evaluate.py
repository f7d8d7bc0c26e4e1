"""One evaluation: read the scores once, compute every table that follows from them, and publish those."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial

import numpy as np

from forecast_assets.evaluation.breakdowns import funnel, reliability, slices
from forecast_assets.evaluation.comparisons import REMEMBERED
from forecast_assets.evaluation.difficulty import Difficulty, adjusted_scores
from forecast_assets.evaluation.leaderboard import leaderboard, main_comparisons
from forecast_assets.evaluation.panel import Answers, Entrant, Panel, read_panel, stopped_backtests
from forecast_assets.evaluation.rank_groups import rank_groups
from forecast_assets.evaluation.ranking import ranked_groups
from forecast_assets.evaluation.scoring import summary
from forecast_assets.evaluation.typed.tables import typed_tables, types_in
from forecast_assets.home import Home
from forecast_assets.settings.evaluation import EvaluationSettings
from forecast_assets.store.schema import Row
from forecast_assets.store.tables import results
from forecast_assets.store.tables.typed_results import TYPED_RESULTS
from forecast_assets.strategies.names import model_and_strategy

_UNANSWERED = """
    SELECT forecaster, bool_or(NOT unattended) AS by_hand FROM backtest_status
    ANTI JOIN current_forecasters USING (forecaster) ANTI JOIN hidden_forecasters USING (forecaster)
    GROUP BY ALL ORDER BY ALL
"""


def evaluate(home: Home) -> dict[str, list[Row]]:
    """Bring the result tables up to date, and return their rows by name. One that is unchanged is not written."""
    settings = home.settings.evaluation
    tables = result_tables(_with_unanswered(home, read_panel(home)), settings, home.store.now(), last_looks(home))
    panels = (read_panel(home, kind=kind) for kind in types_in(home))
    tables |= typed_tables(panels, settings, home.store.now(), partial(last_looks, home))
    for table in reversed(TYPED_RESULTS):
        if tables[table.name] or home.store.files.of(table):
            home.store.publish(table, tables[table.name])
    # The leaderboard comes last, so that whoever sees a new one finds the tables behind it.
    for table in reversed(results.RESULTS):
        home.store.publish(table, tables[table.name])
    return tables


def last_looks(home: Home, question_type: str | None = None) -> list[Row]:
    """What the stored comparisons of binary questions, or else of another type, tell the next look."""
    remembered = f"SELECT {', '.join(REMEMBERED)} FROM"
    if question_type:
        return home.store.rows(f"{remembered} typed_comparisons WHERE question_type = ?", [question_type])
    return home.store.rows(f"{remembered} comparisons_by_kind")


def _with_unanswered(home: Home, panel: Panel) -> Panel:
    """Adds those that stopped before their first answer, and so have no version yet."""
    if not (stopped := stopped_backtests(home)):
        return panel
    settings = home.settings
    models = settings.models if settings.backtest.models is None else settings.backtest.models
    enrolled = {*settings.bots, *(f"{model}/{name}" for model in models for name in settings.backtest.strategies)}
    nothing = Answers(panel.cases, np.empty(0, np.intp), np.empty(0))
    not_run, entrants = +Counter(not_run=int(panel.cases.eligible.sum())), list(panel.entrants)
    for row in home.store.rows(_UNANSWERED):
        # The daily loop's complaint about a mistyped name stays stored once the name is corrected.
        if (name := row["forecaster"]) in stopped and (row["by_hand"] or name in enrolled):
            model, strategy = model_and_strategy(name)
            about = dict.fromkeys(("kind", "released", "starts_at")) | {"forecaster": name, "version": ""}
            about |= {"model": model, "strategy": strategy, "verified": name not in settings.bots}
            entrants.append(Entrant(about, nothing, nothing, 0, not_run, None, False, unfinished=stopped[name]))
    return replace(panel, entrants=entrants)


def result_tables(
    panel: Panel, settings: EvaluationSettings, now: datetime, earlier: Sequence[Row] = ()
) -> dict[str, list[Row]]:
    """Every result table of a panel, by name. It reads and writes nothing.

    `earlier` is `comparisons_by_kind` as of the last look at the same panel, and `now` dates any new winner.
    """
    difficulties = [Difficulty.of(group) for group in rank_groups(panel, settings)]
    ranked, pairs = ranked_groups(difficulties, settings, now, earlier)
    adjusted = adjusted_scores(difficulties, settings)
    wholes = {entrant.name: summary(entrant.scored, settings) for entrant in panel.entrants}
    return {
        results.LEADERBOARD.name: leaderboard(panel, wholes, ranked, pairs, adjusted, settings),
        results.STANDINGS.name: ranked,
        results.COMPARISONS.name: main_comparisons(ranked, pairs, settings),
        results.COMPARISONS_BY_KIND.name: pairs,
        results.ADJUSTED_SCORES.name: adjusted,
        results.SLICES.name: slices(panel, wholes, settings),
        results.RELIABILITY.name: reliability(panel),
        results.FUNNEL.name: funnel(panel),
    }
