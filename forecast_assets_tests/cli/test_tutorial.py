"""Follows docs/tutorial.md. Only the addresses of the model and of ForecastBench are the test's own."""

import json
import random
import re
import shlex
from datetime import date, timedelta
from pathlib import Path

from forecast_assets.sandbox.model_api import ModelApi, prompt_of
from forecast_assets_tests.imports.test_forecastbench import RawFiles
from forecast_assets_tests.rounds import market_question, resolution, write_round

TUTORIAL = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text(encoding="utf-8")
STEP = re.compile(
    r"^Save this as `(?P<file>[^`]+)`.*?^```\w+\n(?P<text>.*?)^```|^```sh\n(?P<commands>.*?)^```", re.M | re.S
)


def follows_the_price(body):
    price = re.search(r"price is ([\d.]+\d)", prompt_of(body))
    return json.dumps({"rationale": "A guess.", "probability": float(price[1]) if price else 0.5})


def write_rounds(clone):
    chance = random.Random(0)
    for due in (date(2025, 3, 2) + timedelta(days=14 * number) for number in range(9)):
        frozen, closes = due - timedelta(days=9), due + timedelta(days=7)
        prices = {f"{due}-{number}": chance.choice((0.05, 0.95)) for number in range(9)}
        source = {"source": "polymarket"}
        questions = [market_question(name, p, str(frozen), f"{closes}T00:00", **source) for name, p in prices.items()]
        outcomes = [resolution(name, float(chance.random() < p), str(closes), **source) for name, p in prices.items()]
        write_round(clone, str(due), questions, [*outcomes, resolution("other", 0.4, "2025-12-01", resolved=False)])
    return clone


def test_the_tutorial_ends_in_a_tested_improvement(forecast, home_path, tmp_path):
    printed = {}
    with RawFiles(write_rounds(tmp_path)) as github, ModelApi(follows_the_price) as model:
        addresses = f'[imports]\nforecastbench_url = "{github.url}/datasets"\n'
        addresses += f'forecast_sets_url = "{github.url}/datasets/sets.tar.gz"\n'
        (home_path / "forecast.toml").write_text(addresses)
        for step in STEP.finditer(TUTORIAL):
            if step["file"]:
                text = step["text"].replace("http://127.0.0.1:8000/v1", model.base_url)
                (home_path / step["file"]).write_text(text + addresses * step["file"].endswith(".toml"))
            for line in (step["commands"] or "").splitlines():
                program, *arguments = shlex.split(line)
                assert program == "forecast"
                printed[line] = forecast(*arguments).out

    def output_of(part):
        (out,) = (out for line, out in printed.items() if part in line)
        return out

    assert len(printed) == TUTORIAL.count("\nforecast ") == 10
    suggested = re.search(r"forecast (show .*)", output_of("errors"))[1]
    assert "The market's price is" in forecast(*shlex.split(suggested)).out
    earlier = forecast(*shlex.split(f"{suggested}@previous")).out
    assert ": 0.5000" in earlier and "Will this question resolve YES?" in earlier and "price is" not in earlier

    opening, edited = 'EXPLORATORY (dev cases): mine/careful ("with price") ', " ".join(output_of("with price").split())
    assert edited.startswith(f'{opening}cannot yet be told apart from its previous version ("plain").')
    assert "against 0.2500, on 18 events. That is too few" in edited and opening in TUTORIAL
    assert output_of("versions").startswith("The last edit took the Brier of mine/careful from 0.2500 to 0.0")
    assert re.search(r"plain .*previous\n.*with price .*current", output_of("versions"))
    assert "\n+The market's price is {{ case.price }}." in output_of("diff")
    assert output_of("compare").startswith("TEST: mine/careful beats mine/careful@plain.\n")
    assert "2 versions have seen this test" in " ".join(output_of("compare").split())
    assert "2 versions have seen this test" in (home_path / "report-test.html").read_text(encoding="utf-8")
    # Each of the two versions is asked once about each of 18 development and 45 test cases.
    assert model.answered == 2 * (18 + 45)
