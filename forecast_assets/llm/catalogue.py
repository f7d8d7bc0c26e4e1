"""Models that can be named with no settings: OpenAI's as of December 2026, and two embedded ones."""

from dataclasses import dataclass
from datetime import date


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
