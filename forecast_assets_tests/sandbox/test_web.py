from datetime import timedelta

import httpx

from forecast_assets.leaks.screen import screen
from forecast_assets.leaks.texts import AuditText, MarketWording
from forecast_assets.sandbox.pages import pages_about, reported_chance
from forecast_assets.sandbox.web import ImitationWeb
from forecast_assets.sandbox.world import START, World

NOW = START + timedelta(days=7, hours=6)
OPEN = [event for event in World().events(NOW) if event.close_at > NOW]


def text_about(event):
    return "\n".join(paragraph for page in pages_about(event, NOW) for paragraph in page.paragraphs)


def test_field_reports_carry_the_true_probability_to_within_a_step():
    undecided = [market for event in OPEN if event.decided_at > NOW for market in event.markets]
    errors = [reported_chance(text_about(m.event), m) - m.probability(NOW.replace(hour=0)) for m in undecided]
    assert len(errors) > 100
    assert max(map(abs, errors)) <= 0.5 / 9 + 1e-9


def test_the_screen_finds_the_planted_leaks_and_odds_and_nothing_else():
    planted, found = set(), set()
    for event in OPEN:
        paths = " ".join(page.path for page in pages_about(event, NOW))
        planted |= {(event.number, kind) for kind in ("result", "odds") if f"/{kind}/" in paths}
        wordings = [
            MarketWording(
                question=m.question,
                title=event.title,
                rules=m.rules,
                opened_at=event.opened_at,
                close_at=event.close_at,
            )
            for m in event.markets
        ]
        findings = screen(AuditText(text_about(event), tuple(wordings), NOW))
        flags = {"result": findings.states_outcome, "odds": findings.quotes_odds}
        found |= {(event.number, kind) for kind, raised in flags.items() if raised}
    assert {kind for _, kind in planted} == {"result", "odds"}
    assert found == planted


def test_no_page_tells_of_the_future():
    event = next(event for event in OPEN if event.decided_at > NOW + timedelta(days=2))
    with ImitationWeb(World(), lambda: NOW) as web, httpx.Client(base_url=web.url, trust_env=False) as client:
        assert client.get(f"/news/{event.number}/{NOW.date()}").status_code == 200
        assert client.get(f"/news/{event.number}/{NOW.date() + timedelta(days=1)}").status_code == 404
        assert client.get(f"/result/{event.number}").status_code == 404
