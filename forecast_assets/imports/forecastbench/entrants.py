"""Turns the processed forecast sets into forecasters, their forecasts and the day-before prices."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import pyarrow as pa

from forecast_assets.backtesting.cases import case_id
from forecast_assets.errors import ForecastError
from forecast_assets.imports import limits
from forecast_assets.imports.forecastbench.archive import read_json_files
from forecast_assets.imports.forecastbench.forecast_set import ENTRANT_VERSION, ForecastSet, read_forecast_set
from forecast_assets.imports.forecastbench.format import ORIGIN, day_of
from forecast_assets.imports.public_data import Skipped, text_in
from forecast_assets.store.schema import FLOAT, TEXT, TIME
from forecast_assets.store.store import Batch, Store
from forecast_assets.store.tables.forecasts import FORECASTERS, FORECASTS
from forecast_assets.strategies.baselines import BASELINES
from forecast_assets.utils.clock import end_of, start_of
from forecast_assets.utils.phrases import counted
from forecast_assets.utils.progress import track
from forecast_assets.utils.unicode import parse_json, valid_text

_ROWS_PER_FILE = 1_000_000
# Submitted to ForecastBench before the outcomes were known, which a user's own file cannot show.
SUBMITTED = {"kind": "imported", "verified": True, "time_blind": False}


class AskedCases:
    """Numbers every case of every round, so that millions of forecasts can wait in memory as two numbers each."""

    def __init__(self, asked: set[tuple[date, str]]) -> None:
        self.listed = sorted(asked)
        self.by_round: defaultdict[date, dict[str, int]] = defaultdict(dict)
        for number, (due, market) in enumerate(self.listed):
            self.by_round[due][market] = number
        self._columns = pa.table(
            {
                "case_id": pa.array([case_id(market, start_of(due)) for due, market in self.listed], TEXT),
                "market_id": pa.array([market for _, market in self.listed], TEXT),
                "known_at": pa.array([start_of(due) for due, _ in self.listed], TIME),
            }
        )

    def forecasts(self, answers: pa.Table, forecaster: str, version: str) -> pa.Table:
        """Rows of `forecasts`, from what `answers_of` returned."""
        rows = self._columns.take(answers["case"]).append_column("probability", answers["probability"])
        for name, value in {"forecaster": forecaster, "version": version, "status": "ok"}.items():
            rows = rows.append_column(name, pa.repeat(value, rows.num_rows))
        return rows.append_column("reasoning", answers["reasoning"])


def answers_of(found: ForecastSet) -> pa.Table:
    cases = list(found.probabilities)
    reasonings = [valid_text(found.reasonings.get(case, "")) or None for case in cases if found.reasonings]
    return pa.table(
        {
            "case": pa.array(cases, pa.int32()),
            "probability": pa.array(list(found.probabilities.values()), FLOAT),
            "reasoning": pa.array(reasonings, TEXT) if reasonings else pa.nulls(len(cases), TEXT),
        }
    )


@dataclass(frozen=True)
class _Entry:
    """One entrant's file for one round."""

    due: date
    file: str
    organization: str
    model: str
    answers: pa.Table


class Entrants:
    """Reads everything first, so that a damaged archive leaves nothing behind."""

    def __init__(self, path: Path, asked: AskedCases, skipped_rows: Skipped) -> None:
        self._asked, self._skipped_rows, self._skipped_files = asked, skipped_rows, Skipped("forecast set")
        self._values: dict[int, float] = {}
        self._imputed = self._not_asked = self._sets = 0
        entries = []
        with track("Reading forecast sets", None) as advance:
            for name, content in read_json_files(path):
                with self._skipped_files.if_unreadable(name):
                    entries += self._read(name, parse_json(content))
                advance()
        if not self._sets:
            raise ForecastError("it holds none of ForecastBench's processed forecast sets.")
        self._entries: dict[tuple[date, str, str], _Entry] = {}
        for entry in sorted(entries, key=lambda entry: (entry.due, entry.file)):
            first = self._entries.setdefault((entry.due, _squashed(entry.organization), entry.model), entry)
            if first is not entry:
                self._skipped_files.add(entry.file, f"{first.file} names the same entrant")

    @property
    def count(self) -> int:
        return len({key[1:] for key in self._entries})

    @property
    def forecasts(self) -> int:
        return sum(entry.answers.num_rows for entry in self._entries.values())

    def notes(self) -> list[str]:
        counts = {"that ForecastBench filled in": self._imputed, "of questions that are not here": self._not_asked}
        left_out = [f"{counted(count, 'forecast')} {why}" for why, count in counts.items() if count]
        return [f"Left out {', and '.join(left_out)}."] * bool(left_out) + self._skipped_files.notes()

    def day_before_prices(self) -> list[dict[str, Any]]:
        """Rows of `prices`. A value that comes with only its day counts from that day's end."""
        rows = []
        for case, value in sorted(self._values.items()):
            due, market = self._asked.listed[case]
            if f"/{due}/" not in market:
                at = end_of(due - timedelta(days=1))
                rows.append({"market_id": market, "price": value, "quoted_at": at, "known_at": at, "origin": ORIGIN})
        return rows

    def store(self, batch: Batch) -> None:
        forecasters = self._forecasters(batch.store)
        # With no entrant stored yet every row is new, and comparing millions of them can be spared.
        known = batch.store.value("SELECT true FROM forecasters WHERE version = ? LIMIT 1", [ENTRANT_VERSION])
        batch.add(FORECASTERS, list(forecasters.values()))
        for rows in self._in_files({key: row["forecaster"] for key, row in forecasters.items()}):
            (batch.add if known else batch.append)(FORECASTS, rows)

    def _read(self, file: str, content: Any) -> list[_Entry]:
        due = day_of(content["forecast_due_date"])
        organization, model = (_name(text_in(content, field)) for field in ("organization", "model"))
        found = read_forecast_set(content, self._asked.by_round[due], file, self._skipped_rows)
        self._sets += 1
        self._not_asked += found.not_asked
        # Files agree on these. Where they do not, the order of an archive's members must not decide.
        for case, value in found.day_before_values.items():
            self._values[case] = min(value, self._values.get(case, value))
        if content.get("leaderboard_eligible") is False:
            raise ValueError("ForecastBench keeps it off its own leaderboard")
        self._imputed += found.imputed
        return [_Entry(due, file, organization, model, answers_of(found))] if found.probabilities else []

    def _forecasters(self, store: Store) -> dict[tuple[str, str], dict[str, Any]]:
        """Each entrant's row of `forecasters`. A name that is stored stays, and so does an organisation's spelling."""
        taken, spellings, names = set(BASELINES), dict[str, str](), dict[tuple[str, str], str]()
        for row in store.rows("SELECT forecaster, version, options FROM forecasters ORDER BY recorded_at, forecaster"):
            taken.add(row["forecaster"])
            if row["version"] == ENTRANT_VERSION:
                about = json.loads(row["options"])
                spellings.setdefault(key := _squashed(about["organization"]), about["organization"])
                names[key, about["model"]] = row["forecaster"]
        rows = {}
        for (_, key, model), entry in self._entries.items():
            organization = spellings.setdefault(key, entry.organization)
            if (key, model) not in names:
                name = model if key == ORIGIN else f"{model} ({organization})"
                while name in taken:
                    name += " (ForecastBench)"
                names[key, model] = name
                taken.add(name)
            options = json.dumps({"model": model, "organization": organization})
            rows[key, model] = SUBMITTED | {
                "forecaster": names[key, model],
                "version": ENTRANT_VERSION,
                "options": options,
            }
        return rows

    def _in_files(self, names: dict[tuple[str, str], str]) -> Iterator[pa.Table]:
        waiting, size = [], 0
        for (_, organization, model), entry in self._entries.items():
            waiting.append(self._asked.forecasts(entry.answers, names[organization, model], ENTRANT_VERSION))
            if (size := size + entry.answers.num_rows) >= _ROWS_PER_FILE:
                yield pa.concat_tables(waiting)
                waiting, size = [], 0
        if waiting:
            yield pa.concat_tables(waiting)


def _name(text: str) -> str:
    if len(text) > limits.NAME_CHARACTERS:
        raise ValueError(f"it has a name of more than {limits.NAME_CHARACTERS} characters")
    return "".join(filter(str.isprintable, " ".join(text.split())))


def _squashed(organization: str) -> str:
    """One organisation writes both `Lightning Rod Labs` and `LightningRodLabs`."""
    return re.sub(r"[\W_]", "", organization.casefold()) or organization
