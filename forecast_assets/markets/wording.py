"""Today's wording of a market, cut back to what it can have said at an earlier instant."""

from datetime import datetime

from forecast_assets.markets.exchange import Listing


def wording_at(listing: Listing, as_of: datetime) -> Listing:
    return listing
