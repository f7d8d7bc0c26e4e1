"""What is known of models with no settings: OpenAI's as of December 2026, two embedded ones, and list prices.

Prices and windows come from the table that `genai-prices` bundles. Nothing is fetched.
"""

from dataclasses import dataclass
from datetime import date
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider


@dataclass(frozen=True, slots=True)
class CatalogueEntry:
    """It holds no knowledge cutoff: stated cutoffs are approximate, and only the release date is a safe bound."""

    released: date
    reasons_by_default: bool = True


OPENAI_MODELS = {
    "gpt-6.3-astra": CatalogueEntry(date(2026, 12, 11)),
    "gpt-6.2-astra": CatalogueEntry(date(2026, 11, 17)),
    "gpt-6.2-sol": CatalogueEntry(date(2026, 11, 17)),
    "gpt-6.1-terra": CatalogueEntry(date(2026, 10, 26)),
    "gpt-6.1-sol": CatalogueEntry(date(2026, 9, 29)),
    "gpt-6-sol": CatalogueEntry(date(2026, 9, 22)),
    "gpt-6-luna": CatalogueEntry(date(2026, 9, 22)),
    "gpt-5.6-luna": CatalogueEntry(date(2026, 7, 9)),
    "gpt-5.5": CatalogueEntry(date(2026, 4, 23)),
    "gpt-5.4-mini": CatalogueEntry(date(2026, 3, 17), reasons_by_default=False),
    "gpt-5.2": CatalogueEntry(date(2025, 12, 11), reasons_by_default=False),
    "gpt-5.1": CatalogueEntry(date(2025, 11, 13), reasons_by_default=False),
    "gpt-4.1-mini": CatalogueEntry(date(2025, 4, 14), reasons_by_default=False),
    "gpt-4o-mini": CatalogueEntry(date(2024, 7, 18), reasons_by_default=False),
}

# Only ever suggested to the user, who decides whether to trust one.
STATED_CUTOFFS = {
    "gpt-6.3-astra": date(2026, 5, 18),
    "gpt-6.2-astra": date(2026, 5, 18),
    "gpt-6.2-sol": date(2026, 6, 1),
    "gpt-6.1-terra": date(2026, 6, 1),
    "gpt-6.1-sol": date(2026, 4, 30),
    "gpt-6-sol": date(2026, 4, 20),
    "gpt-6-luna": date(2026, 5, 18),
    "gpt-5.6-luna": date(2026, 2, 16),
    "gpt-5.5": date(2025, 12, 1),
}

RETIRED_OPENAI_MODELS = dict.fromkeys(("gpt-5", "gpt-5-mini", "gpt-5-nano", "o3"), date(2026, 12, 11))
OPENAI_SHUTDOWNS = {
    **RETIRED_OPENAI_MODELS,
    **dict.fromkeys(("gpt-4o", "gpt-4o-mini", "gpt-4.1", "gpt-4.1-mini"), date(2027, 1, 14)),
    "gpt-5.1": date(2027, 4, 1),
}

EMBEDDED_MODELS = {
    "smollm2-360m": "HuggingFaceTB/SmolLM2-360M-Instruct",
    "smollm2-135m": "HuggingFaceTB/SmolLM2-135M-Instruct",
}
EMBEDDED_RELEASED = date(2024, 11, 1)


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
