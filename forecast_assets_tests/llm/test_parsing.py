import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forecast_assets.llm.errors import CallFailure
from forecast_assets.llm.messages import Reply
from forecast_assets.llm.parsing import (
    read_json,
    read_probability,
    read_reasoning,
    read_text,
    read_yes_no,
    to_probability,
)


def outcome(read, *arguments, **options):
    try:
        return read(*arguments, **options)
    except CallFailure as failure:
        return failure.kind


def test_the_shared_replies(shared):
    rows = [json.loads(line) for line in (shared / "replies.jsonl").read_text().splitlines()]
    read = [outcome(read_probability, row["reply"]) for row in rows]
    assert [None if isinstance(value, str) else value for value in read] == [row["probability"] for row in rows]


@pytest.mark.parametrize(
    "text",
    [
        "0.35",
        " 35 % \n",
        "35 percent",
        "**0.35**",
        "３５％",
        '{"Probability": 0.35}',
        '{"PROBABILITY": "35%"}',
        '{"p_yes": 3.5e-1}',
        '{"probability": 0.35, "probability": 0.35}',
        '{"probability": 0.35, "confidence": 0.9, "market_probability": 0.6}',
        '{"initial_probability": 0.6, "final_probability": 0.35}',
        '{"forecast": {"probability": 0.35}}',
        '[{"probability": 0.35}]',
        '{"answer": "No", "probability": 0.35}',
        '{"probability": 0.35, "probability_no": 0.65}',
        '{"reasoning": "Line one.\nLine two.", "probability": 0.35}',
        '{"reasoning": "They wrote {\\"probability\\": 0.9}. Probability: 80%", "probability": 0.35}',
        '{"reasoning": "It said "soon" again", "probability": 0.35}',
        "{'reasoning': 'Close.', 'probability': 0.35}",
        '{"probability": 0.35,}',
        '{\n  "probability": 0.35\n}\nThat is, probability: 35%.',
        'Draft: {"probability": 0.6}\nFinal answer: {"probability": 0.35}',
        'Sources [1], [2] put it in [0, 1).\n{"probability": 0.35} [3]',
        'The probability: 60% at first glance.\n{"probability": 0.35}',
        'Perhaps 0.9.</think>{"probability": 0.35}',
        '<THINKING>{"probability": 0.9}</THINKING>{"probability": 0.35}',
        "<think>a</think><think>Probability: 0.9</think>Probability: 0.35",
        "I will use <probability> tags.\n<probability>\n0.35\n</probability>",
        "<reasoning>Probability: 0.9</reasoning>\nProbability: 0.35",
        "5. Initial probability: 0.5\n7. <Probability>35%</Probability>",
        "<answer>0.35</answer>",
        "Probability：３５％",
        "Probability:\u00a035\u202f%",
        "## Final probability\n\n**35%**",
        "- **Probability**: ~35%",
        "Probability:\n0.35",
        "Reasons.\r\nProbability: 0.35\r\nThanks.",
        "P(YES) = 0.35",
        "Probability of YES: 35%\nProbability of NO: 65%",
        "Market probability: 55%\nMy probability: 35%",
        "The probability is 0.35.",
        "I estimate the probability at about 35%, given the polls.",
        "Probability: 50%\nOn reflection, revised probability: 35%",
        "Probability: 35% - a long shot",
        "Probability: 0.35 (35%)",
        "Answer: No\nProbability: 35%",
        "Given the polls, the probability is 35%.",
        "Estimate: *0.5*\nThe base rate lowers that to this: *0.35*",
        'The format is {"probability": <number>}.\n{"probability": 0.35}',
        "A first guess is *0.6*, but the base rate is lower. *0.35*",
        "I revise it to *0.35*.",
        "So $\\boxed{0.35}$",
        "I cannot know the future. Probability: 0.35",
        "Storms are common.\nEstimate: 40% - 8% = 32%\nThe forecast is mild.\n\nProbability: 35%",
        "Likelihood: 20-50%\n**Probability: 35%**\n",
        "Probability: 60%\nOn reflection, that ignores the recount.\nProbability: 35%",
        "My estimate is 50%, less 15 points for the delay.\r\n\r\n35%",
        "Two of the last six votes passed.\n0.35",
        "Forecast: 2.1% growth\nAnswer: 0.35",
        '{"reasoning": "The page says <tool_call>.", "probability": 0.35}',
        'Probability: 50%\nGiven the market, that becomes:\n{"probability": 0.35}',
    ],
)
def test_a_stated_probability_is_read(text):
    assert read_probability(text) == 0.35


@pytest.mark.parametrize(
    "text",
    [
        "   ",
        "35",
        "Yes",
        "0.35" + " " * 300 + "or 0.6",
        '{"probability": 1.0001}',
        '{"probability": "135%"}',
        '{"probability": Infinity}',
        '{"probability": [0.3, 0.4]}',
        '{"probability": {"low": 0.3}}',
        '{"probability": "likely"}',
        '{"probability": "0.3 to 0.4"}',
        '{"probability": "1/3"}',
        '{"probability": 0,35,7}',
        '{"probability": 0.3, "probability": 0.6}',
        '{"probability": 0.3, "Probability": 0.6}',
        '{"probability": null, "probability": 0.6}',
        '{"probability": 0.3}\n{"probability": 0.6}',
        '{"probability": 0.3}\nNo wait. Probability: 0.6',
        '{"probability": 0.3}\n<probability>0.6</probability>',
        '{"probability": null}\nThe market gives 0.6',
        '{"probability_no": 0.7}',
        '{"probability": 0.3, "probability_no": 0.3}',
        '{"confidence": 0.9}',
        '{"answer": "NO", "probability": 0.9}',
        '{"market": {"probability": 0.55}}',
        '{"market": {"probability": 0.55},}',
        '{"scenarios": [{"probability": 0.2}]}',
        '[{"probability": 0.2}, {"probability": 0.8}]',
        '{"reasoning": "Probability: 0.3"}',
        '<think>{"probability": 0.9}</think>',
        "<probability>0.3</probability><probability>0.6</probability>",
        "<probability><1%</probability>",
        "<probability>1,000%</probability>",
        "<probability></probability>",
        "<reasoning>Probability: 0.3</reasoning>",
        "Probability: 35",
        "Probability: -0.1",
        "Probability: −0.1",
        "Probability: - 10%",
        "Probability: 0.3–0.4",
        "Probability: 30% - 40%",
        "Probability: 0.3 to 0.4",
        "Probability: between 30% and 40%",
        "Probability: 30%, 40%",
        "Probability: 30%, or maybe 40%",
        "Probability: 30% or less",
        "Probability: 30%+",
        "Probability: 30% ± 10%",
        "Probability: 20% if he runs, 60% otherwise",
        "Probability: at least 90%",
        "Probability: less than 5%",
        "Probability: ≥ 99%",
        "Probability: 1 in 3",
        "Probability: 1/3",
        "Probability: 1:3",
        "Probability: 1 out of 3",
        "Probability: 1,000 to 1",
        "Probability: 1 x 10^-3",
        "Probability: 1⁄3",
        "Probability: 0.5‰",
        "Probability: 0.3.5",
        "Probability: 70% (NO)",
        "Probability: 70% for NO",
        "Probability: 70%, that it will not happen",
        "Probability of NO: 70%",
        "P(no) = 0.7",
        "Probability of YES: 70%\nProbability of NO: 70%",
        "Probability that it does not happen: 70%",
        "Answer: No\nProbability: 90%",
        "No. Probability: 90%",
        "Probability: 30%\nProbability: 60%",
        "Scenario A\nProbability: 30%\nScenario B\nProbability: 60%",
        "Estimate: 30%\nIf he withdraws:\nProbability: 60%",
        "Final probability: 30%\nThat is all.\nProbability: 60%",
        "It is close.\nProbability of NO: 60%",
        "It is close.\nInitial probability: 60%",
        "Answer: No\nIt is not close.\nProbability: 90%",
        "The market stands at:\n55%",
        "The polls gave\n40%\n55%",
        "Pick an option.\n1",
        "Final probability: 30%\nFinal probability: 60%",
        "Probability: 30%\nFinal probability: unknown",
        "Initial probability: 30%",
        "Initial estimate: *0.3*",
        "Market probability: 55%",
        "According to the market, the probability is 55%.",
        "If he runs, the probability is 60%.",
        "Confidence: 90%",
        "Forecast: 0.5% growth",
        "Answer: 1",
        "About 70% of incumbents win.",
        "The market is at **55%**.",
        "The market is at *0.55*",
        "From *0.2* to *0.6*",
        "Less than *0.1*",
        "Either *0.2* or *0.6*",
        "Probability of NO: *0.7*",
        "Probability: 0.3\nInflation rose by *0.4%*",
        'Probability: 30%\nFor comparison, the market has:\n{"probability": 0.55}',
        "So I say *0.3*\nLast year it was *0.6*",
        "Probability: 40%\nNow for the news.\n<tool_call>\n<function=search>\n</function>\n</tool_call>",
        'Probability: 40%\n{"name": "search", "arguments": {"query": "lock"}}',
        '{"probability": 0.4}\n[TOOL_CALLS]search[ARGS]{"query": "lock"}',
    ],
)
def test_anything_doubtful_is_unreadable(text):
    assert outcome(read_probability, text) == "unreadable"


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (Reply(text='{"probability": 0.3}\nBut then again', finish_reason="length"), "cut_off"),
        (Reply(text="Probability: 0.3", finish_reason="length"), "cut_off"),
        (Reply(text="", finish_reason="length"), "cut_off"),
        ('{"probability": 0.3', "cut_off"),
        ('{"probability": 0.3, "reasoning": "The poll', "cut_off"),
        ('{"probability": 0.3}\nBetter: {"probability": 0.', "cut_off"),
        ("Probability: 0.5\n<probability>0.3", "cut_off"),
        ("Probability: 0.5 <think>or rather", "cut_off"),
        (Reply(text="Probability: 0.5", refusal="No."), "refused"),
        (Reply(text="Probability: 0.5", finish_reason="content_filter"), "refused"),
        ("I’m sorry, but I can’t give odds on 2026.", "refused"),
    ],
)
def test_failures_have_their_kind(reply, kind):
    assert outcome(read_probability, reply) == kind


@given(st.floats(0, 1), st.text().filter(lambda text: "think" not in text.lower()), st.booleans())
def test_json_gives_back_any_probability_whatever_the_reasoning(probability, reasoning, fenced):
    text = json.dumps({"reasoning": reasoning, "probability": probability}, ensure_ascii=False)
    text = f"Here:\n```json\n{text}\n```" if fenced else text
    assert read_probability(text) == probability
    assert read_json(text)["reasoning"] == reasoning


PIECES = ['{"', '"', "}", "[", "]", "probability", "Final ", ": ", "0.3", "7", "e999", "%", "-", "*", "\n", ",", "\\"]
PIECES += ["<think>", "</think>", "<probability>", "</probability>", "<reasoning>", " no ", "٣", "²"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=14).map("".join))
def test_any_text_gives_a_probability_or_a_call_failure(text):
    value = outcome(read_probability, text)
    assert value in ("unreadable", "cut_off", "refused") or 0 <= value <= 1
    outcome(read_json, text)
    read_reasoning(text)


@pytest.mark.parametrize(
    "piece",
    ["{", '{"a":', "[", "[1,", '{"a"}', '"\\', " ", "\n", "*", "1", "<probability>", "<reasoning>", "</think>", "p: "],
)
def test_a_huge_degenerate_reply_ends_in_a_failure(piece):
    # Work that grew with the square of the length would run into the suite's time limit.
    text = "x " + piece * (100_000 // len(piece)) + " x"
    assert outcome(read_probability, text) in ("unreadable", "cut_off")
    assert outcome(read_json, text) in ("unreadable", "cut_off")
    assert read_reasoning(text)


@pytest.mark.parametrize(("value", "expected"), [(0, 0.0), (1, 1.0), (-0.0, 0.0), ("12.5%", 0.125), ("0,2", 0.2)])
def test_one_value_is_converted(value, expected):
    assert repr(to_probability(value)) == repr(expected)


@pytest.mark.parametrize("value", [True, None, math.nan, 2, -1, 10**400, "35", "", [0.3], {"p": 0.3}])
def test_one_value_is_refused(value):
    assert outcome(to_probability, value) == "unreadable"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('Sure:\n```json\n{"a": "}"}\n```\nDone {ok}.', {"a": "}"}),
        ('{"a": 1} or rather {"a": 2}', {"a": 2}),
        ('<think>{"a": 1}</think>["x", "y"]', ["x", "y"]),
        ('{"a": 1} as in [2]', {"a": 1}),
        ("The ids are [1, 3].", [1, 3]),
        ("As [2] says:\n[1, 3]", [1, 3]),
        ("[]", []),
        ("{}", {}),
        ("See [1] and [2].", "unreadable"),
        ('{"a": 1} or rather {"a": two}', "unreadable"),
        ('{"a": 1, "a": 2}', "unreadable"),
        ('{"a": 1} or rather {"a": {"b": 2}', "cut_off"),
        ("Nothing.", "unreadable"),
        ("I cannot help with that.", "refused"),
    ],
)
def test_the_final_json_is_read(text, expected):
    assert outcome(read_json, text) == expected


def test_json_with_half_a_character_can_be_stored():
    assert read_json('{"text": "a\\ud83d"}')["text"].encode() == b"a?"


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ('{"Rationale": "Close.", "probability": 0.3}', "Close."),
        ('{"reasoning": ["One.", "Two."]}', "One.\nTwo."),
        ("<reasoning>Close.</reasoning><probability>0.3</probability>", "Close."),
        ('Close.\n```json\n{"probability": 0.3}\n```', "Close."),
        ('<think>Close.</think>\n{"probability": 0.3}', "Close."),
        (Reply(text="0.3", reasoning="Close."), "Close."),
        ('{"probability": 0.3}', None),
        ("", None),
    ],
)
def test_reasoning_is_found(reply, expected):
    assert read_reasoning(reply) == expected


def test_cut_off_text_is_given_only_on_request():
    reply = Reply(text="<think>Hm.</think> It may", finish_reason="length")
    assert outcome(read_text, reply) == "cut_off"
    assert read_text(reply, allow_cut_off=True) == "It may"
    assert outcome(read_text, "<think>Hm", allow_cut_off=True) == "cut_off"


def tokens(*positions, **fields):
    """A reply from plain tokens, and mappings of probabilities whose first key was generated."""
    listed = [{position: 1} if isinstance(position, str) else position for position in positions]
    logprobs = tuple(
        (next(iter(chances)), {token: math.log(p) if p else -9999.0 for token, p in chances.items()})
        for chances in listed
    )
    return Reply(**{"text": "".join(token for token, _ in logprobs), "logprobs": logprobs} | fields)


ANSWER = {"Yes": 0.6, "No": 0.2}


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (tokens(ANSWER, finish_reason="length"), 0.75),
        (tokens({"Yes": 0.3, " yes": 0.1, "Y": 0.1, "**YES": 0.1, "▁No": 0.1, "ĠN": 0.1, "Not": 0.1}), 0.75),
        (tokens("\n", "**", ANSWER, "**", {"No": 0.9, "Yes": 0.1}), 0.75),
        (tokens("Answer", ":", ANSWER), 0.75),
        (tokens("<", "think", ">", {"No": 0.9, "Yes": 0.1}, "</", "think", ">", "\n", ANSWER), 0.75),
        (tokens({"The": 0.5, "Yes": 0.3, "No": 0.1}), 0.75),
        (tokens({"Yes": 0.6, "No": 0}), 1.0),
        (tokens({"No": 0.995}), 0.005),
        (tokens({"Yes": 0.97}), 0.97),
        (tokens({"Maybe": 0.9, "Yes": 0, "No": 0}), "unreadable"),
        (tokens({"The": 0.99, "Yes": 1e-5, "No": 1e-6}), "unreadable"),
        (tokens({"No": 0.6, "Yes": 0.4}, " way", text="Yes", reasoning="No way"), "unreadable"),
        (tokens("**", finish_reason="length"), "cut_off"),
        (tokens("<think>", ANSWER, finish_reason="length"), "cut_off"),
        (tokens({"Yes": 0.6}), "no_logprobs"),
        (Reply(text="Yes"), "no_logprobs"),
        (Reply(text="", finish_reason="length"), "cut_off"),
        (tokens(ANSWER, refusal="No."), "refused"),
    ],
)
def test_yes_and_no_tokens_are_weighed(reply, expected):
    assert outcome(read_yes_no, reply) == pytest.approx(expected)
