"""Learners against an archive: what they may see, what they pay for, and what is redone."""

from datetime import timedelta
from pathlib import Path
from zipfile import ZipFile

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from forecast_assets.backtesting.learning import Curriculum, prompt_forecasters
from forecast_assets.errors import ForecastError
from forecast_assets.forecasters.forecaster import forecaster_named
from forecast_assets.home import Home
from forecast_assets.sandbox.model_api import Scripted, prompt_of
from forecast_assets.store.tables.context import EXPLANATIONS
from forecast_assets_tests.archives import add_questions, day, question

REFLECT = "reflection[batch_size=2,samples=1]"
EVOLVE = "evolution[batch_size=2,generations=1,population=3,samples=1]"


def weekly(numbers, **changed):
    """Question qN is asked on day 7N, and settles two days later."""
    return [question(f"q{n}", as_of=day(7 * n), outcome=changed.get(f"q{n}", n % 2)) for n in numbers]


def numbers_used(lab, strategy=REFLECT):
    sql = "SELECT market_id, number FROM forecasts f JOIN prompts USING (prompt_id) WHERE f.forecaster = ? ORDER BY 1"
    return [row["number"] for row in lab.home.store.rows(sql, [f"m/{strategy}"])]


def test_each_case_gets_the_newest_prompt_before_it_and_new_outcomes_only_extend_the_chain(lab):
    add_questions(lab.home, weekly(range(5)))
    assert lab.plan(REFLECT).estimates()[f"m/{REFLECT}"].usage.calls == 5 + 2 * 5
    assert lab.run(REFLECT).paid_calls == 15
    assert numbers_used(lab) == [0, 0, 1, 1, 2]
    prompts = lab.home.store.rows("SELECT * FROM prompts ORDER BY number")
    assert [p["parents"] for p in prompts] == [[], [prompts[0]["prompt_id"]], [prompts[1]["prompt_id"]]]
    assert [p["learned_from"] and p["learned_from"].date() for p in prompts] == [None, day(9).date(), day(23).date()]
    assert prompts[1]["summary"] in next(
        prompt for prompt in lab.prompts if "Will q3" in prompt and "Outcome" in prompt
    )
    assert lab.home.store.value("SELECT count(*) FROM calls WHERE purpose = 'learning'") == 10

    add_questions(lab.home, weekly([5, 6]))
    assert lab.plan(REFLECT).estimates()[f"m/{REFLECT}"].usage.calls == 2 + 5
    again = lab.run(REFLECT)
    assert (again.paid_calls, again.cached_calls, again.answered) == (7, 0, 2)
    assert numbers_used(lab) == [0, 0, 1, 1, 2, 2, 3]


def test_training_ignores_the_selection_and_respects_the_start_date_and_its_limit(lab):
    lab.configure(released=day(7).date())
    slow = question("slow", as_of=day(7), outcome=1, resolved_at=day(8), close_at=day(90))
    add_questions(lab.home, [*weekly(range(7)), slow])
    name = "reflection[batch_size=2,max_updates=1,samples=1]"
    assert lab.run(name, where="market_id = 'test:q6'").paid_calls == 6
    (trained_on,) = lab.home.store.rows("SELECT case_ids FROM prompts WHERE number > 0")
    assert sorted(case_id[5:7] for case_id in trained_on["case_ids"]) == ["q1", "q2"]


def in_rounds(days):
    """On each of the days, six events of two markets each."""
    return [
        question(f"r{d}e{e}m{m}", event=f"r{d}e{e}", as_of=day(d), outcome=m)
        for d in days
        for e in range(6)
        for m in (0, 1)
    ]


def lessons_of(lab, name):
    """Per update, the day and the event of each of its lessons."""
    updates = Curriculum.of(lab.home, forecaster_named(lab.home, f"m/{name}")).updates[1:]
    return [[((x.case.as_of - day(0)).days, x.case.event_id) for x in update.lessons] for update in updates]


@pytest.mark.parametrize(("name", "days"), [(REFLECT, [0, 14, 28, 42]), (EVOLVE, [0, 28])])
def test_lessons_are_spread_over_the_rounds_and_every_prompt_answers_cases(lab, name, days):
    add_questions(lab.home, in_rounds(range(0, 57, 14)))
    lessons = lessons_of(lab, name)
    assert len(lessons) == len(days) and all(len({event for _, event in group}) == 2 for group in lessons)
    assert all(
        newest - 14 * (name == EVOLVE) <= d <= newest
        for group, newest in zip(lessons, days, strict=True)
        for d, _ in group
    )
    lab.run(name, where="market_id LIKE '%e0m0'")
    assert set(numbers_used(lab, name)) == set(range(len(days) + 1))


def test_updates_keep_their_distance_and_later_cases_change_none(lab):
    add_questions(lab.home, in_rounds(range(12)))
    first = lessons_of(lab, REFLECT)
    add_questions(lab.home, in_rounds(range(12, 20)))
    # The first outcomes can be used on day 3, and then there is one update a week.
    assert len(first) == 2 and len(later := lessons_of(lab, REFLECT)) == 3 and later[:2] == first


def test_a_corrected_outcome_retires_the_answers_that_learned_from_it(lab):
    add_questions(lab.home, weekly(range(6)))
    lab.run(REFLECT)
    before = lab.answers(f"m/{REFLECT}", "prompt_id")
    add_questions(lab.home, weekly([2], q2=1))

    assert lab.run(REFLECT, where="market_id = 'test:q4'").answered == 1
    assert lab.excluded(f"m/{REFLECT}") == {"q5": "prompt_outdated"}
    lab.run(REFLECT)
    after = lab.answers(f"m/{REFLECT}", "prompt_id")
    assert sorted(name for name in before if before[name] != after[name]) == ["q4", "q5"]
    assert lab.home.store.rows("SELECT prompt_id FROM prompts WHERE outdated") == [{"prompt_id": before["q4"]}]


def test_learning_stops_at_the_cap_or_an_outage_and_goes_on_from_there(lab):
    add_questions(lab.home, weekly(range(5)))
    stopped = lab.run(REFLECT, budget_usd=0.005)
    assert "learning is unfinished" in stopped.stopped and stopped.left == 5
    assert 0 < lab.home.store.value("SELECT sum(cost_usd) FROM calls WHERE purpose = 'learning'") <= 0.005

    usual = lab.api.answer
    lab.api.answer = lambda body: Scripted(status=500) if "Rewrite" in prompt_of(body) else usual(body)
    assert "learning is unfinished" in lab.run(REFLECT).stopped
    lab.api.answer = usual
    assert lab.run(REFLECT).answered == 5
    assert lab.api.answered == 15
    assert lab.home.store.value("SELECT count(rejected) FROM prompts") == 0


def test_only_explanations_captured_at_settlement_and_in_time_are_read(lab):
    add_questions(lab.home, weekly(range(5)))
    captures = {"q0": (day(6), False), "q1": (day(9) + timedelta(hours=1), True), "q3": (day(24), True)}
    lab.home.store.add(
        EXPLANATIONS,
        [
            {"market_id": f"test:{name}", "text": f"Story of {name}", "captured_at": at, "at_settlement": prompt}
            for name, (at, prompt) in captures.items()
        ],
    )
    lab.run(REFLECT)
    assert [name for name in captures if any(f"Story of {name}" in prompt for prompt in lab.prompts)] == ["q1"]
    lab.run("reflection-time-blind[samples=1,test_share=0.0001]")
    assert all(any(f"Story of {name}" in prompt for prompt in lab.prompts) for name in captures)


def test_a_stored_prompt_runs_as_a_forecaster_on_later_cases_only(lab):
    add_questions(lab.home, weekly(range(5)))
    lab.run(EVOLVE)
    loser = lab.home.store.rows("SELECT * FROM prompts WHERE number = 1 AND generation = 1 AND NOT chosen")[0]
    name = f"scratchpad[prompt_id={loser['prompt_id']},samples=1]"
    lab.run(name)
    assert lab.excluded(f"m/{name}") == {"q0": "before_prompt", "q1": "before_prompt"}
    assert lab.answers(f"m/{name}", "prompt_id") == dict.fromkeys(["q2", "q3", "q4"], loser["prompt_id"])
    assert any(loser["text"] in prompt and "Will q4" in prompt for prompt in lab.prompts)
    with pytest.raises(ForecastError, match="There is no prompt `nope`"):
        forecaster_named(lab.home, "m/scratchpad[prompt_id=nope]")


def test_the_time_blind_split_keeps_events_whole_and_runs_every_version_on_the_test_set(lab):
    lab.configure(
        f'[models.searcher]\nmodel = "s"\nbase_url = "{lab.api.base_url}"\nweb_search = true\n'
        '[context]\nexplanation_model = "searcher"'
    )
    add_questions(lab.home, [question(f"{e}{i}", event=e, outcome=i) for e in "abcdgi" for i in (0, 1)])
    name = "reflection-time-blind[batch_size=5,samples=1]"
    lab.run(name)
    tested, trained = set(lab.answers(f"m/{name}")), lab.excluded(f"m/{name}")
    assert tested and set(trained.values()) == {"training_case"} and len(tested) + len(trained) == 12
    assert not {market[0] for market in tested} & {market[0] for market in trained}
    store = lab.home.store
    sizes = store.query("SELECT len(case_ids) FROM prompts WHERE number > 0 ORDER BY number")[0].to_pylist()
    assert sizes == [5] * (len(trained) // 5) + [len(trained) % 5]
    assert store.value("SELECT count(*) FROM explanations") == len(trained)

    versions = prompt_forecasters(lab.home, f"m/{name}")
    assert len(versions) == len(sizes) + 1
    lab.run(*(version[2:] for version in versions))
    assert all(set(lab.answers(version)) == tested for version in versions)
    assert lab.answers(versions[-1]) == lab.answers(f"m/{name}")
    assert store.value("SELECT bool_and(time_blind) FROM forecasters")


# Per question: the day asked, the days until it settles and until it closes, its outcome, and whether to flip that.
questions = st.tuples(st.integers(0, 5), st.integers(1, 3), st.integers(1, 3), st.integers(0, 1), st.booleans())
LEARNERS = [
    "reflection[batch_size=1,days_between_updates=0,explanations=false,samples=1]",
    REFLECT,
    EVOLVE,
    "direct[calibrate=shrinkage,min_history=1]",
    "direct[calibrate=platt,min_history=1]",
]


@settings(max_examples=2, suppress_health_check=[HealthCheck.function_scoped_fixture], phases=["explicit", "generate"])
@given(st.lists(questions, min_size=5, max_size=7), st.integers(3, 6))
@example([(0, 1, 1, 1, True), (0, 2, 1, 0, True), (1, 3, 1, 1, True), (2, 2, 2, 0, True), (3, 3, 1, 1, True)], 4)
def test_no_outcome_from_as_of_onwards_changes_a_prompt_or_a_probability(new_lab, drawn, today):
    def seen_today(flip):
        lab = new_lab()
        asked = [question("today", as_of=day(today), outcome=int(flip))]
        for i, (start, settles, closes, outcome, chosen) in enumerate(drawn):
            flipped = flip and chosen and start + settles >= today
            times = {"as_of": day(start), "resolved_at": day(start + settles), "close_at": day(start + closes)}
            asked.append(question(f"q{i}", outcome=outcome ^ flipped, **times))
        add_questions(lab.home, asked)
        lab.run(*LEARNERS)
        found = lab.home.store.rows(
            """
            SELECT f.case_id, f.forecaster, f.probability, f.prompt_id, f.details, c.prompt
            FROM forecasts f LEFT JOIN calls c ON c.call_id = f.call_ids[1]
            WHERE f.case_id IN (SELECT case_id FROM cases WHERE as_of <= ?) AND f.status = 'ok' ORDER BY ALL
            """,
            [day(today).replace(tzinfo=None)],
        )
        assert len(found) == (len(LEARNERS) + 1) * sum(q["as_of"] <= day(today) for q in asked)
        return found

    assert seen_today(flip=False) == seen_today(flip=True)


def test_the_released_homes_learner_keeps_its_version_and_its_prompts(tmp_path):
    with ZipFile(Path(__file__).parents[1] / "homes" / "a3d6ec9.zip") as archive:
        archive.extractall(tmp_path)
    home = Home(tmp_path)
    (stored,) = home.store.rows("SELECT * FROM current_forecasters WHERE kind = 'reflection'")
    forecaster = forecaster_named(home, stored["forecaster"])
    curriculum = Curriculum.of(home, forecaster)
    assert forecaster.version == stored["version"]
    assert {update.id for update in curriculum.updates} >= {row["prompt_id"] for row in curriculum.stored()} != set()
