"""One evaluated home for the pages' tests: two versions, an import with a hostile name, and every type of question."""

import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urljoin

import lxml.html
import numpy as np
import pytest
from starlette.testclient import TestClient

from forecast_assets.evaluation.evaluate import evaluate
from forecast_assets.explorer.app import create_app
from forecast_assets.home import Home
from forecast_assets.store.tables.forecasts import CALLS, FORECASTERS, FORECASTS
from forecast_assets_tests.archives import add_forecasts, add_questions, day, question
from forecast_assets_tests.typed_archives import add_answers, add_typed, choice, numeric

EVENTS = 120


@dataclass
class Studied:
    path: Path
    cases: list[str] = field(default_factory=list)
    name: str = '<img src=x onerror=alert(1)> $a_b$ "q" &b=../?#'
    domain: str = "<i>o'clock</i>"
    script: str = "<script>document.title = 'ran'</script>"


def add_model(home, studied, name, version, said, instructions):
    who = {"forecaster": name, "version": version}
    options = json.dumps({"instructions": instructions})
    about = {"model": "m", "kind": "direct", "options": options, "verified": True, "time_blind": False}
    home.store.add(FORECASTERS, [who | about])
    forecasts, calls = [], []
    for case, p in zip(studied.cases, said, strict=True):
        answer = {"status": "ok", "probability": float(p), "reasoning": f"{name} weighs {studied.script}"}
        if np.isnan(p):
            answer = {"status": "failed", "error_kind": "unreadable", "error": f"No number in {studied.script}"}
        call = {"call_id": f"{name}{version}{case}", "case_id": case, "cost_usd": 0.002}
        texts = {"prompt": f"{instructions} Forecast {case}.", "reply": f"{p} {studied.script}"}
        tokens = {"input_tokens": 9, "output_tokens": 3, "called_at": day(500)}
        calls.append(call | texts | tokens | {"purpose": "forecast", "step": "forecast", "model": "m"})
        where = {"case_id": case, "market_id": case.rpartition("@")[0]}
        forecasts.append(who | where | answer | {"call_ids": [call["call_id"]], "cost_usd": 0.002})
    home.store.add(CALLS, calls)
    home.store.add(FORECASTS, forecasts)


@pytest.fixture(scope="session")
def studied(tmp_path_factory):
    """Never changed. Event n is asked on day n."""
    studied, rng = Studied(tmp_path_factory.mktemp("explored")), np.random.default_rng(0)
    home, chance = Home(studied.path), rng.uniform(0.05, 0.95, EVENTS)
    outcome = (rng.random(EVENTS) < chance).astype(int)

    def noisy(noise):
        return np.clip(chance + rng.normal(0, noise, EVENTS), 0.02, 0.98)

    price = noisy(0.1)
    questions = [
        question(
            f"q{n}",
            as_of=day(n),
            price=float(price[n]),
            outcome=int(outcome[n]),
            question=f"Will q{n} {studied.script} happen?",
            source=("north", "south")[n % 2],
            domain=("Sports", "Politics", studied.domain)[n % 3],
        )
        for n in range(EVENTS)
    ]
    studied.cases = add_questions(home, questions)
    add_forecasts(home, "market", dict(zip(studied.cases, price.tolist(), strict=True)), kind="market")
    imported = dict(zip(studied.cases, noisy(0.2).tolist(), strict=True))
    add_forecasts(home, studied.name, imported, kind="imported", verified=False)
    add_model(home, studied, "m/careful", "v1", noisy(0.3), "Guess.")
    add_model(home, studied, "m/careful", "v2", abs(outcome - rng.uniform(0.05, 0.4, EVENTS)), "Use the base rate.")
    rash = np.where(np.arange(EVENTS) % 50 == 7, np.nan, np.where(noisy(0.3) > 0.5, 0.99, 0.01))
    add_model(home, studied, "m/rash", "v1", rash, "Be bold.")

    colours, counts = [choice(f"c{n}") for n in range(6)], [numeric(f"n{n}") for n in range(4)]
    add_typed(home, [*((market, "Red") for market in colours), *((market, 40.0) for market in counts)])
    for name, red, middle in (("sharp", 0.8, 42), ("vague", 0.4, 70)):
        options = {"Red": red, "Green": (1 - red) / 2, "Blue": (1 - red) / 2}
        quantiles = {0.1: middle - 10, 0.5: middle, 0.9: middle + 10}
        add_answers(home, name, [*((one, options) for one in colours), *((one, quantiles) for one in counts)])
    evaluate(home)
    return studied


class Reading:
    """A page as a reader has it."""

    def __init__(self, client, reply):
        self.client, self.reply, self.tree = client, reply, lxml.html.fromstring(reply.text)
        self.text = " ".join(self.tree.find(".//main").text_content().split())

    def all(self, path):
        return [" ".join(found.text_content().split()) for found in self.tree.xpath(path)]

    def column(self, header):
        place = self.all("(//table[not(ancestor::details)])[1]/thead//th").index(header) + 1
        return self.all(f"(//table[not(ancestor::details)])[1]/tbody/tr/*[{place}]")

    @property
    def links(self):
        return [urljoin(str(self.reply.url), href) for href in self.tree.xpath("//main//a/@href")]

    def follow(self, start):
        link = next(a for a in self.tree.xpath("//main//a") if a.text_content().startswith(start))
        return self.client.read(urljoin(str(self.reply.url), link.get("href")))

    def press(self):
        """The button that agrees to what the page asks."""
        (action,) = self.tree.xpath("//form[@method='post']/@action")
        return self.client.read(urljoin(str(self.reply.url), action), method="POST")


class Visitor(TestClient):
    def __init__(self, home):
        super().__init__(create_app(home))
        self.home = home

    def read(self, url, status=200, method="GET", **parameters):
        reply = self.request(method, url, params=parameters or None)
        assert reply.status_code == status, reply.text
        return Reading(self, reply)


@pytest.fixture(scope="module")
def visitor(studied):
    return Visitor(Home(studied.path))


@pytest.fixture
def own_visitor(studied, tmp_path):
    """Of a copy, which the test may change."""
    return Visitor(Home(shutil.copytree(studied.path, tmp_path / "copy")))


@pytest.fixture
def empty_visitor(home):
    return Visitor(home)
