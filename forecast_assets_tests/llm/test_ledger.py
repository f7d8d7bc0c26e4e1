"""These run on SQLite, and also on PostgreSQL if FORECAST_TEST_POSTGRES holds the address of a scratch database."""

import os
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date
from uuid import uuid4

import pytest
import sqlalchemy as sa

from forecast_assets.errors import ForecastError
from forecast_assets.llm.budget import Cap, CapDecision, Reservation, Spender
from forecast_assets.llm.ledger import Ledger, Payment
from forecast_assets.llm.ledger.batches import OpenBatch
from forecast_assets.llm.ledger.database import TABLES
from forecast_assets.llm.messages import Reply, Request
from forecast_assets.llm.providers.base import PreparedCall
from forecast_assets.settings.models import ModelSettings

CAPS = [Cap("run", 1)]
HOLD = """
import sys
from forecast_assets.llm.ledger import Ledger
with Ledger(sys.argv[1]).lease("mine/direct"):
    print(flush=True)
    input()
"""


@pytest.fixture(params=["sqlite", *["postgresql"] * ("FORECAST_TEST_POSTGRES" in os.environ)])
def url(request, ledger_url):
    if request.param == "sqlite":
        yield ledger_url
        return
    address = sa.make_url(os.environ["FORECAST_TEST_POSTGRES"]).set(drivername="postgresql+psycopg2")
    schema = f"test_{uuid4().hex}"
    with sa.create_engine(address, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool).connect() as connection:
        connection.exec_driver_sql(f"CREATE SCHEMA {schema}")
        yield address.update_query_dict({"options": f"-csearch_path={schema}"}).render_as_string(hide_password=False)
        connection.exec_driver_sql(f"DROP SCHEMA {schema} CASCADE")


def payment(key, text="0.3", usd=0.25):
    return Payment("mine", Reply(text=text, call_id=key, input_tokens=7), usd)


def edit(ledger, statement):
    with ledger._database.writing() as connection:
        connection.exec_driver_sql(statement)


def test_replies_and_spend_outlast_the_ledger(url):
    keys = [f"key '{number}" for number in range(1200)]
    with Ledger(url) as ledger:
        assert ledger.settle([payment(key, text="a\x00'%s") for key in keys], [], CAPS * 2)
    with Ledger(url) as ledger:
        found = ledger.find([*keys, "absent"])
        assert (set(found), found[keys[0]].text) == (set(keys), "a\x00'%s")
        assert (ledger.spent("run"), ledger.spent("other")) == (300, 0)
        assert [(total.calls, total.input_tokens, total.usd) for total in ledger.totals()] == [(1200, 8400, 300)]


def test_the_first_reply_under_a_key_stays_and_both_are_charged(url):
    with Ledger(url) as ledger:
        assert ledger.settle([payment("a", "first")], [], CAPS)
        assert not ledger.settle([payment("a", "second"), payment("b")], [], CAPS)
        assert (ledger.find(["a"])["a"].text, ledger.spent("run")) == ("first", 0.75)


def test_a_reservation_is_made_under_all_caps_or_none(url):
    with Ledger(url) as ledger:
        assert ledger.reserve([Reservation(0.8)], [*CAPS, Cap("day", 0.5)]) == [CapDecision.REFUSED]
        assert ledger.reserve([Reservation(1)], CAPS) == [CapDecision.GRANTED]


def test_racing_ledgers_create_one_database_and_share_one_cap(url):
    together = threading.Barrier(6, timeout=60)

    def reserve(_):
        together.wait()
        with Ledger(url) as ledger:
            verdicts = [ledger.reserve([Reservation(0.05)], CAPS)[0] for _ in range(10)]
            together.wait()
        return verdicts.count(CapDecision.GRANTED)

    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(reserve, range(6))) == 20


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ("seen_at = 0", CapDecision.WAIT),
        ("started = started - 100", CapDecision.REFUSED),
        ("host = 'elsewhere', pid = 0", CapDecision.WAIT),
        ("host = 'elsewhere', seen_at = seen_at - 9999", CapDecision.REFUSED),
    ],
    ids=["here and asleep", "here, and its id is reused", "elsewhere and beating", "elsewhere and silent"],
)
def test_a_reservation_is_charged_only_once_its_process_is_dead(url, change, verdict):
    with Ledger(url, ttl_seconds=3600) as holder, Ledger(url, ttl_seconds=3600) as ledger:
        holder.reserve([Reservation(1)], CAPS)
        edit(holder, f"UPDATE ledger_holders SET {change}")
        assert ledger.reserve([Reservation(1)], CAPS) == [verdict]
        dead = verdict is CapDecision.REFUSED
        with ledger.taking_lost_calls() as lost:
            assert (ledger.spent("run"), len(lost)) == (dead, dead)


def test_a_ledger_of_the_first_release_gains_the_new_tables_and_keeps_its_contents(url):
    old_reply = (
        '{"text":"0.3","finish_reason":"stop","refusal":null,"reasoning":null,"logprobs":[],"citations":[],'
        '"input_tokens":7,"output_tokens":1,"cost_usd":0.25,"served_by":"m","call_id":"a","paid_at":null,"cached":false}'
    )
    released = {"replies", "spend", "days", "shares", "holders", "reservations", "leases"}
    with Ledger(url) as ledger:
        for table in TABLES.tables.keys() - {f"ledger_{name}" for name in released}:
            edit(ledger, f"DROP TABLE {table}")
        edit(ledger, f"INSERT INTO ledger_replies VALUES ('a', 'mine', '{old_reply}')")
        edit(ledger, "INSERT INTO ledger_spend VALUES ('run', 0.25)")
    with Ledger(url) as ledger:
        assert ledger.find(["a"])["a"].message == {"role": "assistant", "content": "0.3"}
        assert ledger.reserve([Reservation(0.8), Reservation(0.7)], CAPS) == [CapDecision.REFUSED, CapDecision.GRANTED]


def test_a_holder_keeps_beating(url):
    with Ledger(url, ttl_seconds=0.06) as ledger, ledger.lease("a"):
        edit(ledger, "UPDATE ledger_holders SET seen_at = 0")
        seen_at = 0
        while not seen_at:
            with ledger._database.reading() as connection:
                seen_at = connection.exec_driver_sql("SELECT seen_at FROM ledger_holders").scalar_one()
    assert seen_at > 1e9


def test_a_batch_holds_its_worst_case_until_it_is_closed_once(url):
    call = PreparedCall(Request(messages=({"role": "user", "content": "a\x00"},), sample=(1, "b")), "/x", {}, 9, 0.4)
    settings = ModelSettings(model="m", released=date(2025, 1, 1))
    blank = OpenBatch(fingerprint="f", spender=Spender("m"), settings=settings, caps=tuple(CAPS), origin={"limit": 2})
    with Ledger(url) as ledger:
        batch = ledger.batches.open(blank, dict.fromkeys("abc", call))
    with Ledger(url) as ledger:
        assert (ledger.batches.all(), ledger.batches.calls(batch)) == ([batch], {"a": call, "b": call})
        assert ledger.reserve([Reservation(0.3)], CAPS) == [CapDecision.REFUSED]
        for _ in range(2):
            ledger.batches.close(batch, [payment("a")])
            ledger.batches.save_forms(batch, {"chat": 1})
        assert (ledger.spent("run"), ledger.batches.all(), ledger.batches.forms(batch)) == (0.25, [], {"chat": 1})


def test_shares_are_fixed_by_the_first_to_state_them(url):
    with Ledger(url) as ledger:
        assert ledger.allot("backfill", {"a": 1, "b": 2}) == {"a": 1, "b": 2}
        assert ledger.allot("backfill", {"a": 9, "c": 3}) == {"a": 1, "b": 2, "c": 3}
        assert ledger.allot("another", {}) == {}


def test_two_runs_take_turns(url, monkeypatch):
    waiting, order = threading.Event(), []
    monkeypatch.setattr("forecast_assets.llm.ledger.notice", lambda message: (order.append(message), waiting.set()))

    def second():
        with Ledger(url) as other, other.lease("mine/direct"):
            order.append("second")

    with Ledger(url) as ledger, ThreadPoolExecutor(1) as pool:
        with ledger.lease("mine/direct"), ledger.lease("mine/yes-no"):
            run = pool.submit(second)
            waiting.wait(60)
            order.append("first")
        run.result()
    assert order[0].startswith(f"Waiting for another run (process {os.getpid()}")
    assert order[1:] == ["first", "second"]


def test_a_lease_is_freed_when_its_holder_is_killed(url):
    command = [sys.executable, "-c", HOLD, url]
    with Ledger(url) as ledger, subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(ForecastError, match=f"process {holder.pid}"), ledger.lease("mine/direct", wait=False):
            pass
        holder.kill()
        holder.wait()
        with ledger.lease("mine/direct", wait=False):
            pass


def test_no_operation_scans_the_replies(ledger, tmp_path):
    statements = []
    engine = ledger._database._engine
    sa.event.listen(engine, "checkout", lambda connection, *_: connection.set_trace_callback(statements.append))
    ledger.reserve([reservation := Reservation(0.5)], CAPS)
    ledger.settle([payment("a")], [reservation], CAPS)
    assert (list(ledger.find(["a", "b"])), ledger.spent("run"), len(ledger.totals())) == (["a"], 0.25, 1)
    with closing(sqlite3.connect(tmp_path / "replies.sqlite")) as connection:
        steps = [row[3] for statement in statements for row in connection.execute(f"EXPLAIN QUERY PLAN {statement}")]
    assert [step.split()[0] for step in steps if "ledger_replies" in step] == ["SEARCH"]


@pytest.mark.parametrize("intact", [0, 8192], ids=["the header", "the pages"])
def test_a_damaged_file_is_named_and_left_alone(ledger_url, tmp_path, intact):
    with Ledger(ledger_url) as ledger:
        ledger.settle([payment("a")], [], CAPS)
    path = tmp_path / "replies.sqlite"
    path.write_bytes(damaged := path.read_bytes()[:intact].ljust(path.stat().st_size, b"x"))
    with pytest.raises(ForecastError, match=r"replies.sqlite is damaged.*\n.*move it"), Ledger(ledger_url) as ledger:
        ledger.find(["a"])
    assert path.read_bytes() == damaged


def test_a_damaged_reply_is_named(ledger):
    ledger.settle([payment("a")], [], CAPS)
    edit(ledger, "UPDATE ledger_replies SET reply = '[]'")
    with pytest.raises(ForecastError, match=r"replies.sqlite is damaged \(the reply a"):
        ledger.find(["a"])


def test_a_full_disk_is_explained_and_changes_nothing(ledger):
    ledger.settle([payment("a")], [], CAPS)
    edit(ledger, "PRAGMA max_page_count = 1")
    with pytest.raises(ForecastError, match="Is the disk full"):
        ledger.settle([payment("b", "long " * 100_000)], [], CAPS)
    assert (list(ledger.find(["a", "b"])), ledger.spent("run")) == (["a"], 0.25)


@pytest.mark.parametrize("address", ["me:SECRET@nowhere", "mysql://me:SECRET@127.0.0.1/cache"])
def test_a_bad_address_is_refused_without_its_password(address):
    with pytest.raises(ForecastError, match="sqlite:///FILE") as raised:
        Ledger(address)
    assert "SECRET" not in str(raised.value)
