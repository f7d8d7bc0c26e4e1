"""The one door to every model: cached, capped, rate-limited and retried."""

import asyncio
from collections.abc import Sequence
from typing import Self

from forecast_assets.llm.budget import Cap
from forecast_assets.llm.ledger import Ledger
from forecast_assets.llm.ledger.batcher import LedgerBatcher
from forecast_assets.llm.model import Model
from forecast_assets.llm.model_client import ModelClient, Tally
from forecast_assets.settings.models import ModelSettings


class Gateway:
    """Use it in `async with`. Every call of its models is charged to all of `caps`.

    On the way out, Ctrl-C included, calls that were already sent get `grace_seconds` to arrive and be cached.
    """

    def __init__(self, ledger: Ledger, caps: Sequence[Cap] = (), *, grace_seconds: float = 3) -> None:
        self._teller = LedgerBatcher(ledger, caps)
        self._tally = Tally()
        self._grace_seconds = grace_seconds
        self._channels: list[tuple[str, ModelClient]] = []

    @property
    def spent_usd(self) -> float:
        return self._tally.spent_usd

    @property
    def paid_calls(self) -> int:
        """Calls that a model answered, free ones too."""
        return self._tally.paid_calls

    @property
    def cached_calls(self) -> int:
        """Calls answered from the cache, or by an identical call in flight."""
        return self._tally.cached_calls

    def model(self, name: str, settings: ModelSettings) -> Model:
        """A handle on a model, given its settings from `presets.resolve`. Handles on one model share its limits."""
        channel = next((known for label, known in self._channels if (label, known.settings) == (name, settings)), None)
        if channel is None:
            channel = ModelClient(name, settings, self._teller, self._tally)
            self._channels.append((name, channel))
        return Model(name, channel, context_tokens=settings.context_tokens, temperature=settings.temperature)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        tasks = []
        for _name, channel in self._channels:
            for flight in list(channel.flights.values()):
                channel.ground(flight)
                tasks.append(flight.task)
        try:
            if tasks:
                await asyncio.wait(tasks, timeout=self._grace_seconds)
        finally:
            for task in tasks:
                task.cancel()
            self._teller.serve()
            await asyncio.gather(*tasks, return_exceptions=True)
            self._teller.serve()
            for _name, channel in self._channels:
                await channel.close()
