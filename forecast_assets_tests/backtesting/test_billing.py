"""The seeded billing test, for what needs a home: `spend`, bots, and batches through reruns, kills and lost ledgers."""

import random
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.backtesting.batches import abandon_batches, any_batch_ended, collect_batches
from forecast_assets.backtesting.budgets import price_notes
from forecast_assets.errors import ForecastError
from forecast_assets.exports.pack_format import packable_tables
from forecast_assets.home import Home
from forecast_assets.sandbox.model_api import Scripted
from forecast_assets.sandbox.server import HttpResponse, LoopbackServer
from forecast_assets.settings import Settings
from forecast_assets_tests.archives import add_questions
from forecast_assets_tests.backtesting.test_backtest import PRICED, api, column, configured, run, settled
from forecast_assets_tests.backtesting.test_batches import batched, home_with, sizes, spent
from forecast_assets_tests.llm.test_billing import Till

__all__ = ["api", "configured", "home_with"]

ANSWER = '{"probability": 0.25}'
# Where a kill can fall while a batch is sent or collected.
STEPS = (
    "forecast_assets.llm.ledger.batches.BatchTable.update",
    "forecast_assets.llm.ledger.batches.BatchTable.close",
    "forecast_assets.backtesting.backtest.mark_unreached",
    "forecast_assets.backtesting.runner.Runner._write",
)


class BillingBot(LoopbackServer):
    def __init__(self, seed):
        super().__init__()
        self.chance, self.bills, self.lock = random.Random(seed), [], threading.Lock()

    def respond(self, request):
        with self.lock:
            self.bills.append(usd := self.chance.randint(5, 25) / 100)
            status = self.chance.choice((200,) * 6 + (400, 429, 500, 502, 503))
        return HttpResponse.json({"probability": 0.5, "cost_usd": usd}, status)


def with_bot(home_path, url, **own):
    return Home(home_path, Settings(bots={"b": {"url": url, "released": "2025-01-01", "retries": 0} | own}))


def lose_ledger(home):
    home.ledger.close()
    for file in Path(home.data).glob("ledger.sqlite*"):
        file.unlink()
    return Home(home.path, home.settings)


def die(*_, **__):
    raise SystemExit


def test_errors_that_carry_usage_show_in_spend(home_with, api):
    till = Till()
    api.answer = lambda _: till.answer(500, 0.01)
    (done,) = run(home := home_with({"retries": 8, "backoff_seconds": 0}), "m/direct", budget_usd=0.1)
    assert till.total == spent(home) == 0.1 and done.stopped


@pytest.mark.parametrize(("seed", "stated"), [(0, None), (1, None), (2, 0.25), (3, 0.1)])
def test_a_bot_keeps_to_a_shared_cap(home_path, seed, stated):
    with BillingBot(seed) as bot:
        add_questions(home := with_bot(home_path, bot.url, usd_per_case=stated), settled(40))
        assert all(run(home, "b", budget_usd=2, scope="day")[0].stopped for _ in range(2))
    assert 1.7 < sum(bot.bills) <= 2 + (0 if stated == 0.25 else 0.25) + 1e-9
    assert spent(home) == pytest.approx(sum(bot.bills))


@pytest.mark.parametrize("first", [{"error": "Not my kind."}, {"probability": 0.5, "cost_usd": 0}])
def test_a_bot_whose_first_case_is_free_passes_the_cap_by_one_case_at_most(home_path, first):
    def respond(_):
        bot.bills.append(2 if bot.bills else 0)
        return HttpResponse.json({"probability": 0.5, "cost_usd": 2} if len(bot.bills) > 1 else first)

    with BillingBot(0) as bot:
        bot.respond = respond
        add_questions(home := with_bot(home_path, bot.url), settled(10))
        assert run(home, "b", budget_usd=1)[0].out_of_budget
    assert bot.bills == [0, 2]


def test_a_dry_run_goes_by_a_bots_stored_costs(home_path):
    with BillingBot(0) as bot:
        bot.respond = lambda _: HttpResponse.json({"probability": 0.5, "cost_usd": 0.5})
        add_questions(home := with_bot(home_path, bot.url), settled(10))
        assert Backtest(home, BacktestRequest(("b",))).estimates()["b"].cost_usd is None
        run(home, "b", limit=2)
    for changed, usd in (({}, 4), ({"usd_per_case": 0}, 4), ({"version": 2}, 5)):
        planned = Backtest(with_bot(home_path, bot.url, **changed), BacktestRequest(("b",)))
        assert planned.estimates()["b"].cost_usd == usd
    assert "latest costs" in price_notes(planned.forecasters, planned.estimates())[0]


def test_a_remote_bot_with_no_price_is_refused(home_path, monkeypatch):
    monkeypatch.setattr("forecast_assets.llm.presets.runs_on_this_machine", lambda settings: False)
    with BillingBot(0) as bot:
        add_questions(home := with_bot(home_path, bot.url), settled(2))
        planned = Backtest(home, BacktestRequest(("b",)))
        assert "will be refused" in price_notes(planned.forecasters, planned.estimates())[0]
        with pytest.raises(ForecastError, match=r"Under \[bots.b\], add `usd_per_case = "):
            planned.run("b")
    assert not bot.bills and not column(home, "SELECT 1 FROM forecasts")


@pytest.mark.parametrize("seed", range(4))
def test_a_batched_rerun_pays_for_each_case_once_whatever_befalls_it(home_with, api, monkeypatch, seed):
    chance, till, home = random.Random(seed), Till(share=0.5), home_with({"timeout_seconds": 30})
    run(home, "m/direct")
    api.batch.held, fates = True, [(200, True)] * 6 + [(500, True), (500, False), (502, False), (429, False)]

    def answer(_):
        status, usage = chance.choice(fates)
        return till.answer(status, 0.01, usage, ANSWER if status == 200 else None)

    api.answer = answer
    for turn in range(30):
        with monkeypatch.context() as patch, suppress(SystemExit):
            if killed := turn < 6 and chance.random() < 0.4:
                patch.setattr(chance.choice(STEPS), die)
            done = batched(home, rerun=True, budget_usd=0.02)
            if not (killed or done.left):
                break
            if not killed and chance.random() < 0.3:
                home = lose_ledger(home)
        if chance.random() < 0.7:
            api.batch.end(*chance.choice([("completed",), ("expired", 2)]))
    assert column(home, "SELECT attempt FROM forecasts") == [1] * 6
    assert column(home, "SELECT count(*) FROM calls") == [12]
    # A line of a batch costs half a cent, so a cap of two cents buys four.
    assert max(sizes(api)) <= 4
    assert home.store.value("SELECT sum(cost_usd + unconfirmed_usd) FROM spend") == pytest.approx(0.06 + till.total)


def test_repeating_a_rerun_goes_on_until_every_forecaster_has_finished(configured, api):
    add_questions(home := configured({"m": PRICED, "n": PRICED}), settled(4))
    names, api.batch.held = ("m/direct", "n/direct"), True
    run(home, *names)

    def again():
        return [done.answered for done in run(home, *names, batch=True, rerun=True)]

    assert again() == again() == [0, 0]
    api.batch.batches["batch_1"]["status"] = "validating"
    api.batch.end()
    assert (again(), again()) == ([4, 0], [0, 0])
    api.batch.batches["batch_1"]["status"] = "in_progress"
    api.batch.end()
    assert (again(), sizes(api)) == ([0, 4], [4, 4])
    assert (again(), sizes(api)) == ([0, 0], [4, 4, 4, 4])


def test_a_first_batch_sent_with_rerun_is_not_rerun_by_its_own_collection(home_with, api):
    home = home_with()
    assert [batched(home, rerun=True, budget_usd=0.02).answered for _ in range(3)] == [0, 4, 2]
    assert sizes(api) == [4, 2]


def test_an_open_batch_outlives_the_ledger(home_with, api):
    api.batch.held = True
    batched(home := home_with({"extra_headers": {"OpenAI-Project": "proj_4f9a2c7e1b"}}), scope="first")
    home = lose_ledger(home)
    assert not any_batch_ended(home)
    assert home.ledger.spent("first") == pytest.approx(0.03)
    assert home.ledger.batches.all()[0].settings.extra_headers == {"OpenAI-Project": "proj_4f9a2c7e1b"}
    api.batch.end()
    assert (collect_batches(home)["m/direct"].answered, sizes(api), spent(home)) == (6, [6], 0.03)
    assert not any_batch_ended(lose_ledger(home))
    # A stranger's row would name the address to which the user's key is sent.
    assert "sent_batches" not in packable_tables()


def test_a_forgotten_batch_is_given_up_and_its_calls_are_made_again(home_with, api):
    batched(home := home_with())
    api.batch.batches.clear()
    assert any_batch_ended(home)
    assert run(home, "m/direct")[0].answered == 6
    assert home.store.rows("SELECT cost_usd, unconfirmed_usd FROM spend") == [
        pytest.approx({"cost_usd": 0.06, "unconfirmed_usd": 0.03})
    ]


def test_a_batch_that_another_key_cannot_find_holds_up_only_its_own_calls(home_with, api, monkeypatch):
    monkeypatch.setenv("MY_KEY", "first-key-123")
    batched(home := home_with({"api_key_env": "MY_KEY"}), where="market_id LIKE '%q0'")
    api.batch.batches.clear()
    monkeypatch.setenv("MY_KEY", "other-key-456")
    assert run(home, "m/direct", where="market_id NOT LIKE '%q0'")[0].answered == 5
    with pytest.raises(ForecastError, match=r"(?s)key that sent it.*--abandon-batches"):
        run(home, "m/direct")
    abandon_batches(home, ["m"])
    assert run(home, "m/direct")[0].answered == 1


def test_abandoning_spares_a_batch_that_can_be_collected(home_with, api):
    api.batch.held = True
    batched(home := home_with())
    abandon_batches(home, ())
    assert len(home.ledger.batches.all()) == 1


def test_a_model_with_no_price_is_batched_only_if_its_first_call_is_free(configured, api):
    add_questions(home := configured({"free": {}, "dear": {}}), settled(4))
    assert (batched(home, "free/direct").answered, sizes(api)) == (1, [3])
    api.answer = lambda _: Scripted(text=ANSWER, cost_usd=0.25)
    with pytest.raises(ForecastError, match="a batch needs its price"):
        batched(home, "dear/direct")
    assert (sizes(api), len(api.requests), spent(home)) == ([3], 2, 0.25)


def test_commands_with_daily_share_one_cap(home_with, api, forecast):
    table = {"model": "served", "base_url": api.base_url} | PRICED
    lines = [f"{key} = {value!r}" for key, value in table.items()]
    text = "\n".join(["[backtest]", "daily_budget_usd = 0.03", "[models.m]", "released = 2025-01-01", *lines])
    (home_with().path / "forecast.toml").write_text(text)
    for _ in range(2):
        assert "daily_budget_usd" in forecast("backtest", "--daily", fails=True).err
    assert api.answered == 3
    assert "no --budget" in forecast("backtest", "--daily", "--budget", "1", fails=True).err
