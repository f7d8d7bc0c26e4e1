"""Users' own strategies, and `forecast_assets.backtest`."""

import asyncio
import re
import sys
import textwrap
import time
from pathlib import Path

import pytest

import forecast_assets
from forecast_assets.backtesting import watchdog
from forecast_assets.errors import ForecastError
from forecast_assets.forecasters.forecaster import forecaster_named
from forecast_assets.llm.errors import CallFailure
from forecast_assets.store.seals import seal
from forecast_assets.strategies import plugins
from forecast_assets.strategies.function_code import FunctionCode
from forecast_assets_tests.archives import add_questions, question
from forecast_assets_tests.strategies.scripts import Script, a_case, named

MANUAL = (Path(__file__).parents[2] / "docs/strategies.md").read_text(encoding="utf-8")
PAGE = MANUAL.split("\n## Your own strategies\n")[1]
LISTED = '[backtest]\nstrategy_files = ["mine.py"]\n'


def printed(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def write(lab, source):
    (lab.path / "mine.py").write_text("from forecast_assets import strategy\n" + textwrap.dedent(source))
    lab.configure(LISTED)


def test_the_documented_strategy_runs_as_printed(lab, forecast):
    source = printed("python")[0]
    assert len(source.splitlines()) <= 10
    (lab.path / "my_strategies.py").write_text(source)
    lab.configure(printed("toml")[0])
    add_questions(lab.home, [question("a", outcome=1), question("b", outcome=0)])
    lab.api.answer = lambda body: "<probability>0.3</probability>"
    assert "m/premortem" in forecast(*printed("sh")[0].replace("mine", "m").split()[1:]).out
    assert lab.answers("m/premortem") == {"a": 0.3, "b": 0.3}
    assert len(lab.api.requests) == 4


def test_the_documented_script_runs_inside_an_event_loop_and_seals_its_records(lab):
    add_questions(lab.home, [question("a", price=0.8, outcome=1), question("b", price=0.1, outcome=0)])

    async def cell():
        names = {}
        exec(printed("python")[-1].replace('"mine"', '"m"'), names)
        return names["results"]

    results = asyncio.run(cell())
    assert {"market", "m/direct", "m/cautious"} <= set(results.leaderboard["forecaster"])
    assert results.scores.groupby("forecaster").size().to_dict() == dict.fromkeys(results.runs["forecaster"], 2)
    assert results.runs["paid_calls"].sum() == len(lab.api.requests) == 4
    assert seal(lab.home.store) is None
    assert asyncio.run(cell()).runs["answered"].sum() == 0 and len(lab.api.requests) == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"limit": 0}, "`limit` is a number of events"),
        ({"budget_usd": float("nan")}, "`budget_usd` is a number"),
        ({"strategies": [lambda case, model: 0.1, lambda case, model: 0.2]}, "Another strategy is named"),
        ({"strategies": [lambda case: 0.1]}, "must take two arguments"),
        ({"strategies": {"x": {"kind": "direct", "samples": 0}}}, "strategies.x.samples"),
        ({"models": {"x": {"modle": "y"}}}, "models.x: unknown key `modle`"),
    ],
)
def test_backtest_refuses_bad_arguments(lab, arguments, message):
    with pytest.raises(ForecastError, match=message):
        forecast_assets.backtest(**arguments)


@pytest.mark.parametrize("keyword", ["def", "async def"])
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return 1 / 0", r"ZeroDivisionError.* at <string>:1"),
        ("raise SystemExit(1)", "SystemExit"),
        ("raise ForecastError('mine')", "mine"),
        ("raise asyncio.CancelledError", "CancelledError"),
        ("return next(iter(()))", "StopIteration"),
        ("return None", "returned None"),
        ("return '0.3'", "returned '0.3'"),
        ("return True", "returned True"),
        ("return 70", "returned 70"),
        ("return float('nan')", "returned nan"),
        ("return Forecast(0.5, reasoning=['a'])", "must be text"),
    ],
)
def test_raising_or_returning_nonsense_is_a_failure_of_the_case(keyword, body, message):
    names = {"asyncio": asyncio, "Forecast": forecast_assets.Forecast, "ForecastError": ForecastError}
    exec(f"{keyword} mine(case, model): {body}", names)
    with pytest.raises(CallFailure, match=message):
        Script(None).run(named("x", x={"kind": names["mine"]}), a_case())


def test_a_strategy_cannot_have_the_model_search_the_web():
    with pytest.raises(CallFailure, match="may not search the web"):
        Script(None).run(named("x", x={"kind": lambda case, model: model.ask("Who won?", web_search=True)}), a_case())


def test_own_parameters_are_options_and_a_failure_stays_with_its_case(lab):
    write(
        lab,
        """
        @strategy(name="fixed", calls=0, show_price=True)
        def anything(case, model, shift=0.0):
            return {"test:a": case.price + shift}[case.market_id]
        """,
    )
    lab.configure(LISTED + "[strategies.fixed]\nshift = [0.1, 0.2]")
    add_questions(lab.home, [question(n, price=p, outcome=1) for n, p in (("a", 0.5), ("b", 0.5), ("c", None))])
    lab.run("fixed")
    assert lab.answers("m/fixed[shift=0.2]") == {"a": 0.7, "b": None}
    assert lab.answers("m/fixed[shift=0.1]", "error")["b"] == "exception: KeyError('test:b') at mine.py:5"
    assert lab.excluded("m/fixed[shift=0.1]") == {"c": "no_price"}


def test_catching_a_spent_budget_stores_no_forecast(lab):
    write(
        lab,
        """
        @strategy
        def stubborn(case, model):
            try:
                return float(model.ask(case.question).text)
            except Exception:
                return 0.5
        """,
    )
    add_questions(lab.home, [question("a", outcome=1)])
    assert lab.run("stubborn", budget_usd=0).stopped and lab.answers("m/stubborn") == {}


def test_the_version_follows_the_code_and_not_its_comments(lab):
    def version(source):
        write(lab, f"{source}\n@strategy\ndef mine(case, model):\n    return P")
        return forecaster_named(lab.home, "m/mine").version

    assert version("P = 0.1") == version("P = 0.1  # Low.") != version("P = 0.2")

    def in_a_script(weight, log):
        def mine(case, model):
            log.append(case)
            return weight

        return FunctionCode(mine).module_hash

    assert in_a_script(0.1, []) == in_a_script(0.1, ["seen"]) != in_a_script(0.2, [])

    def in_a_notebook(cell):
        names = {}
        exec(f"{cell}\ndef mine(case, model):\n    return helper()", names)
        return FunctionCode(names["mine"]).module_hash

    cells = ["P = 1\ndef helper(): return P", "P = 2\ndef helper(): return P", "P = 1\ndef helper(): return -P"]
    assert len(set(map(in_a_notebook, cells))) == 3
    assert in_a_notebook(cells[0]) == in_a_notebook(f"unused = 3\n{cells[0]}")


def test_a_stated_version_stands_in_for_the_code_and_not_for_the_options(lab):
    def version(decorator, body="0.1", table=""):
        write(lab, f"@strategy({decorator})\ndef mine(case, model):\n    return {body}")
        lab.configure(f"{LISTED}[strategies.mine]\n{table}")
        return forecaster_named(lab.home, "m/mine").version

    first = version("version=1")
    assert first == version("version='1'", "0.2") == version("", "0.3", "version = 1")
    assert first == version("version=2", table="version = 1")
    others = [version("version=2"), version(""), version("version=1, temperature=0.5")]
    assert len({first, *others, version("version=1", table="samples = 2")}) == 5


def test_a_stated_version_covers_an_edit_to_an_imported_module(lab, capsys, monkeypatch):
    def run(version, helper, body="stated_helper.P"):
        (lab.path / "stated_helper.py").write_text(f"P = {helper}")
        write(lab, f"import stated_helper\n@strategy(calls=0)\ndef mine(case, model):\n    return {body}")
        lab.configure(f"{LISTED}[strategies.mine]\nversion = {version}")
        return lab.run("mine").answered, lab.answers("m/mine")["a"]

    monkeypatch.setattr(sys, "path", [*sys.path])
    add_questions(lab.home, [question("a", outcome=1)])
    assert run(1, 0.1) == (1, 0.1)
    assert run(1, 0.25) == (0, 0.1)
    assert run(2, 0.125) == (1, 0.125)
    assert "has changed" not in capsys.readouterr().err
    assert run(2, 0.125, "1 - stated_helper.P") == (0, 0.125)
    assert "`m/mine` has changed, and it still states version 2" in capsys.readouterr().err
    with pytest.raises(ForecastError, match="cannot be run again: its version was stated"):
        forecaster_named(lab.home, "m/mine@previous")


def test_a_built_in_kind_takes_a_version_and_a_function_keeps_a_parameter_of_that_name():
    assert named("x", x={"kind": "direct", "version": 2}).chosen() == {"kind": "direct", "version": "2"}
    own = named("x", x={"kind": lambda case, model, version=0.5: version, "version": 0.25})
    assert Script(None).run(own, a_case()).probability == 0.25
    assert own.chosen()["source"] == own.code.module_hash


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        ("import absent_module", "mine", r"mine.py, line 2: ModuleNotFoundError"),
        ("def mine(:", "mine", "SyntaxError"),
        ("def mine(case, model): ...", "mine", "no function marked with @strategy"),
        ("@strategy(contxt='rag')\ndef mine(case, model): ...", "mine", "Did you mean `context`"),
        ("@strategy\ndef mine(case, model, samples=2): ...", "mine", "is an option of every strategy"),
        ("@strategy(version='')\ndef mine(case, model): ...", "mine", "version: String should have at least 1"),
        ("@strategy(version=2)\ndef mine(case, model, version=1): ...", "mine", "rename its parameter"),
        ("@strategy\ndef event(case, model): ...", "event", "has a built-in name"),
    ],
)
def test_a_faulty_file_is_explained_and_blocks_no_other_strategy(lab, source, name, message):
    write(lab, source)
    with pytest.raises(ForecastError, match=message):
        forecaster_named(lab.home, f"m/{name}")
    assert forecaster_named(lab.home, "m/direct").strategy.kind == "direct"


def test_an_installed_package_adds_a_strategy_by_entry_point(tmp_path, monkeypatch):
    (tmp_path / "packaged.py").write_text("def low(case, model):\n    return 0.125")
    (about := tmp_path / "packaged-1.0.dist-info").mkdir()
    (about / "METADATA").write_text("Name: packaged\nVersion: 1.0")
    (about / "entry_points.txt").write_text(f"[{plugins.ENTRY_POINT_GROUP}]\ngloomy = packaged:low")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(plugins, "installed", plugins.installed.__wrapped__)
    assert Script(None).run(named("gloomy"), a_case()).probability == 0.125


@pytest.mark.parametrize(
    "body",
    [
        "def slow(case, model):\n    time.sleep(stuck(case))\n    return float(model.ask(case.question).text)",
        "async def slow(case, model):\n    await asyncio.sleep(stuck(case))\n    await model.ask('?')\n    return 0.3",
        "async def slow(case, model):\n    await model.ask('?')\n    try:\n        await asyncio.sleep(stuck(case))\n"
        "    except BaseException:\n        return 0.5\n    return 0.3",
    ],
    ids=["plain", "async", "catches its cancellation"],
)
def test_a_case_that_hangs_is_named_and_then_fails_but_waiting_for_the_model_is_free(lab, body, monkeypatch, capsys):
    monkeypatch.setattr(watchdog, "_QUIET_SECONDS", 0.1)
    write(lab, f"import asyncio, time\nstuck = lambda case: 3600 * case.market_id.endswith('b')\n@strategy\n{body}")
    lab.configure(LISTED + "case_timeout_seconds = 1\n")
    add_questions(lab.home, [question("a", outcome=1), question("b", outcome=0)])
    lab.api.answer = lambda body: time.sleep(1.2) or "0.3"
    lab.run("slow")
    stored = lab.home.store.frame("FROM forecasts WHERE forecaster = 'm/slow' ORDER BY market_id")
    assert list(stored.status) == ["ok", "failed"] and stored.probability.iloc[0] == 0.3
    assert stored.error_kind.iloc[1] == "timeout" and "case_timeout_seconds" in stored.error.iloc[1]
    assert "m/slow: waiting for case" in capsys.readouterr().err
