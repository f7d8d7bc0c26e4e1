"""What happens when part of a day's work fails, and when the day is run again."""

import threading
from datetime import timedelta

import pytest

from forecast_assets.context import snapshots
from forecast_assets.errors import ForecastError
from forecast_assets.sandbox.model_api import Scripted
from forecast_assets.sandbox.server import HttpResponse
from forecast_assets.sandbox.world import START
from forecast_assets.store.tables.context import SNAPSHOT_ATTEMPTS, SNAPSHOTS
from forecast_assets_tests.context.sites import researcher

KEEP_ALL = '{"unrelated": []}'


def test_a_finished_day_is_not_done_again_and_the_next_stores_no_text_twice(desk):
    desk.configure(model="mine")
    everything = ("rag", "grounded", "news", "extractive")
    assert set(desk.take(*everything).added) == set(everything)
    before = len(desk.web.requests), len(desk.api.requests), len(desk.home.store.written)
    again = desk.take(*everything)
    assert (again.added, again.covered) == ({}, 2)
    assert (len(desk.web.requests), len(desk.api.requests), len(desk.home.store.written)) == before
    desk.set_clock(START + timedelta(days=1, hours=12))
    assert desk.take("extractive").added
    assert desk.column("SELECT count(*) - count(DISTINCT text) FROM documents_history") == [0]


def test_a_blocked_query_is_an_error_and_the_rerun_does_that_query_alone(desk):
    desk.configure(model="mine")
    desk.api.answer = researcher(off_topic=KEEP_ALL)
    blocked = f"{desk.events[0].subject} latest"
    desk.web.fault = lambda request: HttpResponse(429) if request.param("q") == blocked else None
    first = desk.take()
    assert (first.added, first.unfinished, first.commonest_error) == ({"rag": 3}, 1, "SearXNG answered 429")
    assert desk.rows("SELECT query, results FROM snapshot_queries WHERE error IS NOT NULL") == [(blocked, None)]

    desk.web.fault, desk.web.requests = lambda _: None, []
    second = desk.take()
    assert (second.added, second.unfinished) == ({"rag": 1}, 0)
    assert [request.param("q") for request in desk.web.requests if request.path == "/search"] == [blocked]
    assert desk.rows("SELECT DISTINCT status, snapshots FROM snapshot_attempts") == [("complete", 2)]


def test_pages_that_are_all_down_are_tried_again(desk):
    desk.web.fault = lambda request: None if request.path == "/search" else HttpResponse(503)
    taken = desk.take()
    assert (taken.failed, taken.commonest_error) == (2, "none of the pages found could be read (robots_unavailable)")


def test_a_news_rerun_summarises_only_the_missing_articles(desk):
    desk.configure(model="mine")
    desk.api.answer = researcher(article=lambda p: Scripted(status=400, text="No.") if "/2026-01-04" in p else None)
    assert desk.take("news").added == {"news": 2}
    desk.api.answer, desk.api.requests = researcher(), []
    assert desk.take("news").added == {"news": 2}
    assert len(desk.api.requests) == 2
    assert sorted(desk.column("SELECT position FROM snapshots")) == [0, 0, 1, 1]
    assert desk.column("SELECT count(*) FROM snapshot_sources JOIN snapshots USING (snapshot_id) WHERE kept") == [4]


@pytest.mark.parametrize(
    "reply", [Scripted(refusal="No."), Scripted(text=""), Scripted(text="The ferry", finish_reason="length")]
)
def test_a_failed_summary_is_never_a_snapshot(desk, reply):
    desk.configure(model="mine", queries=1)
    desk.api.answer = researcher(summary=reply)
    assert set(desk.take().added) == {"extractive"}
    assert desk.rows("SELECT DISTINCT pipeline, status, fallback FROM snapshot_attempts ORDER BY 1") == [
        ("extractive", "complete", True),
        ("rag", "failed", False),
    ]


def test_a_spent_budget_falls_back_and_a_larger_one_catches_up(desk, capsys):
    desk.configure(model="mine")
    taken = desk.take(budget=0)
    assert (set(taken.added), taken.fallbacks, taken.failed, desk.api.requests) == ({"extractive"}, 2, 0, [])
    assert capsys.readouterr().err.count("budget is spent") == 1
    assert desk.take().added == {"rag": 2}


def test_a_model_that_is_gone_falls_back(desk):
    desk.configure(model="mine")
    desk.api.quota = 2
    taken = desk.take()
    assert (set(taken.added), taken.covered, taken.unfinished) == ({"extractive"}, 2, 2)


def test_a_fault_in_one_event_costs_no_other(desk, monkeypatch):
    real = snapshots.PIPELINES["extractive"]

    async def faulty(research):
        if research.topic.event_id == desk.event_ids[0]:
            raise KeyError("surprise")
        await real(research)

    monkeypatch.setitem(snapshots.PIPELINES, "extractive", faulty)
    taken = desk.take()
    assert (taken.covered, taken.failed, taken.commonest_error) == (1, 1, "KeyError: 'surprise'")


@pytest.mark.parametrize("table", [SNAPSHOTS, SNAPSHOT_ATTEMPTS], ids=lambda table: table.name)
def test_a_stop_between_two_files_loses_and_repeats_nothing(desk, monkeypatch, table):
    desk.configure(model="mine")
    append = desk.home.store.append

    def full_disk(to, rows):
        if to is table:
            raise ForecastError("The disk is full.")
        return append(to, rows)

    with monkeypatch.context() as patch, pytest.raises(ForecastError, match="disk is full"):
        patch.setattr(desk.home.store, "append", full_disk)
        desk.take("rag", "news")
    paid = len(desk.api.requests)
    assert desk.take("rag", "news").unfinished == 0
    assert desk.rows("SELECT pipeline, count(*) FROM snapshots GROUP BY 1 ORDER BY 1") == [("news", 4), ("rag", 2)]
    assert len(desk.api.requests) == paid


def test_finished_events_are_stored_while_others_still_run(desk, monkeypatch):
    monkeypatch.setattr(snapshots, "SECONDS_BETWEEN_WRITES", 0.05)
    stored, write, seen = threading.Event(), snapshots.snapshot_store.write, []

    def noting(store, finished):
        write(store, finished)
        if finished:
            stored.set()

    def hold_second_event(request):
        if desk.events[1].subject in request.param("q"):
            stored.wait(60)
            seen.append(desk.column("SELECT DISTINCT event_id FROM snapshots"))

    monkeypatch.setattr(snapshots.snapshot_store, "write", noting)
    desk.configure(search={"timeout_seconds": 90})
    desk.web.fault = hold_second_event
    assert desk.take().covered == 2
    assert seen[0] == desk.event_ids[:1]


def test_a_clock_that_is_set_back_dates_no_snapshot_before_its_pages(desk):
    desk.configure(model="mine", concurrent_events=1, queries=1)
    desk.api.answer = researcher(off_topic=lambda _: desk.set_clock(START))
    desk.take()
    assert desk.column(
        "SELECT bool_and(captured_at >= fetched_at) FROM snapshots JOIN snapshot_sources USING (snapshot_id)"
    ) == [True]


def test_a_run_that_passes_midnight_tells_the_true_time_and_starts_nothing_more(desk):
    desk.configure(concurrent_events=1, queries=1)
    tomorrow = START + timedelta(days=1, minutes=1)
    desk.web.fault = lambda request: desk.set_clock(tomorrow) if request.path == "/search" else None
    taken = desk.take()
    assert (taken.covered, taken.commonest_error) == (1, "the UTC day ended first")
    assert desk.column("SELECT day(captured_at) FROM snapshots") == [6]
