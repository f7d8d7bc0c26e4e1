"""Providers' list prices and windows, from the table that `genai-prices` bundles. Nothing is fetched."""

from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider


@dataclass(frozen=True, slots=True)
class BilledUsage:
    """What one call is billed for. Tokens read from or written to the provider's prompt cache are part of `input`."""

    input: int
    output: int
    searches: int = 0
    cache_read: int = 0
    cache_write: int = 0


@dataclass(frozen=True, slots=True)
class ListedModel:
    provider: "Provider"
    model: "ModelInfo"

    def usd(self, usage: BilledUsage, service_tier: object = None) -> float:
        """The price of the tokens, without the fee for searches."""
        from genai_prices import Usage

        # Servers' counts do not always add up.
        read = min(usage.cache_read, usage.input)
        counts = Usage(
            input_tokens=usage.input,
            output_tokens=usage.output,
            cache_read_tokens=read,
            cache_write_tokens=min(usage.cache_write, usage.input - read),
        )
        context = {"service_tier": service_tier} if isinstance(service_tier, str) else None
        return float(self.model.calc_price(counts, self.provider, price_context=context).total_price)


@cache
def find_listed(model: str, provider_id: str | None, base_url: str) -> ListedModel | None:
    """The model's entry under this provider, or else under whichever provider has that address."""
    # Imported here, since loading the table takes a tenth of a second.
    from genai_prices import Usage, calc_price

    try:
        if provider_id:
            found = calc_price(Usage(), model, provider_id=provider_id)
        else:
            found = calc_price(Usage(), model, provider_api_url=base_url)
    except LookupError:
        return None
    return ListedModel(found.provider, found.model)
