"""A market's past as each exchange tells it: Kalshi's candles, Manifold's bets, Polymarket's midpoints and trades."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise

from forecast_assets.sandbox.exchange_replies import Json, Shown, condition_id, midpoint, milliseconds, token_ids
from forecast_assets.sandbox.server import HttpRequest
from forecast_assets.sandbox.world import Book

_DAY = 86_400
# Polymarket samples its books some seconds after the hour, so the point of a midnight is later than that midnight.
_SAMPLING_DELAY = 22


class BadRequest(Exception):
    """The real exchange would answer 400."""


def limit(request: HttpRequest, usual: int, most: int) -> int:
    if (asked := int(request.param("limit", str(usual)))) > most:
        raise BadRequest(f"limit must be at most {most}")
    return asked


def periods(request: HttpRequest) -> float:
    """How many candles a request spans, whether or not they exist."""
    if request.param("period_interval") not in ("1", "60") or {"start_ts", "end_ts"} - request.query.keys():
        raise BadRequest("start_ts, end_ts and a period_interval of 1 or 60 are required")
    return (int(request.param("end_ts")) - int(request.param("start_ts"))) / 60 / int(request.param("period_interval"))


def candles(shown: Shown, request: HttpRequest) -> list[Json]:
    """One for each finished period in which something changed. The two tiers name their keys differently."""
    if periods(request) > 5000:
        raise BadRequest("requested time range with candlesticks: max 5000")
    first, last = int(request.param("start_ts")), min(int(request.param("end_ts")), shown.now.timestamp())
    step, found = 60 * int(request.param("period_interval")), []
    dollars, contracts = ("", "") if shown.historical else ("_dollars", "_fp")

    def prices(*values: float) -> Json:
        ends = {"open": values[0], "low": min(values), "high": max(values), "close": values[-1]}
        return {name + dollars: f"{value:.4f}" for name, value in ends.items()}

    for end, group in groupby(
        _changes(shown), key=lambda change: (int(change[1].since.timestamp()) // step + 1) * step
    ):
        if end > last:
            break
        if end < first:
            continue
        changes = list(group)
        books = [changes[0][0], *(book for _, book in changes)]
        before, traded = books[0], [book.last for earlier, book in changes if _traded(earlier, book)]
        price = prices(*traded) if traded else dict.fromkeys(prices(0))
        price["previous" + dollars] = f"{before.last:.4f}" if before.last else None
        found.append(
            {
                "end_period_ts": end,
                "yes_bid": prices(*(book.bid for book in books)),
                "yes_ask": prices(*(book.ask for book in books)),
                "price": {name: value for name, value in price.items() if value or shown.historical},
                "volume" + contracts: f"{books[-1].volume - before.volume:.2f}",
                "open_interest" + contracts: f"{books[-1].volume / 2:.2f}",
            }
        )
    return found


def bets(markets: Iterable[Shown], request: HttpRequest) -> list[Json]:
    """Newest first. The bound is strict."""
    before = float(request.param("beforeTime", "inf"))
    found = [
        bet
        for shown in markets
        for earlier, book in _changes(shown)
        if milliseconds(book.since) < before
        for bet in _bets_between(shown, earlier, book)
        if bet["createdTime"] < before
    ]
    found.sort(key=lambda bet: bet["createdTime"], reverse=True)
    return found[: limit(request, 1000, 1000)]


def midpoints(shown: Shown, token: str, asked: Json) -> list[Json]:
    """On a regular grid, whether or not anything traded and however wide the spread."""
    step, now = 60 * int(asked.get("fidelity") or 1), int(shown.now.timestamp())
    first, last = int(asked.get("start_ts") or 0), int(asked.get("end_ts") or now)
    if last - first > 15 * _DAY:
        raise BadRequest("invalid filters: 'startTs' and 'endTs' interval is too long")
    tokens, books = token_ids(shown.market), shown.market.books
    if token not in tokens:
        return []
    times = [book.since.timestamp() for book in books]
    first, last = max(first, int(times[0]) + 1), min(last, now, int(shown.close_at.timestamp()))
    grid, side = range(first + (_SAMPLING_DELAY - first) % step, last + 1, step), tokens.index(token)
    prices = [round(abs(side - midpoint(book)), 3) for book in books]
    return [{"t": at, "p": prices[bisect_right(times, at) - 1]} for at in grid]


def trades(markets: Iterable[Shown], request: HttpRequest) -> list[Json]:
    """Newest first, of both tokens, each at its own token's price. Both bounds are inclusive."""
    first, last = float(request.param("start", "0")), float(request.param("end", "inf"))
    found = [
        (book, earlier, shown.market)
        for shown in markets
        for earlier, book in _changes(shown)
        if first <= int(book.since.timestamp()) <= last and _traded(earlier, book)
    ]
    found.sort(key=lambda trade: trade[0].since, reverse=True)
    return [
        {
            "proxyWallet": f"0x{book.traders:040x}",
            "conditionId": condition_id(market),
            "outcomeIndex": (side := int(book.last < earlier.last)),
            "outcome": ("Yes", "No")[side],
            "asset": token_ids(market)[side],
            "side": "BUY",
            "size": round(book.volume - earlier.volume, 2) or 1,
            "price": round(abs(side - book.last), 3),
            "timestamp": int(book.since.timestamp()),
        }
        for book, earlier, market in found[: limit(request, 100, 10_000)]
    ]


def _changes(shown: Shown) -> Iterator[tuple[Book, Book]]:
    """The book before and after each change so far."""
    books = shown.market.books
    so_far = bisect_right(books, min(shown.now, shown.close_at), key=lambda book: book.since)
    return pairwise([Book(shown.market.opened_at, 0, 1, 0, 0, 0), *books[:so_far]])


def _traded(earlier: Book, book: Book) -> bool:
    return (earlier.last, earlier.volume) != (book.last, book.volume)


def _bets_between(shown: Shown, earlier: Book, book: Book) -> Iterator[Json]:
    """A bet by each new trader, or by an old one. A change without a trade is a limit order, filled at the end."""
    key, end = shown.market.key, shown.market.books[-1].since
    before, after, at = earlier.last or 0.5, book.last or 0.5, milliseconds(book.since)

    def bet(place: int, user: int, amount: float, **more: object) -> Json:
        return {
            "id": f"{key}-{at + place}",
            "contractId": key,
            "userId": f"user{user}",
            "createdTime": at + place,
            "outcome": "YES" if after >= before else "NO",
            "amount": amount,
            "shares": 2 * amount,
            "probBefore": after if place else before,
            "probAfter": after,
            "isRedemption": False,
        } | more

    if not _traded(earlier, book):
        # A later fill rewrites the order's amount, and leaves its time.
        fills = [{"amount": 50, "shares": 100, "timestamp": milliseconds(end), "matchedBetId": key}]
        fills = fills if end <= shown.now else []
        yield bet(0, 0, 50 * len(fills), limitProb=book.bid or 0.01, orderAmount=50, isFilled=bool(fills), fills=fills)
        return
    users = range(earlier.traders + 1, book.traders + 1) or [book.traders]
    amount = (book.volume - earlier.volume) / len(users) or 1
    for place, user in enumerate(users):
        fill = {"amount": amount, "shares": 2 * amount, "timestamp": at + place, "matchedBetId": None}
        yield bet(place, user, amount, orderAmount=amount, isFilled=True, fills=[fill])
    if book.traders % 5 == 0:
        yield bet(len(users), book.traders, -1, isRedemption=True)
