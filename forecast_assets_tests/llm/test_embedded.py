"""These run the real 135M model, which the first run downloads."""

import asyncio
import math
import os
import socket
import subprocess
import sys

import pytest

from forecast_assets.llm.budget import Cap
from forecast_assets.llm.errors import CallFailure, ModelUnavailable
from forecast_assets.llm.parsing import read_json, read_probability, read_yes_no
from forecast_assets.llm.presets import resolve
from forecast_assets.llm.providers.weights import fetch_weights
from forecast_assets.sandbox.server import HttpResponse, LoopbackServer
from forecast_assets.settings.models import ModelSettings

pytest.importorskip("mistralrs")

SMALL = {"name": "smollm2-135m", "base_url": None}
QUESTION = "Is Paris the capital of France? Answer Yes or No."
# From a separate forward pass in NumPy: see benchmarks/embedded_logprobs.py.
REFERENCE = {"No": -1.2832, "Yes": -1.5759}


@pytest.fixture(scope="module")
def folder():
    return fetch_weights(resolve("smollm2-135m", {}))


def test_log_probabilities_are_natural_logs_before_temperature(rig, folder):
    reply = rig.ask(QUESTION, {"logprobs": True, "max_tokens": 1, "temperature": 0.5}, caps=[Cap("day", 0)], **SMALL)
    [(_, alternatives)] = reply.logprobs
    assert {token: alternatives[token] for token in REFERENCE} == pytest.approx(REFERENCE, abs=0.02)
    assert 0.8 < sum(map(math.exp, alternatives.values())) <= 1
    assert 0.3 < read_yes_no(reply) < 0.6
    assert (reply.cost_usd, reply.input_tokens) == (0, 42)


def test_a_schema_is_finished_however_long_the_model_would_go_on(rig, folder):
    fields = {"reasoning": {"type": "string"}, "probability": {"type": "number"}}
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    reply = rig.ask(
        "Will it rain in Oslo? Give long reasons, and a percentage.", {"schema": schema, "max_tokens": 60}, **SMALL
    )
    assert 0 <= read_probability(reply) <= 1
    assert len(read_json(reply)["reasoning"]) <= 60


def test_samples_differ_and_a_folder_works_like_a_name(rig, folder):
    def work(model):
        return asyncio.gather(*(model.for_sample(index).ask("Say a random word.", max_tokens=6) for index in range(4)))

    assert len({reply.text for reply in rig.run(work, local=str(folder), base_url=None)}) > 1


def test_a_prompt_beyond_the_window_is_rejected(rig, folder):
    with pytest.raises(CallFailure, match="context window"):
        rig.ask("a b " * 5000, **SMALL)


def test_downloaded_weights_need_no_network(folder, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", None)
    monkeypatch.setattr("forecast_assets.llm.providers.weights._download", None)
    assert fetch_weights(resolve("smollm2-135m", {})) == folder


def test_a_folder_is_found_from_the_home_and_checked(tmp_path, monkeypatch):
    (tmp_path / "weights").mkdir()
    monkeypatch.setenv("FORECAST_HOME", str(tmp_path))
    with pytest.raises(ModelUnavailable, match=r"config\.json is missing"):
        fetch_weights(ModelSettings(local="weights"))
    with pytest.raises(ModelUnavailable, match="neither a folder nor"):
        fetch_weights(ModelSettings(local="./absent"))


def test_damaged_weights_are_explained(rig, folder, tmp_path):
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json"):
        (tmp_path / name).write_bytes((folder / name).read_bytes())
    (tmp_path / "model.safetensors").write_bytes(b"not weights")
    with pytest.raises(ModelUnavailable, match="cannot be loaded from"):
        rig.ask(local=str(tmp_path), base_url=None)


def test_a_failed_download_is_reported_without_retries(tmp_path):
    requests = []

    class Hub(LoopbackServer):
        def respond(self, request):
            requests.append(request)
            return HttpResponse(503)

    code = "from forecast_assets.llm import presets; from forecast_assets.llm.providers import weights as w; "
    code += "w.fetch_weights(presets.resolve('smollm2-135m', {}))"
    with Hub() as hub:
        environment = os.environ | {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "0"}
        result = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert "ModelUnavailable: HuggingFaceTB/SmolLM2-135M-Instruct could not be downloaded" in result.stderr
    assert sum("config.json" in request.path for request in requests) == 1
