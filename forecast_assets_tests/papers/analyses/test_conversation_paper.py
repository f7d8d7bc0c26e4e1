import math

import numpy as np
import pytest
from scipy.stats import spearmanr, ttest_rel

from forecast_assets.home import Home
from forecast_assets.papers.analyses import dialogues
from forecast_assets.papers.analyses.dialogues import core_style


def test_a_gain_from_softer_confidence_vanishes_once_both_are_shrunk(planted):
    world = planted(400)
    basic = np.where(world.chance > 0.5, 0.99, 0.01)
    talk = 0.5 + 0.6 * (basic - 0.5)
    world.add("a/yes-no", "yes-no", basic)
    world.add("a/talk", "conversation", talk)
    world.add("a/stated", "yes-no", basic, answer="stated")
    world.analyse()

    stages = world.rows("convergence", by="stage")
    raw, briers = stages["raw"], [(p - world.outcome) ** 2 for p in (talk, basic)]
    assert (raw["against"], raw["verdict"]) == ("a/yes-no", "a/talk is better")
    assert raw["improvement"] == pytest.approx(1 - briers[0].mean() / briers[1].mean())
    assert raw["paper_p_value"] == pytest.approx(ttest_rel(*briers).pvalue, rel=1e-6, abs=0)
    for split in ("walk-forward", "time-blind"):
        assert abs(stages[split]["difference"]) < 0.002
        assert stages[split]["delta_weight"] < -0.2
        assert stages[split]["time_blind"] == (split == "time-blind")

    blind = next(r for r in world.rows("shrinkage") if r["time_blind"] and r["method"] == "basic")
    assert (blind["train_n"], blind["n"], blind["events"]) == (640, 160, 80)
    best = (basic - world.outcome) @ (basic - 0.5) / np.square(basic - 0.5).sum()
    assert blind["weight"] == pytest.approx(best, abs=0.05)
    assert blind["shrunk_brier"] < min(blind["brier"], blind["base_rate_brier"])


def test_a_gain_from_information_survives_and_lies_in_its_topic(planted):
    world = planted(300)
    informed = np.where(world.domain == "Politics", 0.1 + 0.8 * world.outcome, world.chance)
    world.add("a/yes-no", "yes-no", world.chance)
    world.add("a/control", "arguments", world.chance, samples=164)
    world.add("a/talk", "conversation", informed)
    world.analyse()
    rows = world.rows("convergence")
    assert {row["method"] for row in rows} == {"basic", "sampling"}
    assert [row["verdict"] for row in rows] == ["a/talk is better"] * 6
    topics = world.rows("conversation_topics", by="domain")
    assert topics["Politics"]["verdict"] == "a/talk is better"
    assert topics["Sports"]["difference"] == 0


def test_walking_forward_fits_only_on_outcomes_known_before_the_case(planted):
    world = planted(100)
    # Certain and right for 50 days, then certain and wrong: no shrinkage can be learned in time for the first errors.
    early = world.day < 50
    world.add("a/talk", "conversation", np.where(early, world.outcome, 1 - world.outcome), only=world.day <= 52)
    world.analyse()
    splits = world.rows("shrinkage", by="split")
    assert splits["walk-forward"]["weight"] == 0
    assert splits["walk-forward"]["shrunk_brier"] == splits["walk-forward"]["brier"] > 0
    assert splits["time-blind"]["weight"] > 0


def test_across_models_the_gain_follows_the_fall_in_shrinkage(planted):
    world = planted(200)
    basic = np.where(world.chance > 0.5, 0.99, 0.01)
    for n, size in enumerate(("135M", "0.5b", "3b", "8B", "32b", "8x7b")):
        # The later the model, the softer its confidence and the more varied its talk.
        said = [{"utterances": [f"a{u} b{u} c{u}" if u <= n else "all agree here" for u in range(8)]}]
        details = [{"dialogues": said if i < 2 else []} for i in range(world.size)]
        world.add(f"m{n}/yes-no", "yes-no", basic)
        for name in (f"m{n}", "alias")[: 1 + (n == 0)]:
            world.add(
                f"{name}/talk",
                "conversation",
                0.5 + (1 - 0.08 * (n + 1)) * (basic - 0.5),
                details,
                model_id=f"x-{size}-it",
            )
    world.add("alias/yes-no", "yes-no", basic)
    world.add("m0/short", "conversation", basic, rounds=1)
    world.analyse()

    models = [row for row in world.rows("conversation_models") if row["split"] == "walk-forward"]
    assert [row["parameters_billions"] for row in models] == [0.135, 0.5, 3, 8, 32, None]
    rows = {row["x"]: row for row in world.rows("model_associations") if row["split"] == "walk-forward"}
    shrinkage, size = rows["delta_weight"], rows["parameters_billions"]
    assert (shrinkage["spearman"], shrinkage["p_value"]) == pytest.approx((-1, 2 / math.factorial(6)))
    assert shrinkage["verdict"] == "the gain from conversation falls with the change in shrinkage across these 6 models"
    expected = spearmanr(*zip(*((row["parameters_billions"], row["score"]) for row in models[:5]), strict=True))
    assert (size["models"], size["spearman"]) == (5, pytest.approx(expected.statistic))

    with (world.home.path / "forecast.toml").open("a") as settings:
        settings.write("[experiments.conversation]\nparameters_billions = { m5 = 47 }\n")
    world.home = Home(world.home.path)
    world.analyse()
    assert world.rows("conversation_models", by="model")["m5"]["parameters_billions"] == 47


def test_rounds_show_their_trend_and_plateau(planted):
    world = planted()
    after = np.array([world.scoring(-0.02 * min(number, 4), noise=0.01) for number in range(11)]).T
    details = [{"initial": row[0], "rounds": list(row[1:])} for row in after]
    world.add("a/talk", "conversation", after[:, -1], details, rounds=10)
    world.analyse()
    changes = [row["change"] for row in world.rows("conversation_rounds")]
    assert changes == pytest.approx([0, -0.02, -0.04, -0.06, *[-0.08] * 7], abs=0.003)
    trends = world.rows("round_trend", by="first_round")
    assert trends[1]["high"] < 0
    assert trends[4]["low"] < 0 < trends[4]["high"]
    assert trends[1]["plateau_round"] == 4


def test_a_sweep_is_tuned_on_earlier_events_and_reported_on_later_ones(planted):
    world = planted()
    world.add("a/twenty", "conversation", world.scoring())
    world.add("a/ten", "conversation", world.scoring(0.02), agents=10)
    world.add("a/five", "conversation", world.scoring(np.where(world.day < 50, -0.05, 0.11)), agents=5)
    world.add("a/other", "conversation", world.scoring(), agents=3, rounds=2)
    world.analyse()
    five, ten = world.rows("sweeps")
    assert [(row["option"], row["value"], row["against_value"]) for row in (five, ten)] == [
        ("agents", 5, 20),
        ("agents", 10, 20),
    ]
    assert ten["difference"] == pytest.approx(0.02, abs=0.004)
    assert five["tuned"] == "a/five"
    assert five["later_brier"] - five["against_later_brier"] == pytest.approx(0.11, abs=0.006)


def test_the_core_style_score_by_hand():
    vectors = {"a b c d": [1, 0], "a b c": [1, 0], "e f g": [0, 1], "a b c e": [1, 0]}
    found = core_style(
        [["a b c d", "a b c"], ["e f g", "a b c e"]], lambda texts: np.array([vectors[t] for t in texts])
    )
    diversity = -(0.75 * math.log(0.75) + 0.25 * math.log(0.25)) / math.log(2)
    # Four of six trigrams are distinct. The two dialogues' cosines are 1 and 0, and none is taken between them.
    expected = {"diversity": diversity, "repetition": 1 / 3, "stagnation": 0.5, "score": diversity / 3}
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_zipfs_and_heaps_exponents():
    def exponents(words):
        found = core_style([[" ".join(words[:3]), " ".join(words[3:])]], lambda texts: np.eye(2))
        return found["zipf_exponent"], found["heaps_exponent"]

    assert exponents(list("abcdefgh")) == pytest.approx((0, 1))
    assert exponents(list("a" * 12 + "b" * 6 + "c" * 4 + "d" * 3))[0] == pytest.approx(1)


def test_an_echo_scores_below_varied_talk_and_is_rated_once(planted, monkeypatch):
    world = planted(3)

    def details(say):
        talk = [{"utterances": [say() for _ in range(4)]} for _ in range(2)]
        return [{"initial": 0.5, "rounds": [0.5], "dialogues": talk}] * world.size

    varied = details(lambda: " ".join(f"word{n}" for n in world.rng.integers(500, size=8)))
    world.add("a/varied", "conversation", world.scoring(), varied)
    world.add("b/echo", "conversation", world.scoring(), details(lambda: "markets agree completely today"))
    world.analyse()
    scores = world.rows("dialogue_scores", by="forecaster")
    assert scores["b/echo"]["score"] == pytest.approx(0)
    assert scores["a/varied"]["score"] > 0.4
    assert scores["a/varied"]["utterances"] == 8 * world.size
    assert all("too little data" in row["reason"] for row in world.rows("shrinkage"))

    monkeypatch.setattr(dialogues, "core_style", None)
    world.add("a/yes-no", "yes-no", world.scoring())
    assert world.analyse()["dialogue_scores"] == 2
