"""`forecast backtest --strategy agent` against a bare AsyncOpenAI loop over the same calls, each as a whole process.

    python benchmarks/agents.py [--cases 3000] [--documents 20000] [--delay 0.5]

Each agent searches, reads a hit and answers, 64 at a time. The bare loop does not search: it is handed the results that
the backtest stored, so searching, the audit of what was read and the evaluation all count against the backtest.
"""

import argparse
import json
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from archive import add_settled_cases, configure_model
from corpus import drawer
from measure import FORECAST, run

from forecast_assets.context.corpus.adding import add_documents
from forecast_assets.context.corpus.index import open_index
from forecast_assets.home import Home
from forecast_assets.llm.tools import Tool
from forecast_assets.sandbox.model_api import in_own_process
from forecast_assets.strategies.base import EXAMPLE_CASE

AGENTS = 64
BARE = """
import asyncio, json, sys
from openai import AsyncOpenAI

async def main(path, url, agents):
    given = json.load(open(path))
    queue = iter(given["cases"])
    async with AsyncOpenAI(base_url=url, api_key="none") as client:
        async def work():
            for case in queue:
                messages = [{"role": "user", "content": case["prompt"]}]
                for result in (*case["results"], None):
                    reply = await client.chat.completions.create(model="m", messages=messages, tools=given["tools"])
                    message = reply.choices[0].message
                    assert bool(message.tool_calls) == (result is not None)
                    if message.tool_calls:
                        answer = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": result}
                        messages += [message.model_dump(exclude_none=True), answer]
        await asyncio.gather(*(work() for _ in range(int(agents))))

asyncio.run(main(*sys.argv[1:]))
"""
CONVERSATIONS = """
    SELECT prompt, results
    FROM (SELECT case_id, list(result ORDER BY step) AS results FROM tool_calls GROUP BY case_id)
    JOIN (SELECT case_id, arg_min(prompt, length(prompt)) AS prompt FROM calls GROUP BY case_id) USING (case_id)
"""


def add_corpus(home: Home, documents: int, cases: int) -> None:
    """Of 150 invented words each. Some name a question, so that every search finds something."""
    draw, at = drawer(1), datetime(2023, 12, 1, tzinfo=UTC)
    texts = (f"{' '.join(draw(150).to_pylist())} Question {n % cases} was asked." for n in range(documents))
    add_documents(home, [{"text": text, "title": text[:40], "captured_at": at} for text in texts])
    open_index(home)


def main(folder: Path, url: str, options: argparse.Namespace) -> None:
    home = Home(folder)
    add_settled_cases(home, options.cases)
    add_corpus(home, options.documents, options.cases)
    configure_model(folder, url, AGENTS)
    run(folder, *FORECAST, "evaluate")
    ours = run(folder, *FORECAST, "backtest", "--strategy", "agent")
    cases = home.store.rows(CONVERSATIONS)
    if home.store.value("SELECT count(*) FROM scores WHERE model IS NOT NULL") != options.cases:
        raise SystemExit("The agent did not answer every case.")
    tools = [{"type": "function", "function": Tool.of(f).schema} for f in (EXAMPLE_CASE.search, EXAMPLE_CASE.read)]
    (given := folder / "conversations.json").write_text(json.dumps({"cases": cases, "tools": tools}))
    bare = run(folder, sys.executable, "-c", BARE, str(given), url, str(AGENTS))
    calls = sum(len(case["results"]) + 1 for case in cases)
    print(f"{options.cases:,} cases, {calls:,} calls, {AGENTS} at a time, {options.delay} s a reply")
    print(f"bare AsyncOpenAI   {bare}")
    print(f"forecast backtest  {ours}  {ours.beside(bare)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", type=int, default=3000)
    parser.add_argument("--documents", type=int, default=20_000)
    parser.add_argument("--delay", type=float, default=0.5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, in_own_process(options.delay) as url:
        main(Path(scratch), url, options)
