"""A backtest has its context judged, and context that nobody judged establishes no lead."""

from datetime import timedelta
from functools import partial

import pytest

from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.evaluation.evaluate import evaluate
from forecast_assets.evaluation.provenance import unjudged_context
from forecast_assets.forecasters.names import versions_named
from forecast_assets.home import Home
from forecast_assets.leaks.judging import Judge
from forecast_assets.leaks.run import Audited, audit
from forecast_assets.leaks.shown import judge_stored_answers
from forecast_assets.sandbox.forecasters import READER, answer
from forecast_assets.sandbox.judge import judged
from forecast_assets.sandbox.model_api import ModelApi
from forecast_assets.sandbox.pages import HINTS, pages_about
from forecast_assets.sandbox.world import START, World
from forecast_assets.store.tables.context import SNAPSHOTS
from forecast_assets_tests.archives import add_questions, question

WORLD = World(events_per_day=20, sources=("manifold",))
ORACLE = "synthetic-oracle"
READING = f"{READER}/direct[context=imported]"


@pytest.fixture
def api():
    with ModelApi(partial(answer, WORLD)) as server:
        yield server


def archive(path, api, days, usd=0):
    """Sandbox events, of which half are asked an hour after a result that only a judge could find in their snapshot.

    Returns the home and the cases that leak.
    """
    prices = f"usd_per_million_input = {usd}\nusd_per_million_output = 0"
    table = f'base_url = "{api.base_url}"\nreleased = 2025-01-01\n{prices}'
    (path / "forecast.toml").write_text("".join(f"[models.{name}]\n{table}\n" for name in (READER, ORACLE)))
    home, asked, snapshots = Home(path), [], []
    for event in WORLD.events(START + timedelta(days=days)):
        leaks = event.decided_at < event.close_at and event.number % 3 == 0
        if event.void or not (leaks or event.number % 15 == 1):
            continue
        (market,), as_of = event.markets, event.decided_at + timedelta(hours=1 if leaks else -40)
        about = {"market_id": market.market_id, "event_id": event.event_id, "question": market.question}
        known = {"price": market.price(event.decided_at - timedelta(hours=40)), "outcome": market.outcome}
        asked.append(question("", as_of=as_of, **known, **about))
        snapshots += [
            {"snapshot_id": page.path, "event_id": event.event_id, "text": " ".join(page.paragraphs), "position": place}
            | {"captured_at": as_of, "pipeline": "imported", "usable": True, "origin": "user"}
            for place, page in enumerate(pages_about(event, as_of))
        ]
    home.store.add(SNAPSHOTS, snapshots)
    add_questions(home, asked)
    hinted = "SELECT case_id FROM cases SEMI JOIN (FROM snapshots WHERE regexp_matches(text, ?)) USING (event_id)"
    return home, set(home.store.query(hinted, ["|".join(HINTS)])[0].to_pylist())


def backtest(home, *forecasters, **request):
    """The command's audit and answers, without its evaluation. It reads the settings afresh."""
    audit(home := Home(home.path))
    planned = Backtest(home, BacktestRequest(forecasters, **request))
    for name in forecasters:
        planned.run(name)


def against_market(home):
    (pair,) = home.store.rows("FROM comparisons WHERE list_sort([a, b]) = ['market', ?]", [READING])
    return pair


def excluded(home):
    return set(home.store.query("SELECT case_id FROM exclusions WHERE reason LIKE '%states_outcome'")[0].to_pylist())


def judge_calls(api):
    return [body for body in api.requests if judged(body)]


def test_a_reader_of_leaks_that_rules_cannot_see_is_no_winner_with_or_without_a_judge(home_path, api, forecast):
    home, leaking = archive(home_path, api, days=140)

    ran = forecast("backtest", "--model", READER, "--strategy", "direct[context=imported]")
    pair = against_market(home)
    assert not excluded(home) and f"`{READER}` failed the judges' check" in ran.err
    # The leak alone would have made it a clear winner.
    assert pair["brier_b"] < pair["brier_a"] and pair["p_value"] < 0.01
    assert pair["winner"] is None and not pair["established"]
    assert not home.store.value("SELECT count(*) FROM comparisons WHERE winner = ?", [READING])
    assert "no checked judge" in " ".join(ran.out.split())

    forecast("backtest", "--model", READER, "--model", ORACLE, "--strategy", "direct[context=imported]")
    assert excluded(home) == leaking
    assert against_market(home)["winner"] != READING
    # What it learns from honest reports does count now.
    assert home.store.value("SELECT count(*) FROM comparisons WHERE winner = ? AND 'coin' IN (a, b)", [READING])


def test_context_is_judged_once_for_all_before_anyone_is_paid_for_a_leaking_case(home_path, api, forecast):
    home, leaking = archive(home_path, api, days=10)
    strategies = [f"direct[context=imported,snapshots={most}]" for most in (1, 2)]
    forecast("backtest", "--model", ORACLE, "--limit", "8", *(f"--strategy={name}" for name in strategies))
    asked = set(home.store.query("SELECT case_id FROM forecasts WHERE model IS NOT NULL")[0].to_pylist())
    assert len(asked) == 8 and excluded(home) and excluded(home) <= leaking and not asked & leaking
    # The check, then one call for the two snapshots of each event.
    events = len(asked | excluded(home))
    assert len(judge_calls(api)) == 10 + events
    assert home.store.value("SELECT count(*) FROM snapshots WHERE judged") == 2 * events
    calls = len(api.requests)
    backtest(home, *(f"{ORACLE}/{name}" for name in strategies), limit=8)
    assert len(api.requests) == calls


def test_no_judge_is_asked_where_no_context_is_shown(home_path, api, forecast):
    home, _ = archive(home_path, api, days=0)
    assert "leak judge" not in forecast("backtest", "--model", ORACLE, "--dry-run").out
    backtest(home, f"{ORACLE}/direct")
    assert api.requests and not judge_calls(api)


def test_the_judge_is_in_the_dry_run_and_shares_the_cap(home_path, api, forecast):
    home, _ = archive(home_path, api, days=40, usd=10)
    command = ["backtest", "--model", ORACLE, "--strategy", "direct[context=imported]"]
    (line,) = (line for line in forecast(*command, "--dry-run").out.splitlines() if "[leak judge]" in line)
    expected = float(line.partition("$")[2].split()[0])
    assert not api.requests

    forecast(*command, "--budget", 0.5, fails=True)
    spent = {row["purpose"]: row["cost_usd"] for row in home.store.rows("FROM spend")}
    assert expected > 0.5 >= sum(spent.values()) and min(spent["audit"], spent["forecast"]) > 0.05

    backtest(home, f"{ORACLE}/direct[context=imported]")
    assert home.store.value("SELECT sum(cost_usd) FROM spend WHERE purpose = 'audit'") == pytest.approx(expected, 0.05)


def test_a_judge_named_later_reads_only_what_answers_were_shown(home_path, api, forecast):
    home, leaking = archive(home_path, api, days=10)
    backtest(home, f"{READER}/direct[context=imported,snapshots=1]")
    evaluate(home)
    forecast("audit", "--judge", ORACLE)
    assert excluded(home) == leaking
    assert home.store.value("SELECT list(DISTINCT position) FROM snapshots WHERE judged") == [0]
    scored = home.store.value("SELECT n FROM leaderboard WHERE model = ?", [READER])
    assert scored == home.store.value("SELECT count(*) FROM cases") - len(leaking)


def test_an_edit_does_not_clear_what_earlier_versions_and_their_ensembles_saw(home_path, api):
    home, leaking = archive(home_path, api, days=10)
    models = (settings := home_path / "forecast.toml").read_text()
    both = f'[strategies.both]\nkind = "ensemble"\nmembers = ["{READER}/mine", "market"]\n'
    for context in ("imported", "none"):
        settings.write_text(f'{models}{both}[strategies.mine]\nkind = "direct"\ncontext = "{context}"')
        backtest(home, f"{READER}/mine", "market", "both")
    cases = home.store.query("SELECT case_id FROM cases")[0]
    now, before = versions_named(home.store, ["both", "both@previous"])
    seen = unjudged_context(home, [now, before, before | {"members": None}], cases)
    assert len(seen[0]) == 0 < len(seen[1]) == len(seen[2])

    judge_stored_answers(Judge(Home(home_path), ORACLE, []), False, Audited())
    assert excluded(home) == leaking and not len(unjudged_context(home, [before], cases)[0])


def test_a_built_in_embedded_model_is_not_tried_as_a_judge(home_path, api, forecast):
    archive(home_path, api, days=10)
    out = forecast("backtest", "--model", "smollm2-135m", "--strategy", "direct[context=imported]", "--dry-run").out
    assert "[leak judge]" not in out and "No model here can judge leaks" in " ".join(out.split())
