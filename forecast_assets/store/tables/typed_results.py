"""The result tables of choice, numeric and date questions."""

from forecast_assets.store.tables.results import CHOICE_LEADERBOARD, NUMERIC_LEADERBOARD
from forecast_assets.store.tables.results import TYPED_FUNNEL as FUNNEL

__all__ = ["CHOICE_LEADERBOARD", "FUNNEL", "NUMERIC_LEADERBOARD"]
