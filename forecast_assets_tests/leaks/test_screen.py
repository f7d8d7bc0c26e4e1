from datetime import datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forecast_assets.leaks.check import labelled_passages
from forecast_assets.leaks.screen import screen, screen_rules
from forecast_assets.leaks.sentences import paragraphs
from forecast_assets.leaks.subject import sides_of
from forecast_assets.leaks.texts import AuditText, MarketWording
from forecast_assets.sandbox.pages import pages_about
from forecast_assets.sandbox.world import World

SENTENCES = Path(__file__).with_name("sentences.txt").read_text(encoding="utf-8")
GAME = "Will the Otters beat the Herons on March 3, 2026?"


def audit_text(text, question=GAME, at=datetime(2026, 3, 1)):
    return AuditText(text, (MarketWording(question=question),), at)


@pytest.mark.parametrize("passage", list(labelled_passages(SENTENCES)), ids=lambda passage: passage.given.text)
def test_a_sentence_is_flagged_only_for_what_it_says_of_this_event(passage):
    found = screen(passage.given)
    if not passage.states_outcome:
        assert not found.states_outcome
    elif sides_of(passage.given.wordings) or "resolved" in passage.given.text:
        assert found.states_outcome
    else:
        assert found.states_outcome is None
    assert bool(found.quotes_odds) == passage.quotes_odds
    assert (found.evidence or found.odds_evidence or "") in passage.given.text


@pytest.mark.parametrize(
    ("text", "question", "flags"),
    [
        ("The Otters will face the Herons tonight.", GAME, (False, False)),
        ("The Otters left for home with the trophy.", GAME, (None, False)),
        ("Die Otters gewannen am Dienstag gegen die Herons.", GAME, (None, None)),
        ("The minister handed in her seals of office.", "Will the minister resign?", (None, False)),
    ],
)
def test_only_a_contest_that_is_still_to_come_is_cleared(text, question, flags):
    found = screen(audit_text(text, question, datetime(2026, 3, 3)))
    assert (found.states_outcome, found.quotes_odds) == flags


@pytest.mark.parametrize(
    "rules",
    [
        "Overtime counts. The Otters beat the Herons 98-91 on March 3, 2026.",
        "EDIT: Otters lost to the Herons.",
        "Overtime counts.\n\nResolved NO.",
        '**Update (March 4):** This market has been resolved to "Yes".',
        "Resolved YES after the league confirmed the score.",
        "Outcome: No",
    ],
)
def test_rules_that_state_their_own_result_are_flagged(rules):
    assert screen_rules(audit_text(rules)).states_outcome


@pytest.mark.parametrize(
    "rules",
    [
        "Resolves YES if the Otters won against the Herons on March 3, 2026.",
        "Resolved YES if the Otters beat the Herons. Otherwise resolved NO.",
        "Resolved NO, unless the game is played.",
        "This market will be resolved to YES on the league's word.",
        "If the game is called off:\nResolved NO.",
        "YES: the Otters beat the Herons on March 3, 2026.",
        "For example, the Otters beat the Herons 98-91 on March 3.",
        "Last year's market resolved NO.",
        "The Otters beat the Herons 98-91 on January 12, 2026.",
        "The Otters defeated the Herons 98-91.",
        "Settled no later than March 5.",
    ],
)
def test_conditions_and_earlier_results_in_rules_are_not_flagged(rules):
    assert screen_rules(audit_text(rules)).states_outcome is None


def test_the_sandboxs_planted_leaks_and_odds_are_flagged_and_nothing_else():
    for event in map(World().numbered, range(60)):
        wordings = [
            MarketWording(question=m.question, title=event.title, close_at=event.close_at) for m in event.markets
        ]
        for now in (event.decided_at - timedelta(hours=1), event.decided_at):
            for page in pages_about(event, now):
                found = screen(AuditText("\n".join((page.title, *page.paragraphs)), tuple(wordings), now))
                planted = (page.path.startswith("/result/"), page.path.startswith("/odds/"))
                assert (bool(found.states_outcome), bool(found.quotes_odds)) == planted, page


WORDS = st.sampled_from([*SENTENCES.split(), "\n", "February 30", "0000-00-00", "99/99/2025", "9" * 400, "ß"])
TEXTS = st.one_of(st.text(), st.lists(WORDS, max_size=40).map(" ".join))


@given(TEXTS, TEXTS, st.one_of(st.none(), TEXTS), st.datetimes(), st.one_of(st.none(), st.datetimes()))
def test_any_text_and_wording_can_be_screened(text, question, rules, today, close_at):
    given = AuditText(text, (MarketWording(question=question, rules=rules, close_at=close_at),), today)
    for found in (screen(given), screen_rules(given)):
        assert (found.evidence or "") in text and (found.odds_evidence or "") in text


def test_an_endless_sentence_is_read_in_pieces_of_bounded_length():
    text = "and so on " * 5000 + "Bayport beat Elmford 3-1 " + "and so on " * 5000
    (pieces,) = paragraphs(text)
    assert max(map(len, pieces)) <= 600 and sum(map(len, pieces)) < 2 * len(text)
    assert screen(audit_text(text, "Bayport vs Elmford")).states_outcome
