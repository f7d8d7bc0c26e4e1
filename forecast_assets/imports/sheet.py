"""A file's rows under our column names, read into typed columns. Every fault names its row, column and value."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from datetime import date, datetime, time
from functools import cached_property, partial, reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from forecast_assets.errors import ForecastError
from forecast_assets.imports import dates, limits, values
from forecast_assets.imports.columns import Matcher, listed
from forecast_assets.imports.options import ImportOptions, counted
from forecast_assets.imports.readers.grid import Grid
from forecast_assets.store.schema import BOOL, FLOAT, TEXT, TIME

_DATE_COLUMNS = ("as_of", "resolved_at", "close_at", "captured_at")
_PLAIN_FRACTION = r"^(0(\.\d+)?|1(\.0+)?|\d(\.\d+)?e-0*[1-9]\d?)$"
_SPREADSHEET_ERROR = r"^#(REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!|SPILL!|CALC!|UNCALCULATED!)$"


class Sheet:
    """Empty cells are null. A column that the file lacks reads as all null."""

    def __init__(self, grid: Grid, places: dict[str, int], options: ImportOptions) -> None:
        self.options, self.unit, self.notes = options, grid.unit, list(grid.notes)
        self.headers = {name: grid.headers[place] for name, place in places.items()}
        self.cells = {name: _cleaned(grid.columns[place]) for name, place in places.items()}
        filled = reduce(pc.or_, (cells.is_valid() for cells in self.cells.values()))
        # Files that were joined end to end repeat their header.
        repeats = (pc.equal(cells, self.headers[name]).fill_null(False) for name, cells in self.cells.items())
        kept = pc.and_not(filled, reduce(pc.and_, repeats))
        self.cells = {name: cells.filter(kept) for name, cells in self.cells.items()}
        self.numbers = grid.numbers.combine_chunks().filter(kept)
        if not len(self):
            raise ForecastError("it has a header but no rows.")
        for name, cells in self.cells.items():
            too_long = pc.greater(pc.utf8_length(cells), limits.FIELD_CHARACTERS)
            self.refuse(name, too_long, f"is longer than the limit of {limits.FIELD_CHARACTERS:,} characters")
            errors = pc.match_substring_regex(cells, _SPREADSHEET_ERROR)
            self.refuse(name, errors, "is a formula with no result. Fix or recalculate it in the spreadsheet, and save")

    @classmethod
    def matched(cls, grid: Grid, matcher: Matcher, options: ImportOptions) -> "Sheet":
        places = matcher.match(grid.headers)
        sheet = cls(grid, places, options)
        if renamed := [f"`{h}` as {name}" for name, h in sheet.headers.items() if _bare(h) != _bare(name)]:
            sheet.notes.append(f"Read {', '.join(renamed)}.")
        if ignored := [header for place, header in enumerate(grid.headers) if header and place not in places.values()]:
            sheet.notes.append(f"Ignored {listed(ignored)}.{matcher.hint(ignored, places)}")
        return sheet

    def __len__(self) -> int:
        return len(self.numbers)

    def __contains__(self, name: str) -> bool:
        return name in self.cells

    @property
    def places(self) -> pa.Array:
        return pa.arange(0, len(self))

    def where(self, place: int) -> str:
        return f"{self.unit} {self.numbers[place].as_py():,}"

    def shown(self, name: str, place: int) -> str:
        value = self.cells[name][place].as_py()
        return "an empty cell" if value is None else repr(value if len(value) <= 60 else f"{value[:57]}...")

    def fault(self, name: str, place: int, problem: str, rows: int = 1) -> ForecastError:
        more = f" ({counted(rows - 1, f'more {self.unit}')} of this column cannot be read either.)" if rows > 1 else ""
        problem += "" if problem.endswith("?") else "."
        return ForecastError(
            f"{self.where(place)}, column `{self.headers[name]}`: {self.shown(name, place)} {problem}{more}"
        )

    def refuse(self, name: str, wrong: pa.Array, problem: str) -> None:
        if rows := pc.sum(wrong).as_py():
            raise self.fault(name, pc.index(wrong, True).as_py(), problem, rows)

    def text(self, name: str, required: bool = False) -> pa.Array:
        if name not in self:
            return pa.nulls(len(self), pa.large_string())
        if required:
            self.refuse(name, self.cells[name].is_null(), f"is not allowed: every row needs its {name}")
        return self.cells[name]

    def identifier(self, name: str, required: bool = False) -> pa.Array:
        cells = self.text(name, required)
        if name in self:
            too_long = pc.greater(pc.utf8_length(cells), limits.NAME_CHARACTERS)
            self.refuse(name, too_long, f"is longer than the limit of {limits.NAME_CHARACTERS} characters for a name")
            self.refuse(name, pc.match_substring_regex(cells, r"\p{Cc}"), "holds a line break or a control character")
            rounded = pc.match_substring_regex(cells, r"^\d([.,]\d+)?[eE]\+\d\d$")
            self.refuse(name, rounded, "is a long number that a spreadsheet has rounded. Format the column as text")
        return cells

    def label(self, name: str, required: bool = False, known: Iterable[str] = ()) -> pa.Array:
        """A name that rows share. Spellings that differ only in case or spacing become the known or commonest one."""
        cells = self.identifier(name, required)
        counts = {row["values"]: row["counts"] for row in cells.drop_null().value_counts().to_pylist()}
        known = set(known)
        spelling: dict[str, str] = {}
        plainest_first = sorted(counts, key=lambda text: (-counts[text], len(text.encode()), text.isupper()))
        for text in (*sorted(known), *plainest_first):
            spelling.setdefault(_loosely(text), text)
        changed = {text: spelling[_loosely(text)] for text in counts if text not in known}
        changed = {text: usual for text, usual in changed.items() if text != usual}
        if not changed:
            return cells
        examples = ", ".join(f"{text!r} as {usual!r}" for text, usual in list(changed.items())[:3])
        self.notes.append(f"Merged {counted(len(changed), 'spelling')} in `{self.headers[name]}`: read {examples}.")
        return self.parsed(name, lambda text: changed.get(text, text), TEXT)

    def qualified(self, ids: pa.Array) -> pa.Array:
        """The ids as the archive has them: after their source and a colon."""
        return pc.utf8_replace_slice(ids, 0, 0, f"{self.options.source}:")

    def probability(self, name: str) -> pa.Array:
        percent = self.options.percent
        if not percent and re.search(r"%|percent", self.headers.get(name, "").lower()):
            percent = any(map(values.is_above_one, self._distinct(name)))
        # A program's output has a million distinct plain fractions, which Arrow can read by itself.
        if not percent and pc.all(pc.match_substring_regex(self.text(name), _PLAIN_FRACTION)).as_py():
            return self.text(name).cast(FLOAT)
        return self.parsed(name, partial(values.probability, percent=percent), FLOAT)

    def instants(self, name: str, bare: time, required: bool = False) -> tuple[pa.Array, pa.Array]:
        """Each cell's instant, with `bare` as the time of a date that has none, and whether it had none."""
        found, indices = self._read(name, partial(dates.moment, order=self._date_order))
        is_bare = [type(value) is date for value in found]
        instants = [datetime.combine(value, bare) if day else value for value, day in zip(found, is_bare, strict=True)]
        column = pa.array(instants, TIME).take(indices)
        if required:
            self.refuse(name, column.is_null(), f"is not allowed: every row needs its {name}")
        return column, pa.array(is_bare, BOOL).take(indices).fill_null(False)

    def parsed(self, name: str, read: Callable[[str], Any], kind: pa.DataType | str) -> pa.Array:
        found, indices = self._read(name, read)
        return pa.array(found, kind).take(indices)

    def _read(self, name: str, read: Callable[[str], Any]) -> tuple[list[Any], pa.Array]:
        """Reads each distinct text once. Returns the values, and each row's place among them."""
        coded = self.text(name).dictionary_encode()
        found: list[Any] = []
        wrong, problem = [], ""
        for index, text in enumerate(coded.dictionary.to_pylist()):
            try:
                found.append(read(text))
            except ValueError as error:
                wrong.append(index)
                problem = problem or str(error)
        if wrong:
            self.refuse(name, pc.is_in(coded.indices, pa.array(wrong, coded.indices.type)), problem)
        return found, coded.indices

    def _distinct(self, name: str) -> list[str]:
        return self.text(name).unique().drop_null().to_pylist()

    @cached_property
    def _date_order(self) -> str | None:
        return self.options.dates or dates.order_shown(text for name in _DATE_COLUMNS for text in self._distinct(name))


def _cleaned(column: pa.ChunkedArray) -> pa.Array:
    """Removes invisible characters, normalises Unicode and line ends, and turns empty cells into nulls."""
    cells = column.combine_chunks()
    if pc.any(pc.match_substring_regex(cells, r"[^\t\n -~]")).as_py():
        cells = pc.replace_substring_regex(cells, r"[\x00\x{feff}\x{200b}]", "")
        cells = pc.replace_substring_regex(cells, r"\r\n?", "\n")
        cells = pc.replace_substring_regex(cells, r"[\x{a0}\x{202f}]", " ")
        coded = cells.dictionary_encode()
        composed = [unicodedata.normalize("NFC", text) for text in coded.dictionary.to_pylist()]
        cells = pa.array(composed, cells.type).take(coded.indices)
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.equal(cells, ""), None, cells)


def _loosely(text: str) -> str:
    return " ".join(values.folded(text).split()).rstrip(".")


def _bare(header: str) -> str:
    return re.sub(r"[\W_]", "", header.lower())
