"""Prints live skill beside backtest skill."""

from forecast_assets.cli.output import paragraph, print_table, say
from forecast_assets.evaluation.results import Results
from forecast_assets.report.live_words import LEGEND, live_headline, sort_of_question
from forecast_assets.store.schema import Row


def print_live_skill(results: Results) -> None:
    say()
    paragraph(live_headline(results.live))
    if not (scored := [row for row in results.live if row["live_n"]]):
        return
    print_table(
        ["forecaster", "questions", "live", "skill", "backtest", "skill", "gap", f"{results.confidence} interval", ""],
        map(_cells, scored),
    )
    paragraph(LEGEND)


def _cells(row: Row) -> list[str | None]:
    def signed(name: str) -> str | None:
        return None if row[name] is None else f"{row[name]:+z.4f}"

    sides = [cell for side in ("live", "backtest") for cell in (f"{row[f'{side}_n']:,}", signed(f"{side}_skill"))]
    span = signed("low") and f"{signed('low')} to {signed('high')}"
    return [
        row["forecaster"],
        sort_of_question(row),
        *sides,
        signed("gap"),
        span,
        (row["finding"] or "").replace("_", " "),
    ]
