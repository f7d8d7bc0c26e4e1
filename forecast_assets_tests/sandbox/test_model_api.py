import httpx
import openai
import pytest

from forecast_assets.llm.parsing import read_json, read_probability
from forecast_assets.sandbox.model_api import ModelApi, in_own_process


def client_for(base_url):
    return openai.OpenAI(base_url=base_url, api_key="none", max_retries=0)


def chat(client, prompt, **options):
    completion = client.chat.completions.create(model="m", messages=[{"role": "user", "content": prompt}], **options)
    return completion.choices[0].message.content


def test_answers_depend_on_the_prompt_and_not_on_the_process():
    with ModelApi() as api, in_own_process() as elsewhere:
        here, there = ([chat(client_for(url), f"{n}?") for n in range(3)] for url in (api.base_url, elsewhere))
    assert here == there
    assert len(set(map(read_probability, here))) > 1


def test_a_schema_is_honoured():
    item = {
        "type": "object",
        "properties": {"id": {"enum": ["a"]}, "n": {"type": "integer", "minimum": 7, "maximum": 7}},
    }
    schema = {"type": "array", "items": {"$ref": "#/$defs/Item"}, "maxItems": 2, "$defs": {"Item": item}}
    asked = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
    with ModelApi() as api:
        assert read_json(chat(client_for(api.base_url), "List.", response_format=asked)) == [{"id": "a", "n": 7}] * 2


def test_openais_own_client_reads_every_endpoint():
    with ModelApi(lambda body: "It resumes.", models=["m"]) as api, client_for(api.base_url) as client:
        assert [model.id for model in client.models.list()] == ["m"]
        assert client.responses.create(model="m", input="Ferry?").output_text == "It resumes."
        same, again, other = client.embeddings.create(model="m", input=["red ferry", "ferry red", "vote"]).data
        assert same.embedding == again.embedding != other.embedding
        with pytest.raises(openai.NotFoundError):
            client.responses.create(model="other", input="Ferry?")


def test_faults_follow_the_seed_whatever_the_order():
    def statuses(order):
        with ModelApi(fault_rate=0.3, faults=["429", "500"]) as api, httpx.Client(base_url=api.base_url) as client:
            return {n: client.post("/responses", json={"input": str(n)}).status_code for n in order}

    forwards = statuses(range(40))
    assert forwards == statuses(reversed(range(40)))
    assert set(forwards.values()) == {200, 429, 500}
