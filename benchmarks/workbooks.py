"""The peak memory of importing the costliest workbooks that the limits admit. It fails above 2 GB.

    python benchmarks/workbooks.py

Each is written as raw XML into a real workbook, and is as large as its shape may be.
"""

import io
import tempfile
import zipfile
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import openpyxl
from measure import FORECAST, run

from forecast_assets.imports import limits

TAGS, CELLS = limits.WORKBOOK_CELL_TAGS - 10_000, limits.WORKBOOK_CELLS
ASKED = 1000


def row(*cells: str | float) -> str:
    written = (f'<c t="str"><v>{c}</v></c>' if isinstance(c, str) else f"<c><v>{c}</v></c>" for c in cells)
    return f"<row>{''.join(written)}</row>"


def write(path: Path, rows: Iterable[str], styles: int = 0) -> Path:
    openpyxl.Workbook().save(empty := io.BytesIO())
    with zipfile.ZipFile(empty) as source, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as book:
        for name in source.namelist():
            before, found, after = source.read(name).decode().partition("</sheetData>")
            with book.open(name, "w") as part:
                part.write(before.replace("</cellXfs>", "<xf/>" * styles + "</cellXfs>").encode())
                for text in chain(rows if found else (), (found, after)):
                    part.write(text.encode())
    return path


def questions(count: int, length: int = 0) -> Iterable[str]:
    yield row("id", "question", "as_of")
    yield from (row(n, f"Will {n} happen?".ljust(length, "x"), "2025-03-01") for n in range(count))


def forecasts(count: int) -> Iterable[str]:
    yield row("id", "forecaster", "probability")
    yield from (row(n % ASKED, n // ASKED, n % 97 / 100) for n in range(count))


def wide(columns: int) -> Iterable[str]:
    yield row("id", *(f"bot {n}" for n in range(columns)))
    yield from (row(n, *((n + column) % 97 / 100 for column in range(columns))) for n in range(ASKED))


def main(folder: Path) -> None:
    shapes = {
        "most questions": (questions(CELLS // 3), 0, ["questions"]),
        "longest texts": (questions(60_000, limits.WORKBOOK_BYTES // 2 // 60_000 - 20), 0, ["questions"]),
        "most forecasts, one to a row": (forecasts(CELLS // 3), 0, ["forecasts"]),
        "most forecasts, one to a cell": (wide(CELLS // ASKED - 1), 0, ["forecasts", "--wide"]),
        "one endless row": ([*questions(1), f"<row>{'<c/>' * TAGS}</row>"], 0, ["questions"]),
        "most styles": (questions(1), limits.WORKBOOK_OTHER_TAGS - 1000, ["questions"]),
    }
    peak = 0.0
    for number, (shape, (rows, styles, command)) in enumerate(shapes.items()):
        home, book = folder / str(number), write(folder / "book.xlsx", rows, styles)
        if command[0] == "forecasts":
            asked = write(folder / "asked.xlsx", questions(ASKED))
            run(home, *FORECAST, "import", "questions", str(asked), "--no-evaluate")
        measured = run(home, *FORECAST, "import", *command, str(book), "--no-evaluate")
        print(f"{shape:30} {book.stat().st_size / 1e6:4.1f} MB  {measured}", flush=True)
        peak = max(peak, measured.gigabytes)
    if peak > 2:
        raise SystemExit("A workbook within the limits needs over 2 GB.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
