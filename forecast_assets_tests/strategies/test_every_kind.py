"""Every kind through the command line, on invented ForecastBench rounds."""

import itertools
import re

from forecast_assets.imports.forecastbench.load import import_forecastbench
from forecast_assets_tests.rounds import market_question, resolution, write_round

SMALL = """
[strategies.talk]
kind = "conversation"
agents = 3
rounds = 2
exchanges = 2
arguments = 2
bank = 3

[strategies.reflect]
kind = "reflection"
samples = 2
batch_size = 2
max_updates = 2

[strategies.evolve]
kind = "evolution"
samples = 1
batch_size = 2
max_updates = 1
population = 3
generations = 2
temperature = 0.1  # Or its first practice would be the same calls as in reflection.

[strategies.panel]
kind = "ensemble"
members = ["direct", "event", "market"]
calibrate = "shrinkage"
"""
STRATEGIES = ["yes-no[samples=2]", "arguments-stated", "talk", "scratchpad", "reflect", "evolve", "panel"]


def test_every_kind_makes_the_calls_that_the_dry_run_counts_and_only_once(lab, forecast, tmp_path):
    # Each round is learnable before the next, so the last is answered after two updates.
    for due, closes in (("2025-03-02", "2025-03-20"), ("2025-08-03", "2025-08-20"), ("2026-03-01", "2026-04-01")):
        names = [f"q{due}n{number}" for number in range(5)]
        questions = [market_question(name, 0.4, frozen=due, closes=f"{closes}T00:00:00+00:00") for name in names]
        settled = [resolution(name, float(number % 2), closes) for number, name in enumerate(names)]
        write_round(tmp_path, due, questions, [*settled, resolution("other", 0.4, "2026-05-01", resolved=False)])
    lab.configure(SMALL)
    # Children that are alike would share their calls, and so make fewer than planned.
    usual, serial = lab.api.answer, itertools.count()
    lab.api.answer = lambda body: f"Rule {next(serial)}." if body.get("temperature") == 1 else usual(body)
    import_forecastbench(lab.home, tmp_path)
    command = ["backtest", "--limit", 3, "--where", "as_of > '2026-01-01'", *(f"--strategy={s}" for s in STRATEGIES)]

    plan = forecast(*command, "--dry-run").out
    assert not lab.api.requests
    assert "m/reflect: 14 of its calls are training" in plan
    forecast(*command)

    assert len(lab.api.requests) == int(re.search(r"In all (\d+) calls", plan)[1])
    store = lab.home.store
    counts = store.rows("SELECT strategy, count(*) n FROM scores WHERE model = 'm' GROUP BY ALL")
    assert {row["strategy"] for row in counts} == {"direct", "event", *STRATEGIES}
    assert {row["n"] for row in counts} == {store.value("SELECT count(*) FROM scores WHERE forecaster = 'coin'")}
    assert store.value("SELECT count(*) FROM calls") == len(lab.api.requests)

    paid, rows = len(lab.api.requests), store.value("SELECT count(*) FROM forecasts_history")
    lab.run(*STRATEGIES, limit=3, where=command[4])
    assert (len(lab.api.requests), store.value("SELECT count(*) FROM forecasts_history")) == (paid, rows)

    shown = forecast("show", store.value("SELECT case_id FROM scores")).out
    assert re.search(r"--- round 2: agents \d and \d\nAgent \d: Mind rule", shown)
    assert re.search(r"lineage of its prompt\n0\. \w+: the starting prompt\n1\. \w+: learned from 2025-", shown)
    assert "--all-calls prints all" in shown
