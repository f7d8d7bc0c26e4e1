"""Reordering, restating or annotating an answer gives the same reading or a failure, never another value."""

import json
import random
from collections import Counter

import pytest

from forecast_assets.llm.errors import CallFailure
from forecast_assets.llm.parsing import answer_to
from forecast_assets.questions.answers import checked_answer
from forecast_assets.questions.case import Market
from forecast_assets_tests.archives import day
from forecast_assets_tests.typed_archives import choice, dated, numeric

TRIALS = 1000
MARKETS = {
    "binary": Market(market_id="test:b", question="Will it?"),
    "choice": choice(options=("Red", "Green", "Dark blue", "2 or more")),
    "numeric": numeric(range_min=-2000, range_max=9000, unit="km"),
    "date": dated(),
}
NOTES = [" (a poor year)", " (as in 2019)", " (was 12)", " - unlikely to move", " # see above", " (up 5%)", " [2]", "."]
REMARKS = ["That seems fair.", "It rose 12% in 2024.", "Note:", "### More", "---", "See [1].", "Confidence: 80%"]
OTHERS = [
    "For comparison, the crowd has:",
    "The market's view:",
    "Base rate:",
    "If talks fail:",
    "Last year it was",
    "My initial guess was:",
    "**Alternative scenario**",
    "The crowd's final forecast:",
]
TOOL_CALL = '<tool_call>{"name": "search", "arguments": {"query": "news"}}</tool_call>'


def an_answer(rng, kind):
    if kind == "binary":
        return rng.randrange(2, 99) / 100
    if kind == "choice":
        cuts = [0, *sorted(rng.sample(range(1, 100), 3)), 100]
        return {option: (cuts[n + 1] - cuts[n]) / 100 for n, option in enumerate(MARKETS[kind].options)}
    levels = rng.choice([(0.1, 0.5, 0.9), (0.05, 0.25, 0.5, 0.75, 0.95), (0.01, 0.2, 0.4, 0.6, 0.8, 0.99)])
    values = sorted(rng.sample(range(-20, 90), len(levels)))
    return {level: day(n) if kind == "date" else n * 101 for level, n in zip(levels, values, strict=True)}


def written(rng, kind, answer):
    """The answer in one of many forms, in any order, with notes and remarks among its lines."""

    def noted(lines):
        noisy = rng.random() < 0.4
        bullet = rng.choice(["", "", "- ", "* "])
        return "\n".join(
            bullet
            + line
            + (rng.choice(NOTES) if noisy and rng.random() < 0.3 else "")
            + "".join(f"\n{rng.choice(REMARKS)}" for _ in range(2) if noisy and rng.random() < 0.12)
            for line in lines
        )

    def as_json(members):
        members = rng.sample([*members.items(), ("rationale", "It was 40% in 2020.")], len(members) + 1)
        return rng.choice(["{}", "```json\n{}\n```"]).format(json.dumps(dict(members), indent=rng.choice([None, 1])))

    if kind == "binary":
        percent = f"{answer * 100:.0f}%"
        labelled = noted([rng.choice([f"Probability: {percent}", f"**P(YES)** = {answer}"])])
        forms = [labelled, labelled, as_json({"probability": answer}), f"<probability>{percent}</probability>"]
        return rng.choice([*forms, f"*{answer}*", f"\\boxed{{{answer}}}"])
    pairs = rng.sample(list(answer.items()), len(answer)) if rng.random() < 0.5 else list(answer.items())
    if kind == "choice":
        style = rng.choice([lambda p: p, lambda p: round(p * 100), lambda p: f"{p * 100:.0f}%"])
        names, values = [name for name, _ in pairs], [style(p) for _, p in pairs]
        listed = f"Probabilities: [{', '.join(map(str, values))}]"
        return rng.choice(
            [
                noted(f"{name}: {value}" for name, value in zip(names, values, strict=True)),
                as_json({"probabilities": dict(zip(names, values, strict=True))}),
                as_json({rng.choice(["options", "labels", "teams"]): names, "probabilities": values}),
                json.dumps([{"option": n, "probability": v} for n, v in zip(names, values, strict=True)]),
                rng.choice([f"In the order {', '.join(names)}.\n{listed}", f"{listed} for {' / '.join(names)}"]),
            ]
        )
    name = rng.choice(["Percentile {:.0f}", "P{:.0f}", "{:.0f}th percentile", "{:.0f}%"]).format
    number = rng.choice([str, "{:,}".format, lambda n: f"{n:,}".replace(",", "\u00a0").replace("-", "\u2013")])
    value = (lambda moment: f"{moment:%Y-%m-%d}") if kind == "date" else number
    lines = [f"{'Median' if q == 0.5 and rng.random() < 0.5 else name(q * 100)}: {value(v)}" for q, v in pairs]
    return rng.choice([noted(lines), noted(lines), as_json({"quantiles": {str(q): value(v) for q, v in pairs}})])


def a_reply(rng, kind, answer):
    parts = [written(rng, kind, answer) for _ in range(rng.choice([1, 1, 2]))]
    if kind in ("numeric", "date") and rng.random() < 0.1:
        outer = {level: answer[level] for level in (min(answer), max(answer))}
        parts.append(f"{rng.choice(['In short:', 'Final answer:'])}\n{written(rng, kind, outer)}")
    if rng.random() < 0.4:
        other = rng.choice(OTHERS) + rng.choice(["\n", "\n\n"]) + written(rng, kind, an_answer(rng, kind))
        parts.insert(rng.randint(0, len(parts)), other)
    if rng.random() < 0.4:
        parts.insert(rng.randint(0, len(parts)), rng.choice(REMARKS))
    return rng.choice(["\n", "\n\n"]).join(parts)


def reading(market, reply):
    try:
        forecast = answer_to(market, reply)
    except CallFailure:
        return None
    return forecast.quantiles or forecast.probabilities or forecast.probability


@pytest.mark.parametrize("kind", MARKETS)
def test_a_reworded_answer_is_the_same_or_a_failure(kind):
    rng, market, read = random.Random(kind), MARKETS[kind], Counter()
    for _ in range(TRIALS):
        answer = an_answer(rng, kind)
        reply = a_reply(rng, kind, answer)
        found, right = reading(market, reply), checked_answer(market, answer)
        assert found is None or found == (right.quantiles or pytest.approx(answer)), reply
        read[found is not None] += 1
    # A reader that always failed would pass the rest.
    assert read[True] > TRIALS / 3


@pytest.mark.parametrize("kind", MARKETS)
def test_an_answer_before_a_tool_call_is_a_failure(kind):
    rng = random.Random(kind)
    for _ in range(50):
        assert reading(MARKETS[kind], f"{written(rng, kind, an_answer(rng, kind))}\n{TOOL_CALL}") is None


@pytest.mark.parametrize("piece", ["Red: 1\n", "P5: 1 (", "Probabilities: [1,", "Red, ", " ", "\n", ":", "[1,2]\n"])
def test_a_huge_degenerate_reply_ends_in_a_failure(piece):
    # Work that grew with the square of the length would run into the suite's time limit.
    for kind in ("choice", "numeric"):
        assert reading(MARKETS[kind], "x " + piece * (30_000 // len(piece)) + " x") is None
