"""One update of reflection and of evolution, with a scripted model."""

import asyncio
import re
from collections import Counter

import pytest

from forecast_assets.llm.errors import TransportFailure
from forecast_assets.llm.messages import Reply
from forecast_assets.llm.tokens import estimate_tokens
from forecast_assets.strategies.learner import Lesson, Past, specifics_in
from forecast_assets_tests.strategies.scripts import Script, a_case, named

LESSONS = [
    Lesson(a_case("a", "Will the mayor of Springfield resign?"), 1, "She left after the audit."),
    Lesson(a_case("b", "Will it snow?"), 0),
]


def reflecting(rewrites=("Be bolder.",), critique="Too timid."):
    rewrites = iter(rewrites)

    def answer(prompt, sample):
        if "<probability>" in prompt:
            return f"<reasoning>Hunch.</reasoning><probability>{0.6 if 'mayor' in prompt else 0.2}</probability>"
        if "Write a critique" in prompt:
            return critique
        return "Got bolder." if "at most two sentences" in prompt else next(rewrites)

    return answer


def learn(name, script, past=None, lessons=LESSONS):
    return asyncio.run(named(name).learn(past or Past("Think."), lessons, script.model))


def test_reflection_forecasts_reflects_rewrites_and_summarises():
    script = Script(reflecting())
    (draft,) = learn("reflection", script, Past("Think.", ("Earlier lesson.",)))

    assert [call.step for call in script.model.calls] == ["forecast"] * 10 + ["reflect", "rewrite", "summarise"]
    assert named("reflection").learning_usage(LESSONS).calls == 13
    assert (draft.text, draft.critique, draft.summary) == ("Be bolder.", "Too timid.", "Got bolder.")
    assert draft.batch_brier == pytest.approx((0.16 + 0.04) / 2)
    (review,), (rewrite,) = script.prompts("reflect"), script.prompts("rewrite")
    for part in ("Earlier lesson.", "Hunch.", "0.600\nOutcome: YES", "0.200\nOutcome: NO", "the audit", "0.1000"):
        assert part in review
    assert "Think." in rewrite and "Too timid." in rewrite
    assert not any("audit" in prompt or "Outcome" in prompt for prompt in (*script.prompts("forecast"), rewrite))


def test_a_rewrite_with_training_details_gets_one_more_chance():
    (mended,) = learn("reflection", Script(reflecting(["Remember Springfield.", "```\nCheck for audits.\n```"])))
    assert (mended.text, mended.rejected) == ("Check for audits.", None)
    (kept,) = learn("reflection", Script(reflecting(["Remember Springfield.", "Springfield matters."])))
    assert (kept.text, kept.rejected) == ("Think.", "it repeats details of training cases: Springfield")


def test_an_unusable_reply_keeps_the_prompt_but_a_lost_one_stops_the_update():
    (cut,) = learn("reflection", Script(reflecting([Reply(text="Be b", finish_reason="length")])))
    assert cut.text == "Think." and "token cap" in cut.rejected
    (mute,) = learn("reflection", Script(reflecting(critique="")))
    assert (mute.text, mute.critique, mute.rejected) == ("Think.", None, "the reply is empty")

    def unreachable(prompt, sample):
        if "Rewrite" in prompt:
            raise TransportFailure("down")
        return reflecting()(prompt, sample)

    with pytest.raises(TransportFailure):
        learn("reflection", Script(unreachable))


def test_a_review_is_cut_to_fit_the_window():
    script = Script(reflecting(), window=2048)
    learn("reflection", script, lessons=[Lesson(a_case(str(i)), 1, "long " * 2000) for i in range(5)])
    (call,) = (call for call in script.model.calls if call.step == "reflect")
    review = call.request.messages[0]["content"]
    assert estimate_tokens(review) + call.request.max_tokens <= 2048 and review.count("Outcome: YES") == 5


def test_a_learned_prompt_stays_text():
    script, text = Script(reflecting()), "Use {{ case.price }} and {% raw %} and {0}."
    script.run(named("reflection").following(text), a_case())
    assert text in script.prompts("forecast")[0]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("Start from the base rate. In March, ask whether the market will close early.", []),
        ("Recall that Tesla fell.", ["Tesla"]),
        ("See test:long-id.", ["test:long-id"]),
        ("Ask: deliver two million cars by?", ["deliver two million cars by"]),
        ("Note the plant was shut for six weeks in spring.", ["the plant was shut for six weeks in"]),
        ("Use Bayes, and study each Election.", []),
    ],
)
def test_details_of_training_cases_are_found(text, found):
    cases = [
        a_case("long-id", "Will the firm Tesla deliver two million cars by March, says Bayes?"),
        a_case("b", "Will The Election Be Close?"),
    ]
    assert specifics_in(text, cases, ["The plant was shut for six weeks in 2024."], "Apply Bayes.") == found


def test_evolution_keeps_the_fittest_and_records_parents():
    # A prompt "Say p" forecasts p for both cases, one YES and one NO, so 0.5 is fittest.
    children = {(1, 0): "0.7", (1, 1): "0.2", (1, 2): "nothing", (1, 3): "0.6", (1, 4): "0.0"}
    children |= {(2, 0): "0.4", (2, 1): "0.1", (2, 2): "0.5", (2, 3): "1.0"}

    def answer(prompt, sample):
        if "child" in sample:
            return f"Say {children[sample[-2:]]}"
        return f"<probability>{re.search(r'Say (.+)', prompt)[1]}</probability>"

    script, name = Script(answer), "evolution[generations=2]"
    drafts = learn(name, script, Past("Say 0.9"))

    assert [d.fitness for d in drafts] == pytest.approx([0.41, 0.29, 0.34, 1, 0.26, 0.5, 0.26, 0.41, 0.25, 0.5])
    assert [d.generation for d in drafts] == [0, 1, 1, 1, 1, 1, 2, 2, 2, 2]
    assert [d.parents for d in drafts] == [(), *[(0,)] * 5, (4,), (1,), (4, 1), (4,)]
    assert [d.text for d in drafts if d.chosen] == ["Say 0.5"]
    assert Counter(call.step for call in script.model.calls) == {"forecast": 20, "breed": 9}
    assert named(name).learning_usage(LESSONS).calls == 29
    assert not any("Springfield" in prompt for prompt in script.prompts("breed"))


def test_the_incumbent_wins_a_tie_and_a_refused_child_does_not_compete():
    def answer(prompt, sample):
        if "child" in sample:
            return Reply(text="", refusal="No.") if sample[-1] else "Other words."
        return "<probability>0.5</probability>"

    drafts = learn("evolution[population=3,generations=1]", Script(answer))
    assert [(d.chosen, d.fitness, bool(d.rejected)) for d in drafts] == [
        (True, 0.25, False),
        (False, 0.25, False),
        (False, None, True),
    ]
