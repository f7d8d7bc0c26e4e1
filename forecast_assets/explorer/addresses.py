"""The address of each page. All are on one level and link to each other relatively, so any prefix will do."""

from collections.abc import Mapping
from urllib.parse import quote, urlencode

LEADERBOARD, FORECASTER, PAIR, CASE, SEARCH = "", "forecaster", "pair", "case", "search"
# The parameters that choose cases. A link keeps those of the page that it is on, unless it leads to a case.
FILTERS = ("type", "source", "domain", "since", "until", "split")


def address(page: str, query: Mapping[str, str | int | None] | None = None, base: str = ".") -> str:
    """Such as ./pair?a=one&b=other. A blank parameter is left out, and `base` is where the explorer is served."""
    given = {name: value for name, value in (query or {}).items() if value not in (None, "")}
    return f"{base.rstrip('/')}/{page}" + (f"?{urlencode(given, safe='/@:', quote_via=quote)}" if given else "")
