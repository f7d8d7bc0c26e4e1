"""A scripted Polymarket with a past: markets that traded on the first two Mondays of 2026."""

import json
from collections import Counter

from forecast_assets_tests.exchanges import Stub, polymarket_market


class Polymarket(Stub):
    """Events of one market each, all open on both Mondays and since settled. Every fifth had no trade."""

    def __init__(self, events=30):
        super().__init__({"/markets/keyset": self.page, "/trades": self.trades, "/batch-prices-history": self.prices})
        self.markets = [self.market(str(number)) for number in range(101, 101 + events)]

    def market(self, key, **fields):
        ids = {"conditionId": f"0x{key}", "clobTokenIds": json.dumps([f"yes{key}", f"no{key}"])}
        times = {"startDate": "2026-01-01T00:00:00Z", "endDate": "2026-01-18T00:00:00Z"}
        settled = {"closed": True, "closedTime": "2026-01-18T02:00:00Z", "umaResolutionStatus": "resolved"}
        return polymarket_market(key, outcomePrices='["1", "0"]', **ids | times | settled | fields)

    def page(self, request):
        rows = [row for row in self.markets if json.dumps(row["closed"]) == request.param("closed")]
        rows = [row for row in rows if row["startDate"] >= request.param("start_date_min")]
        first = int(request.param("after_cursor") or 0)
        return {"markets": rows[first : first + 10], "next_cursor": str(first + 10) if rows[first + 10 :] else ""}

    def trades(self, request):
        key = request.param("market")[2:]
        return [] if key[-1] in "05" else [{"asset": f"yes{key}", "price": 0.3, "timestamp": int(request.param("end"))}]

    def prices(self, request):
        asked = request.json()
        return {"history": {token: [{"t": asked["end_ts"] - 60, "p": 0.31}] for token in asked["markets"]}}

    def asked_twice(self):
        asked = Counter((request.path, str(request.query), request.body) for request in self.requests)
        return [request for request, times in asked.items() if times > 1]
