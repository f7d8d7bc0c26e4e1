"""Invented ForecastBench rounds, in the layout of a clone."""

import json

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


def _write(folder, name, content):
    file = folder / "datasets" / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(content))
