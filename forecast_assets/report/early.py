"""The early read in words: how models compare on later prices, while outcomes are still to come."""

from collections.abc import Collection

from forecast_assets.report.blocks import Block
from forecast_assets.report.results import Results


def early_read(results: Results, including: Collection[str] = (), every: bool = False) -> list[Block]:
    """A paragraph, about `including` if it can be, and with `every` a table. Empty if there is nothing to add."""
    return []


def early_pair(results: Results, a: str, b: str) -> str:
    """The early read of two of `results.sample`'s versions, from the records. Empty if there is nothing to add."""
    return ""
