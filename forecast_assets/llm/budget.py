"""Spending caps, and the arithmetic of reserving a call's worst-case cost against them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from uuid import uuid4

from forecast_assets.utils.clock import utc_now

# Sums of prices carry rounding errors far below this, and no call costs so little.
_ROUNDING_USD = 1e-12


@dataclass(frozen=True, slots=True)
class Cap:
    """At most `limit_usd` may be spent under `scope`, by all the processes that name it."""

    scope: str
    limit_usd: float


@dataclass(frozen=True, slots=True)
class Spender:
    """Whose calls these are, as the `spend` view shows it."""

    model: str = ""
    purpose: str = "other"
    forecaster: str = ""


@dataclass(frozen=True, slots=True)
class Reservation:
    """The most that one call can cost, set aside under every cap until its real cost is known."""

    usd: float
    spender: Spender = Spender()
    id: str = field(default_factory=lambda: uuid4().hex)


@dataclass(frozen=True, slots=True)
class LostCall:
    """An attempt that gave no usable reply. `usd` is its cost if that is `confirmed`, and otherwise its worst case."""

    spender: Spender
    reason: str
    usd: float
    confirmed: bool = False
    input_tokens: int = 0
    output_tokens: int = 0
    at: datetime = field(default_factory=utc_now)
    id: str = field(default_factory=lambda: uuid4().hex)


class CapDecision(Enum):
    GRANTED = auto()
    # It fits only if the calls in flight cost less than their worst case.
    WAIT = auto()
    REFUSED = auto()


def usd_left(caps: Sequence[Cap], spent: Mapping[str, float]) -> float:
    return min((cap.limit_usd - spent.get(cap.scope, 0) for cap in caps), default=math.inf) + _ROUNDING_USD


def decide(
    wanted: Sequence[Reservation], caps: Sequence[Cap], spent: Mapping[str, float], held: Mapping[str, float]
) -> list[CapDecision]:
    """A verdict for each reservation, in order, given what each scope has spent and has set aside."""
    left = usd_left(caps, spent)
    free = usd_left(caps, {cap.scope: spent.get(cap.scope, 0) + held.get(cap.scope, 0) for cap in caps})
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
