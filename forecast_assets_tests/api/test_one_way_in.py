"""Each use case gives the same rows through the command, Python and Dagster, after the settings have changed."""

import re
from datetime import timedelta

import pytest

import forecast_assets as fa
from forecast_assets.cli.output import WIDTH
from forecast_assets.definitions import definitions
from forecast_assets.defs.instance import open_instance
from forecast_assets.home import Home
from forecast_assets.report.text import markdown, plain_text
from forecast_assets.sandbox.exchanges import Exchanges
from forecast_assets.sandbox.home import MORNING, as_toml, set_clock
from forecast_assets.sandbox.web import ImitationWeb
from forecast_assets.sandbox.world import START, World
from forecast_assets.store.seals import verify
from forecast_assets.utils.clock import utc_now
from forecast_assets_tests.archives import add_questions, question
from forecast_assets_tests.defs.daemon import LAUNCHED
from forecast_assets_tests.exchanges import QUICK, home_for
from forecast_assets_tests.past_polymarket import Polymarket
from forecast_assets_tests.rounds import plain_arena, plain_round

# Four cases lose their price, so whatever does not build the cases again keeps four scores against the market.
CHANGED = """
[backtest]
max_price_age_days = 1
strategies = ["direct", "yes-no"]

[experiments.own]
strategies = ["direct[samples=2]"]
where = "as_of > '2025-03-10'"
"""
CASES = "SELECT case_id, price, input_hash FROM cases"
FORECASTS = "SELECT case_id, forecaster, version, status, probability, live FROM forecasts"
BOARD = "SELECT rank, forecaster, n, round(brier, 9), round(skill, 9), market_verdict FROM leaderboard"
RESULTS = (CASES, FORECASTS, BOARD, "SELECT a, b, n, round(p_holm, 9), verdict FROM comparisons")
WHERE = "as_of > '2025-03-10'"


class ThreeWays:
    """Three copies of one home, each of which is only ever used in one way."""

    def __init__(self, forecast, paths):
        self.forecast, self.paths = forecast, paths

    def do(self, command, python, job, config=None, partition=None):
        """Returns what the command printed, what the function returned, and Dagster's result."""
        printed = self.forecast(*command).out
        returned = python(home=self.paths[1])
        with open_instance(home := Home(self.paths[2])) as instance:
            resolved = definitions(home).resolve_job_def(job)
            # As the Launchpad does, it starts from the job's own config.
            ops = dict((resolved.run_config or {}).get("ops", {}))
            without_plot = {"statistics": {"plot": False}} if "statistics" in resolved.graph.node_dict else {}
            for step, values in (without_plot | (config or {})).items():
                ops[step] = {"config": ops.get(step, {}).get("config", {}) | values}
            return printed, returned, resolved.execute_in_process({"ops": ops}, instance, partition, tags=LAUNCHED)

    def same(self, *queries):
        """The first query's rows, once every query is seen to have the same ones in each sealed home."""
        stores = [Home(path).store for path in self.paths]
        command, python, dagster = ([store.rows(f"FROM ({sql}) ORDER BY ALL") for sql in queries] for store in stores)
        assert command == python
        assert command == dagster and all(command)
        assert all(found.ok and not found.unsealed for found in map(verify, stores))
        return command[0]


@pytest.fixture
def paths(home_path):
    return [home_path, home_path.with_name("python"), home_path.with_name("dagster")]


@pytest.fixture
def ways(forecast, paths, copy_of):
    return ThreeWays(forecast, [copy_of(path, CHANGED) for path in paths])


def priced(ways):
    return sum(row["price"] is not None for row in ways.same(*RESULTS))


def shown(result):
    (output,) = (event.step_output_data for event in result.all_events if event.is_successful_output)
    return {name: value.value for name, value in output.metadata.items()}


def page(path):
    """Without the time at which it was written."""
    return re.sub(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d)?", "", path.read_text("utf-8"))


def test_a_backtest_and_an_experiment(ways):
    ways.do(["backtest"], fa.backtest, "backtest_and_evaluate")
    assert priced(ways) == 4 and "m/yes-no" in {row["forecaster"] for row in ways.same(BOARD)}

    ways.do(
        ["backtest", "--experiment", "own", "--limit", 3],
        lambda home: fa.backtest(experiment="own", limit=3, home=home),
        "backtest_and_evaluate",
        {"due_forecasts": {"experiment": "own", "limit": 3}},
    )
    (row,) = ways.same("SELECT forecasters, filter, event_limit FROM experiments", *RESULTS)
    assert "m/direct[samples=2]" in row["forecasters"] and row["event_limit"] == 3


def test_the_audits_model_reads_under_the_backtests_cap(forecast, paths, copy_of):
    ways = ThreeWays(forecast, [copy_of(path, '[audit]\nclose_filter = "m"') for path in paths])
    ways.do(["backtest"], fa.backtest, "backtest_and_evaluate")
    ways.same("SELECT count(*) FROM calls", "SELECT * EXCLUDE (known_at, recorded_at, batch_id) FROM result_times")


def test_a_prediction(ways):
    asked = question("open", as_of=utc_now().replace(microsecond=0) - timedelta(hours=1), price=0.2)
    for path in ways.paths:
        add_questions(Home(path), [asked])
    printed, returned, _ = ways.do(
        ["predict", "--forecaster", "m/direct", "--format", "csv"],
        lambda home: fa.predict(forecasters="m/direct", home=home),
        "predict",
        {"live_forecasts": {"forecasters": ["m/direct"]}},
    )
    (row,) = ways.same(f"{FORECASTS} WHERE live AND forecaster = 'm/direct'", FORECASTS)
    assert returned["probability"].tolist() == [row["probability"]] and str(row["probability"]) in printed


def test_importing_a_file_and_undoing_it(ways, tmp_path):
    (file := tmp_path / "two.csv").write_text("id,question,as_of,outcome\na,A?,2025-04-01,yes\nb,B?,2025-04-01,no\n")
    config = {"user_files": {"kind": "questions", "target": str(file)}}
    ways.do(
        ["import", "questions", file], lambda home: fa.import_questions(file, home=home), "import_and_evaluate", config
    )
    assert priced(ways) == 4 and len(ways.same(CASES)) == 10

    ways.do(["import", "undo"], fa.undo_import, "import_and_evaluate", {"user_files": {"kind": "undo"}})
    assert len(ways.same(*RESULTS)) == 8


def test_importing_public_data_and_documents_and_auditing_them(ways, tmp_path):
    clone, arena = plain_round(tmp_path / "clone", 3), plain_arena(tmp_path / "arena.csv", 2)
    ways.do(
        ["import", "forecastbench", "--from", clone],
        lambda home: fa.import_forecastbench(clone, home=home),
        "import_forecastbench",
        {"forecastbench": {"folder": str(clone)}},
    )
    ways.do(
        ["import", "prophet-arena", "--from", arena],
        lambda home: fa.import_prophet_arena(arena, home=home),
        "import_prophet_arena",
        {"prophet_arena": {"file": str(arena)}},
    )
    (news := tmp_path / "news.csv").write_text("text,captured_at\nThe ferry ran.,2025-03-01\n")
    config = {"documents": {"paths": [str(news)]}}
    ways.do(
        ["import", "documents", news], lambda home: fa.import_documents(news, home=home), "import_documents", config
    )
    ways.do(["audit"], fa.audit, "prepare_cases")
    audited = "SELECT snapshot_id, states_outcome FROM audits"
    assert len(ways.same(CASES, "SELECT document_id FROM corpus", audited)) == 8 + 3 + 4


def test_checking_the_leak_screen(ways):
    _, returned, result = ways.do(
        ["audit", "--check", "--limit", 12],
        lambda home: fa.check_judge(limit=12, home=home),
        "check_judge",
        {"judge_checks": {"limit": 12}},
    )
    ways.same("SELECT * EXCLUDE (known_at, recorded_at, batch_id) FROM judge_checks")
    assert returned["accuracy"] == result.asset_materializations_for_node("judge_checks")[0].metadata["accuracy"].value


def test_the_results_and_hiding_a_forecaster(ways):
    ways.do(["evaluate"], fa.evaluate, "evaluate")
    assert priced(ways) == 4

    config = {"hide_and_evaluate": {"forecasters": ["m/direct"]}}
    ways.do(["hide", "m/direct"], lambda home: fa.hide("m/direct", home=home), "hide", config)
    assert "m/direct" not in {row["forecaster"] for row in ways.same(BOARD, CASES)}


def test_filtered_results(ways):
    printed, returned, result = ways.do(
        ["evaluate", "--where", WHERE],
        lambda home: fa.evaluate(where=WHERE, home=home),
        "filtered_results",
        {"show_filtered_results": {"where": WHERE}},
    )
    assert printed.strip() == plain_text(returned.blocks, WIDTH).strip()
    without_plot = re.sub(r"!\[.*\)\n\n", "", shown(result)["preview"])
    assert without_plot == markdown(returned.blocks)
    assert priced(ways) == 4


def test_a_comparison(ways):
    printed, returned, result = ways.do(
        ["compare", "m/direct", "market"],
        lambda home: fa.compare("m/direct", "market", home=home),
        "compare",
        {"show_comparison": {"a": "m/direct", "b": "market"}},
    )
    assert printed.strip() == plain_text(returned.blocks, WIDTH).strip()
    assert shown(result)["figures"] == markdown(returned.blocks) and f"{returned['brier_a']:.4f}" in printed
    ways.same(CASES)


@pytest.mark.parametrize("where", [None, WHERE])
def test_a_report(ways, where):
    job, config = ("filtered_report", {"write_filtered_report": {"where": where}}) if where else ("report", None)
    command = ["report", "--where", where] if where else ["report"]
    _, written, _ = ways.do(command, lambda home: fa.write_report(where=where, home=home), job, config)
    assert len({page(path / written.name) for path in ways.paths}) == 1
    assert priced(ways) == 4


def test_rebuilding_history(forecast, paths):
    with Polymarket(events=4) as exchange:
        for path in paths:
            path.mkdir(exist_ok=True)
            home_for(path, "polymarket", exchange)
        ways, day = ThreeWays(forecast, paths), "2026-01-05"
        printed, returned, result = ways.do(
            ["import", "history", "--since", day, "--until", day, "--events-per-week", 3],
            lambda home: fa.import_history(since=day, until=day, events_per_week=3, home=home),
            "import_history",
            {"history": {"events_per_week": 3}},
            partition=day,
        )
    assert len(ways.same(CASES, "FROM history_weeks")) == 3 and printed.strip() == str(returned).strip()
    assert result.asset_materializations_for_node("history")[0].metadata["summary"].value == markdown(returned.blocks)


def test_capture_snapshots_and_settlements(forecast, paths):
    world, clock = World(events_per_day=1, sources=("kalshi",)), [START + MORNING]
    with Exchanges(world, lambda: clock[0]) as exchanges, ImitationWeb(world, lambda: clock[0]) as web:
        sources = {"manifold": {"enabled": False}, "kalshi": exchanges.source_settings["kalshi"] | QUICK}
        tables = {"sources": sources, "context": web.context_settings, "capture": {"follow": {"events_per_day": 2}}}
        for path in paths:
            path.mkdir(exist_ok=True)
            set_clock(path, clock[0])
            (path / "forecast.toml").write_text(as_toml(tables))
        ways, today = ThreeWays(forecast, paths), f"{clock[0]:%Y-%m-%d}"
        ways.do(["capture"], fa.capture, "capture", partition=today)
        ways.do(["snapshot"], fa.snapshot, "snapshot", partition=today)
        # Under 30, when markets count as abandoned: the three homes' clocks are seconds apart.
        clock[0] += timedelta(days=29)
        for path in paths:
            set_clock(path, clock[0])
        ways.do(["resolve"], fa.resolve, "resolve")
    ways.same(
        "SELECT market_id, status FROM resolutions",
        "SELECT market_id, price FROM prices",
        "SELECT event_id, pipeline, text FROM snapshots",
    )
