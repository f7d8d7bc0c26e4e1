"""Reads the answers in a user's forecasts, with one reader for each type of question.

An answer is spread over rows, one for each option or quantile, or is whole in one cell. Every reader takes the rows
that answer its type, and returns one row for each case and forecaster.
"""

import ast
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forecast_assets.imports import values
from forecast_assets.imports.case_matching import CaseMatching
from forecast_assets.imports.change import refuse_conflicts
from forecast_assets.imports.columns import Matcher
from forecast_assets.imports.question_forms import FORM_COLUMNS
from forecast_assets.imports.readers.grid import Grid, cleaned
from forecast_assets.imports.sheet import Sheet
from forecast_assets.questions.answers import InvalidAnswer, checked_answer
from forecast_assets.questions.case import Forecast, Market
from forecast_assets.questions.columns import answer_columns, question_fields
from forecast_assets.store.schema import BOOL, Row
from forecast_assets.store.store import Store
from forecast_assets.store.tables.forecasts import FORECASTS
from forecast_assets.utils.phrases import counted

_ABOUT = ("case_id", "market_id", "known_at", "forecaster", "made_at")
_ANSWER = ("probability", "probabilities", "cdf", "quantiles", "quantile_values", "answer_form")
_LIST_OF_PROBABILITIES = r"""^\s*\[\s*["']?0?\.\d"""
_UNREAD_LIST = (
    "has no answer, but a list in `{0}`. If that is the forecaster's own, say what it is with "
    '--map "probabilities={0}" or --map "cdf={0}". If not, add --map probabilities='
)
# The options or range of each case that has any. A yes/no question has neither.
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
_WHOLE_COLUMNS = ("probabilities", "cdf", "quantiles")
# How a cell that holds a list or an object begins, unless that is empty.
_OPENING = r"^[\[{]\s*[^\s\]}]"


_Readings = Callable[["AnswerCells", Market, list[Row]], Iterator[Any]]


def with_objects_whole(grid: Grid, matcher: Matcher) -> Grid:
    """The readers give each field of an object a column, such as `probabilities.Red`. This joins an answer's again."""
    parents = [header.partition(".")[0] if "." in header else "" for header in grid.headers]
    headers, columns, joined = list(grid.headers), list(grid.columns), set[int]()
    for parent in dict.fromkeys(filter(None, parents)):
        places = [place for place, name in enumerate(parents) if name == parent]
        chosen = matcher.chosen.values()
        is_answer = parent in chosen or any(matcher.places_named(name, [parent]) for name in _WHOLE_COLUMNS)
        if not is_answer or any(headers[place] in chosen for place in places):
            continue
        keys = [headers[place].partition(".")[2] for place in places]
        rows = zip(*(cleaned(columns[place]).to_pylist() for place in places), strict=True)
        objects = ({key: cell for key, cell in zip(keys, row, strict=True) if cell} for row in rows)
        cells = [json.dumps(found, ensure_ascii=False) if found else None for found in objects]
        if parent in headers:
            # Other rows gave a list there.
            places.append(own := headers.index(parent))
            cells = [cell or given for cell, given in zip(cells, columns[own].to_pylist(), strict=True)]
        joined.update(places)
        headers.append(parent)
        columns.append(pa.chunked_array([cells], pa.large_string()))
    kept = [place for place in range(len(headers)) if place not in joined]
    return replace(grid, headers=[headers[place] for place in kept], columns=[columns[place] for place in kept])


class AnswerCells:
    """Which of each row's cells holds its answer. That depends on the type of its question."""

    def __init__(self, store: Store, sheet: Sheet, matching: CaseMatching) -> None:
        self.store, self.sheet = store, sheet
        self.forms = {
            row["case_id"]: Market(market_id="", question="", **question_fields(row))
            for row in store.rows(_FORMS, fitting=matching.cases)
        }
        if "quantile" in sheet:
            sheet.cells["quantile"] = values.without_missing(sheet.cells["quantile"])
        # One column may hold both the probabilities of options and the values of quantiles.
        if "quantile" in sheet and "value" not in sheet and "probability" in sheet:
            sheet.share("probability", "value")
        if "probability" not in sheet and "value" in sheet:
            sheet.share("value", "probability")
        is_numeric = matching.rows_of(self._cases_of("numeric", "date"))
        takes_a_list = is_numeric | matching.rows_of(self._cases_of("choice"))
        has_quantile = np.asarray(sheet.text("quantile").is_valid())
        # By column, the rows whose whole answer is there. A CDF comes before the quantiles that it was made from.
        self._whole: dict[str, np.ndarray] = {}
        is_whole = np.zeros(len(sheet), bool)
        for name in (*_WHOLE_COLUMNS, "probability") if takes_a_list.any() else ():
            opens = np.asarray(pc.match_substring_regex(sheet.text(name), _OPENING).fill_null(False))
            self._whole[name] = opens & takes_a_list & ~(is_whole | has_quantile | self._filled("option"))
            is_whole |= self._whole[name]
        if (bare := is_numeric & ~has_quantile & ~is_whole).any():
            self._refuse_bare_values(bare & (self._filled("value") | self._filled("probability")))
        self._answered = is_whole | (has_quantile & np.asarray(sheet.text("value").is_valid()))
        others = has_quantile | is_whole | is_numeric
        self.has_probability = pa.array(~others) if others.any() else None

    def answers(self, rows: pa.Table) -> pa.Table:
        """One row for each case and forecaster. `rows` come from `CaseMatching.answers`."""
        fields = [rows.schema.field(name) for name in (*_ABOUT, "reasoning", "cost_usd")]
        schema = pa.schema([*fields, *map(FORECASTS.schema.field, _ANSWER)])
        found = []
        for readings, types in ((_choice_readings, ["choice"]), (_range_readings, ["numeric", "date"])):
            if (own := rows.filter(self._among(rows, self._cases_of(*types)))).num_rows:
                found.append(_each_forecast(readings, schema, self, own))
        # Yes/no answers are read in whole columns, since such a file may have millions of rows.
        if (own := rows.filter(pc.invert(self._among(rows, self.forms)))).num_rows:
            found.append(_once_each(self.store, self.sheet, _as_probability_of_yes(self.store, self.sheet, own)))
        return pa.concat_tables([schema.empty_table(), *found], promote_options="permissive")

    def whole_cell(self, row: Row) -> tuple[str, str] | None:
        """The column and the text of the row's whole answer, if it has one."""
        name = next((name for name, chosen in self._whole.items() if chosen[row["place"]]), None)
        return (name, self.sheet.cells[name][row["place"]].as_py()) if name else None

    def _cases_of(self, *types: str) -> list[str]:
        return [case for case, market in self.forms.items() if market.question_type in types]

    @staticmethod
    def _among(rows: pa.Table, case_ids: Iterable[str]) -> pa.ChunkedArray:
        return pc.is_in(rows["case_id"], pa.array(case_ids, rows["case_id"].type))

    def _filled(self, name: str) -> np.ndarray:
        return np.asarray(values.without_missing(self.sheet.text(name), values.MISSING | {"[]", "{}"}).is_valid())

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
            for name in _WHOLE_COLUMNS:
                problem = "is no answer to its question. Yes or no takes one `probability`, and other types a list"
                sheet.refuse(name, empty & self._filled(name), problem)
            for header, column in zip(sheet.grid.headers, sheet.grid.columns, strict=True):
                if header not in sheet.headers.values() and "" not in map(sheet.options.columns.get, _WHOLE_COLUMNS):
                    lists = pc.match_substring_regex(column.take(sheet.grid_places[empty]), _LIST_OF_PROBABILITIES)
                    rows = np.flatnonzero(empty)[np.asarray(lists.fill_null(False))]
                    sheet.refuse("id", rows, _UNREAD_LIST.format(header))
        return pa.array(empty & ~sheet.invalid)


def is_answered(rows: pa.Table) -> pa.Array:
    """Whether each row of `forecasts` has an answer of any type."""
    return reduce(pc.or_, (rows[name].is_valid() for name in _ANSWER if name in rows.column_names)).combine_chunks()


def _as_probability_of_yes(store: Store, sheet: Sheet, rows: pa.Table) -> pa.Table:
    """A row for the option No gives one minus its probability."""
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
    word = values.option_for(("yes", "no"), text) or text
    if values.is_yes_or_no(word) and not word[0].isdigit():
        return values.status(word) == "no"
    if values.is_missing(text):
        return None
    raise ValueError("is not Yes or No, and the question has no other option. Import it again with its `options`")


def _once_each(store: Store, sheet: Sheet, rows: pa.Table) -> pa.Table:
    """Merges the rows that repeat a forecast, and refuses those that contradict each other."""
    key = ("case_id", "forecaster")
    if store.value("SELECT count(*) FROM (SELECT DISTINCT * FROM keys)", keys=rows.select(key)) == rows.num_rows:
        return rows.drop_columns("place")
    advice = "If they are updates, say when each was made in a column `made_at`."
    advice = "They were made at the same time." if "made_at" in sheet else advice
    refuse_conflicts(store, sheet, rows, key, ("probability",), advice)
    rows = sheet.valid(rows)
    merged = ", ".join(f"max({name}) AS {name}" for name in ("made_at", "probability", "reasoning", "cost_usd"))
    found = store.query(f"SELECT case_id, market_id, known_at, forecaster, {merged} FROM rows GROUP BY ALL", rows=rows)
    if repeated := is_answered(rows).true_count - is_answered(found).true_count:
        sheet.notes.append(f"Repeated, and counted once: {counted(repeated, 'forecast')}.")
    return found


def _each_forecast(readings: _Readings, schema: pa.Schema, cells: AnswerCells, rows: pa.Table) -> pa.Table:
    """Checks each forecast as a whole. `readings` gives the answer once for each way in which its rows state it."""
    sheet = cells.sheet
    for name in ("option", "options", "quantile", "value"):
        rows = rows.append_column(name, sheet.text(name).take(rows["place"]))
    forecasts: defaultdict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in rows.sort_by("place").to_pylist():
        forecasts[row["case_id"], row["forecaster"]].append(row)
    found, incomplete = [], []
    problems: dict[int, str] = {}
    for (case_id, _), its in forecasts.items():
        places, market = [row["place"] for row in its], cells.forms[case_id]
        if sheet.invalid[places].any():
            incomplete += [place for place in places if not sheet.invalid[place]]
            continue
        try:
            stated = list(readings(cells, market, its))
            answer, *others = [answer_columns(market, checked_answer(market, reading)) for reading in stated] or [{}]
            if any(other != answer for other in others):
                raise InvalidAnswer("it is given twice, with different values")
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
    return pa.Table.from_pylist(found, schema)


def _choice_readings(cells: AnswerCells, market: Market, rows: list[Row]) -> Iterator[Any]:
    for row in rows:
        if whole := cells.whole_cell(row):
            yield _whole_choice(whole[0], _parsed(whole[1]), row["options"])
    parts = _parts(cells, market, rows, "option", "probability")
    if given := _by_name("option", ((values.option_for(market.options, name) or name, p) for name, p in parts)):
        yield given


def _range_readings(cells: AnswerCells, market: Market, rows: list[Row]) -> Iterator[Any]:
    for row in rows:
        if whole := cells.whole_cell(row):
            yield _whole_range(market, whole[0], _parsed(whole[1]))
    parts = _parts(cells, market, rows, "quantile", "value")
    quantiles = ((level.replace(",", "."), _amount(cells.sheet, market, text)) for level, text in parts)
    if given := _by_name("quantile", quantiles):
        yield given


def _parts(cells: AnswerCells, market: Market, rows: list[Row], key: str, column: str) -> Iterator[tuple[str, Any]]:
    """The `key` and `column` of each row that holds a part of an answer."""
    for row in rows:
        if cells.whole_cell(row) or (row["probability"] is None and values.is_missing(row["value"] or "")):
            continue
        if row[key] is None or row[column] is None:
            raise InvalidAnswer(
                f"a {market.question_type} question takes one row for each `{key}`, with its `{column}`"
            )
        yield row[key], row[column]


def _by_name(key: str, parts: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for name, value in parts:
        if given.setdefault(name, value) != value:
            raise InvalidAnswer(f"the {key} {name[:60]!r} is given twice, with different values")
    return given


def _amount(sheet: Sheet, market: Market, text: str) -> Any:
    try:
        return sheet.amount(text, market.question_type == "date", market.unit)
    except ValueError as error:
        raise InvalidAnswer(f"{text[:60]!r} {error}") from None


def _whole_choice(column: str, found: list[Any] | dict[Any, Any], options: str | None) -> Any:
    """`options` is the row's own list of them, which gives the order of a list of probabilities."""
    if column in ("cdf", "quantiles"):
        raise InvalidAnswer(f"a choice question takes a probability for each option, and not `{column}`")
    try:
        order = values.options_in(options or "") if isinstance(found, list) else None
    except ValueError:
        raise InvalidAnswer("its `options` cannot be read, so the order of its probabilities is in doubt") from None
    if order and len(order) != len(found):
        raise InvalidAnswer(f"it lists {len(order)} options, and {len(found)} probabilities")
    return dict(zip(order, found, strict=True)) if order else found


def _whole_range(market: Market, column: str, found: list[Any] | dict[Any, Any]) -> Any:
    if isinstance(found, dict) and column in ("quantiles", "probability"):
        return found
    if isinstance(found, list) and column in ("cdf", "probability"):
        with suppress(ValueError):
            return Forecast(cdf=tuple(values.share(str(point)) for point in found))
        raise InvalidAnswer("the CDF holds something that is not a number")
    raise InvalidAnswer(
        f'a {market.question_type} question takes a list as `cdf`, or as `quantiles` an object such as {{"0.1": 12, '
        '"0.9": 35}'
    )


def _parsed(text: str) -> list[Any] | dict[Any, Any]:
    """A cell that begins with a bracket or a brace: JSON, a Python literal, or an array as NumPy prints it."""
    if re.fullmatch(r"\[[-+\d.e\s]*\]", text):
        return text[1:-1].split()
    with suppress(ValueError, RecursionError):
        return json.loads(text, object_pairs_hook=_without_repeats)
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        node = ast.parse(text, mode="eval").body
        found = ast.literal_eval(node)
        if isinstance(node, ast.List) or (isinstance(node, ast.Dict) and len(node.keys) == len(found)):
            return found
    raise InvalidAnswer(f"{text[:60]!r} is not a list, nor an object that gives each name once")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError
    return found
