from itertools import product

import numpy as np
import pytest

from forecast_assets.cases.building import refresh_cases
from forecast_assets.store.tables.markets import EVENTS
from forecast_assets_tests.archives import day


def test_the_mixed_model_recovers_planted_effects(planted):
    world = planted(450)
    for model, kind, context in product("ab", ("event", "direct"), ("rag", "none")):
        effect = 0.03 * (model == "b") + 0.04 * (model == "b" and kind == "direct") + 0.1 * (world.domain == "Politics")
        effect += 0.02 if context == "none" else -0.004 * world.days_to_resolution
        options = {} if context == "none" else {"context": context}
        world.add(f"{model}/{kind}-{context}", kind, world.scoring(effect), **options)
    world.analyse()

    terms = world.rows("snapshot_model", by="term")
    expected = {"intercept": 0.25, "model[b]": 0.03, "market_level": 0, "model[b]:market_level": 0.04}
    expected |= {"no_context": 0.02, "domain[Politics]": 0.1, "domain[Finance]": 0, "has_context:days": -0.004}
    for term, value in expected.items():
        assert abs(terms[term]["estimate"] - value) < 3 * terms[term]["standard_error"] < 0.03, term
    assert terms["has_context:days"]["p_value"] < 1e-6
    assert terms["market_variance"]["estimate"] == pytest.approx(0.2**2 / 12, rel=0.2)
    assert terms["intercept"]["reference"] == "a, event-level, with context, Sports"

    a, b = world.rows("granularity_contrasts")
    assert b["estimate"] == pytest.approx(
        -(terms["market_level"]["estimate"] + terms["model[b]:market_level"]["estimate"])
    )
    assert b["estimate"] == pytest.approx(b["event_level"] - b["market_level"])
    assert b["paper_p_holm"] == pytest.approx(2 * b["paper_p_value"])
    assert b["verdict"] == "event-level is better"
    assert a["verdict"].startswith("undecided")
    # The domains and contexts are balanced, so the marginal mean is the plain one.
    plain = "SELECT avg(brier) FROM scores WHERE forecaster LIKE 'b/event%'"
    assert b["event_level"] == pytest.approx(world.home.store.value(plain), abs=1e-6)


def test_more_snapshots_are_compared_with_fewer_and_with_none(planted):
    world = planted()
    world.add("a/none", "event", world.scoring(0.05))
    world.add("a/one", "event", world.scoring(0.02), context="rag", snapshots=1)
    world.add("a/four", "event", world.scoring(), context="rag")
    world.add("a/priced", "event", world.scoring(), context="rag", show_price=True)
    world.analyse()
    rows = {(row["forecaster"], row["against"]): row for row in world.rows("context_ensemble")}
    assert rows.pop(("a/priced", None))["verdict"] == "undecided: it has not been run with fewer snapshots or with none"
    assert {pair: row["difference"] for pair, row in rows.items()} == pytest.approx(
        {("a/four", "a/one"): -0.02, ("a/four", "a/none"): -0.05, ("a/one", "a/none"): -0.03}, abs=0.005
    )
    assert rows["a/four", "a/one"]["verdict"] == "a/four is better"
    assert world.rows("snapshot_model")[0]["n"] == 2 * world.size


def test_a_gain_from_more_snapshots_is_placed_in_its_domain(planted):
    world = planted(300)
    world.add("a/none", "event", world.scoring())
    world.add("a/one", "event", world.scoring(), context="rag", snapshots=1)
    world.add("a/four", "event", world.scoring(-0.05 * (world.domain == "Politics")), context="rag")
    world.analyse()
    rows = world.rows("ensemble_domains", by="domain")
    assert {(row["against"], row["n"], row["market_brier"]) for row in world.rows("ensemble_domains")} == {
        ("a/one", 200, 0.25)
    }
    assert rows["Politics"]["difference"] == pytest.approx(-0.05, abs=0.005)
    assert [name for name, row in rows.items() if row["verdict"] == "a/four is better"] == ["Politics"]


def test_the_price_in_the_prompt_is_set_against_no_price_and_against_the_market(planted):
    world = planted()
    world.add("a/blind", "event", world.scoring(0.05))
    world.add("a/other", "direct", world.scoring())
    world.add("a/priced", "event", np.full(world.size, 0.5), show_price=True)
    world.analyse()
    rows = world.rows("price_in_prompt", by="against")
    assert rows.keys() == {"a/blind", "market"}
    assert rows["a/blind"]["verdict"] == "a/priced is better"
    assert rows["market"]["verdict"] == "undecided: identical scores on every shared case"


def test_a_few_days_establish_no_effect_and_no_trend(planted):
    world = planted(days=4)
    for kind, context in product(("event", "direct"), ("rag", "none")):
        effect = 0.04 * (kind == "direct") + 0.04 * (context == "none") + 0.02 * world.day
        world.add(f"a/{kind}-{context}", kind, world.scoring(effect), context=context)
    world.analyse()
    verdicts = [row["verdict"] for view in ("granularity_contrasts", "context_ensemble") for row in world.rows(view)]
    assert len(verdicts) == 3 and all("did better on these 4 dates; that may not carry over" in v for v in verdicts)
    term = world.rows("snapshot_model", by="term")["market_level"]
    assert term["weeks"] == pytest.approx(2, abs=0.01) and "these cases' dates" in term["caveat"]
    assert all(row["p_value"] is None and "too few weeks" in row["reason"] for row in world.rows("staleness_trend"))
    assert all(row["low"] is None for row in world.rows("staleness_points"))


def test_staleness_is_found_only_where_it_was_planted(planted):
    world = planted(450)
    world.add("a/stale", "direct", world.scoring(0.03 * world.day / 30))
    world.add("a/fresh", "direct", world.scoring(), context="rag")
    world.analyse()
    trends = world.rows("staleness_trend", by="forecaster")
    assert trends["a/stale"]["low"] < 0.03 < trends["a/stale"]["high"] < 0.05
    assert trends["a/stale"]["skill_slope"] == pytest.approx(-trends["a/stale"]["estimate"])
    assert trends["a/stale"]["p_holm"] < 0.001 < 0.05 < trends["a/fresh"]["p_holm"]
    points = [row for row in world.rows("staleness_points") if row["forecaster"] == "a/stale"]
    assert sum(point["n"] for point in points) == world.size
    assert points[-1]["fitted"] - points[0]["fitted"] == pytest.approx(trends["a/stale"]["estimate"] * 99 / 30)
    assert all(point["low"] < point["fitted"] < point["high"] for point in points)


def test_context_that_helps_only_the_older_model_is_told_from_context_that_helps_both(planted):
    world = planted(300)
    for model, age, without, informed in (("new", 10, 0.02, 0), ("stale", 400, 0.07, 0), ("weak", 200, 0.05, 0.03)):
        world.add(f"{model}/none", "event", world.scoring(without), starts_at=day(-age))
        world.add(f"{model}/rag", "event", world.scoring(informed), context="rag", starts_at=day(-age))
    world.add("half/rag", "event", world.scoring(), context="rag", starts_at=day(-1))
    world.analyse()

    rows = {(row["model"], row["term"]): row for row in world.rows("staleness_contrasts")}
    terms = ("without context", "with context", "model by context")
    planted_effects = dict(zip(product(("stale", "weak"), terms), (0.05, 0, -0.05, 0.03, 0.03, 0), strict=True))
    assert {key: row["estimate"] for key, row in rows.items()} == pytest.approx(planted_effects, abs=0.005)
    assert {row["against_model"] for row in rows.values()} == {"new"}
    assert rows["stale", "model by context"]["verdict"] == "stale's gain from context is better"
    assert rows["weak", "model by context"]["verdict"].startswith("undecided")
    assert rows["weak", "with context"]["verdict"] == "new is better"


def test_granularity_is_contrasted_without_the_hint_wherever_that_was_run(planted):
    world = planted(90)
    ladder = {"event_id": "test:e0", "source": "test", "kind": "ladder", "domain": "Sports", "origin": "user"}
    world.home.store.add(EVENTS, [ladder | {"known_at": day(0)}])
    refresh_cases(world.home)
    world.add("a/direct", "direct", world.scoring())
    world.add("a/hinted", "event", world.scoring(-0.05))
    world.analyse()
    (row,) = world.rows("granularity_contrasts")
    assert "only the event-level prompt said how the markets relate" in row["verdict"]

    world.add("a/plain", "event", world.scoring(), show_kind=False)
    world.analyse()
    (row,) = world.rows("granularity_contrasts")
    assert row["estimate"] == pytest.approx(0, abs=0.005) and "markets relate" not in row["verdict"]


def test_missing_levels_are_named(planted):
    world = planted(30)
    world.add("a/event", "event", world.scoring())
    world.add("a/direct", "direct", world.scoring())
    world.add("b/direct", "direct", world.scoring())
    world.analyse()
    terms = world.rows("snapshot_model", by="term")
    assert terms["no_context"]["reason"].startswith("one level")
    assert terms["model"]["reason"].startswith("one level")
    assert terms["market_level"]["engine"] == "closed-form"
    contrasts = world.rows("granularity_contrasts", by="model")
    assert contrasts["a"]["estimate"] is not None
    assert contrasts["b"]["reason"] == "left out of the fit: it was not run in every condition that a was"


@pytest.mark.parametrize(("events", "reason"), [(2, "too little data"), (20, "singular fit")])
def test_scores_that_support_no_model_give_reasons(planted, events, reason):
    world = planted(events)
    for kind in ("event", "direct"):
        world.add(f"a/{kind}", kind, np.full(world.size, 0.5))
    world.analyse()
    for view in ("granularity_contrasts", "staleness_trend"):
        assert all(row["estimate"] is None and reason in row["reason"] for row in world.rows(view))
        assert world.rows(view)


def test_two_names_for_one_setup_count_once(planted):
    world = planted(20)
    same = world.scoring()
    world.add("a/direct", "direct", same)
    world.add("a/alias", "direct", same, only=world.day < 50)
    world.analyse()
    assert list(world.rows("staleness_trend", by="forecaster")) == ["a/direct"]
