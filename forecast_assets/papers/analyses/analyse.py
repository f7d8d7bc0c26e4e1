"""Brings the papers' analyses up to date. One whose forecasters are absent or unchanged is not computed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import version

from forecast_assets.evaluation.panel import read_panel, shown_forecasters
from forecast_assets.home import Home
from forecast_assets.papers.analyses import (
    across_models,
    conversation,
    reflection,
    search,
    snapshots,
)
from forecast_assets.papers.analyses.dialogues import dialogue_scores
from forecast_assets.papers.analyses.staleness import staleness, staleness_contrasts
from forecast_assets.papers.analyses.study import CASE_COLUMNS, Setup, Study
from forecast_assets.papers.analyses.sweeps import rounds, sweeps
from forecast_assets.store.schema import Result, Row
from forecast_assets.store.tables import papers as tables
from forecast_assets.utils.hashing import digest

Results = dict[Result, list[Row]]
# Raise this when the same records would give other results, so that they are computed again.
_REVISION = 2


@dataclass(frozen=True)
class PaperAnalyses:
    name: str
    studied: Callable[[Sequence[Setup]], list[Setup]]
    analyse: Callable[[Study], Results]


def _snapshots(study: Study) -> Results:
    terms, contrasts = snapshots.mixed_models(study)
    trends, points = staleness(study)
    return {
        tables.SNAPSHOT_MODEL: terms,
        tables.GRANULARITY_CONTRASTS: contrasts,
        tables.CONTEXT_ENSEMBLE: snapshots.context_ensemble(study),
        tables.ENSEMBLE_DOMAINS: snapshots.ensemble_domains(study),
        tables.PRICE_IN_PROMPT: snapshots.price_in_prompt(study),
        tables.STALENESS_TREND: trends,
        tables.STALENESS_POINTS: points,
        tables.STALENESS_CONTRASTS: staleness_contrasts(study),
    }


def _conversation(study: Study) -> Results:
    scores, trends = rounds(study)
    converged, dialogues = conversation.convergence(study), dialogue_scores(study)
    models = across_models.conversation_models(study, converged, dialogues)
    return {
        tables.CONVERGENCE: converged,
        tables.SHRINKAGE: conversation.shrinkage(study),
        tables.CONVERSATION_TOPICS: conversation.topics(study),
        tables.CONVERSATION_ROUNDS: scores,
        tables.ROUND_TREND: trends,
        tables.SWEEPS: sweeps(study),
        tables.DIALOGUE_SCORES: dialogues,
        tables.CONVERSATION_MODELS: models,
        tables.MODEL_ASSOCIATIONS: across_models.associations(models, study.settings.alpha),
    }


def _reflection(study: Study) -> Results:
    learned = reflection.lineages(study)
    finals, versions = reflection.version_effects(study, learned)
    calibration, reliability = reflection.calibration_by_version(learned)
    return {
        tables.FINAL_PROMPTS: finals,
        tables.PROMPT_VERSIONS: versions,
        tables.PROMPT_CALIBRATION: calibration,
        tables.PROMPT_RELIABILITY: reliability,
        tables.REFLECTION_CONTROLS: reflection.controls(study, learned),
        tables.REFLECTION_RANKING: reflection.ranking(study, learned),
        tables.PROMPT_LENGTH: reflection.prompt_length(learned),
        tables.PROMPT_TERMS: reflection.prompt_terms(learned),
        tables.LARGEST_ERRORS: reflection.largest_errors(study, learned),
    }


PAPERS = (
    PaperAnalyses("snapshots", snapshots.studied, _snapshots),
    PaperAnalyses("conversation", conversation.studied, _conversation),
    PaperAnalyses("reflection", reflection.studied, _reflection),
    PaperAnalyses("search", search.studied, lambda study: {tables.SEARCH_EFFECTS: search.search_effects(study)}),
)

# What a view without rows lacks, and the preset that supplies it.
_NEEDS = {
    tables.SNAPSHOT_MODEL: ("`event` and `direct`, or one of them with and without context", "snapshots"),
    tables.GRANULARITY_CONTRASTS: ("a model run as both `event` and `direct`", "snapshots"),
    tables.CONTEXT_ENSEMBLE: ("`event` or `direct` with context", "context-ensemble"),
    tables.ENSEMBLE_DOMAINS: ("`event` or `direct` with several snapshots and with fewer", "context-ensemble"),
    tables.PRICE_IN_PROMPT: ("`event` or `direct` with `show_price`", "snapshots"),
    tables.STALENESS_TREND: ("`event` or `direct`", "staleness"),
    tables.STALENESS_POINTS: ("`event` or `direct`", "staleness"),
    tables.STALENESS_CONTRASTS: ("two models, each with context and without", "staleness"),
    **dict.fromkeys(tables.BY_PAPER["conversation"], ("`conversation`", "conversation")),
    tables.CONVERSATION_TOPICS: ("`conversation` and `yes-no`", "conversation"),
    tables.CONVERSATION_MODELS: ("`conversation` and `yes-no`", "conversation"),
    tables.MODEL_ASSOCIATIONS: ("`conversation` and `yes-no` on several models", "conversation"),
    tables.SWEEPS: ("conversations that differ in one option", "conversation-sweeps"),
    **dict.fromkeys(tables.BY_PAPER["reflection"], ("`reflection` or `evolution`", "self-reflection")),
    tables.PROMPT_CALIBRATION: ("a learner's prompts, each run on its own", "self-reflection"),
    tables.PROMPT_RELIABILITY: ("a learner's prompts, each run on its own", "self-reflection"),
    tables.REFLECTION_CONTROLS: ("a learner, and its starting prompt with more samples", "self-reflection"),
    tables.REFLECTION_RANKING: ("the prompts of two learners", "self-reflection"),
    tables.PROMPT_TERMS: ("a learner that has changed its prompt's words", "self-reflection"),
    tables.SEARCH_EFFECTS: ("`direct`, and `agent` or `direct` with the context corpus", "search"),
}


def analyse(home: Home) -> dict[str, int]:
    """Publish what has changed. Returns the number of rows of each table that was computed, and of `analyses`."""
    setups = [Setup(row) for row in shown_forecasters(home, time_blind=True).values() if row["model"] is not None]
    studied = {paper: paper.studied(setups) for paper in PAPERS}
    inputs = _fingerprints(home, studied)
    status = {row["analysis"]: row for row in home.store.rows("SELECT analysis, rows, inputs FROM analyses")}
    due = [
        paper
        for paper in PAPERS
        if any(status.get(table.name, {}).get("inputs") != inputs[paper] for table in tables.BY_PAPER[paper.name])
    ]
    if not due:
        return {tables.ANALYSES.name: len(status)}
    results = _computed(home, {paper: studied[paper] for paper in due})
    counts = {table.name: len(rows) for table, rows in results.items() if rows or home.store.files.of(table)}
    for table, rows in results.items():
        if table.name in counts:
            home.store.publish(table, rows)
        status[table.name] = {"rows": len(rows)}
    listed = [
        _status(paper, table, status[table.name]["rows"], inputs[paper])
        for paper in PAPERS
        for table in tables.BY_PAPER[paper.name]
    ]
    # Last, so that an interrupted run is made again.
    home.store.publish(tables.ANALYSES, [row | {"position": position} for position, row in enumerate(listed)])
    return counts | {tables.ANALYSES.name: len(listed)}


def _computed(home: Home, studied: dict[PaperAnalyses, list[Setup]]) -> Results:
    results: Results = {table: [] for paper in studied for table in tables.BY_PAPER[paper.name]}
    if versions := {setup.name: setup.about for setups in studied.values() for setup in setups}:
        panel = read_panel(home, versions, extra=CASE_COLUMNS)
        for paper, setups in studied.items():
            if setups:
                results |= paper.analyse(Study(home, panel, (setup.name for setup in setups)))
    return results


def _fingerprints(home: Home, studied: dict[PaperAnalyses, list[Setup]]) -> dict[PaperAnalyses, str]:
    """Per paper, a hash that changes whenever its results can."""
    if not any(studied.values()):
        return dict.fromkeys(studied, "")
    store, settings = home.store, home.settings
    common = (
        store.fingerprint("FROM case_outcomes, prompts"),
        [section.model_dump(mode="json") for section in (settings.evaluation, settings.context.embeddings)],
        (settings.backtest.include_early, settings.backtest.seed, version("forecast-assets"), _REVISION),
        across_models.stated_sizes(settings),
    )
    sql = "SELECT forecaster, [count(*), epoch_us(max(recorded_at))] AS written FROM forecasts_history GROUP BY ALL"
    written = {row["forecaster"]: row["written"] for row in store.rows(sql)}
    return {
        paper: digest(common, [(s.name, s.about["batch_id"], written.get(s.name)) for s in setups]) if setups else ""
        for paper, setups in studied.items()
    }


def _status(paper: PaperAnalyses, table: Result, rows: int, inputs: str) -> Row:
    lacks, preset = _NEEDS[table]
    reason = f"It needs scored forecasts by {lacks}. Run `forecast backtest --experiment {preset}`."
    return {
        "paper": paper.name,
        "analysis": table.name,
        "rows": rows,
        "inputs": inputs,
        "reason": None if rows else reason,
    }
