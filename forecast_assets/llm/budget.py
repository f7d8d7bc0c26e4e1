"""Spending caps, and the arithmetic of reserving a call's worst-case cost against them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from uuid import uuid4

# Sums of prices carry rounding errors far below this, and no call costs so little.
_ROUNDING_USD = 1e-12


@dataclass(frozen=True, slots=True)
class Cap:
    """At most `limit_usd` may be spent under `scope`, by all the processes that name it."""

    scope: str
    limit_usd: float


@dataclass(frozen=True, slots=True)
class Reservation:
    """The most that one call can cost, set aside under every cap until its real cost is known."""

    usd: float
    id: str = field(default_factory=lambda: uuid4().hex)


class CapDecision(Enum):
    GRANTED = auto()
    # It fits only if the calls in flight cost less than their worst case.
    WAIT = auto()
    REFUSED = auto()


def judge(
    wanted: Sequence[Reservation], caps: Sequence[Cap], spent: Mapping[str, float], held: Mapping[str, float]
) -> list[CapDecision]:
    """A verdict for each reservation, in order, given what each scope has spent and has set aside."""
    left = min(cap.limit_usd - spent.get(cap.scope, 0) for cap in caps) + _ROUNDING_USD
    free = min(cap.limit_usd - spent.get(cap.scope, 0) - held.get(cap.scope, 0) for cap in caps) + _ROUNDING_USD
    verdicts = []
    for reservation in wanted:
        if reservation.usd > left:
            verdicts.append(CapDecision.REFUSED)
        elif reservation.usd > free:
            verdicts.append(CapDecision.WAIT)
            free = 0  # Cheaper calls must not overtake this one for ever.
        else:
            verdicts.append(CapDecision.GRANTED)
            free -= reservation.usd
    return verdicts
