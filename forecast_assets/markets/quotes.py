"""From an order book to a probability, or to the reason why there is none."""

from collections.abc import Sequence
from typing import NamedTuple

WIDE_SPREAD = 0.2
# Two tiny orders at the far ends of the book give 0.5 whatever anyone believes.
MEANINGLESS_SPREAD = 0.9
# The reply had no price fields at all. When every market says so, the service has changed its replies.
NO_QUOTE = "no_quote"


class Quote(NamedTuple):
    price: float | None
    bid: float | None = None
    ask: float | None = None
    last: float | None = None
    flag: str | None = None
    # The CDF of a numeric or date question.
    crowd: Sequence[float] | None = None


def from_book(bid: float | None, ask: float | None, last: float | None) -> Quote:
    """The best YES bid as a share of the best YES and NO bids together, or failing that the last trade, flagged."""
    if bid is None and ask is None and last is None:
        return Quote(None, flag=NO_QUOTE)
    # Nothing trades at 0 or 1. Exchanges use them to mean that there is no bid, ask or trade.
    bid, ask, last = [value if value and value < 1 else None for value in (bid, ask, last)]
    still_possible = last if last and (bid or 0) <= last <= (ask or 1) else None
    if bid is None or ask is None:
        return Quote(still_possible, bid, ask, last, "empty_book" if bid == ask else "one_sided")
    spread = round(ask - bid, 6)
    if spread >= MEANINGLESS_SPREAD:
        return Quote(still_possible, bid, ask, last, "wide_spread")
    flag = "crossed" if spread < 0 else "wide_spread" if spread > WIDE_SPREAD else None
    return Quote(round(bid / (bid + 1 - ask), 9), bid, ask, last, flag)


def from_probability(probability: float | None, if_missing: str = NO_QUOTE) -> Quote:
    """The quote of a service that has no book, and states one number."""
    return Quote(probability, flag=if_missing if probability is None else None)
