"""Every kind through the command line, on real ForecastBench cases."""

import itertools
import re
import shutil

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


def test_every_kind_makes_the_calls_that_the_dry_run_counts_and_only_once(lab, forecast, shared, tmp_path):
    for folder in ("question_sets", "resolution_sets"):
        (tmp_path / "datasets" / folder).mkdir(parents=True)
        for day in ("2025-10-26", "2026-03-01"):
            for file in (shared / "data/forecastbench/datasets" / folder).glob(f"{day}*"):
                shutil.copy(file, tmp_path / "datasets" / folder)
    lab.configure(SMALL)
    # Children that are alike would share their calls, and so make fewer than planned.
    usual, serial = lab.api.answer, itertools.count()
    lab.api.answer = lambda body: f"Rule {next(serial)}." if body.get("temperature") == 1 else usual(body)
    forecast("import", "forecastbench", "--from", tmp_path)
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
