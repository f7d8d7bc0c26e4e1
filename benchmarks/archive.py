"""Writes a large synthetic archive through the store, for any benchmark. The same sizes give the same rows.

    python benchmarks/archive.py FOLDER --forecasts 1000000 --prices 10000000

An event has four markets, each asked on four weekly dates. Events start evenly over a year, a tenth have no price,
and 1% of the models' forecasts fail. The prices are in as many files as a year's daily captures would write.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

from forecast_assets.cases.building import refresh_cases
from forecast_assets.home import Home
from forecast_assets.store.schema import Table
from forecast_assets.store.tables.cases import CASE_TIMES
from forecast_assets.store.tables.forecasts import FORECASTERS, FORECASTS
from forecast_assets.store.tables.markets import EVENTS, MARKETS, PRICES, RESOLUTION_CHECKS, RESOLUTIONS

MARKETS_PER_EVENT = 4
WEEKS = 4
ROWS_PER_FILE = 500_000
DAYS = 365
ORIGIN = "'user' AS origin"


@dataclass(frozen=True)
class Size:
    forecasts: int = 1_000_000
    forecasters: int = 20
    prices: int = 10_000_000

    @property
    def markets(self) -> int:
        return max(self.forecasts // self.forecasters // WEEKS, MARKETS_PER_EVENT)


def build(path: Path, size: Size) -> Home:
    """Fill an empty home with markets, prices, cases, resolutions and forecasts."""
    home = Home(path)
    if home.store.files.of(MARKETS):
        raise SystemExit(f"{path} already holds an archive. Name an empty folder.")
    _add_markets(home, size)
    _add_prices(home, size)
    refresh_cases(home)
    _add_forecasts(home, size)
    return home


def _uniform(*keys: str) -> str:
    return f"(hash(concat_ws('|', {', '.join(keys)})) % 1000003 / 1000003)"


def _markets(first: int, last: int) -> str:
    return f"""(
        SELECT i, i // {MARKETS_PER_EVENT} AS e, 'source' || e % 3 AS source,
            source || ':MARKET-' || md5(i::VARCHAR)[:16] AS market_id, source || ':EVENT-' || e AS event_id,
            ['Politics', 'Sports', 'Finance', 'Economics', 'Other'][e % 5 + 1] AS domain,
            TIMESTAMP '2024-01-01' + to_days((e % {DAYS})::INT) AS opened_at,
            opened_at + INTERVAL {7 * WEEKS + 2} DAY AS close_at,
            0.6 * {_uniform("e", "'event'")} + 0.4 * {_uniform("i", "'market'")} AS chance
        FROM range({first}, {last}) numbers(i)
    )"""


def _append(home: Home, table: Table, select: str, **inputs: object) -> None:
    home.store.append(table, home.store.query(select, **inputs))


def _add_markets(home: Home, size: Size) -> None:
    selects = {
        EVENTS: """DISTINCT event_id, source, domain, 'Event ' || e AS title, opened_at AS known_at,
            ['mutually_exclusive', 'ladder', 'non_exclusive', 'non_exclusive'][e % 4 + 1] AS kind""",
        MARKETS: f"""market_id, event_id, source, domain, 'Will thing ' || i || ' happen?' AS question, opened_at,
            close_at, opened_at AS known_at, i % {MARKETS_PER_EVENT} AS rung""",
        CASE_TIMES: f"market_id, opened_at + to_weeks(unnest(range(1, {WEEKS + 1}))::INT) AS as_of, true AS active",
        RESOLUTIONS: f"""market_id, if({_uniform("e", "'luck'")} < chance, 'yes', 'no') AS status,
            close_at AS resolved_at, close_at AS known_at""",
        RESOLUTION_CHECKS: "DISTINCT source, TIMESTAMP '2025-06-01' AS checked_at",
    }
    for table, columns in selects.items():
        _append(home, table, f"SELECT {columns}, {ORIGIN} FROM {_markets(0, size.markets)}")


def _add_prices(home: Home, size: Size) -> None:
    quotes = max(round(size.prices / (0.9 * size.markets)), WEEKS)
    step = max(size.markets // DAYS, 30)
    for first in range(0, size.markets, step):
        select = f"""
            SELECT market_id, opened_at + to_microseconds(k * {WEEKS * 7 * 86_400_000_000 // quotes}) AS quoted_at,
                round(0.02 + 0.9 * chance + 0.06 * {_uniform("i", "k")}, 3) AS price, price - 0.01 AS bid,
                price + 0.01 AS ask, quoted_at AS known_at, {ORIGIN}
            FROM {_markets(first, min(first + step, size.markets))}, range({quotes}) steps(k)
            WHERE e % 10 <> 9 ORDER BY market_id, quoted_at
        """
        _append(home, PRICES, select)


def _add_forecasts(home: Home, size: Size) -> None:
    cases = home.store.query(f"""
        SELECT case_id, market_id, event_id, input_hash, chance
        FROM cases JOIN (SELECT market_id, chance FROM {_markets(0, size.markets)}) USING (market_id)
        ORDER BY as_of, market_id
    """)
    for number in range(size.forecasters):
        model, version = f"model-{number:02}", f"{number:012}"
        who = {"forecaster": f"{model}/direct", "version": version, "model": model, "strategy": "direct"}
        home.store.append(FORECASTERS, [who | {"kind": "direct", "verified": True, "time_blind": False}])
        noise = f"({_uniform('event_id', str(number))} + {_uniform('case_id', str(number))} - 1)"
        select = f"""
            SELECT case_id, market_id, '{model}/direct' AS forecaster, '{version}' AS version, input_hash,
                if({_uniform("case_id", version, "'fails'")} < 0.01, 'failed', 'ok') AS status,
                if(status = 'ok', least(greatest(chance + {0.1 + 0.01 * number} * {noise}, 0), 1), NULL) AS probability,
                if(status = 'ok', NULL, 'unreadable') AS error_kind, 0.0002::DOUBLE AS cost_usd,
                'Reasons: ' || md5(case_id || '{number}') AS reasoning
            FROM asked
        """
        for first in range(0, cases.num_rows, ROWS_PER_FILE):
            _append(home, FORECASTS, select, asked=cases.slice(first, ROWS_PER_FILE))


def add_settled_cases(home: Home, count: int, label: str = "new") -> None:
    add_settled_questions(home, count, label)
    refresh_cases(home)


def add_settled_questions(home: Home, count: int, label: str) -> None:
    """Priced, settled and matured questions with rules of a usual length, in events of four."""
    questions = f"""(
        SELECT 'asked' AS source, 'asked:{label}-' || i AS market_id, 'asked:{label}-event-' || i // 4 AS event_id,
            TIMESTAMP '2024-01-01' + to_weeks((i // 4 % 20)::INT) AS as_of, as_of + INTERVAL 9 DAY AS close_at,
            {_uniform("i", "'chance'")} AS chance, i
        FROM range({count}) numbers(i)
    )"""
    selects = {
        MARKETS: """market_id, event_id, source, 'Other' AS domain, 'Will ' || market_id || ' happen?' AS question,
            repeat('It resolves YES if an official source confirms it before the close. ', 12) AS rules,
            close_at, as_of AS known_at""",
        CASE_TIMES: "market_id, as_of, true AS active",
        PRICES: "market_id, as_of AS quoted_at, chance AS price, as_of AS known_at",
        RESOLUTIONS: f"""market_id, if({_uniform("i", "'luck'")} < chance, 'yes', 'no') AS status,
            close_at AS resolved_at, close_at AS known_at""",
        RESOLUTION_CHECKS: "DISTINCT source, TIMESTAMP '2025-06-01' AS checked_at",
    }
    for table, columns in selects.items():
        _append(home, table, f"SELECT {columns}, {ORIGIN} FROM {questions}")


def configure_model(path: Path, url: str, concurrency: int) -> None:
    """Write settings with one priced model, `mine`."""
    (path / "forecast.toml").write_text(
        f'[models.mine]\nmodel = "m"\nbase_url = "{url}"\nreleased = 2023-01-01\nconcurrency = {concurrency}\n'
        "usd_per_million_input = 0.15\nusd_per_million_output = 0.6\n"
    )


def add_size_options(parser: argparse.ArgumentParser) -> None:
    for name, default in vars(Size()).items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default:,}")


def size_from(options: argparse.Namespace) -> Size:
    return Size(options.forecasts, options.forecasters, options.prices)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    add_size_options(parser)
    options = parser.parse_args()
    build(options.folder, size_from(options))
