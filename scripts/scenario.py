"""The questions, models and provider that scale_out.py uses."""

import random
import threading
from collections import Counter
from pathlib import Path
from typing import Any

from forecast_assets.sandbox.exchanges import Exchanges
from forecast_assets.sandbox.model_api import ModelApi, Scripted, default_answer, prompt_of

MODELS = ("alder", "birch", "cedar")
FORECASTERS = [f"{model}/direct" for model in MODELS]
CASES, LATER_CASES, CONCURRENCY, HELD_AFTER = 120, 20, 8, 40


class Provider:
    """Counts what a provider would bill. Until `released`, it holds each model's calls after the first few."""

    def __init__(self) -> None:
        self.billed: Counter[tuple[str, str]] = Counter()
        self.held: set[tuple[str, str]] = set()
        self.released = threading.Event()
        self._lock = threading.Lock()

    def hold(self) -> None:
        self.held.clear()
        self.released.clear()

    def answer(self, body: dict[str, Any]) -> Scripted:
        call = body["model"], prompt_of(body)
        with self._lock:
            self.billed[call] += 1
            hold = not self.released.is_set() and sum(model == call[0] for model, _ in self.billed) > HELD_AFTER
            if hold:
                self.held.add(call)
        if hold:
            self.released.wait()
        return default_answer(body)


def settings(api: ModelApi, exchanges: Exchanges) -> str:
    models = "".join(
        f"""
        [models.{model}]
        model = "{model}"
        base_url = "{api.base_url}"
        released = 2024-01-01
        concurrency = {CONCURRENCY}
        max_tokens = 200
        timeout_seconds = 3600
        usd_per_million_input = 1
        usd_per_million_output = 2
        """
        for model in MODELS
    )
    return f"""{models}
        [strategies.other]
        kind = "yes-no"
        [backtest]
        budget_usd = 5
        daily_budget_usd = 1
        [context]
        enabled = false
        [sources.manifold]
        enabled = false
        base_url = "{exchanges.url}/manifold"
        requests_per_second = 0
    """


def write_questions(file: Path, count: int = CASES) -> None:
    chance, rows = random.Random(0), ["id,question,as_of,outcome,resolved_at,price"]
    for number in range(count):
        price = chance.randint(5, 95) / 100
        rows.append(f"q{number},Will lot {number} sell?,2025-03-01,{int(chance.random() < price)},2025-03-09,{price}")
    file.write_text("\n".join(rows))
