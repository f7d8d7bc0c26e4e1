import base64
import html
import json
import shlex
import string
from urllib.parse import quote, quote_plus

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forecast_assets.llm.messages import Reply
from forecast_assets.settings import Settings
from forecast_assets.store.tables.markets import MARKETS
from forecast_assets.utils.redaction import Redactor, environment_without_secrets, learn_secrets, redacted, restored
from forecast_assets.utils.safe_text import markdown_text
from forecast_assets.utils.secret_values import secrets_of_settings
from forecast_assets_tests.archives import question

KEY = "zq-Tr4vK9mW2xLp7Qn5Hs8Jd3Fb6Yc1Ge0Ua"
ESCAPES = [
    str,
    repr,
    ascii,
    json.dumps,
    lambda text: json.dumps(json.dumps(text)),
    lambda text: json.dumps(text).replace("/", "\\/"),
    lambda text: json.dumps(repr(text), ensure_ascii=False),
    lambda text: repr(text.encode()),
    quote,
    quote_plus,
    lambda text: quote(quote(text, safe="")),
    html.escape,
    lambda text: html.escape(json.dumps(text)),
    shlex.quote,
    markdown_text,
]


@pytest.mark.parametrize("escape", ESCAPES)
@given(middle=st.text(string.punctuation + "aZ3 é密😀", max_size=6).filter(lambda text: "  " not in text))
def test_a_secret_is_found_however_it_is_escaped(escape, middle):
    secret = f"Qx7k{middle}9wVz"
    clean = Redactor([("MY_KEY", secret)])(escape(f"before {secret} after"))
    assert "Qx7k" not in clean and "9wVz" not in clean and "before" in clean and "after" in clean


@given(secret=st.text(string.printable[:95], min_size=1, max_size=12), around=st.text(max_size=10))
def test_json_stays_json_and_a_second_pass_changes_nothing(secret, around):
    redact = Redactor([("MY_KEY", secret := f"k{secret}9")])
    clean = redact(json.dumps({"text": f"{around} {secret} {around}", "MY_KEY": secret, "probability": 0.25}))
    assert json.loads(clean)["probability"] == 0.25 and json.loads(clean)["MY_KEY"] == "[key]"
    assert redact(clean) == clean


@pytest.mark.parametrize("user", ["", "a:", "ab:", "abc:"])
def test_base64_hex_and_a_cut_secret_are_found(user):
    redact, content = Redactor([("MY_KEY", KEY)]), (user + KEY).encode()
    for encoded in (base64.b64encode(content).decode(), content.hex()):
        assert len(redact(encoded)) < 20
    assert redact(f"{KEY[:25]}...") == "zq-[key]..." and redact(f"...{KEY[-16:]}") == "...[key]"


@pytest.mark.parametrize(
    "value", ["1", "yes", "0.25", "2025-03-01", "election", "probability", "Election2024", "interest rates", "no-key"]
)
def test_an_ordinary_value_is_redacted_only_where_it_stands_as_a_secret(value, home, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", value)
    market = question("a", question=f"Will {value} matter?", rules=json.dumps({value: value}))["market"]
    home.store.add(MARKETS, [market])

    assert home.store.rows("SELECT question, rules FROM markets") == [{k: market[k] for k in ("question", "rules")}]
    for text in ("DB_PASSWORD={} ", "{{'DB_PASSWORD': '{}'}}", "Bearer {}", "postgresql://me:{}@db/x"):
        assert redacted(text.format(value)) == text.format("[key]")
    assert redacted('{"DB_PASSWORD": 1}') == '{"DB_PASSWORD": 1}'


def test_a_record_is_redacted_but_for_its_identifiers_and_is_stored_once(home, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "long-invented-token-1")
    market = question("long-invented-token-1", options=["a", "long-invented-token-1"])["market"]
    assert [home.store.add(MARKETS, [market]) for _ in range(2)] == [1, 0]
    assert home.store.rows("SELECT market_id, question, options FROM markets") == [
        {"market_id": "test:long-invented-token-1", "question": "Will [key] happen?", "options": ["a", "[key]"]}
    ]


@pytest.mark.parametrize(
    ("name", "value", "secret", "passed_on"),
    [
        ("OPENAI_API_KEY_2", "invented-value-1", "invented-value-1", False),
        ("PGPASSWORD", "invented-value-2", "invented-value-2", False),
        ("DATABASE_URL", "postgresql://me:invented%2F3@db/x", "invented/3", False),
        ("SLACK_WEBHOOK_URL", "https://hooks.example.org/T1/invented4", "T1/invented4", False),
        ("ODD", "sk-invented-value-number-5", "sk-invented-value-number-5", False),
        ("ODD", "Zr8tU2vW4xY6zA1bC3dE5fG7", None, False),
        ("EXA_API", "0b0e6f3c-51d4-4c8e-9a77-3f1d2c4b5a69", None, False),
        ("CHAT", "https://hooks.example.org/T1/Qw3rT5yU7iO9pA1sD3fG5hJ7", None, False),
        ("API_TOKENS", "invented-value-6", "invented-value-6", False),
        ("DB_PW", "invented-value-7", "invented-value-7", False),
        ("CHAT_HOOK_URL", "https://hooks.example.org/T1/invented8", "T1/invented8", False),
        ("GOOGLE_APPLICATION_CREDENTIALS", __file__, None, False),
        ("BOT_MODEL", "claude-3-5-sonnet-20241022", None, True),
        ("MAX_TOKENS", "100000000", None, True),
        ("SORT_KEY", "scheduled_close_time", None, True),
        ("TOKEN_URL", "https://example.org/oauth/token", None, True),
        ("NODE_PATH", "/nix/store/9a8b7c6d5e4f3a2b1c0d9a8b7c6d5e4f-node/lib", None, True),
    ],
)
def test_which_variables_are_secrets(name, value, secret, passed_on, monkeypatch):
    monkeypatch.setenv(name, value)
    assert redacted(secret or value) == ("[key]" if secret else value)
    assert (name in environment_without_secrets()) == passed_on


def test_which_settings_are_secrets():
    body = {"auth": {"value": "one"}, "user": KEY, "models": ["vendor/model-20250101"], "stop_token": "</s>"}
    settings = {
        "models": {"my-key": {"model": "m", "extra_body": body, "headers": {"X-Org": "two", "X-Title": "mine"}}},
        "bots": {
            "a": {"command": ["bot", "--api-key", "three", "--token=four", "--model", "m"], "env": ["ODD"]},
            "b": {"url": "http://127.0.0.1/x?mode=fast&key=five", "api_key_env": "BOT_KEY"},
        },
        "alerts": {"webhook_url": "http://127.0.0.1/six"},
        "strategies": {"s": {"first_pass": "List the main drivers.", "key_factors": "polls, money", "secret": "a b"}},
    }
    found = {value for _, value in secrets_of_settings(settings)}
    assert found == {"one", KEY, KEY[3:], "two", "three", "four", "five", "six", "http://127.0.0.1/six", "a b"}
    assert not list(secrets_of_settings(Settings().model_dump()))


def test_stored_settings_get_their_secrets_back_from_the_present_ones():
    body = {"api_key": "invented-body-key-6", "seed": 1}
    learn_secrets({"models": {"m": {"extra_body": body}}})
    stored = orjson.loads(redacted(orjson.dumps({"extra_body": body}).decode()))

    assert stored == {"extra_body": {"api_key": "[key]", "seed": 1}}
    assert restored(stored, {"extra_body": body | {"seed": 2}}) == {"extra_body": body}
    assert redacted(Reply(text="ok", citations=({"url": body["api_key"]},))).citations == ({"url": "[key]"},)
