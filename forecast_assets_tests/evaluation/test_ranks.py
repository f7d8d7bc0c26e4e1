"""Rank groups, their order, who could be best, and which pairs are corrected together."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forecast_assets.evaluation import comparisons
from forecast_assets.evaluation.paired import DEFAULTS
from forecast_assets.evaluation.panel import Panel
from forecast_assets.evaluation.standings import ranks, ruled_out
from forecast_assets.report.verdicts import Lead
from forecast_assets_tests.archives import day
from forecast_assets_tests.evaluation.panels import cases_of, entrant_of, tables_of

SIZE = 400
PLACE = np.arange(SIZE)
ROLES = {"own": {}, "imported": {"kind": "imported", "verified": False}, "entrant": {"kind": "imported"}}


class World:
    """Cases over ten weeks, and forecasters whose errors have a chosen size."""

    def __init__(self, seed=0, priced=True, market_error=0.35, weeks=10):
        self.random = np.random.default_rng(seed)
        self.outcome = self.random.integers(0, 2, SIZE)
        price = self.guesses(market_error, priced)
        self.cases = cases_of(self.outcome, day=7 * (PLACE % weeks), price=price, price_age_days=1.0)
        self.baselines = [entrant_of(self.cases, "coin", np.full(SIZE, 0.5)), entrant_of(self.cases, "market", price)]

    def guesses(self, error, answered):
        wrong = (error * self.random.uniform(0.5, 1.5, SIZE)).clip(0, 1)
        return np.where(answered, np.abs(self.outcome - wrong), np.nan)

    def forecaster(self, name, error, answered=True, role="own", **about):
        return entrant_of(self.cases, name, self.guesses(error, answered), **ROLES[role], **about)

    def tables(self, *entrants):
        return tables_of(Panel(self.cases, sorted([*self.baselines, *entrants], key=lambda entrant: entrant.name)))


def by_name(rows):
    return {row["forecaster"]: row for row in rows}


def by_pair(rows):
    return {(row["a"], row["b"]): row for row in rows}


def test_strangers_have_their_own_ranks_and_the_users_group_comes_first():
    world = World(market_error=np.where(PLACE < 100, 0.05, 0.45))
    experts = [world.forecaster(f"expert{n}", 0.2 + n / 20, PLACE >= 100, "entrant") for n in range(2)]
    tables = world.tables(world.forecaster("perfect", 0, PLACE < 100), *experts)
    assert [(row["rank_group"], row["rank"], row["forecaster"], row["n"]) for row in tables["standings"]] == [
        *((1, 1, "perfect", 100), (1, 2, "market", 100), (1, 3, "coin", 100)),
        *((2, 1, "expert0", 300), (2, 2, "expert1", 300), (2, 3, "market", 300), (2, 4, "coin", 300)),
    ]
    assert [row["forecaster"] for row in tables["leaderboard"]] == ["perfect", "market", "coin", "expert0", "expert1"]


def test_baselines_are_ranked_alone_until_somebody_else_can_be():
    world = World()
    board = by_name(world.tables(world.forecaster("tried", 0.1, PLACE < 5))["leaderboard"])
    assert [(board[name]["rank_group"], board[name]["rank"]) for name in ("tried", "market")] == [(1, None), (2, 1)]


def test_priced_and_unpriced_cases_have_their_own_ranks_and_verdicts():
    world = World(priced=PLACE < 150)
    a, b = (
        world.forecaster(name, np.where(PLACE < 150, *errors))
        for name, errors in [("a", (0.1, 0.6)), ("b", (0.3, 0.1))]
    )
    tables = world.tables(a, b)
    firsts = [(row["case_kind"], row["forecaster"]) for row in tables["standings"] if row["rank"] == 1]
    winners = [(row["case_kind"], row["winner"]) for row in tables["comparisons_by_kind"] if row["b"] == "b"]
    assert firsts == winners == [("priced", "a"), ("unpriced", "b")]
    assert (tables["leaderboard"][0]["forecaster"], by_pair(tables["comparisons"])["a", "b"]["winner"]) == ("a", "a")


def test_whoever_wins_on_shared_cases_ranks_higher_despite_less_skill():
    world = World(market_error=np.where(PLACE < 200, 0.3, 0.6))
    tables = world.tables(world.forecaster("winner", 0.05, PLACE < 200), world.forecaster("loser", 0.25))
    board = by_name(tables["leaderboard"])
    assert board["winner"]["skill"] < board["loser"]["skill"]
    assert [(board[name]["rank"], board[name]["could_be_best"]) for name in ("winner", "loser")] == [
        (1, True),
        (2, False),
    ]


def test_a_cycle_loses_only_its_last_win_and_equal_edges_share_a_place():
    edge = {"a": 4.0, "b": 3.0, "c": 2.0, "d": 1.0, "e": 1.0}
    assert ranks(edge, [("c", "b"), ("b", "a"), ("a", "c")]) == {"c": 1, "b": 2, "a": 3, "d": 4, "e": 4}
    assert ranks(edge, [("e", "d")]) == {"a": 1, "b": 2, "c": 3, "e": 4, "d": 5}


def meetings(p_values, dates=10):
    fixed = {"test": "fixed", "events": 100, "dates": dates, "difference": -0.01}
    return [fixed | {"a": names[0], "b": names[1], "p_value": p} for names, p in p_values.items()]


def test_worked_example_of_who_could_be_best():
    pairs = meetings({"AB": 0.04, "AC": 0.01, "BD": 0.02, "AD": 0.3, "BC": 0.3, "CD": 0.3})
    assert ruled_out(pairs, set(), {}, DEFAULTS) == {"A": None, "B": None, "C": "A", "D": "B"}
    assert ruled_out(pairs, set(), {"D": 3}, DEFAULTS)["D"] is None


def test_whoever_is_called_worse_is_out_but_the_market_is_not_by_one_of_many():
    rivals = meetings({("A", "B"): 0.02, ("C", "B"): 0.5, ("D", "B"): 0.5})
    (against_market,) = meetings({("market", "B"): 0.04})
    assert ruled_out([*rivals, against_market | {"winner": "market"}], set(), {}, DEFAULTS)["B"] == "market"
    # With the market's own test beside it, 0.02 is no longer enough for another rival.
    assert ruled_out([*rivals, against_market | {"p_value": 0.5}], set(), {}, DEFAULTS)["B"] is None
    lucky = meetings({("A", "market"): 0.04, ("C", "market"): 0.5, ("D", "market"): 0.5})
    lucky[0]["winner"] = "A"
    assert ruled_out(lucky, set(), {}, DEFAULTS, {"market"})["market"] is None


@pytest.mark.parametrize("weeks", [2, 3, 10])
def test_no_row_could_be_best_and_is_worse_and_no_interval_leaves_its_range(weeks):
    for seed in range(8):
        world = World(seed, weeks=weeks)
        tables = world.tables(*(world.forecaster(f"f{n}", 0.35 + n / 150) for n in range(8)))
        best = {row["forecaster"] for row in tables["standings"] if row["could_be_best"]}
        for pair in tables["comparisons"]:
            leads = [Lead(name, pair) for name in (pair["a"], pair["b"]) if name in best - {"market"}]
            assert not any("worse" in lead.short_verdict for lead in leads)
    cases = cases_of([1, 0, 0], [0, 0, 1], price=[0.9, 0.2, 0.9], price_age_days=0.0)
    (row,) = tables_of(Panel(cases, [entrant_of(cases, "a", [0.1, 0.9, 0.1])]))["leaderboard"]
    assert [row[name] for name in ("skill_low", "skill_high", "adjusted_low", "adjusted_high")] == [-1, 1, 0, 1]


def test_a_pair_that_the_screen_passed_over_gets_no_fixed_look_later(monkeypatch):
    monkeypatch.setattr(comparisons, "ALL_PAIRS_UP_TO", 4)
    monkeypatch.setattr(comparisons, "LEADERS", 3)
    world = World()
    panel = Panel(world.cases, [*world.baselines, *(world.forecaster(f"x{n}", 0.3, role="entrant") for n in range(9))])
    earlier = [row | {"looks": 5} for row in tables_of(panel)["comparisons_by_kind"] if row["a"] == "coin"]
    assert {row["test"] for row in tables_of(panel, earlier)["comparisons_by_kind"]} == {"sequential"}


def test_two_dates_rule_out_only_those_who_have_no_more():
    assert ruled_out(meetings({"AB": 0.001, "AC": 0.001}, dates=2), {"A", "B"}, {}, DEFAULTS) == {"A": None, "B": "A"}


def test_two_dates_order_forecasters_and_establish_nothing():
    world = World(weeks=2)
    tables = world.tables(world.forecaster("a", 0.1), world.forecaster("b", 0.3))
    pair = by_pair(tables["comparisons"])["a", "b"]
    assert [pair[name] for name in ("dates", "established", "winner", "did_better")] == [2, False, None, "a"]
    assert tables["leaderboard"][0]["market_verdict"].startswith("a did better on these 2 dates")


def test_imports_on_the_same_cases_change_no_verdict_of_the_users_own():
    world = World()
    own = [world.forecaster("a", 0.3), world.forecaster("b", 0.33)]
    crowd = [world.forecaster(f"x{n}", 0.3, role="entrant" if n else "imported") for n in range(8)]
    before, after = (by_pair(world.tables(*own, *more)["comparisons"]) for more in ([], crowd))
    assert {names: after[names] for names in before} == before
    sizes = [after[names]["family_size"] for names in (("a", "b"), ("a", "x0"), ("a", "x1"), ("market", "x1"))]
    assert sizes == [1, 2, 42, 1]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 1000),
    priced=st.sampled_from([True, False, PLACE % 3 > 0]),
    weeks=st.sampled_from([2, 4, 20]),
    rivals=st.lists(
        st.tuples(st.integers(0, 200), st.integers(20, 300), st.floats(0.15, 0.45), st.sampled_from(list(ROLES))),
        min_size=1,
        max_size=5,
    ),
    stranger=st.tuples(st.sampled_from(["!first", "last"]), st.floats(0, 0.6), st.sampled_from(list(ROLES))),
)
def test_a_stranger_changes_no_rank_or_verdict_and_nobody_ranks_below_one_it_beats(
    seed, priced, weeks, rivals, stranger
):
    world = World(seed, priced, weeks=weeks)
    known = [
        world.forecaster(f"f{n}", error, (start <= PLACE) & (min(start + length, 300) > PLACE), role)
        for n, (start, length, error, role) in enumerate(rivals)
    ]
    name, error, role = stranger
    newcomer = world.forecaster(name, error, PLACE >= 300, role, recorded_at=day(1))
    before, after = world.tables(*known), world.tables(*known, newcomer)

    def of_the_known(tables):
        """Their groups' rows in full, baselines included. Only the groups' numbers may change."""
        numbers = {row["rank_group"] for row in tables["standings"] if row["forecaster"].startswith("f")}
        rows = [
            row for view in ("standings", "comparisons_by_kind") for row in tables[view] if row["rank_group"] in numbers
        ]
        rows += [row for row in tables["leaderboard"] if row["forecaster"].startswith("f")]
        rows += [row for row in tables["comparisons"] if "f" in (row["a"][0], row["b"][0])]
        return [row | {"rank_group": None, "index_group": None} for row in rows]

    assert of_the_known(after) == of_the_known(before)
    rank = {(row["rank_group"], row["forecaster"]): row["rank"] for row in after["standings"]}
    for pair in after["comparisons_by_kind"]:
        a, b = (rank[pair["rank_group"], pair[side]] for side in "ab")
        if pair["did_better"] and a and b:
            assert (a < b) == (pair["did_better"] == pair["a"])


@pytest.mark.parametrize("weeks", [2, 10])
def test_a_large_group_tests_few_pairs_and_reaches_the_same_standings(monkeypatch, weeks):
    world = World(weeks=weeks)
    crowd = [world.forecaster(f"x{n:02}", 0.2 + n / 200, world.random.random(SIZE) < 0.7, "entrant") for n in range(30)]
    own = [world.forecaster("a", 0.4), world.forecaster("b", 0.5)]
    whole = world.tables(*own, *crowd)
    monkeypatch.setattr(comparisons, "ALL_PAIRS_UP_TO", 10)
    monkeypatch.setattr(comparisons, "LEADERS", 3)
    pruned = world.tables(*own, *crowd)
    assert [(row["forecaster"], row["could_be_best"]) for row in pruned["standings"]] == [
        (row["forecaster"], row["could_be_best"]) for row in whole["standings"]
    ]
    every, kept = by_pair(whole["comparisons"]), by_pair(pruned["comparisons"])
    assert len(kept) < len(every) / 3
    assert all(kept[names] == row for names, row in every.items() if row["family_size"] == 1)
    for names, row in kept.items():
        assert (row["p_value"], row["family_size"]) == (every[names]["p_value"], every[names]["family_size"])
        assert row["p_holm"] >= every[names]["p_holm"]
