"""Prints the rows of the papers' analyses that concern one experiment."""

from collections.abc import Sequence
from typing import Any

from forecast_assets.cli.output import paragraph, print_table, say
from forecast_assets.papers.experiments.experiment import Experiment
from forecast_assets.report.papers.gains import MEANING, as_gains, with_gain
from forecast_assets.store.schema import Row
from forecast_assets.store.tables import all_tables
from forecast_assets.strategies.names import as_text, model_and_strategy, parse, spelled

MOST_ROWS = 25

_PAIRED = "n difference low high p_holm verdict"
_EFFECT = "estimate low high p_holm"
# Per view, the columns to print. Those that are not here are for plots and queries.
_COLUMNS = {
    "snapshot_model": "term estimate low high p_value paper_p_value",
    "granularity_contrasts": f"model event_level market_level {_EFFECT} verdict",
    "context_ensemble": f"forecaster against {_PAIRED}",
    "ensemble_domains": f"forecaster domain market_brier brier {_PAIRED}",
    "price_in_prompt": f"forecaster against {_PAIRED}",
    "staleness_trend": f"forecaster n dates {_EFFECT} skill_slope",
    "staleness_contrasts": f"model against_model term n {_EFFECT} verdict",
    "convergence": f"stage forecaster against delta_weight {_PAIRED}",
    "shrinkage": "forecaster split weight train_n n brier shrunk_brier base_rate_brier",
    "conversation_topics": "forecaster domain n difference low high p_holm",
    "conversation_rounds": "forecaster round n brier confidence change low high",
    "round_trend": f"forecaster first_round last_round {_EFFECT} plateau",
    "sweeps": f"model option value against_value {_PAIRED}",
    "dialogue_scores": "forecaster forecasts score diversity repetition stagnation embeddings",
    "model_associations": "split x y models spearman p_holm verdict",
    "final_prompts": f"learner final_number n initial_brier final_brier {_EFFECT} verdict",
    "prompt_calibration": "learner number n brier ece mean_probability yes_rate",
    "reflection_controls": f"forecaster against {_PAIRED}",
    "reflection_ranking": f"forecaster against {_PAIRED}",
    "search_effects": f"forecaster against {_PAIRED}",
    "prompt_length": "term estimate paper_p_value r_squared n",
}
_UNITS = {
    "snapshot_model": "The interval is the paired test's. paper_p_value is the mixed model's.",
    "staleness_trend": "The gain is per 30 days.",
    "staleness_contrasts": "For model by context, a gain means that context helps the older model more.",
    "round_trend": "The gain is per round.",
    "prompt_calibration": "The row with no number is all versions together.",
}


def print_findings(experiment: Experiment, forecasters: Sequence[str]) -> None:
    store = experiment.home.store
    # One setup under two names is analysed once, under either.
    same = "SELECT forecaster, model FROM current_forecasters WHERE version IN ({})"
    ran = same.format("SELECT version FROM current_forecasters WHERE list_contains(?, forecaster)")
    own = store.rows(ran, [list(forecasters)])
    names, models = ({row[column] for row in own} for column in ("forecaster", "model"))
    status = {row["analysis"]: row for row in store.rows("SELECT * FROM analyses")}
    promised = experiment.preset or experiment.settings.analyses
    unprinted = []
    short = {name: brief for name in names if (brief := _without_options(name, experiment)) != name}
    say()
    paragraph(MEANING + f" The names below leave out the options under {experiment.table}." * bool(short))
    for view in experiment.analyses:
        stored = store.rows(f"SELECT * FROM {view}") if status[view]["rows"] else []
        rows = [row for row in stored if _concerns(row, experiment, names, models)]
        if rows and view in _COLUMNS:
            _print_view(view, [{column: _shortened(value, short) for column, value in row.items()} for row in rows])
        elif rows:
            unprinted.append(view)
        elif promised:
            say()
            paragraph(f"{view}: no rows. {(status[view]['reason'] or '').partition(' Run `')[0]}")
    if unprinted:
        say()
        paragraph(f"More is in {', '.join(unprinted)}: see `forecast report`, or query them with `forecast sql`.")


def _concerns(row: Row, experiment: Experiment, names: set[str], models: set[str]) -> bool:
    if named := {row.get(column) for column in ("forecaster", "learner", "against")} - {None}:
        return named - {"market"} <= names
    if not (experiment.preset or experiment.settings.analyses):
        return False
    in_pipeline = not experiment.preset or row.get("pipeline") in (None, experiment.pipeline)
    return in_pipeline and ("model" not in row or row["model"] in models)


def _without_options(forecaster: str, experiment: Experiment) -> str:
    model, strategy = model_and_strategy(forecaster)
    if model is None or not experiment.settings.options:
        return forecaster
    base, options = parse(strategy)
    common = {(key, as_text(value)) for key, value in experiment.settings.options.items()}
    return f"{model}/{spelled(base, dict(options.items() - common))}"


def _shortened(value: Any, short: dict[str, str]) -> Any:
    for name in short if isinstance(value, str) else ():
        value = value.replace(name, short[name])
    return value


def _print_view(view: str, rows: list[Row]) -> None:
    shown = as_gains(view, rows[:MOST_ROWS])
    columns = with_gain(view, _COLUMNS[view].split(), shown)
    say()
    paragraph(f"{view}: {all_tables()[view].doc} {_UNITS.get(view, '')}")
    if "reference" in rows[0]:
        paragraph(
            f"The intercept is: {rows[0]['reference']}. {rows[0]['n']:,} forecasts in {rows[0]['events']:,} events."
        )
    if view == "search_effects":
        _print_costs(rows)
    if "verdict" not in columns and any(row.get("reason") for row in shown):
        columns.append("reason")
    print_table(columns, ([_cell(column, row[column]) for column in columns] for row in shown))
    if "verdict" not in columns and (caveat := next(filter(None, (row.get("caveat") for row in shown)), None)):
        paragraph(f"Too few weeks: {caveat}.")
    if len(rows) > len(shown):
        say(f'And {len(rows) - len(shown):,} more: forecast sql "SELECT * FROM {view}"')


def _print_costs(rows: list[Row]) -> None:
    sides = [
        side
        for row in rows
        for side in (
            (row["against"], row["n"], row["against_brier"], row["against_usd_per_1000"]),
            (row["forecaster"], row["n"], row["brier"], row["usd_per_1000"]),
        )
    ]
    cells = (
        (name, n, _cell("brier", brier), "no price" if usd is None else f"${usd:,.2f}") for name, n, brier, usd in sides
    )
    print_table(["forecaster", "n", "Brier", "cost per 1,000 cases"], list(dict.fromkeys(cells))[:MOST_ROWS])
    say()


def _cell(column: str, value: Any) -> Any:
    if not isinstance(value, float) or column in ("value", "against_value"):
        return value
    if column.endswith(("p_value", "p_holm")):
        return f"{value:.3f}" if value >= 0.001 else f"{value:.0e}"
    return f"{value:.2f}" if column.endswith("weight") else f"{value:.4f}"
