import json
import random
from collections import Counter

import pytest

from benchmarks.archive import Size, build
from forecast_assets.api.runs import Runs
from forecast_assets.cli.output import WIDTH, print_leaderboard
from forecast_assets.errors import ForecastError
from forecast_assets.evaluation.evaluate import evaluate
from forecast_assets.evaluation.paired import holm
from forecast_assets.home import SANDBOX_FILE, Home
from forecast_assets.report.power import planned_effect
from forecast_assets.report.use_cases import compare
from forecast_assets.settings import Settings
from forecast_assets.store.tables.forecasts import FORECASTS
from forecast_assets.store.tables.results import RESULT_ASSETS
from forecast_assets_tests.archives import add_forecasts, add_questions, day, question


def board(home):
    return {row["forecaster"]: row for row in home.store.rows("FROM leaderboard")}


def answer(name, case, **row):
    return {"case_id": case, "market_id": case.rpartition("@")[0], "forecaster": name, "version": "v1"} | row


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """100 matured cases in 50 events, of which 80 have a price; then 6 early, 2 pending and 1 void."""
    home, dice = Home(tmp_path_factory.mktemp("mixed")), random.Random(0)
    truth = [dice.randint(0, 1) for _ in range(100)]
    questions = [
        question(
            f"q{i}",
            event=f"e{i // 2}",
            as_of=day(i // 20 * 10),
            outcome=y,
            price=abs(y - dice.uniform(0.1, 0.6)) if i < 80 else None,
            domain="Sports" if i < 30 else "Politics",
        )
        for i, y in enumerate(truth)
    ]
    questions += [question(f"early{i}", price=0.2, outcome=1, close_at=day(900)) for i in range(6)]
    questions += [question("open1"), question("open2"), question("void", outcome="void")]
    ids = add_questions(home, questions)

    def off_by(most):
        return {case: abs(y - dice.uniform(0, most)) for case, y in zip(ids, truth + [1] * 9, strict=True)}

    prices = {case: q["price"] for case, q in zip(ids, questions, strict=True) if q["price"]}
    add_forecasts(home, "market", prices, kind="market")
    add_forecasts(home, "coin", dict.fromkeys(ids, 0.5), kind="coin")
    add_forecasts(home, "good", off_by(0.95), version="old111")
    add_forecasts(home, "good", dict.fromkeys(ids[:9]))
    add_forecasts(home, "good", off_by(0.3) | dict.fromkeys(ids[:5]))
    add_forecasts(home, "flaky", off_by(0.1) | dict.fromkeys(ids[:6]))
    add_forecasts(home, "late", off_by(0.8), starts_at=day(10), released=day(20))
    add_forecasts(home, "me@home", dict.fromkeys(ids[80:90], 0.4), kind="imported", verified=False)
    add_forecasts(home, "blind", off_by(0.01), time_blind=True)
    add_forecasts(home, "idle", {})
    with home.store.transaction("forecasts", "mistake") as transaction:
        transaction.add(FORECASTS, [answer("coin", ids[0], status="ok", probability=0.9)])
    home.store.withdraw(transaction.id)
    home.store.add(
        FORECASTS,
        [
            answer("late", ids[50], status="ok", probability=0.1, input_hash="changed"),
            answer("market", ids[99], status="skipped", error_kind="no_price"),
        ],
    )
    evaluate(home)
    return home


def test_worked_example(home):
    rows = zip("aabccc", [0.6, 0.4, 0.7, 0.2, 0.5, 0.6], [1, 0, 0, 0, 1, 1], strict=True)
    ids = add_questions(home, [question(f"q{i}", event=e, price=m, outcome=y) for i, (e, m, y) in enumerate(rows)])
    add_forecasts(home, "model", dict(zip(ids, [0.8, 0.3, 0.6, 0.1, 0.3, 0.9], strict=True)))
    evaluate(home)
    expected = {"brier": 0.16667, "event_brier": 0.19833, "log_score": 0.48513, "skill": 0.04333, "ece": 0.23333}
    expected |= {"murphy_reliability": 0.08333, "murphy_resolution": 0.16667, "rank": None, "n": 6, "events": 3}
    assert board(home)["model"]["unranked"] == "only 3 of the 30 priced events that a rank needs"
    row = board(home)["model"]
    assert {name: row[name] for name in expected} == pytest.approx(expected, abs=5e-6)


def test_the_leaderboard_agrees_with_the_scores_view(mixed):
    expected = mixed.store.rows("""
        SELECT forecaster, count(*) AS n, count(DISTINCT event_id) AS events, avg(brier) AS brier,
            avg(log_score) AS log_score, count(market_brier) AS priced_n, avg(market_brier - brier) AS skill,
            count(*) FILTER (before_release) AS before_release
        FROM scores WHERE matured AND NOT time_blind GROUP BY ALL
    """)
    rows = board(mixed)
    assert set(rows) == {row["forecaster"] for row in expected} | {"idle"}
    for row in expected:
        assert {name: rows[row["forecaster"]][name] for name in row} == pytest.approx(row)


def test_who_is_ranked_and_why_not(mixed):
    rows = board(mixed)
    ranks = [(name, row["rank"]) for name, row in rows.items() if row["rank"]]
    assert ranks == [("good", 1), ("market", 2), ("late", 3), ("coin", 4)]
    assert rows["late"]["priced_events"] == 30
    assert {name: row["unranked"] for name, row in rows.items() if not row["rank"]} == {
        "flaky": "failed on 6 of 100 cases, over 5%",
        "me@home": "only 5 of the 30 unpriced events that a rank needs",
        "idle": "no scored case",
    }
    assert (rows["good"]["failed"], rows["good"]["early"], rows["market"]["skill"]) == (5, 6, 0)


def test_the_funnel_agrees_with_the_exclusions_view_and_adds_up(mixed):
    steps = mixed.store.rows("FROM funnel")
    excluded = mixed.store.rows("SELECT forecaster, reason FROM exclusions WHERE forecaster IS DISTINCT FROM 'blind'")
    left_out = {
        (s["forecaster"], s["reason"]): s["cases"] for s in steps if s["reason"] not in ("failed", "early", "scored")
    }
    assert left_out == Counter(tuple(row.values()) for row in excluded)
    assert {reason for _, reason in left_out} >= {"pending", "void", "stale", "before_cutoff", "no_price", "not_run"}
    for name, row in board(mixed).items():
        own = [step for step in steps if step["forecaster"] in (None, name)]
        assert sum(step["cases"] for step in own) == own[0]["reached"] == 109
        assert own[-1]["cases"] == own[-1]["reached"] == row["n"]


def test_slices_and_bins_divide_the_scored_cases(mixed):
    slices = {(r["dimension"], r["slice"]): r for r in mixed.store.rows("FROM slices WHERE forecaster = 'late'")}
    assert {key: row["n"] for key, row in slices.items()} == {
        ("domain", "Politics"): 69,
        ("domain", "Sports"): 10,
        ("source", "test"): 79,
        ("horizon", "up to 7 days"): 79,
        ("month", "2025-03"): 59,
        ("month", "2025-04"): 20,
        ("odds", "without quoted odds"): 79,
        ("price", "sound price"): 59,
        ("price", "no price"): 20,
        ("release", "before release"): 20,
        ("release", "after release"): 59,
        ("maturity", "matured"): 79,
    }
    sports = "SELECT avg(market_brier - brier) FROM scores WHERE forecaster = 'late' AND domain = 'Sports'"
    assert slices["domain", "Sports"]["skill"] == pytest.approx(mixed.store.value(sports))
    assert mixed.store.value("SELECT sum(n) FROM reliability WHERE forecaster = 'late'") == 79


def test_comparisons_are_paired_with_priced_and_unpriced_cases_apart(mixed):
    rows = mixed.store.rows("FROM comparisons_by_kind ORDER BY a, b, case_kind")
    expected = mixed.store.rows("""
        WITH everyone AS (FROM scores WHERE matured AND NOT time_blind),
        s AS (FROM everyone SEMI JOIN (FROM everyone WHERE kind NOT IN ('market', 'coin')) USING (case_id))
        SELECT a.forecaster AS a, b.forecaster AS b, if(a.price IS NULL, 'unpriced', 'priced') AS case_kind,
            count(*) AS n, avg(a.brier - b.brier) AS difference
        FROM s a JOIN s b ON a.case_id = b.case_id AND a.forecaster < b.forecaster GROUP BY ALL ORDER BY ALL
    """)
    assert [{name: row[name] for name in expected[0]} for row in rows] == [pytest.approx(row) for row in expected]
    family = [row for row in rows if row["case_kind"] == "priced" and {row["a"], row["b"]} < {"flaky", "good", "late"}]
    assert [row["p_holm"] for row in family] == holm(
        [row["anytime_p" if row["test"] == "sequential" else "p_value"] for row in family]
    )
    assert [row["family_size"] for row in family] == [3] * 3
    pairs = {(row["a"], row["b"]): row for row in mixed.store.rows("FROM comparisons")}
    unpriced = [names for names, row in pairs.items() if row["case_kind"] == "unpriced"]
    assert unpriced == [(name, "me@home") for name in ("coin", "flaky", "good", "late")]
    assert pairs["good", "market"]["verdict"] == "good is better (provisional)"
    assert pairs["good", "market"]["price_age_days"] == 0
    assert pairs["flaky", "late"]["caveat"].split("; ") == [
        "flaky failed on 6 of 100 cases, over 5%",
        "late was released after 20 of these cases",
    ]
    assert not pairs["coin", "me@home"]["provisional"]


def test_compare_takes_old_versions_and_time_blind_forecasters(mixed):
    stored = mixed.store.rows("FROM comparisons WHERE a = 'good' AND b = 'market'")[0]
    pair = compare(mixed, "market", "good")
    assert (pair["difference"], pair["p_value"]) == pytest.approx((-stored["difference"], stored["p_value"]))
    assert compare(mixed, "good@old111", "good")["winner"] == "good"
    assert (pair["test"], pair["verdict"]) == ("fixed", "good is better (provisional)")
    versions = compare(mixed, "good@old", "good@v1")
    assert (versions["case_kind"], versions["n"], versions["other_kind"]["n"]) == ("priced", 75, 20)
    assert compare(mixed, "me@home", "coin")["n"] == 10
    assert "ignores time" in compare(mixed, "blind", "coin")["caveat"]


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        ("god", "coin", "Did you mean `good`"),
        ("good@v9", "coin", r"no version `v9`.*old111, v1 \(current\)"),
        ("good", "good@v1", "the same forecaster"),
        ("me@home", "market", "share no scored case"),
    ],
)
def test_compare_refuses(mixed, a, b, message):
    with pytest.raises(ForecastError, match=message):
        compare(mixed, a, b)


def test_evaluating_again_gives_the_same_digits_and_writes_nothing(mixed):
    written = len(mixed.store.written)
    assert evaluate(mixed) == evaluate(mixed)
    assert len(mixed.store.written) == written


def test_early_cases_count_only_when_asked(home):
    early = [question(f"q{i}", price=0.2, outcome=1, close_at=day(900)) for i in range(3)]
    add_forecasts(home, "a", dict.fromkeys(add_questions(home, early), 0.9))
    row = evaluate(home)["leaderboard"][0]
    assert (row["n"], row["early"], row["brier"], row["unranked"]) == (0, 3, None, "no matured case yet")
    row = evaluate(Home(home.path, Settings(backtest={"include_early": True})))["leaderboard"][0]
    assert (row["n"], row["early"], row["brier"]) == (3, 3, pytest.approx(0.01))


def test_cost_counts_unscored_forecasts_and_is_null_if_any_answer_is_unpriced(home):
    ids = add_questions(home, [question("a", outcome=1), question("b", outcome=0), question("pending")])
    for name, costs in {"paid": [0.1, 0.2, 0.4], "partly": [0.1, 0.2, None]}.items():
        add_forecasts(home, name, {})
        states = [{"status": "failed"}, *[{"status": "ok", "probability": 0.5}] * 2]
        rows = zip(ids, costs, states, strict=True)
        home.store.add(FORECASTS, [answer(name, case, cost_usd=cost, **state) for case, cost, state in rows])
    evaluate(home)
    assert {name: row["cost_usd"] for name, row in board(home).items()} == {"paid": pytest.approx(0.7), "partly": None}


def test_the_printed_leaderboard_carries_its_warnings(mixed, capsys):
    print_leaderboard(mixed, every=True)
    printed = capsys.readouterr().out
    assert max(map(len, printed.splitlines())) <= WIDTH
    text = " ".join(printed.split())
    for phrase in (
        "weighed equally",
        "0.0 days old",
        "Not ranked (failed on 6 of 100 cases, over 5%): flaky",
        "Not scored until the scheduled close: 6 cases that settled early",
        "release of late, and so perhaps known: 20 cases",
        "checked for leaks: me@home",
        "The Index allows for difficulty",
        "On market questions, ",
    ):
        assert phrase in text
    assert "blind" not in text
    assert "SYNTHETIC" not in text


def test_commands(home, forecast):
    assert "no scored forecasts yet" in forecast("evaluate").out
    assert "no forecasters" in forecast("compare", "a", "b", fails=True).err
    (home.path / SANDBOX_FILE).write_text('{"offset_seconds": 0}')
    ids = add_questions(home, [question(f"q{i}", outcome=i % 2, as_of=day(i)) for i in range(40)])
    add_forecasts(home, "[red]a|b", {case: abs(i % 2 - 0.1 - i / 200) for i, case in enumerate(ids)})
    add_forecasts(home, "other", dict.fromkeys(ids, 0.6))
    banner = "SYNTHETIC: these markets, outcomes and forecasters are invented."
    assert forecast("compare", "other", "[red]a|b").out.startswith(f"{banner} [red]a|b beats other.\n")
    with Runs(home) as runs:
        metadata = runs.job("evaluate")
    assert {table.name for table in RESULT_ASSETS} <= set(metadata)
    assert r"\[red\]a\|b" in metadata["leaderboard"]["preview"]
    assert forecast("evaluate").out.startswith("SYNTHETIC")
    rows = json.loads(forecast("sql", "SELECT rank, index_rank FROM leaderboard", "--format", "json").out)
    assert rows == [{"rank": 1, "index_rank": 1}, {"rank": 2, "index_rank": 2}]


def test_the_planned_effect_follows_an_assumption_until_a_pair_is_stored(tmp_path):
    home = build(tmp_path, Size(forecasts=3200, forecasters=2, prices=2000))
    ids = home.store.query("SELECT case_id FROM cases ORDER BY event_id")["case_id"].to_pylist()
    # 100 events of 16 cases, in 16 effective weeks: 3.0 * 0.15 * sqrt((1 + 15 * 0.5) / 1600) is 0.033, and the test
    # also allows for luck that lasts.
    assert "1,600 matured cases in 100 events" in planned_effect(home, ids)
    assert "about 0.039 (80% power, assuming" in planned_effect(home, ids)
    detectable = evaluate(home)["comparisons"][0]["detectable"]
    sentence = planned_effect(home, ids)
    assert "model-00/direct and model-01/direct" in sentence
    # This pair's weeks happen to differ less than chance would have it, which a plan cannot count on.
    assert detectable < float(sentence.split("about ")[1].split()[0]) < 1.2 * detectable
    assert "needs 30 events" in planned_effect(home, ids[:48])
    assert "one event" in planned_effect(home, ids[:16])
    assert "no matured case" in planned_effect(home, [])
