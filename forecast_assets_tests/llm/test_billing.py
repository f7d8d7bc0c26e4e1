"""Seeded servers that keep their own bill. It never passes the cap, but for one call whose price was unknown."""

import json
import random
import subprocess
import sys
import threading
from itertools import product

import pytest

from forecast_assets.llm.budget import Cap
from forecast_assets.llm.errors import BudgetExhausted, ModelUnavailable
from forecast_assets.llm.messages import Reply
from forecast_assets.sandbox.model_api import Scripted
from forecast_assets_tests.llm.test_budget import DEAR, RUN, bought

STATUSES = (200, 400, 401, 402, 403, 404, 408, 409, 413, 422, 429, 500, 501, 502, 503, 504, 520, 524, 529)
# With no usage, only these may have reached the model.
BILLED_UNSAID = (200, 502, 504, 520, 524)
FREE = {"usd_per_million_input": 0, "usd_per_million_output": 0}
ROUTED = {"provider": "openrouter", "model": "nobody/unlisted", "max_tokens": 100}
CAP = [Cap("run", 1)]


class Till:
    """What the server bills. A call's tokens cost `usd` at the prices of DEAR, and its usage says so."""

    def __init__(self, share=1):
        """A batch is billed a `share` of what its tokens cost."""
        self.bills, self.share = [], share

    def answer(self, status, usd, usage=True, text=None):
        tokens, usd = round(usd * 1000), usd * self.share
        if usage or status in BILLED_UNSAID:
            self.bills.append(usd)
        body = {"choices": [{"message": {"content": text}}]} if text else {"error": {"message": "Something broke."}}
        used = {"usage": {"prompt_tokens": 5, "completion_tokens": tokens, "cost": usd}} if usage else {}
        return Scripted(status=status, raw=json.dumps(body | used).encode())

    @property
    def total(self):
        return round(sum(self.bills), 9)


@pytest.fixture
def elsewhere(monkeypatch):
    """The loopback server is taken for another machine."""
    monkeypatch.setattr("forecast_assets.llm.presets.runs_on_this_machine", lambda settings: False)


def listed(rig):
    """All that `spend` will show, confirmed or not."""
    unconfirmed = sum(call.usd for call in rig.lost_calls() if not call.confirmed)
    return unconfirmed + sum(total.usd for total in rig.ledger.totals())


@pytest.mark.parametrize(("status", "usage"), list(product(STATUSES, (True, False))))
def test_every_status_is_charged_what_it_billed(rig, status, usage):
    till = Till()
    rig.api.answer = lambda body: till.answer(status, 0.1, usage)
    rig.ask_many(6, caps=[Cap("run", 0.3)], retries=2, **DEAR)
    assert till.total == pytest.approx(rig.ledger.spent("run")) == listed(rig)
    assert till.total <= 0.3 and bool(till.total) == (usage or status in BILLED_UNSAID)
    assert rig.gateway.spent_usd == pytest.approx(till.total * usage)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("table", [DEAR, {}, {"provider": "vllm"}, ROUTED], ids=["priced", "bare", "vllm", "routed"])
def test_runs_that_share_a_cap_keep_to_it_through_any_mix_of_statuses(rig, table, seed):
    chance, till, lock = random.Random(seed), Till(), threading.Lock()

    def answer(body):
        with lock:
            status, usd = chance.choice((200,) * 40 + STATUSES), chance.randint(20, 100) / 1000
            # Without a price, a bill that the server never states cannot be known.
            usage = chance.random() < 0.6 or (table is not DEAR and status in BILLED_UNSAID)
            return till.answer(status, usd, usage, "0.3" if status == 200 and chance.random() < 0.8 else None)

    rig.api.answer = answer
    for _ in range(30):
        if any(isinstance(result, BudgetExhausted) for result in rig.ask_many(60, caps=[Cap("day", 2)], **table)):
            break
    else:
        pytest.fail("the cap was never reached")
    assert 0 < till.total <= 2 + (0 if table is DEAR else 0.1)
    assert till.total - 1e-9 <= rig.ledger.spent("day") == pytest.approx(listed(rig))


@pytest.mark.parametrize(("cap", "calls"), [(1, 4), (0.9, 3), (0, 1)])
def test_a_local_model_with_no_price_is_held_to_the_costs_that_it_reports(rig, cap, calls):
    rig.api.answer = lambda body: Scripted(text="0.3", cost_usd=0.25)
    assert bought(rig.ask_many(16, caps=[Cap("run", cap)])) == rig.api.answered == calls
    with pytest.raises(BudgetExhausted, match=r"up to \$0.2500"):
        rig.ask("Its cost is remembered.", caps=[Cap("later", 0.2)])


def test_a_free_local_model_sends_one_call_alone_and_then_the_rest_together(rig):
    together, seen = threading.Barrier(8, timeout=60), []

    def answer(body):
        seen.append(len(rig.api.requests))
        if len(seen) > 1:
            together.wait()
        return "0.3"

    rig.api.answer, rig.api.delay = answer, 0.05
    assert bought(rig.ask_many(9, caps=[Cap("day", 0)])) == 9
    assert rig.api.most_in_flight == 8


@pytest.mark.parametrize(("usd", "calls", "spent"), [(0.01, 1, 0.76), (0, 1, 1), (0, 5, 1)])
def test_cheap_first_calls_do_not_let_a_wave_of_dear_ones_through(rig, usd, calls, spent):
    rig.api.answer = lambda body: Scripted(text="0.3", cost_usd=usd if len(rig.api.requests) <= calls else 0.25)
    rig.ask_many(30, caps=CAP)
    assert rig.ledger.spent("run") == pytest.approx(spent)


def test_a_reported_cost_counts_where_it_is_above_the_stated_price(rig):
    rig.api.answer = lambda body: Scripted(text="0.3", cost_usd=0.25)
    assert bought(rig.ask_many(30, caps=CAP, usd_per_million_input=1, usd_per_million_output=2)) == 4
    assert rig.api.answered == 4


def test_processes_that_start_together_make_one_call_of_unknown_price(rig, ledger_url):
    rig.api.answer, rig.api.delay = lambda body: Scripted(text="0.3", cost_usd=11), 1
    settings = rig.settings().model_dump_json()
    runs = [subprocess.Popen([sys.executable, "-c", RUN, ledger_url, settings, prefix]) for prefix in "AB"]
    assert ([run.wait() for run in runs], rig.api.answered) == ([0, 0], 1)


def test_a_server_that_ignores_the_token_cap_is_found_out_by_one_call(rig):
    rig.api.answer = lambda body: Scripted(text="0.3", output_tokens=400)
    assert bought(rig.ask_many(30, caps=CAP, **DEAR)) == rig.api.answered == 2


def test_a_remote_model_with_no_price_is_refused_but_its_cached_replies_are_served(rig, elsewhere):
    rig.ask()
    assert rig.ask(caps=CAP).cached
    with pytest.raises(ModelUnavailable, match=r"Under \[models.mine\], add `usd_per_million_input = "):
        rig.ask("Another?", caps=CAP)
    assert len(rig.api.requests) == 1
    assert rig.ask("Another?", caps=CAP, **FREE).cost_usd == 0


@pytest.mark.parametrize("answer", [Scripted(text="0.3"), Scripted(status=502), Scripted(reset=True)])
def test_a_remote_call_that_hides_its_cost_is_not_made_twice(rig, elsewhere, answer):
    rig.api.answer = lambda body: answer
    assert all("did not say what it cost" in str(error) for error in rig.ask_many(9, caps=CAP, **ROUTED))
    assert len(rig.api.requests) == 1


def test_a_reply_with_no_cost_among_those_with_one_counts_as_the_dearest(rig):
    rig.api.answer = lambda body: Scripted(text="0.3", cost_usd=0.25 if len(rig.api.requests) == 1 else None)
    assert bought(rig.ask_many(9, caps=CAP)) == 4
    assert (rig.gateway.spent_usd, rig.gateway.unconfirmed_usd) == (0.25, 0.75)


@pytest.mark.parametrize(("table", "options"), [({"model": "sonar"}, {}), ({}, {"web_search": True})])
def test_an_unknown_search_fee_is_refused_and_a_stated_one_is_capped(rig, elsewhere, table, options):
    rig.api.answer = lambda body: Scripted(text="0.3", output_tokens=100)
    with pytest.raises(ModelUnavailable, match="add `usd_per_search = "):
        rig.ask(options=options, caps=CAP, **DEAR, **table)
    replies = rig.ask_many(9, options, caps=CAP, usd_per_search=0.1, **DEAR, **table)
    assert [reply.cost_usd for reply in replies if isinstance(reply, Reply)] == pytest.approx([0.2] * 3)


def test_a_local_servers_search_fee_is_what_it_reports(rig):
    rig.api.answer = lambda body: Scripted(text="0.3", output_tokens=100, cost_usd=0.4)
    assert bought(rig.ask_many(9, caps=CAP, web_search=True, **DEAR)) == rig.api.answered == 2
