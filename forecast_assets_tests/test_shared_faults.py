"""Every awkward input in the shared folder gives its right value, in the importer, runner or server that reads it."""

import json
from datetime import date

import pytest

from forecast_assets.api.mcp_server import mcp_server
from forecast_assets.api.mcp_session import ClientSession
from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.cases.building import refresh_cases
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.imports.documents.load import import_document_files
from forecast_assets.imports.documents.parts import DocumentOptions
from forecast_assets.imports.options import ImportOptions, raise_if_refused
from forecast_assets.imports.user_files import import_paths
from forecast_assets.sandbox.server import HttpResponse, LoopbackServer
from forecast_assets_tests.bots.test_mcp import talk

REPLIES = (
    *("quantile-lines-dropped", "options-in-own-order", "other-unit-range-from-zero", "chances-read-as-quantiles"),
    *("choice-in-whole-percents", "reply-typography", "note-after-value", "quantiles-restated"),
)
AGENTS = ("tool-call-in-text", "tool-call-without-id")
CLIENTS = ("mcp-placeholder-error", "mcp-number-as-text", "mcp-empty-optionals")
FORECASTS = ("tie-on-lower-bound", "zero-on-log-range", "per-option-list-and-cdf", "quantile-in-exponent")
OTHERS = (
    *("json-several-lists", "skip-invalid-wrong-cause", "quantile-cell-empty", "thousands-points-only", "type-codes"),
    *("date-range-without-type", "compact-capture-time", "forecast-questions", "right-values"),
)


@pytest.fixture
def faults(shared):
    return shared / "inputs" / "faults"


def load(faults, name):
    return json.loads((faults / f"{name}.json").read_bytes())


def bring(home, kind, *paths, **options):
    raise_if_refused(import_paths(home, kind, paths, ImportOptions(**options)))
    refresh_cases(home)


def refusal(home, kind, path, **options):
    with pytest.raises(ForecastError) as refused:
        bring(home, kind, path, **options)
    return str(refused.value)


def import_questions(home, folder, items):
    dates = {"as_of": "2026-03-01", "resolved_at": "2026-04-01"}
    rows = [item["question"] | dates | {"id": f"q{number}"} for number, item in enumerate(items)]
    (folder / "questions.json").write_text(json.dumps(rows))
    bring(home, "questions", folder / "questions.json")


def asked(items, text):
    return next(item for item in items if item["question"]["question"] in text)


def assert_right(home_path, forecaster, items):
    sql = "SELECT f.*, c.question FROM forecasts f JOIN cases c USING (case_id) WHERE forecaster = ?"
    rows = Home(home_path).store.rows(sql, [forecaster])
    assert len(rows) == len(items)
    for row in rows:
        right = asked(items, row["question"])["right"]
        if row["status"] == "failed":
            assert asked(items, row["question"]).get("may_fail") and row["error_kind"] == "unreadable", row
        elif row["quantiles"]:
            assert dict(zip(map(str, row["quantiles"]), row["quantile_values"], strict=True)) == right
        else:
            assert (row["probabilities"] or row["probability"]) == pytest.approx(right)


class Stub(LoopbackServer):
    """A chat server that sends each item's replies, and refuses a call that comes back without an id."""

    def __init__(self, items):
        super().__init__()
        self.items = items

    def respond(self, request):
        first, *later = [message for message in request.json()["messages"] if message["role"] != "system"]
        item = asked(self.items, first["content"])
        if any(not call["id"] for message in later for call in message.get("tool_calls", ())):
            return HttpResponse.json({"error": {"message": item["error_if_resent_without_id"]}}, 400)
        message = {"content": item.get("reply") or item.get("first_reply"), "tool_calls": item.get("tool_calls")}
        message = {"role": "assistant"} | ({"content": item["later_reply"]} if later else message)
        return HttpResponse.json({"choices": [{"message": message, "finish_reason": "stop"}]})


def test_no_file_is_left_out(faults):
    assert {file.stem for file in faults.iterdir()} == {*REPLIES, *AGENTS, *CLIENTS, *FORECASTS, *OTHERS}


@pytest.mark.parametrize(("strategy", "names"), [("direct", REPLIES), ("agent", AGENTS)])
def test_replies_of_models(faults, home, home_path, tmp_path, strategy, names):
    files = [load(faults, name) for name in names]
    items = files if strategy == "agent" else [item for file in files for item in file]
    import_questions(home, tmp_path, items)
    with Stub(items) as server:
        (home_path / "forecast.toml").write_text(f'[models.stub]\nbase_url = "{server.url}/v1"\nreleased = 2025-01-01')
        Backtest(Home(home_path), BacktestRequest((name := f"stub/{strategy}",))).run(name)
    assert_right(home_path, name, items)


def test_mcp_clients(faults, home, home_path, tmp_path):
    items = [load(faults, name) for name in CLIENTS]

    async def submit_all(call):
        for _ in items:
            case = await call("next_case")
            assert (await call("submit", **asked(items, case["question"])["submit"]))["stored"]

    import_questions(home, tmp_path, items)
    with ClientSession(Home(home_path), "client", released=date(2025, 1, 1)) as session:
        talk(mcp_server(session), submit_all)
    assert_right(home_path, "client", items)


def test_files_of_forecasts(faults, home):
    right = load(faults, "right-values")
    bring(home, "questions", faults / "forecast-questions.csv")
    bring(home, "forecasts", *(faults / f"{name}.csv" for name in FORECASTS))
    bring(home, "forecasts", faults / "json-several-lists.json", forecaster="Tern")
    skipped = refusal(home, "forecasts", faults / "skip-invalid-wrong-cause.csv", skip_invalid=True)
    assert "answer_option" in skipped and "--map made_at=" not in skipped
    empty = refusal(home, "forecasts", faults / "quantile-cell-empty.csv")
    assert "quantile" in empty and "empty" in empty and "not a probability" not in empty

    def stored(column, forecaster, question, view="forecasts"):
        sql = f"SELECT {column} FROM {view} WHERE forecaster = ? AND market_id LIKE '%:' || ?"
        return store.value(sql, [forecaster, question])

    store = home.store
    assert stored("baseline_score", "Wren", "tie", "numeric_scores") > 200
    assert stored("baseline_score", "Wren", "log", "numeric_scores") > -150 and stored("cdf[1]", "Wren", "log") < 0.3
    assert stored("probabilities", "Kestrel", "72") == right["per-option-list-and-cdf"]["probabilities"]
    assert stored("cdf[1]", "Kestrel", "73") == right["per-option-list-and-cdf"]["cdf_first"]
    assert stored("quantiles", "Rook", "73") == right["quantile-in-exponent"]
    assert stored("probability", "Tern", "71") == right["json-several-lists"]


def test_files_of_questions_and_documents(faults, home):
    right = load(faults, "right-values")
    thousands = faults / "thousands-points-only.csv"
    assert "90.000" in (doubt := refusal(home, "questions", thousands)) and "--decimal" in doubt
    bring(home, "questions", thousands, faults / "date-range-without-type.csv", decimal="comma")
    bring(home, "questions", faults / "type-codes.json", skip_invalid=True)
    import_document_files(home, [faults / "compact-capture-time.csv"], DocumentOptions())
    store = home.store
    cases = {row["market_id"].rpartition(":")[2]: row for row in store.rows("FROM cases")}
    types = {name: case["question_type"] for name, case in cases.items()}
    assert types == {"s1": "numeric", "d1": "date", "t1": "binary", "t2": "choice"}
    assert cases["s1"]["range_max"] == right["thousands-points-only"]
    assert str(store.value("SELECT captured_at FROM corpus_captures")) == right["compact-capture-time"]
