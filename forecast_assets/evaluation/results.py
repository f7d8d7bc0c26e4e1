"""The tables of one evaluation as a value, for the terminal, the report and Dagster's UI to show."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from forecast_assets.evaluation.lead import Lead
from forecast_assets.store.schema import Row

if TYPE_CHECKING:
    import pandas as pd

    from forecast_assets.evaluation.result_filter import Sample
    from forecast_assets.home import Home
    from forecast_assets.store.rows import Rows


MARKET = "market"
QUESTIONS = {"priced": "market questions", "unpriced": "unpriced questions"}
TYPED_QUESTIONS = {"choice": "multiple-choice questions", "numeric": "numeric and date questions"}
MOST_ROWS = 20
MOST_GROUPS = 4
_LEADERS = 3
_USERS_ROLES = ("own", "imported")


def questions_of(row: Row) -> str:
    """What a row of standings or comparisons is about, in words."""
    if kind := row.get("question_type"):
        return TYPED_QUESTIONS[kind] + " with no crowd forecast" * (row["case_kind"] != "priced")
    return QUESTIONS[row["case_kind"]]


def loss_of(row: Row) -> str:
    return "CRPS" if row.get("question_type") == "numeric" else "Brier"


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


@dataclass(frozen=True)
class RankGroup:
    """Forecasters that shared cases link, on priced or on unpriced cases. `rows` are those of `standings`."""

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
    """The stored results, or else `tables` as an evaluation returns them. Only the rows asked for are read.

    `sample` is set if they are about chosen cases or forecasters. Whoever reads past the tables must then keep to it.
    """

    loss = "Brier"
    board_view = "leaderboard"

    def __init__(
        self, home: "Home", tables: "Mapping[str, Rows] | None" = None, sample: "Sample | None" = None
    ) -> None:
        self.home, self.tables, self.sample = home, tables or {}, sample
        self.settings = home.settings.evaluation
        self.confidence = f"{100 * (1 - self.settings.alpha):g}%"
        self._leads: dict[tuple[int, str], dict[str, Lead]] = {}
        self._featured_rows: dict[str, list[Row]] = {}

    def rows(self, view: str, order: str | None = None, where: str = "true", *values: Any) -> list[Row]:
        """`view`, `order` and `where` are the program's own text. `values` fill the parameters in `where`."""
        source, given = self.source(view)
        query = f"SELECT * FROM {source} WHERE {where}" + (f" ORDER BY {order}" if order else "")
        return self.home.store.rows(query, list(values), **given)

    def source(self, view: str) -> tuple[str, dict[str, Any]]:
        """A FROM item for a table of results, and its inputs."""
        return ("given", {"given": self._given[view]}) if view in self.tables else (view, {})

    def frame(self, view: str) -> "pd.DataFrame":
        if view in self.tables:
            return self.home.store.frame("SELECT * EXCLUDE (known_at) FROM given", given=self._given[view])
        return self.home.store.frame(f"FROM {view}")

    def featured_rows(self, view: str, order: str) -> list[Row]:
        """A view's rows for the featured forecasters, in the leaderboard's order and then by `order`."""
        if view not in self._featured_rows:
            names = [row["forecaster"] for row in self.featured()]
            rows = self.rows(view, order, "list_contains(?::VARCHAR[], forecaster)", names)
            self._featured_rows[view] = sorted(rows, key=lambda row: names.index(row["forecaster"]))
        return self._featured_rows[view]

    def records(self, view: str, names: Collection[str]) -> tuple[str, dict[str, Any]]:
        """A FROM item and its inputs: the rows of `attempts` or `forecast_versions` behind these forecasters' results.

        Its column `name` is the forecaster as the results call it, which may be name@version.
        """
        import pyarrow as pa

        versions = self.sample.versions if self.sample else self.by_name
        who = {"name": list(names)} | {
            key: [versions[name][key] for name in names] for key in ("forecaster", "version")
        }
        inputs = {"named": pa.table(who, pa.schema(dict.fromkeys(who, pa.string())))}
        if self.sample and self.sample.cases is not None:
            inputs["sampled"] = self.sample.cases
        within = " SEMI JOIN sampled USING (case_id)" * ("sampled" in inputs)
        return f"(FROM {view} JOIN named USING (forecaster, version){within})", inputs

    @cached_property
    def _given(self) -> dict[str, Any]:
        from forecast_assets.store.rows import conform
        from forecast_assets.store.tables import all_tables

        return {name: conform(all_tables()[name], rows, self.home.now()) for name, rows in self.tables.items()}

    @cached_property
    def board(self) -> list[Row]:
        return self.rows("leaderboard", "rank IS NULL, rank_group, rank, skill DESC, brier, forecaster")

    @cached_property
    def by_name(self) -> dict[str, Row]:
        return {row["forecaster"]: row for row in self.board}

    @property
    def scored(self) -> list[Row]:
        return [row for row in self.board if row["n"]]

    @property
    def exploratory(self) -> bool:
        return bool(self.sample and self.sample.exploratory)

    @property
    def include_early(self) -> bool:
        return self.board[0]["include_early"] if self.board else self.home.settings.backtest.include_early

    @property
    def cases(self) -> str:
        return "all settled cases, early ones included" if self.include_early else "matured cases"

    @cached_property
    def groups(self) -> list[RankGroup]:
        """The user's own come first."""
        rows: dict[int, list[Row]] = {}
        for row in self.rows("standings", "rank_group, rank, edge DESC, forecaster"):
            rows.setdefault(row["rank_group"], []).append(row)
        return [RankGroup(number, members) for number, members in rows.items()]

    @cached_property
    def first_groups(self) -> list[RankGroup]:
        """The first with prices, and the first without."""
        first = {group.priced: group.number for group in reversed(self.groups)}
        return [group for group in self.groups if group.number in first.values()]

    @cached_property
    def main_groups(self) -> list[RankGroup]:
        """The first groups, and a few more if they hold forecasters of the user's."""
        more = [group for group in self.groups if group not in self.first_groups and any(map(is_users, group.rows))]
        return sorted([*self.first_groups, *more][:MOST_GROUPS], key=lambda group: group.number)

    def title(self, group: RankGroup) -> str:
        kind = "Market questions" if group.priced else "Unpriced questions, such as data series"
        return kind if group in self.first_groups else f"{kind}: rank group {group.number}, on other cases"

    def with_unscored(self, group: RankGroup, rows: list[Row]) -> list[Row]:
        """The rows of a group's table. The first group's also has the user's forecasters that got no answer at all."""
        failed = [row for row in self.board if is_users(row) and not row["n"] and (row["failed"] or row["unfinished"])]
        blank = dict.fromkeys(("edge", "distinct_dates"))
        return rows + [row | blank for row in failed[:MOST_ROWS] if group is self.groups[0]]

    def marks(self, standing: Row) -> str:
        """`*` if it could be best, and `!` if it is unfinished."""
        unfinished = self.by_name[standing["forecaster"]]["unfinished"]
        return ("*" if standing["could_be_best"] else "") + ("!" if unfinished else "")

    def featured(self, most: int = MOST_ROWS) -> list[Row]:
        """The rows of the leaderboard that are worth a place in a short table."""
        return featured(self.board, most)

    def leads(self, group: RankGroup, name: str) -> dict[str, Lead]:
        """One forecaster against each other one in the group that it was tested against."""
        if (group.number, name) not in self._leads:
            pairs = self.rows("comparisons_by_kind", None, "rank_group = ? AND ? IN (a, b)", group.number, name)
            self._leads[group.number, name] = {lead.other: lead for lead in (Lead(name, pair) for pair in pairs)}
        return self._leads[group.number, name]

    def against_market(self, group: RankGroup) -> dict[str, Lead]:
        return {name: Lead(name, lead.pair) for name, lead in self.leads(group, MARKET).items()}

    def tests(self, groups: Sequence[RankGroup]) -> set[str]:
        """`fixed`, `sequential` or both: the tests behind the verdicts in these groups."""
        tested = "list_contains(?::BIGINT[], rank_group) AND p_value IS NOT NULL"
        one_each = f"{tested} QUALIFY row_number() OVER (PARTITION BY test) = 1"
        return {row["test"] for row in self.rows("comparisons_by_kind", None, one_each, [g.number for g in groups])}

    def indexes(self, group: RankGroup) -> dict[str, Row]:
        """The rows of `adjusted_scores` that rest on an unpriced group's cases, by forecaster."""
        rows = self.rows("adjusted_scores", None, "index_group LIKE 'unpriced%'")
        member = (group.members or group.rows)[0]["forecaster"]
        own = {row["index_group"] for row in rows if row["forecaster"] == member}
        return {row["forecaster"]: row for row in rows if row["index_group"] in own}

    @cached_property
    def live(self) -> list[Row]:
        """The rows of `live_skill`."""
        return self.rows("live_skill", "question_type, reference, forecaster")

    @cached_property
    def unjudged_share(self) -> float | None:
        from forecast_assets.leaks.coverage import unjudged_share

        run_here = [row["forecaster"] for row in self.scored if row["role"] == "own"]
        return unjudged_share(self.home, run_here, self.sample and self.sample.cases) if run_here else None
