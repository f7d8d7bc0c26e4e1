"""`forecast backtest` against a bare AsyncOpenAI loop and against Inspect AI, each as a whole process.

    python benchmarks/backtest.py [--cases 10000] [--inspect-python PATH]

All sides send the same prompts to one loopback server. The backtest also runs the baselines, stores every reply,
keeps to a budget and evaluates. For Inspect: uv venv inspect-env && uv pip install -p inspect-env inspect-ai openai
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from archive import add_settled_cases, configure_model
from measure import FORECAST, Measured, run

from forecast_assets.home import Home
from forecast_assets.sandbox.model_api import in_own_process

BARE = """
import asyncio, json, sys
from openai import AsyncOpenAI

async def main(prompts, url, concurrency):
    queue = iter(json.load(open(prompts)))
    async with AsyncOpenAI(base_url=url, api_key="none") as client:
        async def work():
            for prompt in queue:
                await client.chat.completions.create(model="m", messages=[{"role": "user", "content": prompt}])
        await asyncio.gather(*(work() for _ in range(int(concurrency))))

asyncio.run(main(*sys.argv[1:]))
"""
INSPECT = """
import json, sys
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample

prompts, url, concurrency = sys.argv[1:]
samples = [Sample(input=prompt) for prompt in json.load(open(prompts))]
(log,) = eval(
    Task(dataset=samples), model="openai-api/loopback/m", model_base_url=url, model_args={"api_key": "none"},
    max_connections=int(concurrency), display="none", log_dir=prompts + ".logs",
)
assert log.status == "success" and log.results.completed_samples == len(samples), log.error
"""


def backtest(folder: Path, cases: int, url: str, concurrency: int) -> tuple[Measured, Path]:
    """The measurement, and a file of the prompts that were sent."""
    home = Home(folder / str(cases))
    add_settled_cases(home, cases)
    configure_model(home.path, url, concurrency)
    # As after any import, Dagster's instance exists already.
    run(home.path, *FORECAST, "evaluate")
    measured = run(home.path, *FORECAST, "backtest")
    if home.store.value("SELECT count(*) FROM scores WHERE model IS NOT NULL") != cases:
        raise SystemExit("The backtest did not answer every case.")
    prompts = home.path / "prompts.json"
    prompts.write_text(json.dumps(home.store.query("SELECT prompt FROM calls")[0].to_pylist()))
    return measured, prompts


def main(folder: Path, url: str, options: argparse.Namespace) -> None:
    ours, prompts = backtest(folder, options.cases, url, options.concurrency)
    bare = run(folder, sys.executable, "-c", BARE, str(prompts), url, str(options.concurrency))
    print(f"{options.cases:,} cases, {options.concurrency} at a time, {options.delay} s a reply")
    print(f"bare AsyncOpenAI   {bare}")
    print(f"forecast backtest  {ours}  {ours.beside(bare)}")
    if options.inspect_python:
        ours, prompts = backtest(folder, options.cases // 5, url, options.concurrency)
        theirs = run(folder, options.inspect_python, "-c", INSPECT, str(prompts), url, str(options.concurrency))
        print(f"{options.cases // 5:,} cases")
        print(f"Inspect AI         {theirs}")
        print(f"forecast backtest  {ours}  {theirs.seconds / ours.seconds:.2f} times faster")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--concurrency", type=int, default=64)
    parser.add_argument("--delay", type=float, default=0.2)
    parser.add_argument("--inspect-python", help="the Python of an environment that has inspect-ai and openai")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, in_own_process(options.delay) as url:
        main(Path(scratch), url, options)
