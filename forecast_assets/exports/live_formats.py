"""A prediction's answers as CSV and as JSON."""

import csv
import io
from collections.abc import Iterator, Sequence
from datetime import datetime

import orjson

from forecast_assets.store.schema import Row
from forecast_assets.utils.safe_text import spreadsheet_safe, terminal_safe, terminal_safe_json

_CSV_COLUMNS = (
    *("forecaster", "market_id", "question", "question_type", "as_of", "close_at", "option", "probability"),
    *("quantile", "value", "unit", "market", "live", "status", "error", "reasoning"),
)


def as_json(content: object) -> str:
    options = orjson.OPT_INDENT_2 | orjson.OPT_NON_STR_KEYS | orjson.OPT_UTC_Z | orjson.OPT_APPEND_NEWLINE
    return terminal_safe_json(orjson.dumps(content, option=options).decode())


def as_csv(answers: Sequence[Row]) -> str:
    """As users' own files have it: a row for each option of a choice, and for each quantile of a number or date."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_CSV_COLUMNS)
    writer.writerows([_cell(row.get(name)) for name in _CSV_COLUMNS] for answer in answers for row in _rows(answer))
    return text.getvalue()


def _rows(answer: Row) -> Iterator[Row]:
    crowd = answer["crowd"] or {}
    for option, probability in (answer["probabilities"] or {}).items():
        yield answer | {"option": option, "probability": probability, "market": crowd.get(option)}
    for level, value in (answer["quantiles"] or {}).items():
        yield answer | {"quantile": level, "value": value, "market": crowd.get(level)}
    if not (answer["probabilities"] or answer["quantiles"]):
        yield answer | {"market": answer["price"]}


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, bool):
        return str(value).lower()
    return spreadsheet_safe(terminal_safe(value)) if isinstance(value, str) else value
