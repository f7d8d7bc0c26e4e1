"""The results of every type of question together, each with `question_type` and with `loss` for its score."""

from forecast_assets.store.schema import Result, View
from forecast_assets.store.tables.results import LOSS_COLUMNS, PER_TYPE

_COLUMNS = {
    "question_type": "binary, choice, or numeric for numbers and dates. Each type is ranked apart.",
    "loss": "The mean Brier score, or mean CRPS if numeric. Not comparable between different cases or types.",
    "market_loss": "The mean loss of the market or the crowd, on the cases that have its forecast.",
    "event_loss": "The loss averaged within each event, then across events.",
    "loss_a": "a's mean loss on the shared cases.",
    "loss_b": "b's mean loss on the shared cases.",
}


def _select(table: Result, question_type: str) -> str:
    names = [column.name for column in table.columns]
    label = "" if "question_type" in names else f"'{question_type}' AS question_type, "
    losses = ", ".join(f"{name} AS {LOSS_COLUMNS[name]}" for name in names if name in LOSS_COLUMNS)
    renamed = f"RENAME ({losses})" if losses else ""
    return f"SELECT {label}* {renamed} FROM {table.name}"


def _across_types(result: str) -> View:
    selects = {table: _select(table, question_type) for question_type, table in PER_TYPE[result].items()}
    return View(
        f"all_{result}",
        doc=f"The rows of {', '.join(table.name for table in selects)} together, by question_type. "
        "A column that a type lacks is null.",
        like=tuple(selects),
        columns=_COLUMNS,
        sql=" UNION ALL BY NAME ".join(selects.values()),
    )


ACROSS_TYPES = {view.name: view for view in map(_across_types, PER_TYPE)}
