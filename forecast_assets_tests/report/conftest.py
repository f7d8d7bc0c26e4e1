"""One crowded home for the whole folder: every paper's forecasters, an import, and awkward text throughout."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from forecast_assets.cases.building import refresh_cases
from forecast_assets.evaluation.evaluate import evaluate
from forecast_assets.home import Home
from forecast_assets.papers.analyses.analyse import analyse
from forecast_assets.report.page import Report
from forecast_assets.store.tables.context import SNAPSHOT_SOURCES, SNAPSHOTS
from forecast_assets.store.tables.forecasters import PROMPTS
from forecast_assets.store.tables.forecasts import FORECASTERS, FORECASTS
from forecast_assets.store.tables.papers import EXPERIMENTS
from forecast_assets_tests.archives import add_questions, day, question

EVENTS = 100
DOMAINS = ("Sports", "Politics", "<i>$5 to $6</i>")


@dataclass
class Written:
    report: Report
    path: Path
    script: str = "Will <script>document.title = 'ran'</script> cost $5 or $6?"
    imported: str = "panel <img src=x> $a_b$ 予測 with-a-very-long-name-that-has-no-end-in-sight-0123456789-abcdefghij"


class Crowd:
    def __init__(self, home):
        self.home, self.rng, self.who, self.answers = home, np.random.default_rng(0), [], []
        self.chance = self.rng.uniform(0.05, 0.95, 2 * EVENTS)
        self.outcome = (self.rng.random(2 * EVENTS) < self.chance).astype(int)
        self.price = self.noisy(0.1)
        questions = [self._question(number) for number in range(2 * EVENTS)]
        questions[0]["market"] |= {"question": Written.script, "url": "javascript:alert(1)", "rules": "<b>Rules</b>"}
        self.cases = add_questions(home, [*questions, question("open"), question("off", outcome="void")])[:-2]

    def _question(self, number):
        event = number // 2
        return question(
            f"q{number}",
            event=f"e{event}",
            as_of=day(event),
            price=float(self.price[number]),
            outcome=int(self.outcome[number]),
            close_at=day(event + (2, 20, 2, 60)[event % 4]),
            domain=DOMAINS[event % 3],
            url=f"https://markets.example/{number}",
        )

    def noisy(self, noise):
        return np.clip(self.chance + self.rng.normal(0, noise, 2 * EVENTS), 0.02, 0.98)

    def add(self, name, kind, said, cost=None, details=None, blind=False, **options):
        who = {"forecaster": name, "version": "v1"}
        about = (
            {"model": name.partition("/")[0], "options": json.dumps({"kind": kind} | options)} if "/" in name else {}
        )
        self.who.append(who | about | {"kind": kind, "verified": kind != "imported", "time_blind": blind})
        for number, (case, p) in enumerate(zip(self.cases, said, strict=False)):
            answer = {"status": "failed"} if np.isnan(p) else {"status": "ok", "probability": float(p)}
            extra = {"cost_usd": cost, "reasoning": "It <em>seemed</em> clear.", "details": details and details(number)}
            self.answers.append(who | {"case_id": case, "market_id": case.rpartition("@")[0]} | answer | extra)

    def baselines(self):
        self.add("market", "market", self.price)
        self.add("coin", "coin", np.full(2 * EVENTS, 0.5))
        self.add(Written.imported, "imported", self.noisy(0.1)[:40])
        self.add("oracle/yes-no", "yes-no", abs(self.outcome - np.resize([0.1, 0.1, 0.3, 0.3], 2 * EVENTS)), 0.05)
        self.add("flaky/yes-no", "yes-no", np.where(np.arange(2 * EVENTS) % 4, self.noisy(0.2), np.nan), 0.00002)

    def snapshots(self):
        for model, cost in (("small", 0.0001), ("large", 0.002)):
            for kind in ("event", "direct"):
                self.add(f"{model}/{kind}", kind, self.noisy(0.35), cost)
                self.add(f"{model}/{kind}-rag", kind, self.noisy(0.08), 3 * cost, context="rag")
        # The largest error of all, on the question with the script.
        self.add("small/one", "event", [1 - self.outcome[0], *self.noisy(0.2)[1:]], 0.0002, context="rag", snapshots=1)
        texts = {"shown": (-1, 0), "second": (-1, 1), "afterwards": (1, 0)}
        fixed = {"event_id": "test:e0", "pipeline": "rag"}
        rows = [
            fixed | {"snapshot_id": name, "text": f"Evidence <u>{name}</u>", "captured_at": day(at), "position": place}
            for name, (at, place) in texts.items()
        ]
        self.home.store.add(SNAPSHOTS, [row | {"usable": True, "origin": "user"} for row in rows])
        page = fixed | {"day": day(-1).date(), "query_number": 0, "rank": 1, "safety": "unchecked", "kept": True}
        page |= {"reason": "summarised", "snapshot_id": "shown", "title": "A page"}
        self.home.store.add(
            SNAPSHOT_SOURCES, [page | {"url": u} for u in ('https://news.example/"a', "data:text/html,")]
        )
        refresh_cases(self.home)

    def conversation(self):
        rounds = np.array([self.noisy(noise) for noise in (0.4, 0.3, 0.2, 0.15, 0.15)]).T
        talk = [{"utterances": ["the polls have moved a little", "but the base rate is low"]}]

        def details(number):
            said = {"initial": rounds[number, 0], "rounds": list(rounds[number, 1:])}
            return json.dumps(said | {"dialogues": talk if number < 3 else []})

        self.add("small/yes-no", "yes-no", np.where(self.chance > 0.5, 0.99, 0.01), 0.00005)
        self.add("small/control", "arguments", self.noisy(0.2), 0.02, samples=164)
        self.add("small/conversation", "conversation", rounds[:, -1], 0.02, details)
        self.add("small/conversation[agents=5]", "conversation", self.noisy(0.25), 0.005, agents=5)
        self.add("large/yes-no", "yes-no", self.noisy(0.3), 0.001)
        self.add("large/conversation", "conversation", self.noisy(0.25), 0.04, details)
        self.add("large/priced", "event", self.noisy(0.2), 0.002, show_price=True)

    def reflection(self):
        for model in ("small", "large"):
            name = f"{model}/reflection"
            self.add(name, "reflection", self.noisy(0.2), blind=True, split="time-blind")
            fixed = {"forecaster": name, "version": "v1", "parents": [], "case_ids": [], "update_id": "u", "seed": 0}
            fixed |= {"chosen": True, "outdated": False, "time_blind": True}
            texts = ["Think hard. " + "Mind base rates. " * number**2 for number in range(3)]
            rows = [fixed | {"prompt_id": f"{model}{n}", "number": n, "text": text} for n, text in enumerate(texts)]
            self.home.store.add(PROMPTS, rows)
            for n in range(3):
                self.add(f"{name}{n}", "reflection", self.noisy(0.1 + 0.15 * n), blind=True, prompt_id=f"{model}{n}")
        self.add("small/resampled", "reflection", self.noisy(0.1), blind=True, prompt_id="small0", samples=9)
        run = {"experiment": "self-reflection", "preset": "self-reflection", "description": "Does <b>it</b> learn?"}
        run |= {"forecasters": ["small/reflection"], "analyses": ["final_prompts"], "time_blind": True}
        self.home.store.add(EXPERIMENTS, [run])

    def save(self):
        self.home.store.add(FORECASTERS, self.who)
        self.home.store.append(FORECASTS, self.answers)
        evaluate(self.home)
        analyse(self.home)


@pytest.fixture(scope="session")
def crowded(tmp_path_factory):
    path = tmp_path_factory.mktemp("crowded")
    (path / "forecast.toml").write_text('[context.embeddings]\nkind = "lexical"\n[evaluation]\nresamples = 99\n')
    crowd = Crowd(Home(path))
    for part in (crowd.baselines, crowd.snapshots, crowd.conversation, crowd.reflection, crowd.save):
        part()
    report = Report(crowd.home)
    return Written(report, report.write())
