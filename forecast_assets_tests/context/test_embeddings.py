import asyncio
from contextlib import closing

import huggingface_hub
import numpy as np
import pytest

from forecast_assets.context.embeddings import embed, embedder
from forecast_assets.context.relevance import Relevance
from forecast_assets.home import Home
from forecast_assets.sandbox.model_api import ModelApi
from forecast_assets.settings import Settings

TEXTS = ["The ferry resumes service.", "Ferry service is back.", "Knead the dough well."]


def home_with(path, **embeddings):
    return Home(path, Settings.model_validate({"context": {"embeddings": embeddings}}))


def assert_sensible(vectors):
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.2


def test_the_lexical_embedder_needs_nothing(tmp_path):
    home = home_with(tmp_path, kind="lexical")
    assert_sensible(embed(home, TEXTS))
    assert not embed(home, ["", "\ud800"]).any()
    assert len(embed(home, [])) == 0


def test_the_local_model_knows_meaning_without_shared_words(tmp_path):
    chosen = embedder(home_with(tmp_path))
    if chosen.name == "lexical":
        pytest.skip("the embedding model could not be downloaded")
    assert_sensible(chosen(["The boat sails again.", "Ferry service is back.", "Knead the dough well."]))


def test_a_model_that_cannot_be_downloaded_gives_way_with_a_notice(tmp_path, monkeypatch, capsys):
    def offline(*_, **__):
        raise OSError("no network")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", offline)
    assert embedder(home_with(tmp_path, model="nobody/nothing")).name == "lexical"
    assert "nobody/nothing is unavailable (no network)" in capsys.readouterr().err


def test_an_endpoint_is_used_until_it_fails_and_its_key_is_never_shown(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TEST_KEY", "secret-key")
    with ModelApi(key="secret-key") as api:
        home = home_with(tmp_path, base_url=api.base_url, model="vectors", api_key_env="TEST_KEY")
        assert_sensible(embed(home, TEXTS * 30))
        with closing(Relevance(embedder(home))) as relevance:
            assert asyncio.run(relevance.by_meaning("ferry", TEXTS))[1] == "vectors"
            api.key = "another"
            assert asyncio.run(relevance.by_meaning("bread", TEXTS))[1] == "lexical"
    said = capsys.readouterr().err
    assert "401" in said
    assert "secret-key" not in said
