from datetime import timedelta

import dagster as dg
import pytest

from forecast_assets.api.runs import run_job
from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.llm.errors import ModelUnavailable
from forecast_assets.sandbox.model_api import ModelApi, Scripted, prompt_of
from forecast_assets.settings import Settings
from forecast_assets.strategies.direct import Direct
from forecast_assets_tests.archives import add_forecasts, add_questions, day, question

PRICED = {"usd_per_million_input": 0, "usd_per_million_output": 1000, "max_tokens": 10}


@pytest.fixture
def api():
    with ModelApi(lambda _: Scripted(text='{"rationale": "Why not.", "probability": 0.25}', output_tokens=10)) as api:
        yield api


@pytest.fixture
def configured(home_path, api):
    """A home whose models are served by `api`. With PRICED, each call costs a cent."""

    def configure(models=None, **tables):
        usual = {"model": "served", "base_url": api.base_url, "released": "2025-01-01", "retries": 0}
        models = {name: usual | own for name, own in (models or {"m": {}}).items()}
        return Home(home_path, Settings(models=models, **tables))

    return configure


def run(home, *names, **request):
    backtest = Backtest(home, BacktestRequest(names, **request))
    backtest.check()
    return [backtest.run(name) for name in names]


def column(home, sql):
    return home.store.query(sql)[0].to_pylist()


def settled(count, **about):
    return [question(f"q{number}", price=0.5, outcome=number % 2, **about) for number in range(count)]


def test_answers_are_scored_with_their_cost_and_asked_once(configured, api):
    home = configured({"m": PRICED})
    add_questions(home, [question("a", price=0.6, outcome=1), question("unsettled")])
    run(home, "m/direct")
    files = set(home.data.rglob("*.parquet"))
    run(home, "m/direct")

    assert len(api.requests) == 1 and set(home.data.rglob("*.parquet")) == files
    (score,) = home.store.rows("SELECT brier, log_score, market_brier, cost_usd FROM scores")
    assert score == pytest.approx({"brier": 0.5625, "log_score": 1.386294, "market_brier": 0.16, "cost_usd": 0.01})
    assert home.store.rows("SELECT model, strategy, reasoning FROM forecasts") == [
        {"model": "m", "strategy": "direct", "reasoning": "Why not."}
    ]
    assert column(home, "SELECT prompt FROM calls") == [prompt_of(api.requests[0])]
    assert column(home, "SELECT cost_usd FROM spend") == [pytest.approx(0.01)]


def test_yes_no_is_the_share_of_yes_among_both_answers(configured, api):
    api.answer = lambda _: Scripted(text="Yes", token_probabilities={"Yes": 0.5, " y": 0.1, "No": 0.2, "Maybe": 0.2})
    add_questions(home := configured(), settled(1))
    run(home, "m/yes-no")
    assert column(home, "SELECT probability FROM scores") == [pytest.approx(0.75)]


def test_only_transport_failures_are_retried_unasked(configured, api):
    good = api.answer
    replies = {"q0": Scripted(text="No idea."), "q1": Scripted(status=500)}
    api.answer = lambda body: next((r for name, r in replies.items() if name in prompt_of(body)), None) or good(body)
    add_questions(home := configured({"m": {"concurrency": 1}}), settled(4))
    run(home, "m/direct")
    failures = "SELECT error_kind FROM forecasts WHERE status = 'failed' AND probability IS NULL ORDER BY case_id"
    assert column(home, failures) == ["unreadable", "transport"]
    assert "No idea." in column(home, "SELECT reply FROM calls")

    api.answer, api.requests = good, []
    run(home, "m/direct")
    assert (len(api.requests), column(home, failures)) == (1, ["unreadable"])
    run(home, "m/direct", retry_failed=True)
    assert (len(api.requests), column(home, failures)) == (2, [])
    assert column(home, "SELECT count(*) FROM forecasts_history WHERE status = 'failed'") == [2]


def test_every_case_is_scored_failed_or_excluded(configured):
    home = configured({"m": {"released": "2025-03-02"}})
    add_questions(
        home,
        [
            question("pending"),
            question("void", outcome="void"),
            question("known", outcome=1, resolved_at=day(0)),
            question("old", outcome=1, price=0.5),
            question("asked", outcome=0, as_of=day(1)),
            question("filtered", outcome=0, as_of=day(1), price=0.5),
        ],
    )
    run(home, "market")
    run(home, "m/direct", where="market_id <> 'test:filtered'")
    rows = home.store.rows("SELECT split_part(case_id, '@', 1)[6:] AS name, forecaster, reason FROM exclusions")
    assert {tuple(row.values()) for row in rows} == {
        ("pending", None, "pending"),
        ("void", None, "void"),
        ("known", None, "resolved_before_as_of"),
        ("asked", "market", "no_price"),
        ("old", "m/direct", "before_release"),
        ("filtered", "m/direct", "not_run"),
    }
    assert column(home, "SELECT count(*) FROM scores GROUP BY forecaster ORDER BY forecaster") == [1, 2]


def test_a_stated_cutoff_moves_the_start_and_flags_cases_before_release(configured):
    home = configured({"m": {"cutoff": "2025-03-02", "released": "2025-03-03"}})
    add_questions(home, [question(f"d{n}", as_of=day(n), outcome=1) for n in range(3)])
    run(home, "m/direct")
    assert column(home, "SELECT before_release FROM scores ORDER BY as_of") == [True, False]
    run(home := configured({"m": {"released": "2025-03-03"}}), "m/direct")
    assert column(home, "SELECT market_id FROM scores") == ["test:d2"]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"released": None}, r"Add `released = YYYY-MM-DD` under \[models.m\]: that unlocks up to 3 cases"),
        ({"released": "2026-09-22", "model": "gpt-6-luna"}, r"`cutoff = 2026-05-18` under \[models.m\].* 3 cases"),
        ({"released": "2026-09-22"}, r"`cutoff = YYYY-MM-DD`.* unlocks 3 cases"),
        ({"model": "perplexity/sonar"}, "searches the web"),
    ],
)
def test_a_model_that_could_know_the_outcome_is_refused(configured, api, model, message):
    add_questions(home := configured({"m": model}), settled(3, as_of=day(500)))
    with pytest.raises(ForecastError, match=message):
        run(home, "m/direct")
    assert not api.requests


def test_a_limit_takes_whole_events_matured_and_priced_first_and_nests(configured):
    home = configured({"m": {"released": "2025-03-02"}})
    about = {"outcome": 1, "as_of": day(1)}
    add_questions(
        home,
        [question(f"best{n}{m}", event=f"best{n}", price=0.5, **about) for n in range(5) for m in "ab"]
        + [question("unpriced", **about), question("early", price=0.5, close_at=day(900), **about)]
        + [question("too-old", price=0.5, outcome=1)],
    )

    def taken(limit):
        return Backtest(home, BacktestRequest(("coin", "m/direct"), limit=limit)).cases["market_id"].to_pylist()

    assert len(taken(2)) == 4 and taken(2) == taken(4)[:4]
    assert taken(99)[10:] == ["test:unpriced", "test:early"]


@pytest.mark.parametrize("where", ["outcome = 1", "price >", "true); SELECT (1", "false"])
def test_a_filter_must_be_a_condition_that_some_case_meets(configured, where):
    add_questions(home := configured(), settled(1))
    with pytest.raises(ForecastError, match=r"--where|one query"):
        run(home, "coin", where=where)


def test_a_budget_is_split_so_that_forecasters_stop_at_the_same_cases(configured):
    home = configured({"cheap": PRICED, "dear": PRICED | {"usd_per_million_output": 3000}})
    add_questions(home, settled(30))
    cheap, dear = run(home, "cheap/direct", "dear/direct", budget_usd=0.42)
    assert (cheap.answered, dear.answered, cheap.left) == (10, 10, 20) and cheap.stopped
    assert column(home, "SELECT count(DISTINCT case_id) FROM scores") == [10]
    assert column(home, "SELECT sum(cost_usd) FROM spend") == [pytest.approx(0.4)]


def test_a_corrected_question_is_stale_until_answered_again(configured, api):
    add_questions(home := configured(), settled(2))
    run(home, "m/direct")
    add_questions(home, settled(1, question="Corrected?"))
    assert column(home, "SELECT reason FROM exclusions") == ["stale"]
    assert column(home, "SELECT market_id FROM scores") == ["test:q1"]
    run(home, "m/direct")
    assert (len(api.requests), column(home, "SELECT count(*) FROM scores")) == (3, [2])


def test_only_what_can_change_an_answer_makes_a_new_version(configured, api):
    add_questions(configured(), settled(1))
    for model, calls in (({}, 1), ({"concurrency": 3, "usd_per_million_input": 1, "usd_per_million_output": 1}, 1)):
        run(configured({"m": model}), "m/direct")
        assert len(api.requests) == calls
    run(home := configured({"m": {"model": "newer"}}), "m/direct")
    assert column(home, "SELECT model_id FROM forecasters ORDER BY current") == ["served", "newer"]
    run(home := configured(), "m/direct")
    assert len(api.requests) == 2
    assert column(home, "SELECT model_id FROM forecasters WHERE current") == ["served"]
    assert column(home, "SELECT count(*) FROM scores") == [1]


def test_an_upgrade_reruns_nothing_unasked(configured, monkeypatch):
    add_questions(home := configured(), settled(2))
    run(home, "m/direct")
    monkeypatch.setattr(Direct, "revision", Direct.revision + 1)
    assert "--upgrade" in run(home, "m/direct")[0].stopped
    assert column(home, "SELECT count(*) FROM forecasters") == [1]
    assert run(home, "m/direct", upgrade=True)[0].answered == 2


def test_a_mistyped_model_id_stops_the_run_and_leaves_the_results(configured, api):
    add_questions(configured(), settled(50))
    run(configured(), "m/direct")
    api.models = ["served"]
    with pytest.raises(ModelUnavailable):
        run(home := configured({"m": {"model": "typo"}}), "m/direct")
    assert column(home, "SELECT count(*) FROM scores") == [50]


def test_the_daily_loop_keeps_its_cap_and_survives_a_retired_model(configured, api):
    api.models = ["served"]
    models = {"gone": {"model": "retired"}, "undated": {"released": None}, "m": PRICED}
    add_questions(home := configured(models, backtest={"daily_budget_usd": 0.035}), settled(6))
    only_asking = {"without": dg.AssetSelection.all() - dg.AssetSelection.assets("due_forecasts")}
    first, second = (run_job(home, "backtest_due", **only_asking)["due_forecasts"] for _ in range(2))
    assert first["stopped"]["gone/direct"] and "released" in first["stopped"]["undated/direct"]
    runs = first["runs"]["coin"], first["runs"]["m/direct"], second["runs"]["m/direct"]
    assert [done["answered"] for done in runs] == [6, 3, 0]


def test_the_base_rate_walks_forward_per_source(configured):
    asked = day(10)
    add_questions(
        home := configured(),
        [
            *(question(f"counts{n}", outcome=outcome) for n, outcome in enumerate((1, 1, 0))),
            question("closes-later", outcome=1, close_at=asked),
            question("settles-then", outcome=1, resolved_at=asked),
            question("elsewhere", outcome=1, source="other"),
            question("target", outcome=0, as_of=asked),
            question("next", outcome=0, as_of=asked + timedelta(microseconds=1)),
        ],
    )
    run(home, "base-rate")
    rates = {row["market_id"]: row["probability"] for row in home.store.rows("FROM scores")}
    assert (rates["test:counts0"], rates["test:target"], rates["test:next"]) == pytest.approx((1 / 2, 3 / 5, 5 / 7))


def test_a_corrected_release_date_unscores_earlier_cases_even_if_the_run_is_refused(configured):
    add_questions(configured(), settled(2))
    run(configured(), "m/direct")
    with pytest.raises(ForecastError, match="after the newest settled case"):
        run(home := configured({"m": {"released": "2026-01-01"}}), "m/direct")
    assert column(home, "SELECT count(*) FROM scores") == [0]
    assert column(home, "SELECT reason FROM exclusions") == ["before_release"] * 2


def test_a_trial_has_the_market_answer_every_priced_case_of_the_others(configured):
    cases = add_questions(home := configured({"m": PRICED}), settled(6))
    add_forecasts(home, "entrant", dict.fromkeys(cases[:5], 0.3), kind="imported")
    Backtest(home, BacktestRequest(("market",), f"case_id = '{cases[0]}'")).run("market")
    assert set(column(home, "SELECT case_id FROM scores WHERE forecaster = 'market'")) == set(cases[:5])
