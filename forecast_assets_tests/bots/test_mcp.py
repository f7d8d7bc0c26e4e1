import asyncio
import json
import os
import re
import sys
from datetime import date

import pytest
from mcp import Client, StdioServerParameters

from forecast_assets.api.mcp_server import mcp_server
from forecast_assets.api.mcp_session import ClientSession
from forecast_assets.context.corpus.adding import add_documents
from forecast_assets.errors import ForecastError
from forecast_assets.evaluation.evaluate import evaluate
from forecast_assets.home import Home
from forecast_assets.store.seals import verify
from forecast_assets_tests.archives import add_questions, day, question
from forecast_assets_tests.typed_archives import add_typed, choice, dated, numeric

ANSWERS = {
    "binary": {"probability": 0.25},
    "choice": {"probabilities": {"Red": 0.5, "Green": 0.5, "Blue": 0}},
    "numeric": {"quantiles": {"0.1": 10, "0.9": 90}},
    "date": {"quantiles": {"0.1": "2025-03-10", "0.9": "2025-05-10"}},
}
RELEASED = date(2025, 1, 31)
TWICE = "market_id = 'test:twice'"


def build(path, flipped=False):
    home, ended = Home(path), {"close_at": day(9), "resolved_at": day(9), "outcome": int(flipped)}
    asked = [question(f"q{n}", event=f"e{n // 2}", price=0.5, outcome=(n + flipped) % 2) for n in range(4)]
    asked += [question("twice", as_of=day(n), price=n / 10, **ended) for n in (5, 1)]
    # It settles early only if it is YES.
    asked.append(question("early", close_at=day(900), outcome=1 if flipped else None))
    add_questions(home, asked)
    add_typed(home, [(choice(), "Blue" if flipped else "Red"), (numeric(), 42.0 + flipped), (dated(), day(50))])
    add_documents(home, [{"text": f"Report of day {n}.", "captured_at": day(n)} for n in (-1, 3, 20)])
    return home


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return build(tmp_path_factory.mktemp("mcp"))


def talk(server, conversation):
    """Runs `conversation(call)`, where a call gives the reply's JSON, or its text if it is an error."""

    async def main():
        async with Client(server) as client:

            async def call(tool, **arguments):
                result = await client.call_tool(tool, arguments)
                return result.content[0].text if result.is_error else json.loads(result.content[0].text)

            return await conversation(call)

    return asyncio.run(main())


async def answer_all(call):
    seen = []
    while not (case := await call("next_case"))["done"]:
        hits = await call("search", query="report", as_of="2030-01-01")
        page = await call("read", document_id=hits[0]["document_id"])
        stored = await call("submit", case_id=case["case_id"], cost_usd=0.5, **ANSWERS[case["question_type"]])
        seen.append((case, hits, page, stored))
    return seen


def test_a_real_client_finishes_a_backtest_and_sees_the_same_whatever_the_outcomes(archive, tmp_path):
    arguments = ["-m", "forecast_assets", "mcp", "--forecaster", "assistant", "--released", "2025-01-31"]
    environment = os.environ | {"FORECAST_HOME": str(archive.path)}
    seen = talk(StdioServerParameters(command=sys.executable, args=arguments, env=environment), answer_all)
    with ClientSession(build(tmp_path, flipped=True), "assistant", released=RELEASED) as session:
        assert talk(mcp_server(session), answer_all) == seen

    assert (sealed := verify(archive.store)).ok and not sealed.unsealed
    dates = [case["as_of"] for case, *_ in seen]
    assert len(seen) == 9 and dates == sorted(dates)
    assert [len(hits) for _, hits, *_ in seen] == [1] * 8 + [2]
    assert not re.search("outcome|resolved|brier|score", json.dumps(seen))
    board = {row["forecaster"]: row for row in evaluate(archive)["leaderboard"]}
    assert [board["assistant"][key] for key in ("n", "verified")] == [6, False] and board["market"]["n"] == 6
    for view, rows in (("choice_scores", 1), ("numeric_scores", 2), ("tool_calls", 18)):
        assert archive.store.value(f"SELECT count(*) FROM {view} WHERE forecaster = 'assistant'") == rows


def test_an_answer_is_checked_comes_before_the_next_case_and_is_final(archive):
    async def first_session(call):
        assert "No case is open" in await call("search", query="report")
        case = await call("next_case")
        assert case["price"] is None and await call("next_case") == case
        for bad in ({"probability": 30}, {"probability": True}, {}, {"probability": 0.5, "cost_usd": -1}):
            assert isinstance(await call("submit", **bad), str)
        both = await asyncio.gather(call("submit", probability=0.25), call("submit", probability=0.25))
        assert sorted(isinstance(reply, str) for reply in both) == [False, True]
        later = await call("next_case")
        assert "no answer replaced" in await call("submit", case_id=case["case_id"], probability=1)
        return later

    async def second_session(call):
        case = await call("next_case")
        assert await call("submit", error="No idea.") == {"stored": True, "remaining": 0}
        assert (await call("next_case"))["done"]
        return case

    open_cases = []
    for conversation in (first_session, second_session):
        with ClientSession(archive, "careful", TWICE, released=RELEASED, hide_price=True) as session:
            open_cases.append(talk(mcp_server(session), conversation))
    assert open_cases[0] == open_cases[1]
    rows = archive.store.rows("SELECT probability, error FROM forecasts WHERE forecaster = 'careful' ORDER BY case_id")
    assert rows == [{"probability": 0.25, "error": None}, {"probability": None, "error": "refused: No idea."}]


def test_placeholders_and_numbers_as_text_are_understood_and_an_error_beside_an_answer_is_asked_about(archive):
    unused = {"case_id": "", "probability": "null", "probabilities": {}, "quantiles": "", "cdf": [], "cost_usd": ""}
    as_text = {
        "binary": {"probability": "0.25"},
        "choice": {"probabilities": {"Red": "0.5", "Green": "0.5", "Blue": 0}},
    }

    async def sloppy(call):
        while not (case := await call("next_case"))["done"]:
            answer = unused | (ANSWERS | as_text)[case["question_type"]]
            assert await call("search", query="report", limit="")
            assert "Submit again" in await call("submit", **unused, error="None")
            assert "both an answer and an `error`" in await call("submit", **answer, error="Not sure.")
            assert (await call("submit", **answer, error="none", reasoning="N/A"))["stored"]

    where = "market_id IN ('test:q0', 'test:c', 'test:n')"
    with ClientSession(archive, "sloppy", where, released=RELEASED) as session:
        talk(mcp_server(session), sloppy)
    sql = (
        "SELECT probabilities, quantile_values, probability FROM forecasts WHERE forecaster = 'sloppy' ORDER BY case_id"
    )
    stored = [[value for value in row.values() if value is not None] for row in archive.store.rows(sql)]
    assert stored == [[[0.5, 0.5, 0]], [[10, 90]], [0.25]]


def test_a_client_needs_a_release_date_which_is_remembered_and_can_be_corrected(archive):
    def scored():
        return archive.store.value("SELECT count(*) FROM scores WHERE forecaster = 'dated'")

    with pytest.raises(ForecastError, match=r"no release date.*--released"):
        ClientSession(archive, "dated")
    with ClientSession(archive, "dated", TWICE, released=RELEASED) as session:
        session.next_case()
        session.submit({"probability": 0.5})
    # Clients start a server twice, and use only one of the two.
    with ClientSession(archive, "dated", TWICE), ClientSession(archive, "dated", TWICE) as session:
        assert session.next_case().as_of == day(5) and scored() == 1
    ClientSession(archive, "dated", released=date(2025, 3, 4))
    assert scored() == 0


def test_an_earlier_case_is_withheld_once_a_later_one_was_shown(archive):
    with ClientSession(archive, "peeker", TWICE, released=date(2025, 3, 4)) as session:
        assert session.next_case().as_of == day(5)
        with pytest.raises(ForecastError, match="Another run"):
            ClientSession(Home(archive.path), "peeker").next_case()
    with ClientSession(archive, "peeker", TWICE, released=date(2025, 1, 1)) as session:
        assert session.next_case().as_of == day(5) and session.remaining == 1
    sql = "SELECT reason FROM exclusions WHERE forecaster = 'peeker' AND case_id ^@ 'test:twice' ORDER BY case_id"
    assert archive.store.query(sql)[0].to_pylist() == ["later_case_seen", "not_submitted"]
    with pytest.raises(ForecastError, match="began without --hide-price"):
        ClientSession(archive, "peeker", hide_price=True)


@pytest.mark.parametrize(
    ("name", "where", "message"),
    [("market", None, "Another forecaster"), ("a@b", None, "plain name"), ("a", "outcome = 1", "not a condition")],
)
def test_bad_options_are_refused_before_serving(archive, name, where, message):
    with pytest.raises(ForecastError, match=message):
        ClientSession(archive, name, where, released=RELEASED)
