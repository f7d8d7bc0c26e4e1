"""Users' forecasts of choices, numbers and dates: a row for each option or quantile, or a whole answer in one cell."""

from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forecast_assets.imports import choices, values
from forecast_assets.imports.case_matching import CaseMatching
from forecast_assets.imports.question_forms import FORM_COLUMNS
from forecast_assets.imports.sheet import Sheet
from forecast_assets.imports.whole_answers import OPENING, WHOLE_COLUMNS, whole_answer
from forecast_assets.questions.answers import InvalidAnswer, checked_answer
from forecast_assets.questions.case import Market
from forecast_assets.store.schema import BOOL
from forecast_assets.store.store import Store
from forecast_assets.store.tables.forecasts import FORECASTS
from forecast_assets.store.typed_columns import answer_columns, question_fields

_ANSWER = ("probabilities", "cdf", "quantiles", "quantile_values", "answer_form")
_ABOUT = ("case_id", "market_id", "known_at", "forecaster", "made_at")
_LIST_OF_PROBABILITIES = r"""^\s*\[\s*["']?0?\.\d"""
_UNREAD_LIST = (
    "has no answer, but a list in `{0}`. If that is the forecaster's own, say what it is with "
    '--map "probabilities={0}" or --map "cdf={0}". If not, add --map probabilities='
)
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


class AnswerCells:
    """Which of each row's cells holds its answer. That depends on the type of its question."""

    def __init__(self, sheet: Sheet, matching: CaseMatching, markets: dict[str, Market]) -> None:
        self.sheet = sheet
        if "quantile" in sheet:
            sheet.blank_missing("quantile")
        # One column may hold both the probabilities of options and the values of quantiles.
        if "quantile" in sheet and "value" not in sheet and "probability" in sheet:
            sheet.share("probability", "value")
        if "probability" not in sheet and "value" in sheet:
            sheet.share("value", "probability")
        is_typed = matching.rows_of(list(markets))
        is_numeric = matching.rows_of([case for case, market in markets.items() if market.question_type != "choice"])
        has_quantile = np.asarray(sheet.text("quantile").is_valid())
        # By column, the rows whose whole answer is there. A CDF comes before the quantiles that it was made from.
        self.whole: dict[str, np.ndarray] = {}
        is_whole = np.zeros(len(sheet), bool)
        for name in (*WHOLE_COLUMNS, "probability") if markets else ():
            opens = np.asarray(pc.match_substring_regex(sheet.text(name), OPENING).fill_null(False))
            self.whole[name] = opens & is_typed & ~(is_whole | has_quantile | self._filled("option"))
            is_whole |= self.whole[name]
        if (bare := is_numeric & ~has_quantile & ~is_whole).any():
            self._refuse_bare_values(bare & (self._filled("value") | self._filled("probability")))
        self._answered = is_whole | (has_quantile & np.asarray(sheet.text("value").is_valid()))
        others = has_quantile | is_whole | is_numeric
        self.has_probability = pa.array(~others) if others.any() else None

    def _filled(self, name: str) -> np.ndarray:
        cells = self.sheet.text(name)
        missing = pc.is_in(pc.utf8_lower(cells), pa.array(values.MISSING | {"[]", "{}"}, cells.type))
        return np.asarray(pc.and_not(cells.is_valid(), missing))

    def _refuse_bare_values(self, rows: np.ndarray) -> None:
        if "quantile" in self.sheet:
            self.sheet.refuse("quantile", rows, "is not allowed beside a value. Say which quantile that is")
        else:
            problem = "answers a numeric or date question, which takes a row for each `quantile`, with its `value`"
            self.sheet.refuse("probability", rows, problem)

    def empty(self, probabilities: pa.Array) -> pa.Array:
        """The rows with no answer. One whose answer is in a cell that was not read is refused instead."""
        sheet = self.sheet
        empty = np.asarray(probabilities.is_null()) & ~self._answered & ~sheet.invalid
        if empty.any():
            for name in WHOLE_COLUMNS:
                problem = "is no answer to its question. Yes or no takes one `probability`, and other types a list"
                sheet.refuse(name, empty & self._filled(name), problem)
            for header, column in zip(sheet.grid.headers, sheet.grid.columns, strict=True):
                if header not in sheet.headers.values() and "" not in map(sheet.options.columns.get, WHOLE_COLUMNS):
                    lists = pc.match_substring_regex(column.take(sheet.grid_places[empty]), _LIST_OF_PROBABILITIES)
                    rows = np.flatnonzero(empty)[np.asarray(lists.fill_null(False))]
                    sheet.refuse("id", rows, _UNREAD_LIST.format(header))
        return pa.array(empty & ~sheet.invalid)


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


def typed_answers(cells: AnswerCells, rows: pa.Table, markets: dict[str, Market]) -> pa.Table:
    """One row for each forecast of a choice, number or date. One with no answer has only nulls for it."""
    sheet = cells.sheet
    for name in ("option", "options", "quantile", "value"):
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
            answer = _answer(cells, markets[case_id], its)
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


def _answer(cells: AnswerCells, market: Market, rows: list[dict[str, Any]]) -> dict[str, Any]:
    readings, parts = [], []
    for row in rows:
        if name := next((name for name, chosen in cells.whole.items() if chosen[row["place"]]), None):
            text = cells.sheet.cells[name][row["place"]].as_py()
            readings.append(whole_answer(market, name, text, row["options"]))
        else:
            parts.append(row)
    if given := _from_parts(cells.sheet, market, parts):
        readings.append(given)
    answers = [answer_columns(market, checked_answer(market, reading)) for reading in readings]
    if any(answer != answers[0] for answer in answers):
        raise InvalidAnswer("it is given twice, with different values")
    return answers[0] if answers else {}


def _from_parts(sheet: Sheet, market: Market, rows: list[dict[str, Any]]) -> dict[str, Any]:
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
            name, value = row[key].replace(",", "."), _value(sheet, market, row[column])
        if given.setdefault(name, value) != value:
            raise InvalidAnswer(f"the {key} {name[:60]!r} is given twice, with different values")
    return given


def _value(sheet: Sheet, market: Market, text: str) -> Any:
    try:
        return sheet.amount(text, market.question_type == "date", market.unit)
    except ValueError as error:
        raise InvalidAnswer(f"{text[:60]!r} {error}") from None
