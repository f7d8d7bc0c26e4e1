"""Users' forecasts that take several rows: one for each option, or one for each quantile."""

from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forecast_assets.answers import InvalidAnswer, checked_answer
from forecast_assets.case import Market
from forecast_assets.imports import choices, values
from forecast_assets.imports.question_forms import FORM_COLUMNS
from forecast_assets.imports.sheet import Sheet
from forecast_assets.store.schema import BOOL
from forecast_assets.store.store import Store
from forecast_assets.store.tables.forecasts import FORECASTS
from forecast_assets.store.typed_columns import answer_columns, question_fields

_ANSWER = ("probabilities", "cdf", "quantiles", "quantile_values", "answer_form")
_ABOUT = ("case_id", "market_id", "known_at", "forecaster", "made_at")
_FORMS = f"""
    SELECT case_id, {", ".join(FORM_COLUMNS)} FROM fitting f
    ASOF JOIN (
        FROM market_wordings WHERE market_id IN (SELECT market_id FROM market_wordings WHERE question_type <> 'binary')
    ) w ON w.market_id = f.market_id AND f.known_at >= w.known_at
    WHERE question_type <> 'binary'
    UNION ALL
    SELECT case_id, {", ".join(FORM_COLUMNS)} FROM built_cases SEMI JOIN fitting USING (case_id)
    WHERE option_markets IS NOT NULL
"""


def typed_markets(store: Store, cases: pa.Table) -> dict[str, Market]:
    """By case_id, the form of each of these cases that is not a yes/no question."""
    rows = store.rows(_FORMS, fitting=cases)
    return {row["case_id"]: Market(market_id="", question="", **question_fields(row)) for row in rows}


def as_probability_of_yes(store: Store, sheet: Sheet, rows: pa.Table) -> pa.Table:
    """The rows that answer yes/no questions. A row for the option No gives one minus its probability."""
    places = rows["place"].to_numpy()
    if "quantile" in sheet:
        has_quantile = np.asarray(sheet.text("quantile").is_valid())[places]
        sheet.refuse("quantile", places[has_quantile], "is a quantile, but the question is yes or no")
    if "option" not in sheet:
        return sheet.valid(rows)
    answering = np.zeros(len(sheet), bool)
    answering[places] = True
    rows = rows.append_column("is_no", sheet.parsed("option", _is_no, BOOL, pa.array(answering)).take(places))
    if pc.any(pc.is_in(pc.utf8_lower(sheet.text("option").take(places)), pa.array(["a", "b"]))).as_py():
        sheet.notes.append("For a yes/no question, the option a is read as YES and b as NO.")
    rows = store.query(
        """
        SELECT * EXCLUDE (is_no, yes)
                REPLACE (if(is_no, coalesce(yes, round(1 - probability, 12)), probability) AS probability),
            coalesce(is_no AND abs(yes + probability - 1) > 0.0200001, false) AS wrong,
            coalesce(is_no AND yes IS NOT NULL, false) AS spare
        FROM (
            SELECT *, max(probability) FILTER (is_no IS NOT true) OVER (PARTITION BY case_id, forecaster) AS yes
            FROM rows
        )
        """,
        rows=sheet.valid(rows),
    )
    whole = store.query(
        "SELECT place FROM rows SEMI JOIN (FROM rows WHERE wrong) USING (case_id, forecaster)", rows=rows
    )
    sheet.refuse("probability", whole["place"].to_numpy(), "is in a forecast whose YES and NO do not sum to 1")
    return sheet.valid(rows.filter(pc.invert(rows["spare"])).drop_columns(["wrong", "spare"]))


def _is_no(text: str) -> bool | None:
    word = choices.option_for(("yes", "no"), text) or text
    if values.is_yes_or_no(word) and not word[0].isdigit():
        return values.status(word) == "no"
    if values.folded(text) in values.MISSING:
        return None
    raise ValueError("is not Yes or No, and the question has no other option. Import it again with its `options`")


def typed_answers(sheet: Sheet, rows: pa.Table, markets: dict[str, Market]) -> pa.Table:
    """One row for each forecast of a choice, number or date. One with no answer has only nulls for it."""
    for name in ("option", "quantile", "value"):
        rows = rows.append_column(name, sheet.text(name).take(rows["place"]))
    forecasts: defaultdict[tuple[str, str], list[dict[str, Any]]] = defaultdict(list)
    for row in rows.to_pylist():
        forecasts[row["case_id"], row["forecaster"]].append(row)
    found, incomplete = [], []
    problems: dict[int, str] = {}
    for (case_id, _), its in forecasts.items():
        places = [row["place"] for row in its]
        if sheet.invalid[places].any():
            incomplete += [place for place in places if not sheet.invalid[place]]
            continue
        try:
            answer = _answer(sheet, markets[case_id], its)
        except InvalidAnswer as error:
            problems |= dict.fromkeys(places, f"has a forecast that cannot be used: {error}")
            continue
        given = {name: [row[name] for row in its if row[name] is not None] for name in ("reasoning", "cost_usd")}
        notes = {"reasoning": "\n".join(dict.fromkeys(given["reasoning"])) or None}
        notes["cost_usd"] = max(given["cost_usd"], default=None)
        found.append({name: its[0][name] for name in _ABOUT} | notes | answer)
    sheet.refuse_each("id", problems)
    if sheet.options.skip_invalid:
        sheet.refuse("id", incomplete, "is in a forecast that has a fault in another row")
    fields = [rows.schema.field(name) for name in (*_ABOUT, "reasoning", "cost_usd")]
    return pa.Table.from_pylist(found, pa.schema([*fields, *map(FORECASTS.schema.field, _ANSWER)]))


def _answer(sheet: Sheet, market: Market, rows: list[dict[str, Any]]) -> dict[str, Any]:
    is_choice = market.question_type == "choice"
    key, column = ("option", "probability") if is_choice else ("quantile", "value")
    given: dict[str, Any] = {}
    for row in rows:
        if row["probability"] is None and values.folded(row["value"] or "") in values.MISSING:
            continue
        if row[key] is None or row[column] is None:
            raise InvalidAnswer(
                f"a {market.question_type} question takes one row for each `{key}`, with its `{column}`"
            )
        if is_choice:
            name, value = choices.option_for(market.options, row[key]) or row[key], row[column]
        else:
            name, value = _level(row[key]), _value(sheet, market, row[column])
        if given.setdefault(name, value) != value:
            raise InvalidAnswer(f"the {key} {name[:60]!r} is given twice, with different values")
    return answer_columns(market, checked_answer(market, given)) if given else {}


def _level(text: str) -> str:
    return "50%" if text.lower() == "median" else text.replace(",", ".")


def _value(sheet: Sheet, market: Market, text: str) -> Any:
    try:
        return sheet.amount(text, market.question_type == "date", market.unit)
    except ValueError as error:
        raise InvalidAnswer(f"{text[:60]!r} {error}") from None
