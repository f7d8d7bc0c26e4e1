"""Turns the processed forecast sets into forecasters, their forecasts and the day-before prices."""

import json
import re
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import pyarrow as pa

from forecast_assets.cases.building import case_id
from forecast_assets.errors import ForecastError
from forecast_assets.imports import limits
from forecast_assets.imports.forecastbench.forecast_set import (
    ENTRANT_VERSION,
    ForecastSet,
    read_forecast_set,
    read_json_files,
)
from forecast_assets.imports.forecastbench.format import ORIGIN, Record, day_of
from forecast_assets.imports.public_data import Skipped, text_in
from forecast_assets.store.rows import with_constants
from forecast_assets.store.schema import FLOAT, TEXT, TIME, Row
from forecast_assets.store.store import Store, Transaction
from forecast_assets.store.tables.forecasters import EVERY_VERSION, HIDDEN_FORECASTERS
from forecast_assets.store.tables.forecasts import FORECASTERS, FORECASTS
from forecast_assets.strategies.baselines import BASELINES
from forecast_assets.utils.clock import end_of, start_of
from forecast_assets.utils.phrases import counted
from forecast_assets.utils.progress import track
from forecast_assets.utils.unicode import parse_json, valid_text

_ROWS_PER_FILE = 1_000_000
# Submitted to ForecastBench before the outcomes were known, which a user's own file cannot show.
SUBMITTED = {"kind": "imported", "verified": True, "time_blind": False}
# Constants, noise, and two baselines that ForecastBench computes for its own leaderboard.
NOT_ENTRANTS = frozenset(
    ("Always 0", "Always 0.5", "Always 1", "Random Uniform", "Naive Forecaster", "Imputed Forecaster")
)
SUPERFORECASTERS = "Superforecaster median forecast"

_OLDER_NAME = re.compile(r"(?P<model>\S+) \((?P<variant>(?:zero shot|scratchpad|superforecaster)[\w ]*)\)")
_WEB_SEARCH = " with web search"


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
        rows = with_constants(rows, forecaster=forecaster, version=version, status="ok")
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
    identity: tuple[str, str]
    answers: pa.Table


class Entrants:
    """Reads everything first, so that a damaged archive leaves nothing behind.

    `left_out` names ForecastBench's own sets that are not to be entrants.
    """

    def __init__(self, path: Path, asked: AskedCases, skipped_rows: Skipped, left_out: Container[str]) -> None:
        self._left_out = left_out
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
        self._entries: dict[tuple[date, tuple[str, str]], _Entry] = {}
        for entry in sorted(entries, key=lambda entry: (entry.due, entry.file)):
            first = self._entries.setdefault((entry.due, entry.identity), entry)
            if first is not entry:
                self._skipped_files.add(entry.file, f"{first.file} names the same entrant")

    def counts(self) -> dict[str, int]:
        forecasts = sum(entry.answers.num_rows for entry in self._entries.values())
        return {"entrants": len({identity for _, identity in self._entries}), "forecasts": forecasts}

    def notes(self) -> list[str]:
        counts = {"that ForecastBench filled in": self._imputed, "of questions that are not here": self._not_asked}
        left_out = [f"{counted(count, 'forecast')} {why}" for why, count in counts.items() if count]
        notes = [f"Left out {', and '.join(left_out)}."] if left_out else []
        return notes + self._skipped_files.notes()

    def day_before_prices(self) -> list[Row]:
        """Rows of `prices`. A value that comes with only its day counts from that day's end."""
        rows = []
        for case, value in sorted(self._values.items()):
            due, market = self._asked.listed[case]
            if f"/{due}/" not in market:
                at = end_of(due - timedelta(days=1))
                rows.append({"market_id": market, "price": value, "quoted_at": at, "known_at": at, "origin": ORIGIN})
        return rows

    def store(self, transaction: Transaction) -> None:
        forecasters, doubles = self._forecasters(transaction.store)
        _hide_once(transaction, doubles)
        # With no entrant stored yet every row is new, and comparing millions of them can be spared.
        known = transaction.store.value("SELECT true FROM forecasters WHERE version = ? LIMIT 1", [ENTRANT_VERSION])
        transaction.add(FORECASTERS, list(forecasters.values()))
        waiting, size = [], 0
        for number, entry in enumerate(self._entries.values(), 1):
            name = forecasters[entry.identity]["forecaster"]
            waiting.append(self._asked.forecasts(entry.answers, name, ENTRANT_VERSION))
            if (size := size + entry.answers.num_rows) >= _ROWS_PER_FILE or number == len(self._entries):
                (transaction.add if known else transaction.append)(FORECASTS, pa.concat_tables(waiting))
                waiting, size = [], 0

    def _read(self, file: str, content: Any) -> list[_Entry]:
        due = day_of(content["forecast_due_date"])
        organization, model = (_name(text_in(content, field)) for field in ("organization", "model"))
        found = read_forecast_set(content, self._asked.by_round[due], file, self._skipped_rows)
        self._sets += 1
        self._not_asked += len(found.not_asked)
        # Files agree on these. Where they do not, the order of an archive's members must not decide.
        for case, value in found.day_before_values.items():
            self._values[case] = min(value, self._values.get(case, value))
        if _organization_key(organization) == ORIGIN and model in self._left_out:
            return []
        if content.get("leaderboard_eligible") is False:
            raise ValueError("ForecastBench keeps it off its own leaderboard")
        self._imputed += found.imputed
        identity = _identity_of(organization, model, content)
        return [_Entry(due, file, organization, model, identity, answers_of(found))] if found.probabilities else []

    def _forecasters(self, store: Store) -> tuple[dict[tuple[str, str], Row], list[str]]:
        """Each entrant's row of `forecasters`, and the other names under which one of them is stored.

        A name that is stored stays, and so does an organisation's spelling. Otherwise the earliest file names it.
        """
        taken, spellings = set(BASELINES), dict[str, str]()
        identities = {(entry.identity[0], entry.model): entry.identity for entry in self._entries.values()}
        stored: defaultdict[tuple[str, str], list[tuple[int, str, str]]] = defaultdict(list)
        for row in store.rows("SELECT forecaster, version, options FROM forecasters ORDER BY recorded_at, forecaster"):
            taken.add(row["forecaster"])
            if row["version"] == ENTRANT_VERSION:
                about = json.loads(row["options"])
                key, _ = by_name = _identity_of(about["organization"], about["model"], {})
                spellings.setdefault(key, about["organization"])
                identity = (key, about["run"]) if "run" in about else identities.get((key, about["model"]), by_name)
                # Of two names, the one that they were joined under before stays, or else the older.
                preference = 0 if "run" in about else 1 if identity == by_name else 2
                stored[identity].append((preference, about["model"], row["forecaster"]))
        rows, doubles = {}, []
        for entry in self._entries.values():
            if entry.identity in rows:
                continue
            (key, run), model = entry.identity, entry.model
            organization = spellings.setdefault(key, entry.organization)
            if names := sorted(stored[entry.identity]):
                _, model, name = names[0]
                doubles += [other for _, _, other in names[1:]]
            else:
                name = model if key == ORIGIN else f"{model} ({organization})"
                while name in taken:
                    name += " (ForecastBench)"
                taken.add(name)
            about = {"model": model, "organization": organization}
            options = json.dumps(about if run == model else about | {"run": run})
            rows[entry.identity] = SUBMITTED | {"forecaster": name, "version": ENTRANT_VERSION, "options": options}
        return rows, doubles


def hide_stored(transaction: Transaction, left_out: Container[str]) -> None:
    """Hide those of ForecastBench's own sets that are `left_out`, where an earlier import stored them."""
    stored = transaction.store.rows("SELECT forecaster, options FROM forecasters WHERE version = ?", [ENTRANT_VERSION])
    about = {row["forecaster"]: json.loads(row["options"]) for row in stored}
    _hide_once(
        transaction,
        [n for n, a in about.items() if _organization_key(a["organization"]) == ORIGIN and a["model"] in left_out],
    )


def _hide_once(transaction: Transaction, names: list[str]) -> None:
    """Hide these forecasters, unless they were ever hidden before: the user may have chosen to show them again."""
    sql = "SELECT forecaster FROM hidden_forecasters_history WHERE NOT withdrawn"
    decided = transaction.store.query(sql)[0].to_pylist()
    rows = [{"forecaster": name, "version": EVERY_VERSION, "hidden": True} for name in names if name not in decided]
    transaction.append(HIDDEN_FORECASTERS, rows)


def _name(text: str) -> str:
    if len(text) > limits.NAME_CHARACTERS:
        raise ValueError(f"it has a name of more than {limits.NAME_CHARACTERS} characters")
    return "".join(filter(str.isprintable, " ".join(text.split())))


def _organization_key(organization: str) -> str:
    """One organisation writes both `Lightning Rod Labs` and `LightningRodLabs`."""
    return re.sub(r"[\W_]", "", organization.casefold()) or organization


def _identity_of(organization: str, model: str, content: Record) -> tuple[str, str]:
    """The same for all of an entrant's files.

    ForecastBench renamed its own models in June 2026, and the new names follow from no rule. But newer files also have
    the keys of the run and the prompt, and those are spelled from the older name.
    """
    if (key := _organization_key(organization)) != ORIGIN:
        return key, model
    run, variant = content.get("model_run_key"), content.get("forecast_variant_key")
    if isinstance(run, str) and isinstance(variant, str) and run and variant:
        return key, f"{run} {variant}"
    if not (older := _OLDER_NAME.fullmatch(model)):
        return key, model
    # The one name with no date of its own.
    base = "gpt-4o-2024-05-13" if older["model"] == "GPT-4o" else older["model"].lower()
    number = 2 if older["variant"].endswith(_WEB_SEARCH) else 1
    variant = older["variant"].removesuffix(_WEB_SEARCH).lower().replace(" ", "-")
    return key, f"{base}-run-variant-{number:02} {variant}"
