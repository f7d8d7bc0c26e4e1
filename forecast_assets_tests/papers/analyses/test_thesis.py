import math

import numpy as np
import pytest

from forecast_assets.store.tables.forecasters import PROMPTS


def learn(world, model, versions, texts=None, tested=True):
    """A time-blind learner with one prompt per entry of `versions`, which holds that prompt's probabilities."""
    name = f"{model}/reflection"
    texts = texts or ["Think." * (number + 1) for number in range(len(versions))]
    world.add(name, "reflection", versions[-1], time_blind=True, split="time-blind")
    fixed = {"forecaster": name, "version": "v1", "parents": [], "case_ids": [], "update_id": "u", "seed": 0}
    fixed |= {"chosen": True, "outdated": False, "time_blind": True}
    rows = [fixed | {"prompt_id": f"{model}{n}", "number": n, "text": text} for n, text in enumerate(texts)]
    world.home.store.add(PROMPTS, rows)
    for number, probabilities in enumerate(versions if tested else ()):
        world.add(f"{name}{number}", "reflection", probabilities, time_blind=True, prompt_id=f"{model}{number}")


def test_a_learner_that_got_worse_is_told_from_one_that_did_not_change(planted):
    world = planted(90)
    learn(world, "worse", [world.scoring(effect) for effect in (0, 0, 0.06)])
    learn(world, "same", [world.scoring() for _ in range(3)])
    world.add("worse/control", "reflection", world.scoring(), time_blind=True, prompt_id="worse0", samples=9)
    world.analyse()

    finals = world.rows("final_prompts", by="model")
    assert finals["worse"]["low"] < 0.06 < finals["worse"]["high"] < 0.08
    assert finals["worse"]["estimate"] == pytest.approx(
        finals["worse"]["final_brier"] - finals["worse"]["initial_brier"]
    )
    assert finals["worse"]["verdict"] == "the initial prompt is better (it learned from a split that ignores time)"
    assert (finals["worse"]["changed_share"], finals["same"]["changed_share"]) == (0.5, 0)
    assert finals["same"]["verdict"].startswith("undecided")

    (control,) = world.rows("reflection_controls")
    assert (control["against"], control["difference"]) == ("worse/control", pytest.approx(0.06, abs=0.006))
    (ranked,) = world.rows("reflection_ranking")
    assert (ranked["forecaster"], ranked["difference"]) == ("same/reflection", pytest.approx(-0.02, abs=0.004))


def test_drift_is_recovered_version_by_version(planted):
    world = planted(90)
    learn(world, "a", [0.6 * world.chance + 0.05 * n + world.rng.uniform(0, 0.04, world.size) for n in range(3)])
    world.analyse()
    drift = [row for row in world.rows("prompt_versions") if row["measure"] == "probability"]
    assert [row["estimate"] for row in drift] == [None, pytest.approx(0.05, abs=0.004), pytest.approx(0.1, abs=0.004)]


def test_calibration_is_given_for_each_version_and_for_all_together(planted):
    world = planted(90)
    rate = world.outcome.mean()
    learn(world, "a", [np.full(world.size, said) for said in (rate, 0.95)])
    world.analyse()
    errors = {number: row["ece"] for number, row in world.rows("prompt_calibration", by="number").items()}
    assert errors == pytest.approx({0: 0, 1: 0.95 - rate, None: (0.95 - rate) / 2})
    pooled = [row for row in world.rows("prompt_reliability") if row["number"] is None]
    assert [(row["n"], row["yes_rate"]) for row in pooled] == [(world.size, pytest.approx(rate))] * 2


def test_length_and_vocabulary_need_no_tested_prompt(planted):
    world = planted(5)
    for model, start, word in (("a", 300, "baseline"), ("b", 600, "recency")):
        texts = ["the weather " + f"{word} " * round(start * math.exp(0.2 * number)) for number in range(4)]
        texts[-1] = texts[-1].replace("weather", "the")
        learn(world, model, [world.scoring()], texts, tested=False)
    world.analyse()
    length = world.rows("prompt_length", by="term")
    assert length["version"]["estimate"] == pytest.approx(0.2, abs=0.003)
    assert length["model[b]"]["estimate"] == pytest.approx(math.log(2 * 8 / 9), abs=0.003)
    top = {(row["model"], row["change"]): row["term"] for row in world.rows("prompt_terms") if row["rank"] == 1}
    assert top == {("a", "added"): "baseline", ("b", "added"): "recency"} | {(m, "removed"): "weather" for m in "ab"}
    assert all("must each be tested" in row["verdict"] for row in world.rows("final_prompts"))


def test_the_largest_errors_come_first(planted):
    world = planted(20)
    said = 0.2 + 0.6 * world.outcome
    no, yes = np.flatnonzero(world.outcome == 0), np.flatnonzero(world.outcome == 1)
    said[no[:2]], said[yes[0]] = (0.7, 0.9), 0.01
    world.add("a/scratchpad", "scratchpad", said)
    world.analyse()
    listed = {}
    for row in world.rows("largest_errors"):
        listed.setdefault(row["sort"], []).append(world.cases.index(row["case_id"]))
    assert (listed["false_positive"], listed["false_negative"]) == ([no[1], no[0]], [yes[0]])
    assert (listed["absolute"][:3], len(listed["absolute"])) == ([yes[0], no[1], no[0]], 5)


def test_an_error_is_that_of_a_question_over_every_model_and_prompt(planted):
    world = planted(20)
    one_slip, all_wrong = np.flatnonzero(world.outcome == 0)[:2]

    def said(slip, wrong):
        probabilities = 0.1 + 0.8 * world.outcome
        probabilities[[one_slip, all_wrong]] = slip, wrong
        return probabilities

    learn(world, "a", [said(0.1, 0.6), said(1.0, 0.8)])
    learn(world, "b", [said(0.1, 0.6), said(0.1, 0.8)])
    world.add("a/control", "reflection", said(1.0, 0.0), time_blind=True, prompt_id="a0", samples=9)
    world.analyse()
    rows = {(row["sort"], row["rank"]): row for row in world.rows("largest_errors")}
    assert [key for key in rows if key[0] != "absolute"] == [("false_positive", 1)]
    worst = rows["false_positive", 1]
    assert (worst["case_id"], worst["forecasts"], worst["models"]) == (world.cases[all_wrong], 4, 2)
    assert (worst["mean_probability"], worst["sd_probability"]) == pytest.approx((0.7, 0.1))
    assert rows["absolute", 2]["case_id"] == world.cases[one_slip]
