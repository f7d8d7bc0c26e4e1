import json

import numpy as np
import pytest

from forecast_assets.home import Home
from forecast_assets.papers.analyses.analyse import analyse
from forecast_assets.store.schema import FLOAT
from forecast_assets.store.tables.forecasts import FORECASTERS, FORECASTS
from forecast_assets.store.tables.papers import BY_PAPER
from forecast_assets_tests.archives import add_questions, day, question

DOMAINS = ("Sports", "Politics", "Finance")


class Planted:
    """Events of two markets over some days, and forecasters whose answers the test dictates."""

    def __init__(self, home, events, days):
        self.home, self.rng = home, np.random.default_rng(0)
        self.size = 2 * events
        event = np.arange(self.size) // 2
        self.day = event * days // events
        self.domain = np.array(DOMAINS)[event % 3]
        self.days_to_resolution = self.rng.integers(1, 11, events)[event]
        self.chance = self.rng.uniform(0.1, 0.9, self.size)
        self.outcome = (self.rng.random(self.size) < self.chance).astype(int)
        self.difficulty = self.rng.uniform(0.15, 0.35, self.size)
        questions = [
            question(
                f"q{i}",
                event=f"e{event[i]}",
                as_of=day(int(self.day[i])),
                price=0.5,
                outcome=int(self.outcome[i]),
                resolved_at=day(int(self.day[i] + self.days_to_resolution[i])),
                domain=str(self.domain[i]),
            )
            for i in range(self.size)
        ]
        self.cases = add_questions(home, questions)

    def scoring(self, effect=0.0, noise=0.02):
        """Probabilities whose Brier score is the case's difficulty plus the effect and noise."""
        brier = np.clip(self.difficulty + effect + self.rng.normal(0, noise, self.size), 0, 1)
        return np.abs(self.outcome - np.sqrt(brier))

    def add(self, name, kind, probabilities, details=None, time_blind=False, only=None, model_id=None, **options):
        starts_at = options.pop("starts_at", None)
        who = {"forecaster": name, "version": "v1"}
        about = {"model": name.partition("/")[0], "kind": kind, "options": json.dumps({"kind": kind} | options)}
        about |= {"starts_at": starts_at}
        self.home.store.add(
            FORECASTERS, [who | about | {"model_id": model_id, "verified": True, "time_blind": time_blind}]
        )
        rows = [
            who
            | {"case_id": case, "market_id": case.rpartition("@")[0], "probability": float(p), "status": "ok"}
            | {"details": details and json.dumps(details[i])}
            for i, (case, p) in enumerate(zip(self.cases, probabilities, strict=True))
            if only is None or only[i]
        ]
        self.home.store.append(FORECASTS, rows)

    def analyse(self):
        """Analyses, and checks that no figure is missing without a reason."""
        computed = analyse(self.home)
        for table in (table for tables in BY_PAPER.values() for table in tables if computed.get(table.name)):
            figures = [column.name for column in table.columns if column.type == FLOAT]
            for row in self.rows(table.name):
                missing = {name for name in figures if row[name] is None}
                assert row.get("reason") or missing <= ({"delta_weight"} if row.get("stage") == "raw" else set()), row
        return computed

    def rows(self, view, by=None):
        rows = self.home.store.rows(f"SELECT * FROM {view}")
        return {row[by]: row for row in rows} if by else rows


@pytest.fixture
def planted(home_path):
    (home_path / "forecast.toml").write_text('[context.embeddings]\nkind = "lexical"\n')
    return lambda events=150, days=100: Planted(Home(home_path), events, days)
