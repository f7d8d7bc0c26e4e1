"""The gateway, with a priced model and two caps, against a bare AsyncOpenAI loop that stores nothing.

    python benchmarks/gateway.py [--calls 10000] [--stored 1000000]

Both sides call a loopback server in another process. `--stored` fills the reply cache first, to show whether its
size matters.
"""

import argparse
import asyncio
import resource
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from typing import Any

from openai import AsyncOpenAI

from forecast_assets.llm.budget import Cap
from forecast_assets.llm.gateway import Gateway
from forecast_assets.llm.ledger import Ledger, Payment
from forecast_assets.llm.messages import Reply
from forecast_assets.llm.presets import resolve
from forecast_assets.sandbox.model_api import in_own_process
from forecast_assets.settings.models import ModelSettings
from forecast_assets.utils.hashing import digest

RULES = "The market resolves YES if the event is confirmed by an official source before the close. " * 15


def prompts(calls: int) -> Iterator[str]:
    return (f"Will event {number} happen?\n{RULES}" for number in range(calls))


async def drive(ask: Callable[[str], Awaitable[object]], options: argparse.Namespace) -> None:
    queue = prompts(options.calls)

    async def work() -> None:
        for prompt in queue:
            await ask(prompt)

    await asyncio.gather(*(work() for _ in range(options.concurrency)))


async def bare(base_url: str, options: argparse.Namespace) -> None:
    async with AsyncOpenAI(base_url=base_url, api_key="none") as client:
        create = client.chat.completions.create
        await drive(lambda prompt: create(model="m", messages=[{"role": "user", "content": prompt}]), options)


async def through_gateway(base_url: str, ledger: Ledger, options: argparse.Namespace, paid: int) -> None:
    table = ModelSettings(
        base_url=base_url, concurrency=options.concurrency, usd_per_million_input=0.15, usd_per_million_output=0.6
    )
    async with Gateway(ledger, [Cap("command", 1000), Cap("day", 1000)]) as gateway:
        await drive(gateway.model("m", resolve("m", {"m": table})).ask, options)
    assert gateway.paid_calls == paid


def fill(ledger: Ledger, replies: int) -> None:
    for start in range(0, replies, 10_000):
        keys = (digest(number, length=32) for number in range(start, min(start + 10_000, replies)))
        ledger.settle([Payment("old", Reply(text="0.5", call_id=key), 0) for key in keys], [], [])


def measure(label: str, work: Coroutine[Any, Any, None]) -> tuple[float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    asyncio.run(work)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{label:<20}{wall:8.2f} s wall{cpu:8.2f} s CPU")
    return wall, cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=10_000)
    parser.add_argument("--concurrency", type=int, default=64)
    parser.add_argument("--delay", type=float, default=0.2)
    parser.add_argument("--stored", type=int, default=0)
    options = parser.parse_args()
    with (
        in_own_process(options.delay) as base_url,
        tempfile.TemporaryDirectory() as folder,
        Ledger(f"sqlite:///{folder}/replies.sqlite") as ledger,
    ):
        fill(ledger, options.stored)
        # One call first, so that neither side pays for the client's lazy imports.
        asyncio.run(bare(base_url, argparse.Namespace(calls=1, concurrency=1)))
        theirs = measure("bare AsyncOpenAI", bare(base_url, options))
        ours = measure("gateway", through_gateway(base_url, ledger, options, paid=options.calls))
        measure("gateway, cached", through_gateway(base_url, ledger, options, paid=0))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"gateway / bare: {ours[0] / theirs[0]:.2f} wall, {ours[1] / theirs[1]:.2f} CPU; peak memory {peak:.0f} MB")


if __name__ == "__main__":
    main()
