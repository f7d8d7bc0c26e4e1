"""Loopback sites, a fake resolver and a scripted researcher, for the tests of context/."""

import re
import threading
import time
from datetime import UTC, datetime, timedelta

import orjson

from forecast_assets.sandbox.model_api import Scripted, prompt_of
from forecast_assets.sandbox.server import HttpResponse, LoopbackServer
from forecast_assets.sandbox.web import article_html
from forecast_assets.store.tables.cases import CASE_TIMES
from forecast_assets.store.tables.markets import EVENTS, MARKETS
from forecast_assets.utils.clock import start_of

STORY = "The harbour ferry needs a new gearbox, and the yard expects the part to arrive within the coming fortnight."


def article(*paragraphs, title="Ferry news"):
    return HttpResponse.text(article_html(title, paragraphs or [STORY] * 3, datetime(2026, 1, 2, tzinfo=UTC)))


class Site(LoopbackServer):
    """Serves `pages`, each a response or a function of the request, and notes what was asked and when."""

    def __init__(self):
        super().__init__()
        self.pages, self.requests = {}, []
        self.seconds = self.at_once = self.most_at_once = 0
        self._lock = threading.Lock()

    @property
    def paths(self):
        return [request.path for request in self.requests]

    def respond(self, request):
        with self._lock:
            self.requests.append(request)
            self.at_once += 1
            self.most_at_once = max(self.most_at_once, self.at_once)
        time.sleep(self.seconds)
        with self._lock:
            self.at_once -= 1
        page = self.pages.get(request.path, HttpResponse(404))
        return page(request) if callable(page) else page


class Resolver:
    """Says that every name is on loopback, so that even a broken guard could reach only the test's own servers."""

    def __init__(self):
        self.asked = []

    async def __call__(self, host):
        self.asked.append(host)
        return ["127.0.0.1"]


def step_of(prompt):
    marks = {
        "web search queries": "queries",
        "Summarise the pages": "summary",
        '"unrelated"': "off_topic",
        "Search the web for current": "report",
        "List the smaller questions": "sub_questions",
        "news search queries": "news_queries",
        '"ids"': "selection",
        "Summarise the article": "article",
    }
    return next(step for mark, step in marks.items() if mark in prompt)


def researcher(**overrides):
    """A model that does as each prompt asks. An override, per step, is a reply or a function of the prompt."""

    def answer(body):
        prompt = prompt_of(body)
        step, subject = step_of(prompt), re.search(r"\b[A-Z]\w{7}nd\b", prompt)[0]
        override = overrides.get(step)
        if (reply := override(prompt) if callable(override) else override) is not None:
            return reply
        pages = re.findall(r"URL: (\S+)\nDate: (\S+)\n.*?\n\n(.*?)\n</page>", prompt, re.DOTALL)
        return {
            "queries": f"1. {subject} latest\n2. recipes for bread",
            "summary": "\n\n".join(f"{' '.join(text.split())} ({date}, {url})" for url, date, text in pages),
            "off_topic": orjson.dumps({"explanation": "", "unrelated": _notes_without(subject, prompt)}).decode(),
            "report": Scripted(text=f"{subject} is on track.", citations=[{"url": "https://a.example/", "title": "A"}]),
            "sub_questions": "Is the work on schedule?",
            "news_queries": orjson.dumps({"queries": [subject, f"{subject} delay", "bread"]}).decode(),
            "selection": '{"explanation": "The newest.", "ids": [1, 2]}',
            "article": " ".join(pages[0][2].split()) if pages else "",
        }[step]

    return answer


def _notes_without(subject, prompt):
    notes = re.findall(r'<note number="(\d+)">(.*?)</note>', prompt, re.DOTALL)
    return [int(number) for number, text in notes if subject not in text]


def follow(home, events):
    """Stores events of the sandbox's world as followed today, and returns their ids."""
    midnight = start_of(home.now().date() + timedelta(days=1))
    markets = [(event, market) for event in events for market in event.markets]

    def about(event):
        return {"event_id": event.event_id, "source": event.source, "domain": event.domain, "origin": "sandbox"}

    home.store.add(EVENTS, [about(event) | {"title": event.title, "kind": event.kind} for event in events])
    home.store.add(
        MARKETS,
        [
            about(event)
            | {"market_id": m.market_id, "question": m.question, "rules": m.rules, "close_at": event.close_at}
            for event, m in markets
        ],
    )
    asked = {"as_of": midnight, "origin": "sandbox", "active": True}
    home.store.add(CASE_TIMES, [asked | {"market_id": market.market_id} for _, market in markets])
    return [event.event_id for event in events]


def safe_browsing_answer(*threats):
    """Protobuf that lists the addresses as malware, and holds for 300 seconds."""
    listed = [b"\x0a" + bytes([len(threat)]) + threat.encode() + b"\x12\x01\x01" for threat in threats]
    body = b"".join(b"\x0a" + bytes([len(threat)]) + threat for threat in listed) + bytes.fromhex("120308ac02")
    return HttpResponse(200, body, "application/x-protobuf")
