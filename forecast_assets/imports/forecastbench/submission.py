"""A ForecastBench submission or forecast set, given as a user's file of forecasts."""

import re
from datetime import date
from pathlib import Path

from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.imports.change import Change
from forecast_assets.imports.faults import count_notes, kind_of
from forecast_assets.imports.forecastbench.entrants import AskedCases, answers_of
from forecast_assets.imports.forecastbench.forecast_set import IMPORTED_VERSION, read_forecast_set
from forecast_assets.imports.forecastbench.format import Record, day_of, question_id, reading
from forecast_assets.imports.forecasts import forecasts_change
from forecast_assets.imports.options import ImportOptions
from forecast_assets.imports.public_data import Skipped
from forecast_assets.utils.clock import start_of, zoneless
from forecast_assets.utils.phrases import counted
from forecast_assets.utils.unicode import valid_text


def plan_submission(home: Home, path: Path, options: ImportOptions) -> Change:
    """Forecasts of questions that are not in the round are counted and left out."""
    faults = Skipped()
    with reading(path) as content:
        due = _round_of(content, path)
        markets = home.store.query("SELECT market_id FROM case_times WHERE as_of = ?", [zoneless(start_of(due))])[0]
        if not len(markets):
            raise ForecastError(f"no question of its round, {due}, is here. Run `forecast import forecastbench`.")
        asked = AskedCases({(due, market) for market in markets.to_pylist()})
        found = read_forecast_set({**content, "forecast_due_date": str(due)}, asked.by_round[due], "the file", faults)
        name = " ".join(filter(None, (content.get("organization"), content.get("model")))) or path.stem
        if faults.reasons and not options.skip_invalid:
            listed = "; ".join({kind_of(reason.partition(" (")[2]): reason for reason in faults.reasons[::-1]}.values())
            raise ForecastError(
                f"{counted(len(faults.reasons), 'row')} cannot be read, such as {listed}.\n"
                "To import the rest, add --skip-invalid."
            )
    notes = faults.notes()
    if unknown := found.not_asked:
        dated = f" for {day}" if (day := unknown[0].get("resolution_date")) else ""
        notes.append(
            f"Unknown ids, which the round of {due} does not ask: {counted(len(unknown), 'forecast')}, "
            f"such as {question_id(unknown[0])[:80]!r}{dated}."
        )
    if not found.probabilities:
        raise ForecastError(" ".join([f"it has no forecast of a question in the round of {due}.", *notes]))
    left_out = {"A combination of questions": found.combinations, "Empty or imputed": found.imputed}
    notes += count_notes("forecast", {f"{why}, so left out": count for why, count in left_out.items()})
    forecaster = options.prefix + " ".join(valid_text(options.forecaster or name).split())
    rows = asked.forecasts(answers_of(found), forecaster, IMPORTED_VERSION).drop_columns(["version", "status"])
    return forecasts_change(home, rows, notes)


def _round_of(content: Record, path: Path) -> date:
    """A submission names its question set, such as 2026-03-01-llm.json. Only a processed set states the due date."""
    for text in (content.get("forecast_due_date"), content.get("question_set"), path.name):
        if found := re.search(r"\d{4}-\d\d-\d\d", str(text)):
            return day_of(found[0])
    raise ForecastError('it does not say which round it answers. Set "question_set", such as "2026-03-01-llm.json".')
