from datetime import date, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forecast_assets.context.audit.market_wording import MarketWording
from forecast_assets.context.audit.screen import screen
from forecast_assets.context.audit.words import paragraphs
from forecast_assets.sandbox.pages import pages_about
from forecast_assets.sandbox.world import World

LINES = Path(__file__).with_name("sentences.txt").read_text(encoding="utf-8").splitlines()


def examples():
    for line in LINES:
        mark, _, text = line.partition(" ")
        if mark == "@":
            today, question, *rules = text.split(" | ")
            event = [MarketWording(question=question, rules=" ".join(rules))], date.fromisoformat(today)
        elif mark in ("+", "-", "$"):
            yield pytest.param(mark, text.replace("\\n", "\n"), *event, id=line)


@pytest.mark.parametrize(("mark", "text", "wordings", "today"), list(examples()))
def test_a_sentence_is_flagged_only_for_what_it_says_of_this_event(mark, text, wordings, today):
    found = screen(text, wordings, today)
    assert (bool(found.outcome), bool(found.odds)) == (mark == "+", mark == "$")
    assert (found.outcome or found.odds or "") in text


def test_what_happened_before_the_market_opened_is_not_its_result():
    wording = MarketWording(question="Will Nimbus release a phone before 2026?", opened_at=datetime(2025, 6, 1))
    assert not screen("Nimbus released a phone on May 20.", [wording], date(2025, 6, 10)).outcome
    assert screen("Nimbus released a phone on June 9.", [wording], date(2025, 6, 10)).outcome


def test_the_sandboxs_planted_leaks_and_odds_are_flagged_and_nothing_else():
    for event in map(World().numbered, range(60)):
        wordings = [
            MarketWording(question=m.question, title=event.title, close_at=event.close_at) for m in event.markets
        ]
        for now in (event.decided_at - timedelta(hours=1), event.decided_at):
            for page in pages_about(event, now):
                found = screen("\n".join((page.title, *page.paragraphs)), wordings, now.date())
                planted = (page.path.startswith("/result/"), page.path.startswith("/odds/"))
                assert (bool(found.outcome), bool(found.odds)) == planted, page


WORDS = st.sampled_from([*" ".join(LINES).split(), "\n", "February 30", "0000-00-00", "99/99/2025", "9" * 400, "ß"])
TEXTS = st.one_of(st.text(), st.lists(WORDS, max_size=40).map(" ".join))


@given(TEXTS, TEXTS, st.one_of(st.none(), TEXTS), st.dates(), st.one_of(st.none(), st.datetimes()))
def test_any_text_and_wording_can_be_screened(text, question, rules, today, close_at):
    found = screen(text, [MarketWording(question=question, rules=rules, close_at=close_at)], today)
    assert (found.outcome or "") in text and (found.odds or "") in text


def test_an_endless_sentence_is_read_in_pieces_of_bounded_length():
    text = "and so on " * 5000 + "Bayport beat Elmford 3-1 " + "and so on " * 5000
    (pieces,) = paragraphs(text)
    assert max(map(len, pieces)) <= 600 and sum(map(len, pieces)) < 2 * len(text)
    assert screen(text, [MarketWording(question="Bayport vs Elmford")], date(2025, 1, 1)).outcome
