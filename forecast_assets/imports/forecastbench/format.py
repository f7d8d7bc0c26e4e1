"""What ForecastBench's three kinds of file have in common."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date, datetime
from pathlib import Path
from typing import Any

from forecast_assets.errors import ForecastError
from forecast_assets.utils.clock import as_utc

ORIGIN = "forecastbench"
SUPERFORECASTERS_FILE = "forecast_sets/2024-07-21/2024-07-21.ForecastBench.human_super_individual.json"
# The other sources are markets. A data series' freeze value is a reading, even when it lies between 0 and 1.
SERIES_SOURCES = frozenset({"acled", "dbnomics", "fred", "wikipedia", "yfinance"})

Record = Mapping[str, Any]


@contextmanager
def reading(path: Path) -> Iterator[Record]:
    """The file's JSON. A missing field or a bad value met inside the block is reported with the file's name."""
    try:
        yield json.loads(path.read_bytes())
    except KeyError as error:
        raise ForecastError(f"{path} is not in ForecastBench's format: {error} is missing.") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise ForecastError(f"{path} is not in ForecastBench's format: {error}") from None


def is_lfs_pointer(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(23) == b"version https://git-lfs"


def is_combination(record: Record) -> bool:
    return isinstance(record["id"], list)


def optional(record: Record, field: str) -> Any:
    value = record.get(field)
    return None if isinstance(value, str) and value.strip() in ("N/A", "") else value


def day_of(text: str) -> date:
    return date.fromisoformat(text[:10])


def instant_of(text: str | None) -> datetime | None:
    return None if text is None else as_utc(datetime.fromisoformat(text))


def event_id(record: Record) -> str:
    return f"{record['source']}:{record['id']}"


def market_id(record: Record, due: date, resolution_date: str | None) -> str:
    """A data-series question names both of its dates, so each pair of them is a market of its own."""
    if record["source"] not in SERIES_SOURCES:
        return event_id(record)
    if resolution_date is None:
        raise ValueError(f"{event_id(record)} is a data series and needs a resolution_date")
    return f"{event_id(record)}/{due}/{day_of(resolution_date)}"
