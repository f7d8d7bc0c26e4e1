"""Forecasters whose run stopped, or that got no answer at all."""

import pytest

from forecast_assets.cli.output import print_leaderboard
from forecast_assets.evaluation.evaluate import evaluate
from forecast_assets.forecasters.roster import set_hidden
from forecast_assets.report.page import Report
from forecast_assets.store.tables.forecasters import BACKTEST_STATUS
from forecast_assets_tests.archives import add_forecasts, add_questions, day, question


def stop(home, name, reason, unattended=False):
    home.store.add(BACKTEST_STATUS, [{"forecaster": name, "unattended": unattended, "stopped": reason}])


def unfinished(home):
    return {row["forecaster"]: row["unfinished"] for row in evaluate(home)["leaderboard"] if row["unfinished"]}


@pytest.fixture
def ids(home):
    ids = add_questions(home, [question(f"q{n}", as_of=day(n), outcome=0) for n in range(50)])
    add_forecasts(home, "coin", dict.fromkeys(ids, 0.5), kind="coin")
    add_forecasts(home, "m/poor", {case: n / 500 for n, case in enumerate(ids[:40])})
    add_forecasts(home, "m/trial", dict.fromkeys(ids[:10], 0.4))
    add_forecasts(home, "m/garbled", dict.fromkeys(ids))
    stop(home, "m/poor", "The budget is spent.")
    stop(home, "m/trial", None)
    stop(home, "locked/direct", "The key was refused.")
    stop(home, "mistyped/direct", "There is no such model.", unattended=True)
    return ids


def test_they_are_marked_and_shown(home, ids, capsys):
    assert unfinished(home) == {"m/poor": "The budget is spent.", "locked/direct": "The key was refused."}
    print_leaderboard(home, every=True)
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    for row in ("1 *! m/poor 40 40 ", "- ! locked/direct 0 0 ", "- m/garbled 0 0 - - 50"):
        assert any(line.startswith(row) for line in lines), lines
    assert "Unfinished, and scored on only part of the cases: m/poor and locked/direct." in " ".join(lines)
    assert "The run of locked/direct stopped with: The key was refused." in " ".join(lines)
    page = Report(home).html()
    garbled = page.partition("<div>m/<wbr>garbled</div>")[2].partition("</tr>")[0]
    assert '<td class="n">50</td>' in garbled and "The key was refused." in page


def test_the_mark_goes_with_the_last_case_and_the_row_can_be_hidden(home, ids):
    add_forecasts(home, "m/poor", dict.fromkeys(ids[40:], 0.1))
    set_hidden(home.store, ["locked/direct"], True)
    assert unfinished(home) == {}


def test_one_that_is_computed_from_an_unfinished_one_is_marked_too(home, ids):
    add_forecasts(home, "m/blend", dict.fromkeys(ids[:40], 0.2), kind="adjusted", members=["m/poor@v1"])
    assert unfinished(home)["m/blend"] == "The budget is spent."
