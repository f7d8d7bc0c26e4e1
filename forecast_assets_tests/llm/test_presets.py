import tomllib
from datetime import UTC, date, datetime

import pytest
from pydantic import ValidationError

from forecast_assets.errors import ForecastError
from forecast_assets.llm.catalogue import BilledUsage
from forecast_assets.llm.presets import (
    cost_of,
    identity,
    price_of,
    resolve,
    runs_on_this_machine,
    searches_the_web,
    shutdown_warning,
    window_of,
)
from forecast_assets.llm.tokens import estimate_tokens, fits
from forecast_assets.settings import example_settings
from forecast_assets.settings.models import ModelSettings
from forecast_assets.settings.section import explain

LOOPBACK = "http://127.0.0.1:8000/v1"


@pytest.fixture(autouse=True)
def no_ambient_address(monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)


def mine(**table):
    return resolve("mine", {"mine": ModelSettings(**table)})


def test_a_catalogue_id_has_prices_and_a_release_but_no_cutoff():
    luna = resolve("gpt-6-luna", {})
    assert (luna.base_url, luna.api_key_env) == ("https://api.openai.com/v1", "OPENAI_API_KEY")
    assert (luna.released, luna.cutoff) == (date(2026, 9, 22), None)
    assert price_of(luna, 1_000_000, 2_000_000, searches=3) == pytest.approx(1.13)


def test_the_users_values_outrank_the_catalogue():
    assert price_of(mine(model="gpt-6-luna", usd_per_million_input=0), 10**6, 10**6) == 0.5


def test_a_custom_server_gets_no_key_price_or_date_from_openai():
    custom = mine(model="gpt-6-luna", base_url=LOOPBACK)
    assert (custom.api_key_env, custom.released, price_of(custom, 1, 1)) == (None, None, None)
    assert mine(provider="openai", base_url=LOOPBACK).api_key_env is None


def test_presets_give_the_address_and_the_keys_variable():
    assert mine(provider="openrouter").api_key_env == "OPENROUTER_API_KEY"
    assert mine(base_url="https://openrouter.ai/api/v1/").api_key_env == "OPENROUTER_API_KEY"
    assert runs_on_this_machine(mine(provider="ollama"))
    assert not runs_on_this_machine(mine(provider="openrouter"))


@pytest.mark.parametrize(
    ("provider", "model", "address", "variable", "concurrency", "window"),
    [
        ("openai", "gpt-4o-mini", "https://api.openai.com/v1", "OPENAI_API_KEY", 16, 128_000),
        ("anthropic", "claude-sonnet-4-5", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", 8, 200_000),
        ("gemini", "x", "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY", 8, None),
        ("ollama", "x", "http://127.0.0.1:11434/v1", None, 1, 4096),
        ("vllm", "x", "http://127.0.0.1:8000/v1", None, 32, None),
        ("llama.cpp", "x", "http://127.0.0.1:8080/v1", None, 4, 4096),
    ],
)
def test_short_forms(provider, model, address, variable, concurrency, window):
    short = mine(provider=provider, model=model)
    assert (short.base_url, short.api_key_env, short.concurrency) == (address, variable, concurrency)
    assert window_of(short) == window
    own = mine(provider=provider, model=model, concurrency=16, context_tokens=999)
    assert (own.concurrency, window_of(own)) == (16, 999)


def test_a_listed_window_or_price_is_no_part_of_a_version():
    assert identity(resolve("gpt-6-luna", {})) == {"model": "gpt-6-luna"}


def test_list_prices_are_found_by_provider_or_by_address():
    assert price_of(mine(provider="anthropic", model="claude-sonnet-4-5"), 10**6, 10**6) == pytest.approx(18)
    assert price_of(mine(base_url="https://api.anthropic.com/v1", model="claude-sonnet-4-5"), 10**6, 0) == 3
    assert price_of(mine(provider="anthropic", model="unheard-of"), 1, 1) is None
    assert price_of(mine(provider="llama.cpp"), 1, 1) == 0
    assert price_of(mine(provider="vllm", base_url="http://gpu.example/v1"), 1, 1) is None


def test_a_calls_cost_counts_the_prompt_cache_and_the_users_prices_win_unless_more_is_reported():
    usage = BilledUsage(10_000, 1000, cache_read=5000, cache_write=4000)
    listed = (1000 * 0.1 + 5000 * 0.01 + 4000 * 0.125 + 1000 * 0.5) / 1e6
    assert cost_of(mine(model="gpt-6-luna"), usage) == pytest.approx(listed)
    assert cost_of(mine(model="gpt-6-luna"), usage, reported_usd=0.5) == 0.5
    own = mine(model="gpt-6-luna", usd_per_million_input=1, usd_per_million_output=2)
    assert cost_of(own, usage) == cost_of(own, usage, reported_usd=0.001) == pytest.approx(0.012)
    assert cost_of(own, usage, reported_usd=0.5) == 0.5


def test_a_shutdown_is_announced(monkeypatch):
    monkeypatch.setattr("forecast_assets.llm.presets.utc_now", lambda: datetime(2027, 1, 1, tzinfo=UTC))
    assert "will be shut down on 2027-01-14" in shutdown_warning(mine(model="gpt-4o-mini-2024-07-18"))
    assert "was due" in shutdown_warning(mine(base_url=LOOPBACK), date(2026, 12, 31))
    assert shutdown_warning(mine(model="gpt-6-luna")) is None


def test_digits_and_signs_count_in_full_towards_a_window():
    assert fits("plain words here " * 20, 90)
    assert not fits("2026-12-26 0.413 " * 20, 200)


def test_a_built_in_model_is_free_and_can_be_adjusted():
    small = resolve("smollm2-135m", {"smollm2-135m": ModelSettings(max_tokens=64)})
    assert (small.local, small.released) == ("HuggingFaceTB/SmolLM2-135M-Instruct", date(2024, 11, 1))
    assert (small.max_tokens, price_of(small, 10, 10)) == (64, 0)


@pytest.mark.parametrize("table", [{"model": "gpt-5.2"}, {"local": "a/b"}, {"base_url": LOOPBACK}])
def test_resolving_twice_changes_nothing(table):
    assert resolve("mine", {"mine": mine(**table)}) == mine(**table)


@pytest.mark.parametrize(
    ("name", "configured", "words"),
    [
        ("gpt-6-lunna", {}, "Did you mean `gpt-6-luna`"),
        ("gpt-5-mini", {}, "retired"),
        ("a/b", {"a/b": ModelSettings()}, "cannot be empty or hold"),
        ("a@b", {"a@b": ModelSettings()}, "cannot be empty or hold"),
        ("half", {"half": ModelSettings(usd_per_million_input=1)}, "set both"),
    ],
)
def test_bad_models_are_explained(name, configured, words):
    with pytest.raises(ForecastError, match=words):
        resolve(name, configured)


@pytest.mark.parametrize(
    "table",
    [
        {"api_key_env": "sk-SECRET"},
        {"api_key_env": "gsk_SECRET0123456789abcdefghij"},
        {"base_url": "https://me:SECRET@example.org/v1"},
        {"base_url": "https://example.org/v1?key=SECRET"},
        {"base_url": "localhost:8000"},
        {"local": "a/b", "base_url": LOOPBACK},
        {"extra_body": {"n": 2}},
        {"released": date(2025, 1, 1), "cutoff": date(2025, 6, 1)},
    ],
)
def test_bad_tables_are_refused_without_quoting_a_key(table):
    with pytest.raises(ValidationError) as raised:
        ModelSettings(**table)
    assert "SECRET" not in explain(raised.value)


@pytest.mark.parametrize(
    "table",
    [
        *({"model": model} for model in ("perplexity/sonar-pro", "a/b:online", "gpt-4o-search-preview")),
        *({"model": model} for model in ("o3-deep-research", "groq/compound-mini")),
        {"web_search": True},
        {"extra_body": {"plugins": [{"id": "web"}]}},
        {"extra_body": {"web_search_options": {}}},
    ],
)
def test_searching_models_are_recognised(table):
    assert searches_the_web(mine(**table))


def test_a_research_lab_is_not_a_search():
    assert not searches_the_web(mine(model="nousresearch/hermes-3"))


def test_identity_holds_only_what_changes_an_answer():
    plain = identity(mine(base_url=LOOPBACK))
    assert plain == identity(mine(base_url="http://b/v1", concurrency=2, retries=0, api_key_env="K", usd_per_search=1))
    for change in ({"model": "b"}, {"reasoning_effort": "low"}, {"max_tokens": 9}, {"temperature": 0}):
        assert identity(mine(base_url=LOOPBACK, **change)) != plain


def test_the_example_is_valid_when_uncommented():
    text = example_settings().partition("## Strategies")[0]
    tables = tomllib.loads("\n".join(line.removeprefix("# ") for line in text.splitlines()))["models"]
    configured = {name: ModelSettings(**table) for name, table in tables.items()}
    assert [resolve(name, configured).released is not None for name in configured] == [True] * 3


def test_tokens_are_estimated_from_bytes():
    assert [estimate_tokens(text) for text in ("", "word", "words", "天气预报")] == [0, 1, 2, 3]
