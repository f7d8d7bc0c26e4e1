"""The published results that several sections share, each read once."""

from functools import cached_property
from string import ascii_uppercase

from forecast_assets.evaluation.caveats import confidence, which_cases
from forecast_assets.home import Home
from forecast_assets.rendering.blocks import Row

MARKET = "market"


class PublishedResults:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.settings = home.settings.evaluation
        self.confidence = confidence(home)
        self.board = self.rows("leaderboard", "rank, index_group, brier_index DESC, forecaster")
        self.by_name = {row["forecaster"]: row for row in self.board}
        self.scored = [row for row in self.board if row["n"]]
        self.include_early = self.board[0]["include_early"] if self.board else home.settings.backtest.include_early
        self.cases = which_cases(self.include_early)

    def rows(self, view: str, order: str | None = None) -> list[Row]:
        """Both arguments are the program's own text."""
        return self.home.store.rows(f"SELECT * FROM {view}" + (f" ORDER BY {order}" if order else ""))

    @cached_property
    def pairs(self) -> dict[frozenset[str], Row]:
        return {frozenset((row["a"], row["b"])): row for row in self.rows("comparisons")}

    @cached_property
    def slices(self) -> list[Row]:
        return self.rows("slices", "position")

    @cached_property
    def sources(self) -> list[Row]:
        return self.home.store.rows("""
            SELECT source, origin, count(*) AS cases, count(DISTINCT event_id) AS events, count(price) AS priced,
                avg(price_age_days) AS price_age_days, min(as_of)::DATE AS first, max(as_of)::DATE AS last
            FROM cases GROUP BY ALL ORDER BY cases DESC, source, origin
        """)

    @cached_property
    def letters(self) -> dict[str, str]:
        """A short key for each scored forecaster. Numbers would pass for ranks."""
        return {row["forecaster"]: _letter(place) for place, row in enumerate(self.scored)}

    def label(self, name: str) -> str:
        """The name, marked if it is an import."""
        return name if self.by_name[name]["verified"] else f"{name} (unverified)"

    def winner(self, a: str, b: str) -> str | None:
        return self.pairs.get(frozenset((a, b)), {}).get("winner")


def price_age(rows: list[Row]) -> str:
    """A sentence on the age of the prices behind these rows, or nothing if they have none."""
    ages = [row["price_age_days"] for row in rows if row["price_age_days"] is not None]
    if not ages:
        return ""
    days = " to ".join(dict.fromkeys(f"{age:.1f}" for age in (min(ages), max(ages))))
    return f"The market's price was on average {days} days old when the forecasts were due."


def _letter(place: int) -> str:
    before, last = divmod(place, len(ascii_uppercase))
    return (_letter(before - 1) if before else "") + ascii_uppercase[last]
