import html
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from starlette.testclient import TestClient

from forecast_assets import costliest
from forecast_assets.cases.building import refresh_cases
from forecast_assets.cases.split import changed_split
from forecast_assets.context.corpus.adding import add_documents
from forecast_assets.explorer.app import create_app
from forecast_assets.explorer.search import in_context, patterns_of
from forecast_assets.home import Home
from forecast_assets.sandbox.model_api import ModelApi
from forecast_assets.store.tables.audits import AUDITS
from forecast_assets.store.tables.cases import CASE_TIMES
from forecast_assets.store.tables.context import SNAPSHOTS
from forecast_assets.store.tables.forecasts import CALLS, FORECASTERS, FORECASTS
from forecast_assets.store.tables.markets import EVENTS, PRICES, RESOLUTION_CHECKS
from forecast_assets_tests.agents.conftest import PAGES
from forecast_assets_tests.archives import add_forecasts, add_questions, day, question
from forecast_assets_tests.strategies.conftest import Lab
from forecast_assets_tests.typed_archives import add_answers, add_typed, choice, dated, numeric

HOSTILE = "<script>alert(1)</script> 100%_ (a|b)* it's"
FERRY, CROWDED = "test:ferry@2025-03-01T00:00:00Z", "test:crowded@2025-03-01T00:00:00Z"


class Reader:
    def __init__(self, home):
        self.home, self.client = home, TestClient(create_app(home))

    def html(self, page, status=200, /, **query):
        reply = self.client.get(f"/{page}", params=query)
        assert reply.status_code == status, reply.text
        assert "<script" not in reply.text and 'href="javascript' not in reply.text
        return reply.text.partition("<main")[2]

    def text(self, page, status=200, /, **query):
        return words(self.html(page, status, **query))

    def follow(self, markup):
        """The first link to a case."""
        return self.client.get("/" + html.unescape(re.search(r'href="\./(case\?[^"]*)', markup)[1])).text


def words(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", re.sub("</?(mark|wbr)>", "", markup))).split())


def add_replies(home, forecaster, case_id, reasoning, replies, version="v1"):
    add_forecasts(home, forecaster, {case_id: 0.5}, version)
    call = {"purpose": "forecast", "step": "ask", "model": "m", "input_tokens": 1, "output_tokens": 1}
    calls = [
        call | {"call_id": f"{version}-{reply}", "prompt": f"Asked {n}", "reply": reply, "called_at": day(0)}
        for n, reply in enumerate(replies, 1)
    ]
    home.store.add(CALLS, calls)
    answer = {"case_id": case_id, "market_id": case_id.rpartition("@")[0], "status": "ok", "probability": 0.25}
    made = {"reasoning": reasoning, "call_ids": [one["call_id"] for one in calls]}
    home.store.add(FORECASTS, [answer | made | {"forecaster": forecaster, "version": version}])


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    with ModelApi() as api:
        lab = Lab(tmp_path_factory.mktemp("case"), api)
        home = lab.home
        add_questions(home, [question("ferry", question="Ferry sailings resume?", outcome=1, price=0.6)])
        add_documents(home, PAGES)
        lab.run("agent", "conversation[agents=2,rounds=1]")
    hostile = {"question": HOSTILE, "rules": HOSTILE, "url": "javascript:alert(1)"}
    pair = [
        question(name, event="race", price=0.5, outcome=y, origin="capture") for name, y in (("ann", 1), ("bob", 0))
    ]
    race = {"event_id": "test:race", "source": "test", "title": "Who wins the race?", "kind": "mutually_exclusive"}
    home.store.add(EVENTS, [race | {"domain": "Other", "origin": "user", "known_at": day(0)}])
    add_questions(home, [question("crowded", outcome=0, **hostile), question("leaked", outcome=1), *pair])
    asked = {"as_of": day(0), "origin": "capture", "active": True}
    home.store.add(CASE_TIMES, [asked | {"market_id": name} for name in ("test:ann", "test:bob")])
    home.store.add(RESOLUTION_CHECKS, [{"source": "test", "origin": "capture", "checked_at": day(600)}])
    quote = {"market_id": "test:ferry", "origin": "user"}
    home.store.add(
        PRICES,
        [quote | {"quoted_at": day(1), "price": 0.9}, quote | {"quoted_at": day(-1), "price": 0.5, "flag": "empty"}],
    )
    snapshot = {"event_id": "test:leaked", "pipeline": "rag", "position": 0, "usable": True, "origin": "user"}
    texts = {"It was all over.": day(-1), "From the future.": day(1), "Long ago.": day(-99)}
    home.store.add(SNAPSHOTS, [snapshot | {"snapshot_id": t, "text": t, "captured_at": at} for t, at in texts.items()])
    verdict = {"screen": "keyless", "states_outcome": True, "evidence": "all over", "revision": "r"}
    home.store.add(AUDITS, [verdict | {"snapshot_id": "It was all over."}])
    refresh_cases(home)
    entrants = [{"forecaster": f"entrant {n}", "version": "v"} for n in range(60)]
    home.store.add(
        FORECASTERS, [who | {"kind": "imported", "verified": False, "time_blind": False} for who in entrants]
    )
    answer = {"case_id": CROWDED, "market_id": "test:crowded", "status": "ok", "reasoning": f"Walrus {HOSTILE}"}
    home.store.add(FORECASTS, [who | answer | {"probability": n / 100} for n, who in enumerate(entrants)])
    add_replies(home, "talker", CROWDED, "An old thought", ["An old reply"], "v0")
    add_replies(home, "talker", CROWDED, "Déjà vu", [f"Reply number\n{n}." for n in range(1, 26)])
    add_replies(home, "borrower", CROWDED, None, ["Reply number\n23."])
    add_forecasts(home, "late", {FERRY: 0.7}, starts_at=day(5), released=day(5))
    add_forecasts(home, "broken", {FERRY: None})
    typed = [(choice(crowd=(0.5, 0.3, 0.2)), "Green"), (numeric(unit="km"), 70), (dated(), None)]
    add_typed(home, typed)
    answers = (
        {"Red": 0.1, "Green": 0.8, "Blue": 0.1},
        {0.1: 20, 0.5: 40, 0.9: 60},
        {0.1: day(20), 0.5: day(40), 0.9: day(60)},
    )
    add_answers(home, "typed", [(market, answer) for (market, _), answer in zip(typed, answers, strict=True)])
    (race,) = home.store.rows("SELECT case_id, market_id, answer_form FROM cases WHERE option_markets IS NOT NULL")
    chooser = {"forecaster": "chooser", "version": "v"}
    home.store.add(FORECASTERS, [chooser | {"kind": "imported", "verified": False, "time_blind": False}])
    home.store.add(FORECASTS, [chooser | race | {"status": "ok", "probabilities": [0.5, 0.3, 0.2]}])
    return Reader(home)


def test_a_case_has_its_prices_its_outcome_and_the_scores_that_count(reader):
    markup = reader.html("case", id=FERRY)
    text = words(markup)
    assert "Asked on 2025-03-01, it resolved YES. The market's chance of YES was 60%." in text
    assert "Price: 60% to 90%; Doubtful quote: 50%; Forecasts: " in markup and "Outcome: 100%" in markup
    assert "late 70% – Before release" in text and "broken – – Failed: unreadable" in text
    for row in reader.home.store.rows("FROM scores WHERE case_id = ?", [FERRY]):
        assert f"{row['forecaster']} {row['probability']:.0%} {row['brier']:.4f}" in text
    plot = html.unescape(re.search(r'<img src="\.(/plot[^"]*)', markup)[1])
    assert "Doubtful quote" in reader.client.get(plot).text


def test_an_agents_searches_and_a_conversation_are_shown_whole(reader):
    store = reader.home.store
    for row in store.rows("SELECT forecaster, call_ids FROM forecasts WHERE model = 'm'"):
        pages = range(1, len(row["call_ids"]) // 20 + 2)
        text = " ".join(reader.text("case", id=FERRY, forecaster=row["forecaster"], page=page) for page in pages)
        for call in store.rows("FROM calls WHERE list_contains(?, call_id)", [row["call_ids"]]):
            assert " ".join(call["prompt"].split()) in text and " ".join(call["reply"].split()) in text
        agent = "Searched for “Ferry sailings resume?”: 2 hits" in text and "Read “Ferry crew rehired”" in text
        assert agent if row["forecaster"] == "m/agent" else "Round 1: 1 dialogue" in text and "takes away" in text


def test_many_forecasts_are_paged_with_the_closest_first(reader):
    first, second = (reader.text("case", id=CROWDED, page=page) for page in (1, 2))
    assert HOSTILE in first and "1 to 50 of 62" in first
    assert re.findall(r"entrant (\d+)", first + second) == list(map(str, range(60)))


def test_an_earlier_version_and_one_that_did_not_answer(reader):
    assert "Its version v0" in reader.text("case", id=CROWDED, forecaster="talker")
    earlier = reader.text("case", id=CROWDED, forecaster="talker@previous")
    assert "An old reply" in earlier and "Reply number" not in earlier
    assert "It has not answered this case: not run." in reader.text("case", id=FERRY, forecaster="talker")


def test_the_evidence_is_what_came_before_the_case_with_its_audit(reader):
    text = reader.text("case", id="test:leaked")
    assert "Nobody is scored on this case: leaked by a snapshot." in text
    assert "rag: states the outcome It was all over." in text and "for these words: all over" in text
    assert "From the future" not in text and "Long ago" not in text


@pytest.mark.parametrize(
    ("name", "listed", "whole"),
    [
        ("test:c", "Chance of “Green” Brier typed 80% 0.0300", "Green: 80%"),
        ("test:n", "Median (km) CRPS typed 40 0.", "median is 40"),
        ("test:d", "Median typed 2025-04-10", "50%: 2025-04-10"),
    ],
)
def test_every_type_of_question(reader, name, listed, whole):
    assert listed in reader.text("case", id=name)
    assert whole in reader.html("case", id=name, forecaster="typed")


def test_a_choice_made_of_an_event_follows_its_winners_market(reader):
    case_id = reader.home.store.value("SELECT case_id FROM cases WHERE option_markets IS NOT NULL")
    markup = reader.html("case", id=case_id)
    assert "Who wins the race?" in markup and "Price: 50%; Forecasts: 50%; Outcome: 100%" in markup


def test_a_choice_made_of_an_event_is_among_the_costliest(reader):
    assert list(costliest("chooser", home=reader.home).question) == ["Who wins the race?"]
    assert "Who wins the race? 50% for" in reader.text("forecaster", name="chooser")


@pytest.mark.parametrize(
    ("page", "query", "status", "said"),
    [
        ("case", {}, 400, "lacks `id`"),
        ("case", {"id": "' OR 1=1 --"}, 404, "There is no case"),
        ("case", {"id": FERRY, "forecaster": "nobody"}, 404, "There is no forecaster"),
        ("case", {"id": FERRY, "page": 9}, 404, "There is no page 9"),
        ("search", {"q": "a b c d e f g h i j k"}, 400, "at most 10 words"),
        ("search", {"q": "a", "in": "secrets"}, 400, "cannot be"),
    ],
)
def test_a_bad_address_says_why(reader, page, query, status, said):
    assert said.replace("`", "") in reader.text(page, status, **query).replace(" .", ".")


@pytest.mark.parametrize(
    ("query", "count"),
    [
        ({"q": "WALRUS"}, "60 matches"),
        ({"q": "walrus", "forecaster": "entrant 7"}, "1 match"),
        ({"q": "walrus", "in": "replies"}, "No match"),
        ({"q": "walrus", "since": "2025-03-02"}, "No match"),
        ({"q": "walrus", "type": "choice"}, "No match"),
        ({"q": "walrus ferry"}, "No match"),
        ({"q": "DÉJÀ"}, "1 match"),
        ({"q": "100%_ (a|b)* it's"}, "61 matches"),
        ({"q": "wal.us"}, "No match"),
        ({"q": "\\ ' \" ; [ $p0 {found}"}, "No match"),
        ({"q": '"number 23"'}, "2 matches"),
        ({"q": '"23 number"'}, "No match"),
        ({"q": '"old reply"'}, "No match"),
        ({"q": '"old reply"', "forecaster": "talker@v0"}, "1 match"),
        ({"q": '"Asked 25"', "in": "prompts"}, "1 match"),
        ({"q": "race", "in": "questions", "type": "choice"}, "1 match"),
    ],
)
def test_search_finds_the_words_as_they_were_typed(reader, query, count):
    assert f"{count} for" in reader.text("search", **query)


def test_a_match_is_marked_and_leads_to_its_own_reply(reader):
    markup = reader.html("search", q='"number 22"')
    assert "Reply <mark>number 22</mark>." in markup and "In reply 22 of talker" in words(markup)
    unfolded = re.findall(r"<details open>.*?</details>", reader.follow(markup), re.S)
    assert ["Prompt 22 of 25" in one and "number\n22" in one for one in unfolded] == [True]


def test_search_is_paged_with_the_questions_first(reader):
    pages = [reader.text("search", q="<script>", page=page) for page in (1, 2, 3, 4)]
    assert pages[0].index("A question, last asked") < pages[0].index("In the reasoning")
    assert sorted(map(int, re.findall(r"reasoning of entrant (\d+)", " ".join(pages)))) == list(range(60))


def test_an_excerpt_is_cut_between_words():
    excerpt = in_context(f"{'abcdef ' * 40}walrus{' ghijklm' * 40}", ["walrus"]).text
    assert set(excerpt.split()) == {"…", "abcdef", "walrus", "ghijklm"}


def test_marking_a_match_does_not_bring_a_key_back(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", key := "sk-Zq81vB0xLm42Ttk9Pw7c")
    assert in_context(f"the key {key} failed", patterns_of("B0x")).text == "the key [key] failed"


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.text(max_size=300),
    st.text(min_size=1, max_size=8).filter(lambda word: word.isprintable()),
    st.text(max_size=300),
)
def test_any_word_is_found_by_duckdb_and_marked(reader, before, word, after):
    text = f"{before} {word} {after}"
    for pattern in (patterns := patterns_of(word)):
        assert reader.home.store.value("SELECT regexp_matches(?, ?, 'i')", [text, pattern])
    quote = in_context(text, patterns)
    marked = [quote.text[start:end] for start, end in quote.marked]
    assert all(any(re.search(pattern, one, re.I) for one in marked) for pattern in patterns)
    ends = [end for span in quote.marked for end in span]
    assert ends == sorted(set(ends))


def test_the_page_search_and_show_keep_one_rule_for_the_test(home, forecast):
    dev, test = add_questions(home, [question("dev", outcome=1), question("held", as_of=day(20), outcome=0)])
    for name in ("mine", "other"):
        add_replies(home, name, dev, "A shared word", [])
        add_replies(home, name, test, "A shared secret", [])
    changed_split(home.store, day(10))
    reader = Reader(Home(home.path))

    def openings():
        return [
            tuple(row.values())
            for row in home.store.rows("SELECT forecaster, opened_by FROM test_openings ORDER BY ALL")
        ]

    found = reader.text("search", q="shared")
    assert "2 matches" in found and "secret" not in found and "Test cases are left out" in found
    for page, query in (("case", {"id": test}), ("case", {"id": "test:held"}), ("search", {"q": "a", "split": "test"})):
        asked = reader.text(page, **query)
        assert "Looking at them opens the test" in asked and "secret" not in asked
    assert "A shared word" in forecast("show", dev).out
    refused = forecast("show", test, fails=True)
    assert "Add --split test" in refused.err and "mine and other" in refused.err and not refused.out
    assert openings() == []

    assert "secret" in forecast("show", test, "--forecaster", "mine", "--split", "test").out
    assert "secret" in reader.text("case", id=test, forecaster="mine")
    assert "secret" not in reader.text("case", id=test, forecaster="other")
    asked = reader.html("search", q="shared", split="test")
    assert "secret" in reader.client.post(html.unescape(re.search(r'action="\.([^"]*)', asked)[1])).text
    assert "secret" in forecast("show", test).out
    assert openings() == [("mine", "show"), ("other", "view")]
