"""A normal-mixture e-value, which lets the paired test be looked at every day. Its guarantee is approximate."""

import math

from scipy.special import ndtr, ndtri

# The mixture's scale. Choosing it after seeing results would void the guarantee, so it is no setting.
MIXTURE_EVENTS = 100
_LARGEST_EXPONENT = 700


def e_value(p: float, events: int) -> float:
    """The evidence against equal skill. Between equals, its chance of ever reaching 1 / alpha is at most alpha."""
    r, z = events / MIXTURE_EVENTS, -float(ndtri(p / 2))
    return math.exp(min(z * z * r / (2 * (1 + r)), _LARGEST_EXPONENT)) / math.sqrt(1 + r)


def anytime_p(p: float, events: int) -> float:
    """Of one look. That of several looks is the lowest."""
    return min(1.0, 1 / e_value(p, events))


def critical_z(events: float, alpha: float) -> float:
    """The z at which the e-value reaches 1 / alpha."""
    r = events / MIXTURE_EVENTS
    return math.sqrt((1 + 1 / r) * math.log((1 + r) / alpha**2))


def look_alpha(events: float, alpha: float) -> float:
    """The level of the fixed test that agrees with the e-value at this look."""
    return 2 * float(ndtr(-critical_z(events, alpha)))
