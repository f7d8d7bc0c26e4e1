import asyncio
from contextlib import closing

import huggingface_hub
import numpy as np
import pytest

from forecast_assets.context.embeddings import embedder, load_embedder
from forecast_assets.context.relevance import Relevance
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.home.spending import record_lost_calls
from forecast_assets.llm.budget import Cap
from forecast_assets.llm.tokens import estimate_tokens
from forecast_assets.sandbox.model_api import ModelApi
from forecast_assets.sandbox.server import HttpResponse
from forecast_assets.settings import Settings

TEXTS = ["The ferry resumes service.", "Ferry service is back.", "Knead the dough well."]


def home_with(path, **embeddings):
    return Home(path, Settings.model_validate({"context": {"embeddings": embeddings}}))


def assert_sensible(vectors):
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.2


def test_the_lexical_embedder_needs_nothing(tmp_path):
    home = home_with(tmp_path, kind="lexical")
    assert_sensible(embedder(home)(TEXTS))
    assert not embedder(home)(["", "\ud800"]).any()
    assert len(embedder(home)([])) == 0


def test_the_local_model_knows_meaning_without_shared_words(tmp_path):
    chosen = embedder(home_with(tmp_path))
    if chosen.name == "lexical":
        pytest.skip("the embedding model could not be downloaded")
    assert_sensible(chosen(["The boat sails again.", "Ferry service is back.", "Knead the dough well."]))


def test_a_model_that_cannot_be_downloaded_gives_way_with_a_notice(tmp_path, monkeypatch, capsys):
    pytest.importorskip("fastembed")

    def offline(*_, **__):
        raise OSError("no network")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", offline)
    assert embedder(home_with(tmp_path, model="nobody/nothing")).name == "lexical"
    assert "nobody/nothing is unavailable (no network)" in capsys.readouterr().err


def test_an_endpoint_is_used_until_it_fails_and_its_key_is_never_shown(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TEST_KEY", "secret-key")
    with ModelApi(key="secret-key") as api:
        home = home_with(tmp_path, base_url=api.base_url, model="vectors", api_key_env="TEST_KEY")
        assert_sensible(embedder(home)(TEXTS * 30))
        with closing(Relevance(embedder(home))) as relevance:
            assert asyncio.run(relevance.by_meaning("ferry", TEXTS))[1] == "vectors"
            api.key = "another"
            assert asyncio.run(relevance.by_meaning("bread", TEXTS))[1] == "lexical"
    said = capsys.readouterr().err
    assert "401" in said
    assert "secret-key" not in said


def test_a_paid_endpoint_keeps_to_the_cap_and_shows_in_spend(tmp_path, capsys):
    with ModelApi() as api:
        home = home_with(tmp_path, base_url=api.base_url, usd_per_million_input=1000)
        assert (embedder(home).name, api.requests) == ("lexical", [])
        with closing(Relevance(embedder(home, [Cap("run", 0.1)]))) as relevance:
            used = [asyncio.run(relevance.by_meaning(f"{n:038}", [f"{n:038}"]))[1] for n in range(12)]
    billed = sum(estimate_tokens(text) for body in api.requests for text in body["input"]) / 1000
    record_lost_calls(home)
    assert used[0] != used[-1] == "lexical" and "budget" in capsys.readouterr().err
    assert 0.05 < billed == pytest.approx(home.store.value("SELECT cost_usd FROM spend WHERE purpose = 'embeddings'"))
    assert billed <= 0.1


@pytest.mark.parametrize("status", [200, 500])
def test_an_endpoint_with_no_price_is_held_to_what_it_reports(tmp_path, status):
    asked, body = [], {"data": [{"index": 0, "embedding": [1.0]}], "usage": {"prompt_tokens": 1, "cost": 0.25}}
    with ModelApi() as api, pytest.raises(ForecastError, match="budget"):
        api.respond = lambda request: asked.append(request) or HttpResponse.json(body, status)
        chosen = load_embedder(home_with(tmp_path, base_url=api.base_url), [Cap("run", 0.6)])
        for _ in range(9):
            chosen(["ferry"])
    assert len(asked) == 2


def test_a_remote_endpoint_with_no_price_is_not_called(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("forecast_assets.llm.presets.runs_on_this_machine", lambda settings: False)
    with ModelApi() as api:
        assert (embedder(home_with(tmp_path, base_url=api.base_url)).name, api.requests) == ("lexical", [])
    assert "add `usd_per_million_input = " in capsys.readouterr().err
