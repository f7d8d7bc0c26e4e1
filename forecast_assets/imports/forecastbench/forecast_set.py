"""Reads forecast sets, and lists those in the archive of processed ones without unpacking it.

A set that holds many people's forecasts counts as their median.
"""

import tarfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath, PureWindowsPath
from statistics import median

from forecast_assets.errors import ForecastError
from forecast_assets.imports import limits
from forecast_assets.imports.forecastbench.format import (
    Record,
    day_of,
    is_combination,
    market_among,
    optional,
    row_name,
    rows_in,
)
from forecast_assets.imports.public_data import UNREADABLE, Skipped, probability_of

IMPORTED_VERSION = "imported"
# The version of an entrant from the processed forecast sets.
ENTRANT_VERSION = "forecastbench"


@dataclass
class ForecastSet:
    """Each mapping is by the numbers that `read_forecast_set` was given for the round's markets."""

    probabilities: dict[int, float] = field(default_factory=dict)
    reasonings: dict[int, str] = field(default_factory=dict)
    # For a data series this is a reading, and not a price.
    day_before_values: dict[int, float] = field(default_factory=dict)
    combinations: int = 0
    imputed: int = 0
    not_asked: list[Record] = field(default_factory=list)


def read_forecast_set(content: Record, asked: Mapping[str, int], file: str, skipped: Skipped) -> ForecastSet:
    """`asked` numbers the markets of the set's round. Forecasts of any other are set aside."""
    due, found = str(day_of(content["forecast_due_date"])), ForecastSet()
    repeats: defaultdict[int, list[float]] = defaultdict(list)
    for number, row in enumerate(rows_in(content, "forecasts"), 1):
        # Not `skipped.if_unreadable`, which would double the time that millions of rows take.
        try:
            if is_combination(row):
                found.combinations += 1
                continue
            if (case := asked.get(market_among(asked, row, due))) is None:
                found.not_asked.append(row)
                continue
            # Never `market_value_on_due_date`, which is from after the case's as_of.
            if type(value := row.get("market_value_on_due_date_minus_one")) in (float, int) and 0 <= value <= 1:
                found.day_before_values[case] = value
            # ForecastBench fills in what a forecaster left out, and marks it. Nobody made that forecast.
            if row.get("imputed") or (value := optional(row, "forecast")) is None:
                found.imputed += 1
                continue
            probability = probability_of(value, "its forecast")
            if case in found.probabilities:
                repeats[case].append(probability)
                continue
            found.probabilities[case] = probability
            if "reasoning" in row and (reasoning := optional(row, "reasoning")):
                found.reasonings[case] = str(reasoning)
        except UNREADABLE as error:
            skipped.add(row_name(file, number, row), error)
    for case, others in repeats.items():
        found.probabilities[case] = median([found.probabilities[case], *others])
        found.reasonings[case] = f"The median of {len(others) + 1} forecasts."
    return found


def json_files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*.json") if _is_wanted(path.name) and path.is_file())


def read_json_files(path: Path) -> Iterator[tuple[str, bytes]]:
    """Each file's name and content. Damage to an archive may show only at its end, so use nothing before then."""
    if path.is_dir():
        for file in json_files_in(path):
            limits.require_size(file.stat().st_size, limits.JSON_BYTES, file.name, "")
            yield file.name, file.read_bytes()
        return
    damaged = ForecastError("it is cut short or damaged. Download it again.")
    try:
        if not tarfile.is_tarfile(path):
            raise ForecastError("it is not a tar archive. Give processed_forecast_sets.tar.gz, or its unpacked folder.")
        with tarfile.open(path) as archive:
            yield from _members(archive)
            # tarfile takes a broken header for the end. Reading on finds the real one, and tests gzip's checksum.
            ending = archive.fileobj.read(limits.JSON_BYTES)
    except (tarfile.TarError, EOFError, zlib.error, OSError):
        raise damaged from None
    if not ending or any(ending):
        raise damaged


def _members(archive: tarfile.TarFile) -> Iterator[tuple[str, bytes]]:
    for member in archive:
        if _leads_outside(member.name) or _leads_outside(member.linkname):
            raise ForecastError(f"its member {member.name[:200]!r} points outside it.")
        limits.require_size(member.size, limits.JSON_BYTES, f"its member {member.name[:200]!r}", "")
        name = PurePosixPath(member.name).name
        if member.isfile() and _is_wanted(name) and (file := archive.extractfile(member)):
            yield name, file.read()


def _leads_outside(name: str) -> bool:
    # Windows' rules cover both kinds of slash, and drives.
    return bool((path := PureWindowsPath(name)).anchor) or ".." in path.parts


def _is_wanted(name: str) -> bool:
    # macOS adds a ._ file beside each one.
    return name.endswith(".json") and not name.startswith(".")
