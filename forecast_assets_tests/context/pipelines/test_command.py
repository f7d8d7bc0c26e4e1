from datetime import timedelta

import pytest

from forecast_assets.api.runs import Runs
from forecast_assets.cases.building import refresh_cases
from forecast_assets.errors import ForecastError
from forecast_assets.sandbox.server import HttpResponse
from forecast_assets.sandbox.world import START


@pytest.fixture
def extraction():
    """Real processes here, started from inside a Dagster run."""


def test_todays_snapshots_reach_tonights_cases(desk, forecast):
    desk.configure(model="mine")
    assert "Added 2 rag snapshots" in forecast("snapshot").out
    assert "Added no snapshots for $0.00.\n2 of 2 followed events" in forecast("snapshot").out
    desk.set_clock(START + timedelta(days=1, hours=1))
    refresh_cases(desk.home)
    assert desk.column("SELECT DISTINCT snapshots FROM cases") == [1]
    assert "No followed event" in forecast("snapshot").out


def test_a_blocked_day_fails_and_says_why(desk, forecast):
    desk.web.fault = lambda _: HttpResponse(429)
    assert "2 of 2 events have no snapshot: SearXNG answered 429" in forecast("snapshot", fails=True).err
    assert desk.column("SELECT DISTINCT status FROM snapshot_attempts") == ["failed"]


@pytest.mark.parametrize(
    ("pipeline", "context", "said"),
    [
        ("rag", {}, 'add model = "NAME" under [context]'),
        ("nws", {}, "Did you mean `news`?"),
        ("rag", {"model": "mien"}, "There is no model `mien`"),
    ],
)
def test_a_wrong_choice_is_named_before_any_search(desk, forecast, pipeline, context, said):
    desk.configure(**context)
    assert said in forecast("snapshot", "--pipeline", pipeline, fails=True).err
    assert desk.web.requests == []


def test_an_unattended_run_obeys_the_switch_the_calendar_and_the_daily_budget(desk):
    desk.configure(enabled=False)
    with Runs(desk.home) as runs:
        assert runs.job("snapshot", "2026-01-05")["snapshots"]["events"] == 0
        with pytest.raises(ForecastError, match="the past is not captured again"):
            runs.job("snapshot", "2026-01-04")
    assert desk.web.requests == []
    desk.configure(model="mine")
    with Runs(desk.home) as runs:
        assert runs.job("snapshot", "2026-01-05")["snapshots"]["fallbacks"] == 2
    assert desk.api.requests == []


def test_a_command_whose_cap_leaves_events_unfinished_keeps_what_it_has_and_fails(desk, forecast):
    desk.configure(model="mine")
    ran = forecast("snapshot", "--daily", fails=True)
    assert "2 of 2 followed events have evidence" in ran.out and "2 events are unfinished" in ran.err
    assert desk.api.requests == []
