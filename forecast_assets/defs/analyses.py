"""The papers' analyses, each an asset."""

from collections.abc import Iterator

import dagster as dg

from forecast_assets.defs.evaluation import result_spec
from forecast_assets.defs.records import HomeResource, recorded_each
from forecast_assets.defs.skipping import skip_if_unchanged
from forecast_assets.defs.steps import step
from forecast_assets.papers.tables.analyses import ANALYSES, BY_PAPER

_TABLES = (*(table for tables in BY_PAPER.values() for table in tables), ANALYSES)
_PURPOSES = {
    "analyses": "Which of the papers' analyses have results, and which experiment would supply each of the others.",
    "snapshot_model": "How much do the model, the prompt's granularity, context and subject each affect accuracy?",
    "granularity_contrasts": "Is it better to ask about a whole event at once, or about each market alone?",
    "context_ensemble": "Do more snapshots in the prompt make a forecaster more accurate?",
    "ensemble_domains": "On which subjects do more snapshots in the prompt help?",
    "price_in_prompt": "Does showing a forecaster the market's price help it, and does it then beat the market?",
    "staleness_trend": "Does a forecaster get worse as its training data ages?",
    "staleness_points": "The daily scores behind staleness_trend, for plotting.",
    "staleness_contrasts": "Does context help an older model more than a newer one?",
    "shrinkage": "Does pulling a forecaster's answers towards 0.5 improve them?",
    "convergence": "Does a conversation still beat a simpler method once both are less overconfident?",
    "conversation_topics": "On which subjects does a conversation help?",
    "conversation_rounds": "How accurate is a conversation's forecast after each round?",
    "round_trend": "Do further rounds of conversation help, and when do they stop helping?",
    "conversation_models": "What does each model gain from conversation, and how does its confidence change?",
    "model_associations": "Across models, does the gain go with the change in shrinkage, and varied talk with size?",
    "sweeps": "Which options of a conversation matter, when one is changed at a time?",
    "dialogue_scores": "How varied are a forecaster's dialogues? The formula is this project's own, after CORE.",
    "final_prompts": "Is a learner's last prompt better than its first?",
    "prompt_versions": "How does each learned prompt change accuracy and confidence?",
    "prompt_calibration": "Do later prompts make a learner better calibrated?",
    "prompt_reliability": "The reliability curves behind prompt_calibration, for plotting.",
    "reflection_controls": "Does a learned prompt beat the starting prompt given as many calls?",
    "reflection_ranking": "Which of two learners writes the better prompts?",
    "prompt_length": "Do learned prompts grow longer with each version?",
    "prompt_terms": "Which words does a learner add and remove as it rewrites its prompt?",
    "largest_errors": "The questions that scratchpads and learned prompts got most wrong, to be read.",
    "search_effects": "Do the best passages, or an agent's own searches, beat no context, and what does each cost?",
}


# One step for all, since they share one reading of the scores.
@dg.multi_asset(specs=[result_spec(table, "papers", _PURPOSES) for table in _TABLES], can_subset=True)
@step
@skip_if_unchanged(writes=_TABLES)
def paper_analyses(context: dg.AssetExecutionContext, home: HomeResource) -> Iterator[dg.MaterializeResult]:
    """Computes the analyses that are out of date. One with no forecaster to study succeeds, and says what it needs."""
    from forecast_assets.papers.analyses.analyse import analyse

    analyse(home)
    listed = home.store.rows("SELECT analysis, rows, reason FROM analyses")
    metadata = {
        row["analysis"]: ({"nothing to analyse": row["reason"]} if row["reason"] else {})
        | {"dagster/row_count": row["rows"]}
        for row in listed
    }
    yield from recorded_each(context, home, metadata | {ANALYSES.name: {"dagster/row_count": len(listed)}})
