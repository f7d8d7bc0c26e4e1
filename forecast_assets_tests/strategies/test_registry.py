import pytest
from hypothesis import given
from hypothesis import strategies as st

from forecast_assets.errors import ForecastError
from forecast_assets.settings import Settings
from forecast_assets.strategies import names
from forecast_assets.strategies.registry import Registry, presets
from forecast_assets_tests.strategies.scripts import Script, a_case, named


def test_a_sweep_expands_into_names_that_resolve_alone(tmp_path):
    talk = {"kind": "conversation-stated", "temperature": [0.3, 1], "agents": [5, 10], "show_price": [True]}
    registry = Registry(Settings(strategies={"talk": talk}), tmp_path)
    assert len(registry.expand("talk")) == 4
    assert registry.expand("talk[rounds=2, agents=7]") == [
        "talk[agents=7,rounds=2,show_price=true,temperature=0.3]",
        "talk[agents=7,rounds=2,show_price=true,temperature=1]",
    ]
    options = named(registry.expand("talk")[-1], talk=talk).options
    assert (options.agents, options.temperature, options.show_price, options.answer) == (10, 1, True, "stated")


@given(st.dictionaries(st.sampled_from(["prompt", "a", "b_c"]), st.text() | st.just("../a...b|c@d")))
def test_any_value_survives_a_name_that_is_a_legal_partition_key(options):
    name = names.spelled("base", options)
    assert names.parse(name) == ("base", options)
    assert names.model_and_strategy(f"m/{name}") == ("m", name) and names.model_and_strategy(name) == (None, name)
    assert not any(mark in name for mark in ("|", "@", "...", "\n"))


@pytest.mark.parametrize("name", presets())
def test_every_preset_is_valid(name, tmp_path):
    registry = Registry(Settings(), tmp_path)
    assert all(registry.strategy(variant).chosen() for variant in registry.expand(name))


def test_a_table_named_after_a_kind_does_not_reach_other_tables():
    tables = {"direct": {"samples": 3}, "x": {"kind": "direct", "context": "rag"}, "y": {"kind": "x", "snapshots": 1}}
    assert named("direct", **tables).chosen() == {"kind": "direct", "samples": 3}
    assert named("y", **tables).chosen() == {"kind": "direct", "context": "rag", "snapshots": 1}


@pytest.mark.parametrize(
    ("name", "member"),
    [
        ("direct[calibrate=platt,samples=3]", "direct[samples=3]"),
        ("twin", "rag4"),
        ("alone", "alone[calibrate=none,market_weight=0]"),
        ("swept[calibrate=platt]", "swept[calibrate=none]"),
    ],
)
def test_an_adjusted_strategy_finds_its_unadjusted_form(name, member):
    tables = {
        "rag4": {"kind": "direct", "context": "rag"},
        "twin": {"kind": "direct", "context": "rag", "calibrate": "platt"},
        "alone": {"kind": "direct", "context": "news", "calibrate": "platt", "market_weight": 0.1},
        "swept": {"kind": "direct", "calibrate": ["none", "platt"]},
    }
    assert named(name, **tables).options.members == (member,)
    assert not named(member, **tables).options.adjusts


@pytest.mark.parametrize(
    ("name", "table", "message"),
    [
        ("scratchpd", {}, "Did you mean `scratchpad`"),
        ("x", {"kind": "conversaton"}, "strategies.x.kind: there is no kind `conversaton`. Did you mean"),
        ("x", {"kind": ["direct", "event"]}, "must be one name"),
        ("x", {"kind": "y"}, "leads back to `x`"),
        ("x", {"kind": "direct", "samples": []}, "a sweep lists one or more"),
        ("x", {"kind": "direct", "samples": [1, 2]}, r"is a sweep. .* `x\[samples=1\]`"),
        ("x", {"kind": "ensemble", "members": []}, "strategies.x.members"),
        ("x", {"kind": "direct", "templates": {"turn": "a"}}, "has no template `turn`"),
        ("direct[agents=3]", {}, "unknown key `agents`"),
        ("direct[samples]", {}, "not a strategy's name"),
        ("direct[samples=0]", {}, "greater than or equal to 1"),
        ("direct[prompt=absent.jinja]", {}, "Cannot read the template"),
        ("conversation[bank=2]", {}, "cannot hold 4"),
        ("evolution[survivors=6]", {}, "must be fewer"),
    ],
)
def test_mistakes_are_named(name, table, message):
    with pytest.raises(ForecastError, match=message):
        named(name, x=table, y={"kind": "x"})


def test_any_template_can_be_replaced_and_its_text_makes_the_version(tmp_path):
    table = {"kind": "arguments", "templates": {"argument": "mine.jinja"}}
    (tmp_path / "mine.jinja").write_text("Argue: {{ case.question }}")
    first, script = named("x", tmp_path, x=table), Script(lambda prompt, sample: "So." if sample else 0.5)
    script.run(first, a_case())
    assert set(script.prompts("argument")) == {"Argue: Will a happen?"}
    (tmp_path / "mine.jinja").write_text("Plead: {{ case.question }}")
    assert named("x", tmp_path, x=table).chosen() != first.chosen()


def test_the_command_lists_options_calls_and_problems(home_path, forecast):
    (home_path / "forecast.toml").write_text('[strategies.talk]\nkind = "conversation"\nagents = [2, 20]')
    rows = {line.split()[0]: line.split()[1:] for line in forecast("strategies").out.splitlines() if line}
    assert rows["talk[agents=20]"] == ["conversation", "820", "agents=20"]
    assert rows["talk[agents=2]"][1] == "82" and rows["reflection"][1:3] == ["5", "+560"]
    assert "Utterances in each dialogue" in forecast("strategies", "conversation").out
    (home_path / "forecast.toml").write_text('[strategies.bad]\nkind = "direct"\nsampels = 2')
    ran = forecast("strategies", fails=True)
    assert "scratchpad" in ran.out and "Did you mean `samples`" in ran.err
