"""Invented ForecastBench rounds in the layout of a clone, processed forecast sets, and Prophet Arena files."""

import csv
import json
import tarfile

from forecast_assets.imports.forecastbench.format import SUPERFORECASTERS_FILE


def market_question(name, price, frozen="2025-10-16", closes="2025-12-01T00:00:00+00:00", **fields):
    return {
        "id": name,
        "source": "manifold",
        "question": f"Will {name} happen?",
        "resolution_criteria": "Resolves to the outcome of the question found at https://example.org.",
        "background": f"Resolves YES if {name} happens.",
        "market_info_open_datetime": "2025-01-05",
        "market_info_close_datetime": closes,
        "market_info_resolution_criteria": "N/A",
        "url": "https://example.org",
        "freeze_datetime": f"{frozen}T00:00:00+00:00",
        "freeze_datetime_value": str(price),
        "resolution_dates": "N/A",
    } | fields


def series_question(name, reading, dates):
    return market_question(name, reading, closes="N/A") | {
        "source": "fred",
        "question": "Will {x} be higher on {resolution_date} than on {forecast_due_date}?",
        "resolution_criteria": "Resolves to the published value.",
        "freeze_datetime_value_explanation": "The latest rate.",
        "resolution_dates": dates,
    }


def resolution(name, value, day, resolved=True, source="manifold"):
    return {"id": name, "source": source, "resolution_date": day, "resolved_to": value, "resolved": resolved}


def write_round(folder, due, questions, resolutions=None):
    _write(folder, f"question_sets/{due}-llm.json", {"forecast_due_date": due, "questions": questions})
    if resolutions is not None:
        content = {"forecast_due_date": due, "resolutions": resolutions}
        _write(folder, f"resolution_sets/{due}_resolution_set.json", content)
    return folder


def write_superforecasters(folder, due, forecasts):
    _write(folder, SUPERFORECASTERS_FILE, {"forecast_due_date": due, "forecasts": forecasts})


def plain_round(folder, markets=40):
    """Priced, settled and matured markets, of which every third resolves YES."""
    return write_round(
        folder,
        "2025-10-26",
        [market_question(f"m{i}", 0.7 if i % 3 == 0 else 0.2) for i in range(markets)],
        [resolution(f"m{i}", float(i % 3 == 0), "2025-12-01") for i in range(markets)]
        + [resolution("other", 0.4, "2026-01-01", resolved=False)],
    )


def forecast_row(name, forecast, day_before=None, source="manifold", day="2025-12-01", **fields):
    values = {"market_value_on_due_date": 0.987, "market_value_on_due_date_minus_one": day_before}
    row = {"id": name, "source": source, "resolution_date": f"{day}T00:00:00.000", "forecast": forecast}
    return row | values | {"imputed": False} | fields


def write_forecast_set(folder, due, file, model, forecasts, organization="Acme Labs", **fields):
    content = {"organization": organization, "model": model, "forecast_due_date": due, "forecasts": forecasts}
    (folder / due).mkdir(parents=True, exist_ok=True)
    (folder / due / f"{due}.{file}.json").write_text(json.dumps(content | fields))
    return folder


def packed(folder, mode="w:gz"):
    archive = folder.with_suffix(".tar.gz")
    with tarfile.open(archive, mode) as tar:
        tar.add(folder, "forecastbench-processed-forecast-sets")
    return archive


def arena_row(ticker, at, books, outcomes, closed="2025-10-01T12:29:07+00:00", summaries=("Calm seas.",), **fields):
    """`books` has each market's bid and ask in cents, or None."""
    return {
        "event_ticker": ticker,
        "title": f"How will {ticker} end?",
        "snapshot_time": at,
        "close_time": closed,
        "market_data": json.dumps({name: {"yes_bid": b[0], "yes_ask": b[1]} for name, b in books.items() if b}),
        "market_outcome": json.dumps(outcomes),
        "category": "Sports",
        "markets": repr(list(books)),
        "augmented_title": f"Will it be exactly {next(iter(books))}?",
        "rules": f"If it is exactly {next(iter(books))}, then the market resolves to Yes.",
        "sources": json.dumps([{"title": "News", "summary": text, "ranking": 1} for text in summaries]),
    } | fields


def write_arena(file, rows):
    with file.open("w", newline="", encoding="utf-8") as out:
        writer = csv.DictWriter(out, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return file


def plain_arena(file, events=8):
    """Two-sided contests on successive days, each settled before the next is asked."""
    rows = [
        arena_row(
            f"KXRACE-{day}",
            f"2025-09-{day:02}T08:00:00+00:00",
            {"Eastport": (55, 57), "Westport": (43, 45)},
            {"Eastport": int(day % 3 > 0), "Westport": int(day % 3 == 0)},
            f"2025-09-{day:02}T17:12:44+00:00",
            [f"Report {number} on the crews of race {day}." for number in range(5)],
        )
        for day in range(1, events + 1)
    ]
    return write_arena(file, rows)


def _write(folder, name, content):
    file = folder / "datasets" / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(content))
