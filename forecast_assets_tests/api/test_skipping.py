"""A command is one run. It leaves out the steps whose inputs have not changed, and never one whose inputs have."""

from datetime import timedelta

import dagster as dg
import pytest

from forecast_assets.api.runs import run_job
from forecast_assets.defs import skipping
from forecast_assets.defs.instance import open_instance
from forecast_assets.home import Home
from forecast_assets.home.spending import daily_cap
from forecast_assets.sandbox.forecasters import answer
from forecast_assets.sandbox.judge import judged
from forecast_assets.sandbox.model_api import ModelApi, Scripted
from forecast_assets.store.tables.cases import CASES
from forecast_assets.store.tables.markets import RESOLUTION_CHECKS
from forecast_assets.utils.clock import utc_now
from forecast_assets_tests.archives import add_questions, day, question
from forecast_assets_tests.defs.daemon import launch
from forecast_assets_tests.exchanges import column
from forecast_assets_tests.leaks.test_judged_backtests import ORACLE, WORLD, archive

EVERY_STEP = {"cases", "audits", "due_forecasts", "leaderboard", "analyses", "live_skill"}
SCORED = "SELECT n FROM leaderboard WHERE forecaster = 'm/direct'"


@pytest.fixture
def home(home_path, copy_of):
    return Home(copy_of(home_path))


@pytest.fixture
def worked(forecast, home):
    """Runs a command, which must be one run, and returns those of EVERY_STEP that did their work."""

    def run(*arguments):
        with open_instance(home) as instance:
            before = set(instance.get_run_ids())
            forecast(*arguments)
            (new,) = set(instance.get_run_ids()) - before
            events = instance.all_logs(new, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION)
        made = (event.asset_materialization for event in events)
        return EVERY_STEP & {each.asset_key.path[0] for each in made if skipping.UNCHANGED not in each.metadata}

    return run


def test_a_backtest_with_nothing_to_do_runs_no_step_and_prints_the_same(worked, forecast, home, monkeypatch):
    records = set((home.data / "records").rglob("*.*"))
    assert worked("backtest") == worked("evaluate") == set()
    skipped = forecast("backtest")
    assert "m/direct: 0 answered, 0 failed, 0 skipped; 0 model calls" in skipped.err

    monkeypatch.setattr(skipping, "_CODE", "another release")
    assert worked("backtest") == EVERY_STEP
    assert forecast("backtest") == skipped and set((home.data / "records").rglob("*.*")) == records


def test_an_import_is_one_run_and_a_repeated_one_computes_no_result(worked, home, tmp_path):
    (file := tmp_path / "two.csv").write_text("id,question,as_of,outcome\na,A?,2025-04-01,yes\nb,B?,2025-04-01,no\n")
    assert worked("import", "questions", file) == EVERY_STEP
    assert column(home, "SELECT n FROM leaderboard WHERE forecaster = 'coin'") == [10]
    assert worked("import", "questions", file) == {"due_forecasts"}


def test_an_edited_strategy_file_and_a_call_that_got_no_reply_are_both_work(worked, forecast, home, api, monkeypatch):
    (home.path / "prompt.txt").write_text("Will it? {{ case.question }}")
    with (home.path / "forecast.toml").open("a") as file:
        file.write('[strategies.mine]\nkind = "direct"\nprompt = "prompt.txt"\n')
    command = ("backtest", "--strategy", "mine", "--where", "market_id = 'test:q0'")
    assert "due_forecasts" in worked(*command)

    (home.path / "prompt.txt").write_text("Will it really? {{ case.question }}")
    with monkeypatch.context() as patch:
        patch.setattr(api, "answer", lambda _: Scripted(status=500))
        assert "m/mine is unfinished" in forecast(*command, fails=True).err
    assert worked(*command) >= {"due_forecasts", "leaderboard"}
    assert column(home, "SELECT count(*) FROM forecast_versions WHERE forecaster = 'm/mine' AND status = 'ok'") == [2]


def test_a_case_arises_when_the_clock_passes_its_instant(home, monkeypatch):
    noon = utc_now().replace(hour=12)
    monkeypatch.setattr(Home, "now", lambda _: noon)
    add_questions(home, [question("later", as_of=noon + timedelta(hours=1), known_at=day(0))])
    assert run_job(home, "prepare_cases")["cases"]["dagster/row_count"] == 8
    assert skipping.UNCHANGED in run_job(home, "prepare_cases")["cases"]
    noon += timedelta(hours=2)
    assert run_job(home, "prepare_cases")["cases"]["dagster/row_count"] == 9


def test_a_case_is_ranked_once_its_scheduled_close_has_passed(worked, home):
    add_questions(home, [question("early", close_at=day(601), outcome=1)])
    assert worked("backtest") >= {"cases", "due_forecasts"} and column(home, SCORED) == [8]
    home.store.add(RESOLUTION_CHECKS, [{"origin": "user", "source": "test", "checked_at": day(602)}])
    assert "leaderboard" in worked("evaluate") and column(home, SCORED) == [9]


def test_a_result_that_has_been_lost_is_computed_again(worked, home):
    for file in (home.data / "records" / "leaderboard").glob("2*.parquet"):
        file.unlink()
    assert worked("evaluate") == {"leaderboard"} and column(home, SCORED) == [8]


def test_a_blocking_check_that_failed_stops_the_next_command_too(forecast, home):
    (case,) = home.store.rows("SELECT * EXCLUDE (recorded_at, batch_id) FROM built_cases LIMIT 1")
    home.store.append(CASES, [case | {"snapshots": 1}])
    for command in (["backtest"], ["backtest"], ["export", "tables"], ["evaluate", "--where", "true"]):
        assert "no_input_after_as_of" in forecast(*command, fails=True).err


def test_a_step_that_the_ui_launches_is_skipped_too_and_keeps_its_preview(home):
    same_as_a_command = dg.RunRequest(run_config={"ops": {"statistics": {"config": {"plot": False}}}})
    with open_instance(home) as instance:
        made = launch(home, instance, "evaluate", same_as_a_command).asset_materializations_for_node("statistics")
    (about,) = (each.metadata for each in made if each.asset_key.path == ["leaderboard"])
    assert skipping.UNCHANGED in about and "m/direct" in about["preview"].value and about["rows added"].value == 0


def test_context_that_the_judge_could_not_read_is_work(forecast, home_path):
    down = True

    def reply(body):
        return Scripted(status=503) if down and judged(body) else answer(WORLD, body)

    with ModelApi(reply) as server:
        home, leaky = archive(home_path, server, 2)
        file = home_path / "forecast.toml"
        file.write_text(file.read_text().replace("released", "retries = 0\nbackoff_seconds = 0\nreleased"))
        for down in (True, False):
            forecast("backtest", "--model", ORACLE, "--strategy", "direct[context=imported]")
            scored = set(column(home, f"SELECT case_id FROM scores WHERE model = '{ORACLE}'"))
            assert leaky and scored & leaky == (leaky if down else set())


def test_a_users_schedule_runs_the_whole_backtest_under_the_daily_cap(home_path, copy_of):
    home = Home(copy_of(home_path, '[backtest]\ndaily_budget_usd = 5\nstrategies = ["yes-no"]'))
    with open_instance(home) as instance:
        assert launch(
            home, instance, "backtest_and_evaluate", dg.RunRequest(tags={"dagster/schedule_name": "s"})
        ).success
    assert column(home, "SELECT count(*) FROM forecasts WHERE forecaster = 'm/yes-no'") == [8]
    assert home.ledger.spent(daily_cap(home).scope) > 0


def test_an_edit_under_a_stated_version_is_still_warned_of(forecast, home_path, copy_of):
    copy_of(home_path, '[backtest]\nstrategy_files = ["mine.py"]\n')
    for probability in (0.3, 0.75):
        code = f'@strategy(version="1")\ndef mine(case, model):\n    return {probability}\n'
        (home_path / "mine.py").write_text(f"from forecast_assets import strategy\n{code}")
        said = forecast("backtest", "--strategy", "mine").err
    assert "still states version 1" in said
