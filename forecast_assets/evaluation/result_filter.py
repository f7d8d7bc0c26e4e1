"""Which cases and forecasters a result is about. Everything that computes or shows results takes one of these."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import pyarrow as pa

from forecast_assets.cases import split as splits
from forecast_assets.cases.choosing import matching_cases
from forecast_assets.errors import ForecastError
from forecast_assets.evaluation.panel import shown_forecasters
from forecast_assets.forecasters.names import shown_name, versions_named
from forecast_assets.home import Home
from forecast_assets.store.schema import Row
from forecast_assets.store.store import Store
from forecast_assets.strategies.baselines import BASELINES

# The command that opens the test, or a function that is given the versions and sees to the record itself.
Opener = str | Callable[[Sequence[Row]], None]
# Who has seen the test when no forecaster has been run here. The reader may yet write one.
READER = {"forecaster": "reader", "version": "none", "kind": "reader"}

_SETTLED_TEST = "case_splits WHERE split = 'test' AND settled"
_RECORDED = f"""
    SELECT forecaster, version FROM test_openings
    WHERE cut = ? AND seen_until >= (SELECT max(first_asked) FROM {_SETTLED_TEST})
"""


class NoMatchingCases(ForecastError):
    """The filter is valid, and chooses nothing."""


@dataclass(frozen=True)
class ResultFilter:
    """What the user asked for. An empty one is false, and stands for the stored results.

    `where` is a SQL condition on `cases`, `split` is dev or test, and a forecaster may be name@version.
    """

    where: str | None = None
    split: str | None = None
    forecasters: tuple[str, ...] = ()

    @classmethod
    def of(cls, where: str | None, split: str | None, forecasters: str | Sequence[str] | None = ()) -> "ResultFilter":
        """From options as a command, the Launchpad or a notebook gives them, where blank means unset."""
        splits.require_valid_split(split := (split or "").strip().lower() or None)
        names = (forecasters,) if isinstance(forecasters, str) else tuple(forecasters or ())
        return cls((where or "").strip() or None, split, names)

    def __bool__(self) -> bool:
        return bool(self.where or self.split or self.forecasters)

    def applied(self, home: Home, opened_by: Opener, baselines: bool = True) -> "Sample":
        """Find the cases and versions. With `split`, this stores a first cut, and records an opening of the test."""
        store = home.store
        shown = list(shown_forecasters(home).values())
        named = versions_named(store, self.forecasters) if self.forecasters else []
        cut = splits.ensure_stored_cut(store) if self.split else None
        cases = matching_cases(store, self.where, self.split)
        if cases is not None and not cases.num_rows:
            raise NoMatchingCases(self._why_empty(home))
        if self.split == splits.TEST:
            # Imported forecasters count as having seen the test only when they are named.
            seeing = named or _run_here_on(home, cases)
            if callable(opened_by):
                opened_by(seeing)
            else:
                splits.open_test(store, seeing, opened_by)
        if named:
            shown = [*named, *(row for row in shown if baselines and row["kind"] in BASELINES)]
        versions = {shown_name({"current": True} | row): row for row in shown}
        seen = splits.seen_by(store, cut) if cut and self.split == splits.TEST else []
        return Sample(self, cases, versions, cut, frozenset((row["forecaster"], row["version"]) for row in seen))

    def _why_empty(self, home: Home) -> str:
        if not self.split:
            return "No case matches --where."
        sides = splits.sides_in_words(splits.split_status(home.store))
        matches = " matches --where" if self.where else ""
        return f"No {self.split} case{matches}. {sides} `forecast split --cut` moves it."


@dataclass(frozen=True)
class Sample:
    """A filter, applied. `cases` has their case_id, or is None for all. `versions` are by the name to show."""

    asked: ResultFilter
    cases: pa.Table | None
    versions: dict[str, Row]
    cut: datetime | None
    # For the test: each forecaster and version that has seen it.
    seen: frozenset[tuple[str, str]]

    @property
    def exploratory(self) -> bool:
        return self.asked.split == splits.DEV

    @property
    def others_seen(self) -> int:
        """How many versions besides its own have seen the test."""
        return len(self.seen - {(row["forecaster"], row["version"]) for row in self.versions.values()})

    def labelled(self, pair: Row) -> Row:
        """A row of `comparisons`. Development cases establish nothing, since versions are tuned on them."""
        if not (self.exploratory and pair["did_better"]):
            return pair
        verdict = f"{pair['did_better']} did better on the development cases (exploratory)"
        return pair | {"verdict": verdict, "winner": None, "established": False, "established_at": None}

    def within(self, cases: pa.Table) -> "Sample":
        """Only those of its cases that are given, such as the ones that a run's --limit took."""
        return replace(self, cases=cases.select(["case_id"]))


def named_sample(home: Home, names: Sequence[str], where: str | None, split: str | None, opened_by: Opener) -> Sample:
    """The chosen cases, and one or two versions under their names as given, without the baselines."""
    sample = ResultFilter.of(where, split, names).applied(home, opened_by, baselines=False)
    if len(sample.versions) < len(names):
        a, b = names
        raise ForecastError(f"`{a}` and `{b}` are the same forecaster. Name two, or two versions as name@version.")
    return replace(sample, versions=dict(zip(names, sample.versions.values(), strict=True)))


def settled_test_cases(store: Store) -> pa.Table:
    """The case_id of each case of a settled test event. There is no test until a cut is stored."""
    if not splits.stored_cut(store):
        return pa.table({"case_id": pa.array([], pa.string())})
    return store.remembered(f"SELECT case_id FROM {_SETTLED_TEST}")


def unrecorded_viewers(store: Store, versions: Sequence[Row] = ()) -> list[Row]:
    """Those of the versions that `open_test` has yet to record, before someone reads test cases beside them.

    With none but baselines, the reader could tune any of their own forecasters on what they see, so it is all of those.
    """
    if not settled_test_cases(store).num_rows:
        return []
    own = store.remembered("FROM shown_forecasters WHERE kind <> 'imported' AND NOT time_blind").to_pylist()
    named, own = ([row for row in rows if row["kind"] not in BASELINES] for rows in (versions, own))
    recorded = store.remembered(_RECORDED, [splits.stored_cut(store)]).to_pylist()
    known = {(row["forecaster"], row["version"]) for row in recorded}
    return [row for row in named or own or [READER] if (row["forecaster"], row["version"]) not in known]


def _run_here_on(home: Home, cases: pa.Table | None) -> list[Row]:
    sql = """
        FROM shown_forecasters SEMI JOIN (
            FROM forecasts_history SEMI JOIN chosen USING (case_id) WHERE status = 'ok'
        ) USING (forecaster, version) WHERE kind <> 'imported' AND NOT time_blind
    """
    return home.store.rows(sql, chosen=cases)
