import json
import re
import shutil
from datetime import timedelta

import pytest

from forecast_assets.api.runs import Runs
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.leaks import run
from forecast_assets.leaks.coverage import unjudged_share
from forecast_assets.leaks.judging import Judge
from forecast_assets.leaks.run import audit
from forecast_assets.llm.budget import Cap
from forecast_assets.sandbox import judge as imitation
from forecast_assets.sandbox.model_api import ModelApi, Scripted, prompt_of
from forecast_assets.store.seals import verify
from forecast_assets.store.tables.audits import AUDITS, JUDGES
from forecast_assets.store.tables.context import SNAPSHOTS
from forecast_assets.store.tables.markets import MARKETS
from forecast_assets_tests.archives import add_forecasts, add_questions, day, question

GAME = "Will Bayport beat Elmford on March 3, 2025?"
RESULT = "Elmford defeated Bayport 3-1 in the rain."
ODDS = "Bayport are 2.5-point favorites against Elmford."
OBLIQUE = "The visitors' bus left for home with the trophy aboard."
CLEAN = {"states_outcome": False, "evidence": "", "quotes_odds": False, "odds_evidence": ""}


def ask(home, name="game", days=(1, 3, 4), wording=GAME, outcome=0):
    about = {"question": wording, "known_at": day(0), "close_at": day(9), "outcome": outcome, "resolved_at": day(9)}
    return add_questions(home, [question(name, as_of=day(number), price=0.37, **about) for number in days])


def snapshot(home, text, at=2.9, event="game"):
    row = {"snapshot_id": f"{event} {at} {text[:40]}", "event_id": f"test:{event}", "text": text, "position": 0}
    home.store.add(
        SNAPSHOTS, [row | {"captured_at": day(at), "pipeline": "imported", "usable": True, "origin": "user"}]
    )


def excluded(home):
    return {row["case_id"]: row["reason"] for row in home.store.rows("FROM exclusions WHERE forecaster IS NULL")}


def flags(home):
    sql = "SELECT states_outcome, quotes_odds FROM snapshots ORDER BY captured_at"
    return [tuple(row.values()) for row in home.store.rows(sql)]


@pytest.fixture
def api():
    with ModelApi(lambda _: json.dumps(CLEAN)) as server:
        yield server


@pytest.fixture
def judged(home_path, api):
    """A home whose [audit] has the given lines, with the model `m` on the loopback server, as a checked judge."""

    def make(lines='judge = "m"', model="", checked=True):
        (home_path / "forecast.toml").write_text(
            f'[audit]\n{lines}\n[models.m]\nbase_url = "{api.base_url}"\nretries = 0\n'
            f"usd_per_million_input = 1\nusd_per_million_output = 1\n{model}"
        )
        home = Home(home_path)
        if checked and "web_search" not in model:
            counts = {"leaks": 20, "found": 20, "others": 25, "cleared": 25}
            home.store.add(JUDGES, [{"revision": Judge(home, "m", []).revision, "model": "m", "passed": True} | counts])
        return home

    return make


def test_a_leak_excludes_the_events_cases_from_then_on_and_odds_are_only_flagged(home, forecast):
    before, *after = ask(home)
    other = ask(home, "other", wording="Will Oakby beat Ashton?")
    add_forecasts(home, "anyone", dict.fromkeys([before, *after, *other], 0.5))
    snapshot(home, ODDS, at=0.5)
    snapshot(home, f"The weather held. {RESULT} Fans left happy.")
    assert flags(home) == [(None, None), (None, None)]

    out = forecast("audit").out
    assert "1 state the outcome and 1 quote odds" in out and "excluded for a leak: 2" in out and RESULT in out
    assert excluded(home) == dict.fromkeys(after, "snapshot_states_outcome")
    scored = {row["case_id"]: row["quotes_odds"] for row in home.store.rows("FROM scores")}
    assert scored == {before: True} | dict.fromkeys(other, False)
    assert home.store.value("SELECT evidence FROM leaks") == RESULT

    sealed = verify(home.store)
    assert "Screened 0 new" in forecast("audit").out
    assert verify(home.store) == sealed and not sealed.unsealed


def test_a_backtest_audits_first(home, forecast):
    _, *after = ask(home)
    snapshot(home, RESULT)
    forecast("backtest")
    assert excluded(home).keys() == set(after)
    assert not home.store.value("SELECT count(*) FROM forecasts WHERE list_contains(?, case_id)", [after])


def test_with_nothing_new_no_query_runs(home, monkeypatch):
    ask(home)
    snapshot(home, RESULT)
    assert audit(home).screened == 1
    snapshot(home, ODDS)
    assert audit(home).screened == 1
    monkeypatch.setattr(home.store, "session", None)
    assert audit(home).screened == 0


def test_a_new_revision_supersedes_old_verdicts(home, monkeypatch):
    ask(home)
    snapshot(home, RESULT)
    with monkeypatch.context() as patch:
        patch.setattr(run, "SCREEN_REVISION", "0")
        patch.setattr("forecast_assets.leaks.screen.contest_result", lambda *_: None)
        audit(home)
    assert not flags(home)[0][0]
    audit(home)
    assert flags(home) == [(True, False)]
    assert home.store.value("SELECT count(*) FROM audits_history") == 2


def test_the_wording_is_the_one_known_at_capture(home):
    ask(home)
    home.store.add(MARKETS, [question("game", question="Will Oakby beat Ashton?", known_at=day(3))["market"]])
    snapshot(home, RESULT, at=2.9)
    snapshot(home, RESULT, at=3.1)
    audit(home)
    assert [leaks for leaks, _ in flags(home)] == [True, None]


def test_a_snapshot_waits_for_its_question_and_follows_a_correction(home):
    snapshot(home, RESULT, at=-1)
    assert audit(home).screened == 0
    ask(home, wording="Will Oakby beat Ashton?")
    assert audit(home).screened == 1 and flags(home)[0][0] is None
    ask(home, wording="Will Bayport beat Elmford?")
    audit(home)
    assert flags(home) == [(True, False)]


def test_no_step_reads_resolutions_or_shows_a_price(judged, api, home_path):
    home = judged('judge = "m"\nclose_filter = "m"')
    ask(home)
    snapshot(home, RESULT)
    home = Home(home_path)
    for table in ("resolutions", "resolution_checks", "prices"):
        shutil.rmtree(home.store.files.path(table))
    done = audit(home)
    assert (done.screened, done.left, len(api.requests)) == (1, 0, 2)
    assert not any("0.37" in prompt_of(body) or "37%" in prompt_of(body) for body in api.requests)


def test_the_judge_adds_a_leak_that_the_screen_misses_and_is_paid_once(judged, api):
    home = judged()
    _, *after = ask(home)
    snapshot(home, OBLIQUE)
    api.answer = lambda _: json.dumps(CLEAN | {"states_outcome": True, "evidence": OBLIQUE.upper()})
    assert audit(home).cost_usd > 0
    assert excluded(home).keys() == set(after)
    assert home.store.value("SELECT purpose FROM calls JOIN audits USING (call_id)") == "audit"
    snapshot(home, "Tickets are on sale.")
    assert audit(home).unjudged == 1 and len(api.requests) == 2


@pytest.mark.parametrize(
    "reply",
    ["Hard to say.", "[]", '{"states_outcome": "no", "quotes_odds": 0}', json.dumps(CLEAN | {"states_outcome": True})],
)
def test_an_unreadable_or_unsupported_verdict_is_unjudged_until_it_is_retried(judged, api, reply):
    home = judged()
    ask(home)
    snapshot(home, RESULT)
    api.answer = lambda _: reply
    assert audit(home).unjudged == 1
    (row,) = home.store.rows("FROM audits WHERE screen = 'judge'")
    assert (row["states_outcome"], row["quotes_odds"]) == (None, None) and row["error"]
    assert flags(home) == [(True, False)]
    api.answer = lambda _: json.dumps(CLEAN)
    assert audit(home).judged == 0
    assert audit(home, retry_failed=True).judged == 1
    assert flags(home) == [(True, False)]


def test_a_long_snapshot_is_judged_to_its_end(judged, api):
    home = judged(model="context_tokens = 2000")
    ask(home)
    snapshot(home, "Tickets are on sale. " * 600 + OBLIQUE)
    leak = CLEAN | {"states_outcome": True, "evidence": OBLIQUE}
    api.answer = lambda body: json.dumps(leak if OBLIQUE in prompt_of(body) else CLEAN)
    audit(home)
    assert flags(home) == [(True, False)]
    assert max(len(prompt_of(body)) for body in api.requests) < 6000


def test_an_outage_or_a_spent_budget_leaves_work_for_the_next_audit(judged, api, forecast):
    home = judged('judge = "m"\nbudget_usd = 0')
    ask(home)
    snapshot(home, RESULT)
    assert "the budget is spent" in forecast("audit", fails=True).err
    assert not api.requests and flags(home) == [(True, False)]
    api.answer = lambda _: Scripted(status=500, text="Down.")
    assert audit(judged()).left == 1
    api.answer = lambda _: json.dumps(CLEAN)
    assert audit(judged()).judged == 1


def test_a_sensors_audit_spends_only_under_the_daily_cap(judged, api):
    home = judged()
    ask(home)
    snapshot(home, RESULT)
    with Runs(home) as runs:
        done = runs.job("prepare_cases", tags={"dagster/sensor_name": "any"})["audits"]
    assert (done["screened"], done["left"], api.requests) == (1, 1, [])


def test_the_audit_before_a_backtest_stays_under_that_commands_cap(judged, api):
    home = judged()
    ask(home)
    snapshot(home, RESULT)
    with Runs(home) as runs:
        runs.prepare_cases(Cap("no money", 0))
        assert not api.requests and flags(home) == [(True, False)]
        runs.prepare_cases(Cap("enough", 1))
    assert len(api.requests) == 1
    assert home.ledger.spent("enough") == pytest.approx(home.store.value("SELECT cost_usd FROM calls"))


def test_a_judge_that_searches_is_refused_after_the_screen_has_run(judged):
    home = judged(model="web_search = true")
    ask(home)
    snapshot(home, RESULT)
    with pytest.raises(ForecastError, match="searches the web"):
        audit(home)
    assert flags(home) == [(True, False)]


def due(api, moment):
    api.answer = lambda _: json.dumps({"reason": "The match is that day.", "public_at": moment})


def test_the_filter_excludes_one_markets_cases_after_its_result_was_due(judged, api, forecast):
    home = judged('close_filter = "m"')
    _, *after = ask(home)
    add_questions(home, [question("sibling", event="game", as_of=day(4), outcome=1)])
    due(api, "2025-03-03T21:00:00Z")
    audit(home)
    assert excluded(home) == dict.fromkeys(after, "outcome_known_before_close")
    judged("")
    assert "Forgot 2" in forecast("audit", "--forget").out
    assert not excluded(home)


def test_the_filter_asks_the_same_whatever_the_outcome(judged, api):
    home = judged('close_filter = "m"')
    for name, outcome in (("yes", 1), ("no", 0), ("open", None)):
        ask(home, name, outcome=outcome)
    due(api, None)
    assert audit(home).judged == 3
    assert len(api.requests) == 1


@pytest.mark.parametrize("moment", ["2025-03-02T12:00:00Z", "2025-03-01T00:00:00Z", "soon"])
def test_a_remembered_date_cannot_exclude_a_case(judged, api, moment):
    home = judged('close_filter = "m"')
    ask(home, wording="Will the mayor resign between March 1 and March 9, 2025?", outcome=1)
    due(api, moment)
    assert audit(home).unjudged == 1
    assert not excluded(home)


def test_a_date_added_to_the_wording_later_does_not_reach_back(judged, api):
    home = judged('close_filter = "m"')
    ask(home, days=[3], wording="Will the mayor resign?")
    edited = "Will the mayor resign? He did so on March 2, 2025."
    (later,) = add_questions(home, [question("game", question=edited, as_of=day(3) + timedelta(days=2), outcome=1)])
    ask(home, days=[3], wording="Will the mayor resign?")
    due(api, "2025-03-02T12:00:00Z")
    audit(home)
    assert excluded(home) == {later: "outcome_known_before_close"}


def test_the_unjudged_share_counts_only_snapshots_that_scored_forecasts_were_shown(judged, api):
    home = judged()
    cases = ask(home, days=[3])
    for at, text in ((0.5, "Too old to be among the two."), (1.5, "Unreadable."), (2.5, "Calm."), (3.5, "Later.")):
        snapshot(home, text, at)
    add_forecasts(home, "blind", dict.fromkeys(cases, 0.5), options='{"kind": "direct"}')
    assert unjudged_share(home) is None
    add_forecasts(home, "reader", dict.fromkeys(cases, 0.5), options='{"context": "imported", "snapshots": 2}')
    assert unjudged_share(home) == 1
    api.answer = lambda body: imitation.judged(body, lambda text: "?" if text == "Unreadable." else CLEAN)
    audit(home)
    assert (unjudged_share(home), unjudged_share(home, ["blind"])) == (0.5, None)


def test_a_leak_that_an_earlier_screen_found_stays_where_this_one_cannot_tell(home):
    ask(home, wording="Will the mayor resign?")
    snapshot(home, "The mayor resigned this morning.")
    audit(home)
    assert flags(home) == [(None, False)]
    (row,) = home.store.rows("SELECT snapshot_id, screen, wording FROM audits")
    home.store.add(AUDITS, [row | {"revision": "3", "states_outcome": True, "evidence": "The mayor resigned"}])
    assert audit(home).screened == 1 and flags(home) == [(True, False)]


@pytest.mark.parametrize("field", ["rules", "background"])
def test_a_result_in_the_rules_excludes_the_event_from_that_wording_on_until_it_is_corrected(home, field):
    def edit(**text):
        return add_questions(home, [question("game", question=GAME, as_of=day(1), outcome=0, **text)])

    add_questions(home, [question("game", question=GAME, outcome=0, **{field: "Resolves YES if Bayport won."})])
    leaking = edit(**{field: f"UPDATE: {RESULT}"})
    leaking += add_questions(home, [question("sibling", event="game", as_of=day(1), outcome=1)])
    assert audit(home).rules_screened == 2
    assert excluded(home) == dict.fromkeys(leaking, "rules_state_outcome")
    edit()
    assert audit(home).rules_screened == 1 and not excluded(home)


def test_the_judge_reads_rules_only_when_asked_to(judged, api):
    home = judged()
    (case,) = add_questions(home, [question("game", question=GAME, outcome=0, background=OBLIQUE)])
    api.answer = lambda _: json.dumps(CLEAN | {"states_outcome": True, "evidence": OBLIQUE})
    audit(home)
    assert not api.requests
    audit(judged('judge = "m"\njudge_rules = true'))
    assert excluded(home) == {case: "rules_state_outcome"}
    assert run.forget_models(judged()) == 1 and not excluded(home)


def test_the_check_measures_a_judge_and_pays_once(judged, api, forecast):
    """This judge finds every leak, takes odds for leaks too, and gives no verdict on the rest."""
    home = judged("", checked=False)

    def answer(body):
        right = json.loads(imitation.judged(body).text)
        flagged = {key: own["evidence"] or own["odds_evidence"] for key, own in right.items()}
        return json.dumps({key: imitation.verdict(text) if text else "Hard to say." for key, text in flagged.items()})

    api.answer = answer
    for _ in range(2):
        out = forecast("audit", "--check", "--judge", "m").out
        assert "100/100 = 100%" in out and "100/125 = 80%" in out and len(api.requests) == 50
        assert "`m` failed the judges' check" in out
    counts = "SELECT flag, [found, flagged, wrongly_cleared, unjudged] AS n FROM judge_checks WHERE judge = 'm'"
    assert {row["flag"]: row["n"] for row in home.store.rows(counts)} == {
        "states_outcome": [100, 125, 0, 100],
        "quotes_odds": [0, 0, 25, 100],
    }
    assert not home.store.value("SELECT count(*) FROM audits")


def test_a_check_that_is_cut_short_gives_no_figure(judged, api, forecast):
    home = judged('judge = "m"\nbudget_usd = 0')
    assert "left 5 of 5 passages unread" in forecast("audit", "--check", "--limit", "5", fails=True).err
    assert not home.store.value("SELECT count(*) FROM judge_checks")


def test_an_events_texts_share_calls_and_each_gets_its_own_verdict(judged, api):
    home = judged()
    ask(home)
    ask(home, "other", wording="Will Oakby beat Ashton?")
    for number in range(9):
        snapshot(home, f"Note {number}.", at=0.1 + number / 100)
    snapshot(home, OBLIQUE, at=2.9)
    snapshot(home, "Unquotable.", at=2.95)
    snapshot(home, "Elsewhere.", at=3, event="other")
    said = {OBLIQUE: imitation.verdict(OBLIQUE), "Unquotable.": imitation.verdict(OBLIQUE)}
    api.answer = lambda body: imitation.judged(body, lambda text: said.get(text, CLEAN))
    done = audit(home)
    assert (done.judged, done.unjudged, len(api.requests)) == (11, 1, 3)
    verdicts = "SELECT a.states_outcome FROM audits a JOIN snapshots USING (snapshot_id) WHERE screen = 'judge'"
    assert home.store.query(f"{verdicts} ORDER BY captured_at")[0].to_pylist() == [*[False] * 9, True, None, False]


def test_one_verdict_for_several_texts_clears_none_of_them(judged):
    home = judged()
    ask(home)
    snapshot(home, "Tickets are on sale.", at=1)
    snapshot(home, OBLIQUE)
    assert audit(home).unjudged == 2


@pytest.mark.parametrize(
    ("flags_all", "calls"),
    [(False, 2), (True, 2), (None, 11)],
    ids=["clears everything", "flags everything", "knows the labels"],
)
def test_a_judge_reads_nothing_until_it_has_passed_the_check(judged, api, forecast, flags_all, calls):
    home = judged(checked=False)
    ask(home)
    snapshot(home, OBLIQUE)

    def answer(body):
        texts = dict(re.findall(r"<(text_\d+)-\w+>\n(.*)", prompt_of(body)))
        return json.dumps({key: imitation.verdict(text if flags_all else "") for key, text in texts.items()})

    api.answer = imitation.judged if flags_all is None else answer
    for _ in range(2):
        ran = forecast("audit", fails=flags_all is not None)
        assert ("failed the judges' check" in ran.err) == (flags_all is not None) and len(api.requests) == calls
    assert home.store.value("SELECT judged FROM snapshots") == (flags_all is None) and not excluded(home)


def test_verdicts_from_before_the_check_count_once_their_judge_passes_and_are_not_paid_for_again(judged, api):
    home = judged(checked=False)
    ask(home)
    snapshot(home, "Tickets are on sale.")
    audit(home, keyless=True)
    (row,) = home.store.rows("SELECT snapshot_id, wording FROM audits")
    revision = Judge(home, "m", []).revision
    home.store.add(AUDITS, [row | {"screen": "judge", "revision": revision, "states_outcome": False}])
    assert not home.store.value("SELECT judged FROM snapshots")
    api.answer = imitation.judged
    assert audit(home).judged == 0
    assert home.store.value("SELECT judged FROM snapshots") and len(api.requests) == 10


def test_a_text_is_judged_against_every_question_of_a_large_event(judged, api):
    home = judged()
    wordings = [f"Will crew {number} finish the race, by the stewards' count?" for number in range(120)]
    asked = [
        question(f"q{n}", event="race", question=text, as_of=day(3), known_at=day(0)) for n, text in enumerate(wordings)
    ]
    add_questions(home, asked)
    snapshot(home, OBLIQUE, event="race")
    api.answer = lambda _: json.dumps(CLEAN if len(api.requests) == 1 else imitation.verdict(OBLIQUE))
    audit(home)
    prompts = list(map(prompt_of, api.requests))
    assert len(prompts) == 2 and all(sum(text in prompt for prompt in prompts) == 1 for text in wordings)
    assert flags(home) == [(True, False)]
