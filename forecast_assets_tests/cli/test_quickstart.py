import hashlib
import sys

import pytest

from forecast_assets.home import Home
from forecast_assets.sandbox.model_api import ModelApi
from forecast_assets.sandbox.server import HttpResponse, LoopbackServer
from forecast_assets_tests.rounds import forecast_row, packed, plain_arena, plain_round, write_forecast_set


class Mirror(LoopbackServer):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    def respond(self, request):
        if not (file := self.folder / request.path.lstrip("/")).is_file():
            return HttpResponse.text("Not Found", 404)
        return HttpResponse(status=200, body=file.read_bytes(), headers={})


@pytest.fixture
def mirror(tmp_path, home_path):
    """A folder whose three data sets the home downloads. The home also has the models `m` and `lost`."""
    folder = plain_round(tmp_path / "mirror", 12)
    rows = [forecast_row(f"m{i}", 0.9 if i % 3 == 0 else 0.1, 0.4) for i in range(12)]
    packed(write_forecast_set(folder / "sets", "2025-10-26", "acme", "owl", rows))
    checksum = hashlib.sha256(plain_arena(folder / "arena.csv").read_bytes()).hexdigest()
    with Mirror(folder) as server, ModelApi() as api:
        (home_path / "forecast.toml").write_text(f"""
            [imports]
            forecastbench_url = "{server.url}/datasets"
            forecast_sets_url = "{server.url}/sets.tar.gz"
            prophet_arena_url = "{server.url}/arena.csv"
            prophet_arena_sha256 = "{checksum}"
            [models]
            m = {{ model = "m", base_url = "{api.base_url}", released = 2025-01-31 }}
            lost = {{ local = '{tmp_path / "none"}', released = 2024-11-01 }}
        """)
        yield folder


def test_it_downloads_ranks_the_entrants_and_compares_with_and_without_news(forecast, home_path, mirror):
    ran = forecast("quickstart", "--model", "m")
    text = " ".join(ran.out.split())

    assert len((ran.out + ran.err).splitlines()) <= 60
    assert text.index("owl (Acme Labs)") < text.index("m/yes-no-brief-news-shrunk") and "owl 0.01000" not in text
    assert ran.out.splitlines()[-1].split()[:2] == ["forecast", "view"]
    assert "CC BY-SA 4.0" in text and "MIT" in text and "unverified" not in text
    store = Home(home_path).store
    assert store.value(
        "SELECT [count(*), sum(contains(prompt, 'on the crews')::INT)] FROM calls WHERE forecaster LIKE 'm/%'"
    ) == [16, 8]
    calibrated = "SELECT count(*) FROM forecasts WHERE (details ->> 'trained_on')::INT > 0"
    assert store.value(calibrated) == 2 * 7
    page = (home_path / "report.html").read_text(encoding="utf-8")
    assert "Prophet-Arena-Subset-1200" in page and page.count("live web") == 1
    for later in (page, forecast("evaluate").out):
        assert later.index("owl (Acme Labs)") < later.index("yes-no-brief")
    prompts = page.partition('<section id="prompts"')[2].partition("</section>")[0]
    assert "<details><summary>m/yes-no-brief-news</summary>" in prompts and "on the crews" in prompts


def test_damaged_downloads_leave_the_rest_and_the_real_embedded_model_runs_once(forecast, mirror):
    pytest.importorskip("mistralrs")
    for name in ("sets.tar.gz", "arena.csv"):
        (mirror / name).write_bytes((mirror / name).read_bytes()[:-30])
    command = ("quickstart", "--model", "smollm2-135m", "--events", "2")
    ran = forecast(*command)

    assert "cut short or damaged" in ran.err and "its checksum is not" in ran.err
    assert "2 answered, 0 failed, 0 skipped; 2 model calls" in ran.err
    assert "smollm2-135m/yes-no-brief-shrunk" in ran.out and "What to try next" in ran.out
    assert " 0 model calls" in forecast(*command).err


def test_without_forecastbench_or_its_model_it_still_reports_on_the_baselines(forecast, home_path, mirror):
    (mirror / "datasets").rename(mirror / "gone")
    ran = forecast("quickstart", "--prophet-arena", mirror / "arena.csv", "--model", "lost")

    assert "Cannot download ForecastBench" in ran.err and "lost could not be run" in ran.out
    assert Home(home_path).store.value("SELECT n FROM leaderboard WHERE forecaster = 'market'") == 16


def test_where_models_cannot_be_embedded_it_says_so_and_ranks_the_rest(forecast, home_path, mirror, monkeypatch):
    monkeypatch.setitem(sys.modules, "mistralrs", None)
    ran = forecast("quickstart")

    assert "Serve a model with Ollama" in " ".join(ran.out.split()) and "Hugging Face" not in ran.err
    assert "owl (Acme Labs)" in ran.out and (home_path / "report.html").exists()


def test_a_missing_copy_is_refused_at_once(forecast, mirror):
    assert "which does not exist" in forecast("quickstart", "--prophet-arena", mirror / "no.csv", fails=True).err
