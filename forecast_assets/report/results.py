"""The tables of one evaluation, as every builder of words, tables and plots reads them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from forecast_assets.cases import split as splits
from forecast_assets.report.verdicts import Lead
from forecast_assets.store.rows import Rows, conform
from forecast_assets.store.schema import Row
from forecast_assets.store.tables import all_tables
from forecast_assets.store.tables.results import MARKET
from forecast_assets.store.views.results import ACROSS_TYPES
from forecast_assets.utils.grouping import grouped

if TYPE_CHECKING:
    import pandas as pd

    from forecast_assets.evaluation.result_filter import Sample
    from forecast_assets.home import Home

MOST_ROWS = 20
MOST_GROUPS = 4
_LEADERS = 3
_USERS_ROLES = ("own", "imported")


@dataclass(frozen=True)
class TypeWords:
    """What a type of question is called, as in "multiple-choice cases", and its loss."""

    adjective: str
    loss: str

    @property
    def name(self) -> str:
        return f"{self.adjective.capitalize()} questions"


TYPES = {
    "binary": TypeWords("yes/no", "Brier"),
    "choice": TypeWords("multiple-choice", "Brier"),
    "numeric": TypeWords("numeric and date", "CRPS"),
}


def type_words(row: Row) -> TypeWords:
    """For a row of standings or comparisons. One that names no type is about yes/no questions."""
    return TYPES[row.get("question_type", "binary")]


def questions_of(row: Row) -> str:
    """What a row of standings or comparisons is about."""
    words, priced = type_words(row), row["case_kind"] == "priced"
    if words is TYPES["binary"]:
        return "market questions" if priced else "unpriced questions"
    return f"{words.adjective} questions" if priced else f"{words.adjective} questions with no crowd forecast"


def is_users(row: Row) -> bool:
    """Whether the user ran or imported this forecaster, as opposed to a baseline or a benchmark's entrant."""
    return row["role"] in _USERS_ROLES


def featured(rows: Sequence[Row], most: int = MOST_ROWS, including: Collection[str] = ()) -> list[Row]:
    """The baselines, the leaders and the user's own forecasters, out of rows that are in rank order."""
    if len(rows) <= most:
        return list(rows)
    others = [row for row in rows if row["role"] != "baseline"]
    by_priority = [
        *(row for row in rows if row["role"] == "baseline"),
        *others[:_LEADERS],
        *(row for row in others if row["forecaster"] in including),
        *(row for role in _USERS_ROLES for row in others if row["role"] == role),
        *others[: most // 2],
    ]
    chosen = list(dict.fromkeys(row["forecaster"] for row in by_priority))[:most]
    return [row for row in rows if row["forecaster"] in chosen]


@dataclass(frozen=True, eq=False)
class RankGroup:
    """Forecasters that shared cases link, on priced or on unpriced cases. `rows` are those of `all_standings`."""

    number: int
    rows: list[Row]

    @property
    def priced(self) -> bool:
        return self.rows[0]["case_kind"] == "priced"

    @property
    def questions(self) -> str:
        return questions_of(self.rows[0])

    @property
    def members(self) -> list[Row]:
        """All but the baselines, which are in every group."""
        return [row for row in self.rows if row["role"] != "baseline"]


class Results:
    """The results on one type of question: the stored ones, or else `tables` as an evaluation returns them.

    `types` has the same for each type. Only the rows asked for are read.
    `sample` is set if they are about chosen cases or forecasters. Whoever reads past the tables must then keep to it.
    `focus` names the forecasters to lead with, such as those just run. By default they are those chosen by name.
    """

    def __init__(
        self,
        home: "Home",
        tables: Mapping[str, Rows] | None = None,
        sample: "Sample | None" = None,
        question_type: str = "binary",
        focus: Collection[str] = (),
    ) -> None:
        self.home, self.sample, self.question_type = home, sample, question_type
        self.focus = frozenset(focus or (sample.versions if sample and sample.asked.forecasters else ()))
        self.tables = {
            name: rows if isinstance(rows, pa.Table) else conform(all_tables()[name], rows, home.now())
            for name, rows in (tables or {}).items()
        }
        self.settings = home.settings.evaluation
        self.confidence = f"{100 * (1 - self.settings.alpha):g}%"
        self.words = TYPES[question_type]
        self._leads: dict[tuple[int, str], dict[str, Lead]] = {}
        self._featured_rows: dict[str, list[Row]] = {}

    @cached_property
    def types(self) -> list["Results"]:
        """The results on each type of question that somebody has answered or failed on. If there is none, these."""
        found = self._select("all_leaderboards", "DISTINCT question_type", "WHERE n + failed + early > 0")
        return [
            self if name == self.question_type else Results(self.home, self.tables, self.sample, name, self.focus)
            for name in TYPES
            if {"question_type": name} in found
        ] or [self]

    def rows(self, view: str, order: str | None = None, where: str = "true", *values: Any) -> list[Row]:
        """A view's rows. Of a view that covers every type of question, only this type's.

        `view`, `order` and `where` are the program's own text. `values` fill the parameters in `where`.
        """
        of_type = f"question_type = '{self.question_type}' AND " if view in ACROSS_TYPES else ""
        return self._select(view, "*", f"WHERE {of_type}{where}" + (f" ORDER BY {order}" if order else ""), values)

    def frame(self, view: str) -> "pd.DataFrame":
        """A whole view, whatever the type of question."""
        source, inputs = self._source(view)
        return self.home.store.frame(f"FROM {source}", **inputs).drop(columns=["known_at"] if inputs else [])

    def _select(self, view: str, columns: str, rest: str, values: Sequence[Any] = ()) -> list[Row]:
        source, inputs = self._source(view)
        return self.home.store.rows(f"SELECT {columns} FROM {source} {rest}", list(values), **inputs)

    def _source(self, view: str) -> tuple[str, dict[str, Any]]:
        """A FROM item, and the given tables that stand in for stored ones in it."""
        if self.tables and (across := ACROSS_TYPES.get(view)):
            return f"({across.sql})", {table.name: self.tables[table.name] for table in across.like}
        return view, {view: self.tables[view]} if view in self.tables else {}

    def featured_rows(self, view: str, order: str) -> list[Row]:
        """A view's rows for the featured forecasters, in the leaderboard's order and then by `order`."""
        if view not in self._featured_rows:
            names = [row["forecaster"] for row in self.featured()]
            rows = self.rows(view, order, "list_contains(?::VARCHAR[], forecaster)", names)
            self._featured_rows[view] = sorted(rows, key=lambda row: names.index(row["forecaster"]))
        return self._featured_rows[view]

    def query(self, sql: str, view: str, names: Collection[str], **parameters: Any) -> pa.Table:
        """Runs SQL in which `{records}` stands for the rows of `view` that are behind these forecasters' results.

        Of a view of attempts, those are only the cases that count.
        Their column `name` is the forecaster as the results call it, which may be name@version.
        """
        versions = self.sample.versions if self.sample else self.by_name
        who = {"name": list(names)} | {
            key: [versions[name][key] for name in names] for key in ("forecaster", "version")
        }
        named = pa.table(who, pa.schema(dict.fromkeys(who, pa.string())))
        source, inputs = self.sampled(f"{view} JOIN named USING (forecaster, version)")
        if view.endswith("attempts") and not self.include_early:
            source = f"(FROM {source} WHERE matured)"
        return self.home.store.query(sql.format(records=source), parameters or None, named=named, **inputs)

    def sampled(self, source: str) -> tuple[str, dict[str, Any]]:
        """A FROM item and its inputs: the rows of `source` whose case_id is among these results' cases."""
        if self.sample and self.sample.cases is not None:
            return f"(FROM {source} SEMI JOIN sampled USING (case_id))", {"sampled": self.sample.cases}
        return f"(FROM {source})", {}

    @cached_property
    def board(self) -> list[Row]:
        """Ranked forecasters first, in the order of `groups`."""
        place = {group.number: number for number, group in enumerate(self.groups)}
        rows = self.rows("all_leaderboards", "rank, skill DESC, loss, forecaster")
        return sorted(rows, key=lambda row: (not row["rank"], place.get(row["rank_group"], len(place))))

    @cached_property
    def by_name(self) -> dict[str, Row]:
        return {row["forecaster"]: row for row in self.board}

    @property
    def scored(self) -> list[Row]:
        return [row for row in self.board if row["n"]]

    def featured(self) -> list[Row]:
        """The rows of the leaderboard that are worth a place in a short table."""
        return featured(self.board, including=self.focus)

    @cached_property
    def groups(self) -> list[RankGroup]:
        """In reading order: by how much each has to say, except that the first of either kind comes before the rest."""
        rows = self.rows("all_standings", "rank_group, rank, edge DESC, forecaster")
        groups = sorted((RankGroup(*found) for found in grouped(rows, "rank_group").items()), key=self._precedence)
        first = {group.priced: group for group in reversed(groups)}.values()
        # Where both have ranks, the market is the harder test.
        first_ones = sorted(first, key=lambda group: (*self._precedence(group)[:-1], not group.priced))
        rest = (group for group in groups if group not in first_ones)
        return sorted([*first_ones, *rest], key=lambda group: self._precedence(group)[0])

    def _precedence(self, group: RankGroup) -> tuple[int, ...]:
        """Lowest for those in focus, then for ranked forecasters, then for the most events that two of them share."""
        focused = any(row["forecaster"] in self.focus for row in group.members)
        events = sorted((row["events"] for row in group.members or group.rows), reverse=True)[:2][-1]
        return not focused, not any(row["rank"] for row in group.members), not group.members, -events

    @property
    def precedence(self) -> tuple[int, ...]:
        """The same among types of question."""
        return self._precedence(self.groups[0]) if self.groups else (True, True, True, 0)

    @cached_property
    def first_groups(self) -> list[RankGroup]:
        """The first with prices, and the first without."""
        first = {group.priced: group.number for group in reversed(self.groups)}
        return [group for group in self.groups if group.number in first.values()]

    @cached_property
    def main_groups(self) -> list[RankGroup]:
        """The first groups, and a few more if they hold forecasters of the user's."""
        wanted = (group for group in self.groups if group in self.first_groups or any(map(is_users, group.rows)))
        return list(wanted)[:MOST_GROUPS]

    def title(self, group: RankGroup) -> str:
        kind = group.questions.capitalize()
        if self.question_type == "binary" and not group.priced:
            kind += ", such as data series"
        return kind if group in self.first_groups else f"{kind}, on other cases (group {group.number})"

    def leads(self, group: RankGroup, name: str) -> dict[str, Lead]:
        """One forecaster against each other one in the group that it was tested against."""
        if (group.number, name) not in self._leads:
            pairs = self.rows("all_comparisons", None, "rank_group = ? AND ? IN (a, b)", group.number, name)
            self._leads[group.number, name] = {lead.other: lead for lead in (Lead(name, pair) for pair in pairs)}
        return self._leads[group.number, name]

    def against_market(self, group: RankGroup) -> dict[str, Lead]:
        leads = self.leads(group, MARKET) if group.priced else {}
        return {name: Lead(name, lead.pair) for name, lead in leads.items()}

    def tests(self, groups: Sequence[RankGroup]) -> set[str]:
        """`fixed`, `sequential` or both: the tests behind the verdicts in these groups."""
        tested = "list_contains(?::BIGINT[], rank_group) AND p_value IS NOT NULL"
        one_each = f"{tested} QUALIFY row_number() OVER (PARTITION BY test) = 1"
        return {row["test"] for row in self.rows("all_comparisons", None, one_each, [g.number for g in groups])}

    def indexes(self, group: RankGroup) -> dict[str, Row]:
        """The rows of `adjusted_scores` that rest on an unpriced group's cases, by forecaster."""
        # The Index is scaled by what a coin scores on yes/no questions.
        if group.priced or self.question_type != "binary":
            return {}
        rows = self.rows("adjusted_scores", None, "index_group LIKE 'unpriced%'")
        member = (group.members or group.rows)[0]["forecaster"]
        own = {row["index_group"] for row in rows if row["forecaster"] == member}
        return {row["forecaster"]: row for row in rows if row["index_group"] in own}

    @cached_property
    def live(self) -> list[Row]:
        """The rows of `live_skill`, for every type of question."""
        return self.rows("live_skill", "question_type, reference, forecaster")

    @property
    def exploratory(self) -> bool:
        return bool(self.sample and self.sample.exploratory)

    @property
    def include_early(self) -> bool:
        """As it was when the stored results were computed. A sample's are computed afresh."""
        if self.sample or not self.board:
            return self.home.settings.backtest.include_early
        return self.board[0]["include_early"]

    @property
    def cases(self) -> str:
        return "all settled cases, early ones included" if self.include_early else "matured cases"

    @property
    def label(self) -> str:
        """What goes before the first words of a result on chosen cases."""
        if not self.sample:
            return ""
        if self.sample.asked.split:
            return "EXPLORATORY (dev cases): " if self.exploratory else "TEST: "
        return "FILTERED: " if self.sample.asked.where else ""

    @property
    def notes(self) -> list[str]:
        """Which cases were chosen, and what the reader may conclude from them."""
        if not (sample := self.sample):
            return []
        notes = []
        if sample.cut and sample.exploratory:
            notes.append(
                f"Development events ended before {splits.in_words(sample.cut)}. A version that was tuned on them "
                "looks better than it is, so confirm your choice once with --split test."
            )
        elif sample.cut:
            seen = splits.seen_in_words([f"{name}@{version}" for name, version in sorted(sample.seen)])
            notes.append(
                f"Test events were first asked from {splits.in_words(sample.cut)} on. {seen} "
                "To test a later edit, `forecast split --renew` moves the cut past these events."
            )
        if sample.asked.where:
            notes.append(f"Only cases where {' '.join(sample.asked.where.split())}.")
        return notes

    def with_banner(self, text: str) -> str:
        """The first words of something that is shown, after the home's banner if it has one."""
        return f"{self.home.banner} {text}".strip()
