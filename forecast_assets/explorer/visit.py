"""One request for a page: its parameters, the cases that they choose, and whether it may show the test."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date, timedelta
from functools import cached_property

import pyarrow as pa

from forecast_assets.cases import split as splits
from forecast_assets.errors import ForecastError
from forecast_assets.evaluation.result_filter import (
    ResultFilter,
    Sample,
    named_sample,
    settled_test_cases,
    unrecorded_viewers,
)
from forecast_assets.explorer.addresses import CASE, FILTERS, address
from forecast_assets.explorer.controls import Form, Input, Notice, Pager
from forecast_assets.explorer.reading import Recent, ResultsReader
from forecast_assets.forecasters.names import all_versions, shown_name, versions_named
from forecast_assets.home import Home
from forecast_assets.report.blocks import Link
from forecast_assets.report.costliest import withheld_cases
from forecast_assets.report.results import TYPES, Results
from forecast_assets.store.schema import Row
from forecast_assets.store.sql import literal

PAGE_SIZE = 50
_LONGEST_PARAMETER = 2000
_CONDITIONS = ("source", "domain", "since", "until")
# The parameters that choose a table and its order. On other cases, there may be no such table or column.
VIEW = ("group", "part", "sort", "order")
_VALUES = "SELECT DISTINCT source, domain, replace(question_type, 'date', 'numeric') AS type FROM built_cases"
_SIDES = {splits.DEV: "Development", splits.TEST: "Test"}


class BadAddress(ForecastError):
    """A parameter is missing or makes no sense."""


class NotStored(ForecastError):
    """The address names something that is not stored."""


class NeedsConsent(Exception):
    """The page would open the test for these versions, or with none would store the first cut."""

    def __init__(self, versions: Sequence[Row] = ()) -> None:
        self.versions = versions


class Visit:
    """What a page is made from. Nothing here writes: a page that needs a record raises `NeedsConsent`."""

    def __init__(self, home: Home, recent: Recent, page: str, query: Mapping[str, str]) -> None:
        self.home, self.page, self.reader = home, page, ResultsReader(home, recent)
        self.query = {name: value for name, value in query.items() if value.strip()}

    def text(self, name: str, required: bool = False) -> str:
        value = self.query.get(name, "")
        if required and not value:
            raise BadAddress(f"The address lacks `{name}`.")
        if "\0" in value or len(value) > _LONGEST_PARAMETER:
            raise BadAddress(f"`{name}` must be text of at most {_LONGEST_PARAMETER:,} characters, with no NUL.")
        return value

    def choice(self, name: str, options: Collection[str]) -> str:
        """One of the options, or blank."""
        if (value := self.text(name)) and value not in options:
            raise BadAddress(f"`{name}` cannot be {value!r}. It is one of: {', '.join(list(options)[:30])}.")
        return value

    def number(self, name: str) -> int | None:
        """A whole number from 1 up, if given."""
        if (value := self.text(name)) and not (value.isascii() and value.isdigit() and len(value) < 10 and int(value)):
            raise BadAddress(f"`{name}` is a whole number from 1 up, not {value!r}.")
        return int(value) if value else None

    def day(self, name: str) -> date | None:
        try:
            return date.fromisoformat(value) if (value := self.text(name)) else None
        except ValueError:
            raise BadAddress(f"`{name}` is a date such as 2026-01-31, not {value!r}.") from None

    def address(self, link: Link) -> str:
        kept = {} if link.page == CASE else {name: self.query.get(name) for name in FILTERS}
        return address(link.page, kept | dict(link.query))

    def here(self, text: str, **changed: str | int | None) -> Link:
        """A link to this page with some parameters changed. It starts at the first page of any list."""
        return Link(text, self.page, **(self.query | {"page": None} | changed))

    def paged(self, total: int, size: int = PAGE_SIZE) -> Pager:
        """The part of a list that the parameter `page` asks for."""
        number, last = self.number("page") or 1, max(1, -(-total // size))
        if number > last:
            raise NotStored(f"There is no page {number:,}. The last is {last:,}.")
        previous = self.here("Previous", page=number - 1) if number > 1 else None
        following = self.here("Next", page=number + 1) if number < last else None
        return Pager((number - 1) * size, size, total, previous, following)

    @property
    def question_type(self) -> str:
        """A key of `TYPES`, or blank. It is no part of `where`, since each type has results of its own."""
        return self.choice("type", TYPES)

    @property
    def split(self) -> str | None:
        if (side := self.choice("split", _SIDES)) and not splits.stored_cut(self.home.store):
            raise NeedsConsent
        return side or None

    @cached_property
    def where(self) -> str | None:
        """The cases to score. A slice leaves out the test, or dates alone would show its results with no record."""
        return (
            f"{self.conditions} AND split <> 'test'" if self.conditions and self.withheld.num_rows else self.conditions
        )

    @cached_property
    def conditions(self) -> str | None:
        """The filters as a condition on `cases`. Only stored values and parsed dates get into it."""
        terms = [
            f"{name} = {literal(self.choice(name, self._stored[name]))}"
            for name in ("source", "domain")
            if self.text(name)
        ]
        since, until = self.day("since"), self.day("until")
        if since and until and since > until:
            raise BadAddress(f"The first day, {since}, is after the last, {until}.")
        if since:
            terms.append(f"as_of >= '{since}'")
        if until and until < date.max:
            terms.append(f"as_of < '{until + timedelta(days=1)}'")
        return " AND ".join(terms) or None

    @cached_property
    def _stored(self) -> dict[str, list[str]]:
        rows = self.home.store.remembered(_VALUES)
        return {name: sorted(set(rows[name].to_pylist())) for name in rows.column_names}

    def filter_form(
        self, *first: Input, kept: Iterable[str] = (), button: str = "Filter", folded_under: str = ""
    ) -> Form:
        """The filters, after any inputs of the page's own. `kept` names the parameters that stay as they are.

        It is folded only while no filter is set.
        """

        def menu(name: str, options: Mapping[str, str]) -> Input:
            return Input(name, name.capitalize(), self.text(name), {"": "All", **options})

        def label(name: str, value: str) -> str:
            return TYPES[value].adjective.capitalize() if name == "type" and value in TYPES else value

        inputs = [
            # A menu with one item would filter nothing.
            *(
                menu(name, {value: label(name, value) for value in (*values, self.text(name)) if value})
                for name in ("type", "source", "domain")
                if (values := self._stored[name])[1:] or self.text(name)
            ),
            Input("since", "Asked from", self.text("since"), kind="date"),
            Input("until", "Asked until", self.text("until"), kind="date"),
            menu("split", _SIDES),
        ]
        unchanged = {name: self.query[name] for name in kept if self.text(name)}
        return Form(self.page, [*first, *inputs], button, unchanged, "" if self.filtered else folded_under)

    @cached_property
    def every_version(self) -> list[Row]:
        return all_versions(self.home.store)

    def versions(self, *names: str) -> list[Row]:
        """For each name, its row of `forecaster_versions`."""
        try:
            return versions_named(self.home.store, names)
        except ForecastError as error:
            raise NotStored(str(error)) from None

    def sample(self, *names: str) -> Sample:
        """The chosen cases, with the named versions alone or else with every forecaster."""
        if not names:
            return ResultFilter(self.where, self.split).applied(self.home, self.require_open_test)
        self.versions(*names)
        return named_sample(self.home, names, self.where, self.split, self.require_open_test)

    @property
    def filtered(self) -> bool:
        return bool(self.where or self.split)

    def results(self, version: Row | None = None) -> tuple[Results, list[Notice]]:
        """The stored results if they answer the question, or else computed ones, and what to tell the reader.

        Given a version, computed results are of it and the baselines alone.
        """
        if not self.filtered:
            stored, behind = self.reader.stored()
            if version:
                rows = (own.by_name.get(shown_name(version)) for own in stored.types)
                if not behind and any(row and row["version"] == version["version"] for row in rows):
                    return stored, []
            elif not behind:
                return stored, []
            elif not self.choice("fresh", ["1"]):
                why = f"{behind} A backtest stores new ones as it ends, and so does `forecast evaluate`."
                return stored, [Notice(why, self.here("Compute them now", fresh=1, group=None))]
        chosen = ResultFilter(self.where, self.split, (shown_name(version),) if version else ())
        results = self.reader.computed(chosen.applied(self.home, self.require_open_test))
        if version or self.filtered:
            return results, self.slice_notice()
        return results, [Notice("These results were computed just now, and are not stored.")]

    def slice_notice(self) -> list[Notice]:
        if not self.where:
            return []
        caution = "This is a slice of the cases. Among many slices, some will favour one forecaster by chance."
        return [Notice(caution, self.here("Show all cases", **dict.fromkeys((*_CONDITIONS, *VIEW))))]

    @cached_property
    def withheld(self) -> pa.Table:
        return withheld_cases(self.home, self.split)

    def withheld_notice(self, what: str = "this list") -> list[Notice]:
        if not self.withheld.num_rows:
            return []
        link = self.here("Look at the test", split=splits.TEST, **dict.fromkeys(VIEW))
        return [Notice(f"Test cases are left out of {'this page' if self.conditions else what}.", link)]

    def require_case(self, case_id: str, versions: Sequence[Row] = ()) -> None:
        """Before one case is shown."""
        if case_id in settled_test_cases(self.home.store)["case_id"].to_pylist():
            self.require_open_test(versions)

    def require_open_test(self, versions: Sequence[Row] = ()) -> None:
        """Go on only if the record has these versions, or else the reader's own, as having seen the test."""
        if new := unrecorded_viewers(self.home.store, versions):
            raise NeedsConsent(new)
