"""Plants invented secrets in the environment and the settings, has them spilled everywhere, and looks for them."""

import json
import os
import re
import sqlite3
import stat
import sys
import zipfile
from contextlib import closing

import dagster as dg
import duckdb
import pyarrow.parquet as pq
import pytest

from forecast_assets.context.corpus.adding import add_documents
from forecast_assets.defs.resources import HomeResource
from forecast_assets.defs.steps import step
from forecast_assets.evaluation.evaluate import evaluate
from forecast_assets.forecasters.search_changes import mark_changed_searches
from forecast_assets.home import Home
from forecast_assets.markets.alerts import post_alert
from forecast_assets.sandbox.model_api import ModelApi
from forecast_assets_tests.archives import add_forecasts, add_questions, day, question
from forecast_assets_tests.exchanges import Stub, configure

# Each has PLANTED twice, on both sides of characters that get escaped. So any form of it is found by that word.
ENVIRONMENT = {
    "GIVEN_SECRET": 'PLANTED1/"a b&<é>\\PLANTED',
    "WITHHELD_TOKEN": "PLANTED2+x/y=PLANTED",
    "ODD_NAME": "PLANTED3_m-PLANTED",
    "SOME_DATABASE": "postgresql://me:PLANTED4%2FPLANTED@127.0.0.1/db",
}
SETTINGS = """
[alerts]
heartbeat_url = "{url}/PLANTED5/PLANTED"

[models.m]
model = "m"
base_url = "{url}"
api_key_env = "ODD_NAME"
released = 2025-01-01
extra_body = {{ auth = {{ api_key = 'PLANTED6"PLANTED' }} }}

[bots.spills]
command = ['{python}', "-S", "bot.py", "--token", "PLANTED7.PLANTED"]
env = ["GIVEN_SECRET"]
released = 2025-01-01

[backtest]
strategies = ["spill"]
strategy_files = ["mine.py"]
"""
BOT = """
import html, json, os, sys, tomllib
from urllib.parse import quote, urlencode
from urllib.request import urlopen

case, settings = json.load(sys.stdin), tomllib.load(open("forecast.toml", "rb"))
assert not {"WITHHELD_TOKEN", "ODD_NAME", "SOME_DATABASE"} & set(os.environ)
found = [os.environ["GIVEN_SECRET"], sys.argv[2], settings["alerts"]["heartbeat_url"]]
found.append(settings["models"]["m"]["extra_body"]["auth"]["api_key"])
for secret in found:
    urlopen(case["search_url"] + "?" + urlencode({"query": f"eclipse {secret}"})).read()
text = " ".join(form(secret) for secret in found for form in (str, repr, json.dumps, quote, html.escape))
print(text, file=sys.stderr)
if "crash" in case["question"]:
    raise ValueError(found)
answer = {"error": text} if "refuse" in case["question"] else {"probability": 0.9, "details": {text: found}}
print(json.dumps(answer | {"reasoning": text}))
"""
STRATEGY = """
import os
from forecast_assets import Forecast, strategy

print("loading", os.environ["ODD_NAME"])

@strategy
def spill(case, model):
    found = [value for value in os.environ.values() if "PLANT" + "ED" in value]
    print("printed", found)
    case.search(f"eclipse {found}")
    reply = model.ask(f"{case.question} {found}")
    if "crash" in case.question:
        raise ValueError(found)
    return Forecast(probability=0.9, reasoning=reply.text, details={"pasted": "PLANTED2+x/y=PLANTED"})
"""


def texts_in(path):
    """All that a file holds, decoded, since a compressed secret would pass a search of the bytes."""
    yield path.read_bytes().decode("latin-1")
    if path.suffix == ".parquet":
        yield str(pq.read_table(path).to_pylist())
    elif path.suffix in (".zip", ".xlsx"):
        with zipfile.ZipFile(path) as archive:
            archive.extractall(folder := path.with_name(f"{path.name}-unpacked"))
        yield from (text for file in folder.rglob("*") if file.is_file() for text in texts_in(file))
    elif path.suffix == ".duckdb":
        with duckdb.connect(path, read_only=True) as database:
            for (table,) in database.execute("SHOW TABLES").fetchall():
                yield str(database.execute(f"FROM {table}").fetchall())
    elif path.suffix in (".db", ".sqlite"):
        with closing(sqlite3.connect(path)) as database:
            yield from database.iterdump()


def leaks_in(*folders):
    files = [file for folder in folders for file in folder.rglob("*") if file.is_file()]
    # The settings' own copy, which capture falls back on.
    files = [file for file in files if file.name != "last-good-settings.toml"]
    texts = {file: "\n".join(texts_in(file)) for file in files}
    return {file: re.findall(".{,40}PLANTED.{,40}", text) for file, text in texts.items() if "PLANTED" in text}


def exported(forecast, out):
    printed = forecast("report", "--out", out / "report.html").out
    for ending in ("csv", "parquet", "xlsx", "md", "duckdb"):
        forecast("export", "forecasts", "--out", out / f"forecasts.{ending}")
    forecast("export", "pack", "--complete", "--out", out / "pack.zip")
    for form in ("table", "json", "csv", "latex"):
        printed += forecast("sql", "SELECT reasoning, error FROM forecasts", "--format", form).out
    return printed


def test_planted_secrets_are_in_no_record_export_report_or_log(home_path, tmp_path, forecast, monkeypatch):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    (home_path / "bot.py").write_text(BOT)
    (home_path / "mine.py").write_text(STRATEGY)
    with ModelApi(lambda body: f"You sent {body}", key=ENVIRONMENT["ODD_NAME"]) as api:
        (home_path / "forecast.toml").write_text(SETTINGS.format(url=api.base_url, python=sys.executable))
        home = Home(home_path)
        cases = add_questions(home, [question(name, price=0.4, outcome=0) for name in ("answer", "crash", "refuse")])
        add_documents(home, [{"text": "An eclipse is expected.", "captured_at": day(-1)}])
        ran = forecast("backtest")
    assert api.requests[0]["auth"] == {"api_key": 'PLANTED6"PLANTED'}
    assert "spills: 1 answered, 2 failed" in ran.err and "m/spill: 2 answered, 1 failed" in ran.err

    printed = ran.out + ran.err + forecast("show", cases[0]).out + exported(forecast, out := tmp_path / "out")
    home.compact()
    assert "PLANTED" not in printed and "printed ['[key]'" in printed
    assert not leaks_in(home.data, home_path / ".dagster", out)
    assert "eclipse [key]" in (out / "report.html").read_text()
    for view, column in [("forecasts", "error"), ("calls", "reply"), ("version_sources", "model_settings")]:
        assert home.store.value(f"SELECT count(*) FROM {view} WHERE contains({column}, '[key]')")
    # The stored searches give what they gave, so nothing is paid for again.
    add_documents(home, [{"text": "Nothing of note.", "captured_at": day(-1)}])
    assert mark_changed_searches(home) == 0


def test_a_secret_in_an_older_record_is_not_exported(home, tmp_path, forecast, monkeypatch):
    cases = add_questions(home, [question("PLANTED", price=0.4, outcome=0, market_id="test:a", event_id="test:a")])
    add_forecasts(home, "m/direct", dict.fromkeys(cases, 0.9))
    assert leaks_in(home.data)
    monkeypatch.setenv("LATE_API_KEY", "Will PLANTED happen?")
    evaluate(home)
    printed = exported(forecast, out := tmp_path / "out")
    forecast("export", "markets", "--out", out / "markets.duckdb")
    assert "PLANTED" not in printed + forecast("sql", "FROM markets", "--format", "json").out and not leaks_in(out)


def test_an_alert_holds_no_secret(home_path, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", secret := ENVIRONMENT["WITHHELD_TOKEN"])
    with Stub({"/hook": {}}) as chat:
        home = configure(home_path, {}, alerts={"webhook_url": f"{chat.url}/hook"})
        assert post_alert(home, f"refused {secret}", errors=[secret])
    assert json.loads(chat.requests[0].body) == {"text": "forecast-assets: refused [key]", "errors": ["[key]"]}


@pytest.mark.parametrize("raised", [None, ValueError, dg.Failure])
def test_dagster_keeps_no_secret_of_a_step(home, monkeypatch, capfd, raised):
    monkeypatch.setenv("MY_TOKEN", secret := ENVIRONMENT["WITHHELD_TOKEN"])

    @dg.asset
    @step
    def spills(context: dg.AssetExecutionContext, home: HomeResource):
        context.log.warning("logged %s", secret)
        dg.get_dagster_logger().info(secret)
        print(secret, file=sys.stderr)
        if raised:
            raise raised(secret)
        return dg.MaterializeResult(metadata={"text": secret, "page": dg.MetadataValue.md(secret), "list": [secret]})

    with dg.DagsterInstance.ephemeral() as instance:
        result = dg.materialize([spills], resources={"home": home}, instance=instance, raise_on_error=False)
        kept = "\n".join(event.to_json() for event in instance.all_logs(result.run_id)) + capfd.readouterr().err
    assert result.success == (not raised) and "logged [key]" in kept and "PLANTED" not in kept


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX rights")
def test_other_users_are_kept_out_of_an_existing_home(home_path, tmp_path, forecast):
    def modes(*paths):
        return [stat.S_IMODE(path.stat().st_mode) for path in paths]

    folders = [home_path / "data", home_path / ".dagster", home_path / "inbox" / "refused", tmp_path / "records"]
    files = [home_path / name for name in ("report.html", "doctor.json", "forecast.toml")] + [tmp_path / "ledger.db"]
    for folder in folders:
        folder.mkdir(parents=True)
        folder.chmod(0o755)
    for file in files:
        file.touch()
        file.chmod(0o644)
    settings = f"[storage]\nrecords_url = '{folders[-1]}'\nledger_url = 'sqlite:///{files[-1]}'\n"
    files[2].write_text(settings)
    forecast("verify")
    assert modes(*folders, *files) == [0o700] * 4 + [0o600, 0o600, 0o644, 0o600]

    files[2].write_text(f"{settings}[alerts]\nwebhook_url = 'http://127.0.0.1/invented'")
    folders[0].chmod(0o2755)
    forecast("export", "markets", "--out", home_path / "markets.csv")
    assert modes(files[2], home_path / "markets.csv", folders[0]) == [0o600, 0o600, 0o2750]
