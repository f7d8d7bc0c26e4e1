"""Each method's calls and arithmetic, against values worked out independently of the code."""

import json
import re
from collections import Counter
from dataclasses import replace

import pytest

from forecast_assets.llm.errors import BudgetExhausted, CallFailure, TransportFailure
from forecast_assets.llm.messages import Reply
from forecast_assets.llm.tokens import estimate_tokens
from forecast_assets.questions.case import Market, Snapshot
from forecast_assets_tests.archives import START
from forecast_assets_tests.strategies.scripts import Script, a_case, named


def tagged(probability):
    return f"<reasoning>Because.</reasoning><probability>{probability}</probability>"


def test_scratchpad_is_the_mean_of_five_distinct_samples_of_seven_steps():
    script = Script(lambda prompt, sample: tagged([0.1, 0.2, 0.3, 0.4, 0.9][sample[-1]]))
    forecast = script.run(named("scratchpad"), a_case())
    assert forecast.probability == pytest.approx(0.38)
    assert (forecast.reasoning, forecast.details) == ("Because.", {"samples": [0.1, 0.2, 0.3, 0.4, 0.9]})
    assert len({call.request.sample for call in script.model.calls}) == 5
    assert {call.request.temperature for call in script.model.calls} == {0}
    assert re.findall(r"^(\d)\. ", script.prompts("forecast")[0], re.MULTILINE) == list("1234567")


def test_unreadable_samples_are_left_out_unless_they_are_half():
    replies = [tagged(0.2), "Hard to say.", tagged(0.4), "0.3 to 0.5", tagged(0.9)]
    script = Script(lambda prompt, sample: replies[sample[-1]])
    forecast = script.run(named("scratchpad"), a_case())
    assert forecast.probability == pytest.approx(0.5)
    assert forecast.details["samples"] == [0.2, None, 0.4, None, 0.9]
    with pytest.raises(CallFailure, match="2 of 4 replies failed"):
        script.run(named("scratchpad[samples=4]"), a_case())


@pytest.mark.parametrize("error", [TransportFailure("down"), BudgetExhausted("spent")])
@pytest.mark.parametrize("name", ["scratchpad", "conversation[agents=4,rounds=1]"])
def test_a_call_that_was_never_answered_is_not_worked_around(error, name):
    def answer(prompt, sample):
        if sample in (("sample", 4), ("agent", 0, "round", 1, 2)):
            raise error
        return 0.5 if prompt.endswith("Yes or No:") else tagged(0.2)

    with pytest.raises(type(error)):
        Script(answer).run(named(name), a_case())


@pytest.mark.parametrize(
    ("name", "setting", "used"),
    [
        ("direct", None, None),
        ("direct", 0.2, 0.2),
        ("arguments", None, 0.7),
        ("arguments", 0, 0),
        ("arguments[temperature=0.3]", 1, 0.3),
    ],
)
def test_temperature_is_the_strategys_then_the_models_then_the_kinds(name, setting, used):
    assert named(name).tuned(Script(None).model.at_temperature(setting)).temperature == used


def test_arguments_are_sampled_apart_and_read_together():
    def answer(prompt, sample):
        if sample:
            return Reply(text=f"Point\n{sample[-1]}", finish_reason="length")
        top = {"Yes": -0.916290731874155, " yes": -1.6094379124341003, "No": -1.6094379124341003}  # 0.4, 0.2, 0.2
        return Reply(text="Yes", logprobs=(("Yes", top),))

    script = Script(answer)
    forecast = script.run(named("arguments"), a_case())
    assert forecast.probability == pytest.approx(0.75)
    assert [call.step for call in script.model.calls] == ["argument"] * 4 + ["forecast"]
    assert script.prompts("argument")[0].count("Argument: ") == 3
    assert "- Point 0\n- Point 1\n- Point 2\n- Point 3\n" in script.prompts("forecast")[0]


@pytest.mark.parametrize("name", ["yes-no-stated", "arguments-stated", "conversation-stated[agents=2,rounds=1]"])
def test_the_stated_forms_ask_for_no_log_probabilities(name):
    script = Script(lambda prompt, sample: '{"probability": 0.35}')
    assert script.run(named(name), a_case()).probability == pytest.approx(0.35)
    assert not any(call.request.logprobs for call in script.model.calls)


# An agent's probability is 0.5 plus the weights in its bank.
WEIGHTS = {"A00": 0.2, "A01": 0.01, "A10": -0.02, "A11": -0.3, "V01": 0.1, "V11": -0.05, "V02": 0.15, "V12": 0.04}


def talker(prompt, sample):
    sample = sample[sample.index("agent") :]
    if prompt.endswith("Yes or No:"):
        return 0.5 + sum(WEIGHTS.get(entry, 0) for entry in re.findall(r"^- (\w+)$", prompt, re.MULTILINE))
    if prompt.endswith("Argument:"):
        return f"A{sample[1]}{sample[3]}"
    return f"said by {sample[1]} at {sample[5]}" if "turn" in sample else f"V{sample[1]}{sample[3]}"


def test_a_conversation_displaces_the_entry_that_matters_least():
    script = Script(talker)
    forecast = script.run(named("conversation[agents=2,arguments=2,bank=2,rounds=2,exchanges=3]"), a_case())

    # Agent 0: A00 A01 = 0.71; A00 V01 = 0.8; A00 V02 = 0.85. Agent 1: A10 A11 = 0.18; A11 V11 = 0.15; A11 V12 = 0.24.
    assert forecast.details["initial"] == pytest.approx(0.445)
    assert forecast.details["rounds"] == pytest.approx([0.475, 0.545])
    assert forecast.details["agents"] == pytest.approx([0.85, 0.24])
    assert forecast.probability == pytest.approx(0.545)
    steps = Counter(call.step for call in script.model.calls)
    assert steps == {"argument": 4, "turn": 6, "perspective": 4, "without-one": 8, "forecast": 6}

    dialogue = forecast.details["dialogues"][0]
    first, second = dialogue["agents"]
    assert dialogue["utterances"] == [f"said by {first} at 0", f"said by {second} at 1", f"said by {first} at 2"]
    third_turn = script.prompts("turn")[2]
    assert f"You: said by {first} at 0\nPartner: said by {second} at 1\n" in third_turn
    assert f"- A{first}0" in third_turn and f"- A{second}0" not in third_turn
    assert {call.request.max_tokens for call in script.model.calls if call.step == "turn"} == {75}


@pytest.mark.parametrize(
    ("name", "calls"),
    [
        ("conversation", 820),
        ("conversation[agents=2,arguments=1,bank=1,rounds=1,exchanges=1]", 9),
        # Banks of two fill in two rounds, so only the third displaces: 6 + 3 * (2 + 4) + 2 * 4.
        ("conversation[agents=2,arguments=2,rounds=3,exchanges=2]", 32),
        ("conversation[agents=5,arguments=3,rounds=3,samples=2]", None),
    ],
)
def test_a_conversation_makes_the_distinct_calls_that_it_expects(name, calls):
    script, strategy = Script(talker), named(name)
    script.run(strategy, a_case())
    distinct = {(call.request.sample, call.request.messages[0]["content"]) for call in script.model.calls}
    assert len(script.model.calls) == len(distinct) == strategy.expected([a_case()]).calls == (calls or len(distinct))


def test_pairs_are_seeded_drawn_afresh_and_talk_at_once():
    def meetings(name):
        script = Script(talker)
        dialogues = script.run(named(name), a_case()).details["dialogues"]
        return [(dialogue["round"], *dialogue["agents"]) for dialogue in dialogues], script

    short, script = meetings("conversation[agents=7,rounds=2,arguments=1]")
    assert [len({agent for r, *pair in short if r == number for agent in pair}) for number in (1, 2)] == [6, 6]
    assert [pair for _, *pair in short[:3]] != [pair for _, *pair in short[3:]]
    assert meetings("conversation-extended[agents=7,arguments=1]")[0][:6] == short
    assert meetings("conversation[agents=7,rounds=2,arguments=1,seed=1]")[0] != short
    turns = [call.request.sample[-1] for call in script.model.calls if call.step == "turn"]
    assert turns[:6] == [0, 0, 0, 1, 1, 1]


def test_a_refusal_ends_one_dialogue_but_a_mute_group_fails():
    refusing = Script(
        lambda p, sample: Reply(text="", refusal="No.") if sample[-2:] == ("turn", 2) else talker(p, sample)
    )
    strategy = named("conversation[agents=2,rounds=1]")
    assert len(refusing.run(strategy, a_case()).details["dialogues"][0]["utterances"]) == 2
    with pytest.raises(CallFailure) as failure:
        Script(lambda prompt, sample: "Words, and no log-probabilities.").run(strategy, a_case())
    assert failure.value.kind == "no_logprobs"


def siblings(count, rules="", **fields):
    markets = tuple(Market(market_id=f"test:{i:03}", question=f"Over {i}?", rules=rules) for i in range(count))
    return [a_case(m.market_id, market=m, markets=markets, event_id="e", event_title="Rain", **fields) for m in markets]


@pytest.mark.parametrize(
    "reply",
    [
        [{"id": "test:002", "probability": 0.9}, {"id": "test:000", "probability": 0.7}, {"id": "?", "probability": 1}],
        {"forecasts": [{"Ticker": "test:000", "Probability": "70%"}, {"market_id": "test:002", "probability": 0.9}]},
        {"test:000": 0.7, "test:002": {"probability": 0.9}},
        [{"id": f"test:00{i}", "probability": p} for i, p in ((0, 0.7), (1, 0.2), (2, 0.9), (1, 0.3), (0, 0.7))],
        [{"id": f"test:00{i}", "probability": p} for i, p in enumerate((0.7, 40, 0.9))],
    ],
)
def test_event_matches_by_id_and_a_market_without_one_answer_fails_alone(reply):
    script, (a, b, c) = Script(lambda prompt, sample: json.dumps(reply)), siblings(3)
    assert [script.run(named("event"), case).probability for case in (a, c)] == [0.7, 0.9]
    with pytest.raises(CallFailure):
        script.run(named("event"), b)
    (prompt,) = set(script.prompts("forecast"))
    assert "Event: Rain" in prompt and "exactly 3 entries" in prompt


@pytest.mark.parametrize(("window", "calls"), [(None, 3), (4096, 8)])
def test_a_large_event_is_split_to_fit_the_window(window, calls):
    def answer(prompt, sample):
        return json.dumps([{"id": found, "probability": 0.5} for found in re.findall(r"Id: (\S+)", prompt)])

    evidence = (Snapshot(snapshot_id="s", pipeline="rag", captured_at=START, text="news " * 2000),)
    script, cases, event = Script(answer, window), siblings(45, "rule " * 400, snapshots=evidence), named("event")
    shares = [script.run(event, case).cost_share for case in cases]
    requests = {call.request.messages[0]["content"]: call.request.max_tokens for call in script.model.calls}
    assert len(requests) == calls == event.expected(cases, window).calls
    assert sum(shares) == pytest.approx(calls)
    assert all(estimate_tokens(prompt) + most <= (window or 10**6) for prompt, most in requests.items())


@pytest.mark.parametrize("kind", ["mutually_exclusive", "ladder"])
def test_event_can_leave_out_how_its_markets_relate(kind):
    script, plain = Script(lambda prompt, sample: '{"test:000": 0.5}'), siblings(2)[0]
    script.run(named("event"), replace(plain, event_kind="non_exclusive"))
    for name in ("event", "event[show_kind=false]"):
        script.run(named(name), replace(plain, event_kind=kind))
    unhinted, hinted, left_out = script.prompts("forecast")
    assert left_out == unhinted != hinted


def test_event_shows_each_markets_own_price_only_when_asked():
    markets = tuple(
        replace(m, price=p, price_age_days=2) for m, p in zip(siblings(2)[0].markets, (0.25, None), strict=True)
    )
    script = Script(lambda prompt, sample: '{"test:000": 0.5}')
    for name in ("event", "event[show_price=true]"):
        script.run(named(name), a_case(market=markets[0], markets=markets))
    assert [re.findall(r"YES: (\S+), quoted (\S+)", p) for p in script.prompts("forecast")] == [[], [("0.250", "2.0")]]
