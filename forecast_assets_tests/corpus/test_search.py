import random
import shutil
from datetime import timedelta

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forecast_assets.context.corpus import search
from forecast_assets.context.corpus.adding import add_documents
from forecast_assets.context.corpus.ranking import LONGEST_SNIPPET
from forecast_assets.context.corpus.search import corpus_at
from forecast_assets.home import Home
from forecast_assets.questions.case import SearchError
from forecast_assets.store.tables.context import DOCUMENTS, SNAPSHOT_SOURCES
from forecast_assets.utils.hashing import digest
from forecast_assets_tests.archives import day

AS_OF = day(10)
# Few words, so that hundreds of documents tie.
WORDS = ["ferry", "storm", "harbour", "strike", "vote", "bridge", "tide", "cargo", "island", "pilot", "fog", "toll"]


def document(text, on=1, **more):
    return {"text": text, "captured_at": day(on), **more}


def fetch_page(home, text, at, url="https://news.example/a", safety="unchecked"):
    """As a snapshot stores a page. A rerun on the same day replaces its row."""
    key = {"event_id": "e", "day": AS_OF.date(), "pipeline": "rag", "query_number": 1, "url": url}
    page = {"document_id": digest(text, length=24), "fetched_at": at, "safety": safety}
    home.store.add(DOCUMENTS, [{"document_id": page["document_id"], "text": text}])
    home.store.add(SNAPSHOT_SOURCES, [key | page | {"rank": 1, "kept": True, "reason": "summarised"}])


def random_documents(rng, count, first_day, last_day):
    weights = [rng.random() ** 3 for _ in WORDS]
    return [
        document(
            " ".join(rng.choices(WORDS, weights, k=rng.choice([2, 4, 4, 4, 150]))) + f". No {rng.randrange(10**6):06}",
            rng.uniform(first_day, last_day),
            url=f"https://news.example/{rng.randrange(150)}",
            title=rng.choice([None, *WORDS]),
            published_at=day(rng.randrange(3)),
        )
        for _ in range(count)
    ]


def replies(home, queries, ids):
    corpus = corpus_at(home, AS_OF)

    def read(document_id):
        try:
            return corpus.read(document_id)
        except SearchError as error:
            return str(error)

    searches = [corpus.search(query, limit) for query in queries for limit in (3, 50)]
    return orjson.dumps([corpus.fingerprint, searches, [read(document_id) for document_id in ids]])


@settings(max_examples=6)
@given(seed=st.integers(0, 2**32))
def test_no_change_after_as_of_alters_a_byte_of_any_reply(tmp_path_factory, seed):
    rng, home = random.Random(seed), Home(tmp_path_factory.mktemp("home"))
    known = [*random_documents(rng, 300, 0, 10), document("ferry at the very instant", 10)]
    just_after = {"captured_at": AS_OF + timedelta(microseconds=1)}
    later = [
        # Published, by their own account, before as_of.
        *random_documents(rng, 600, 10.001, 20),
        document("zeppelin ferry", published_at=day(0)) | just_after,
        # Fetched again: unchanged under another title and address, and edited.
        *(row | just_after | {"title": "zeppelin", "url": "https://a.example/"} for row in rng.sample(known, 60)),
        *(row | just_after | {"text": f"{row['text']} Update."} for row in rng.sample(known, 60)),
    ]
    rng.shuffle(later)
    queries = [*(" ".join(rng.sample(WORDS, rng.randint(1, 6))) for _ in range(8)), "zeppelin", "update ferry", "sails"]
    ids = [digest(row["text"], length=24) for row in (*known[:10], *later[:30])]
    add_documents(home, known)
    fetch_page(home, "The ferry sails.", AS_OF - timedelta(hours=1))
    before = replies(home, queries, ids)
    assert b"very instant" in replies(home, ["instant"], []) and b"The ferry sails." in before

    with home.store.transaction("documents", "later") as transaction:
        add_documents(home, later[:400], transaction)
    assert replies(home, queries, ids) == before
    add_documents(home, later[400:])
    fetch_page(home, "The ferry sails no more.", AS_OF + timedelta(hours=1))
    assert replies(home, queries, ids) == before
    assert corpus_at(home, day(30)).search("zeppelin")
    # Built at once, the index has another layout.
    shutil.rmtree(home.data / "index")
    assert replies(home, queries, ids) == before
    home.store.withdraw(transaction.id)
    assert replies(home, queries, ids) == before


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("home"))
    filler = "The council met and nothing of note was said. " * 40
    page = "The harbour authority said on Monday that the night sailings to the outer islands resume on {}."
    add_documents(
        home,
        [
            document("Ferries were cancelled in Türkiye.", title="Storm"),
            document("A storm, a storm and one more storm."),
            document(f"{filler}The lighthouse reopens in May. It is red. {filler}"),
            document("x" * 700 + " kayak " + "y" * 700),
            document("日本の首相が辞任した"),
            document(page.format("14 March"), 1, url="https://port.example/news"),
            document(page.format("2 April"), 5, url="https://port.example/news"),
            document("The harbour has a new crane.", 6, url="https://port.example/news"),
            document("Twin report one.", 2),
            document("Twin report two.", 3),
        ],
    )
    fetch_page(home, "Malware lighthouse.", day(1), safety="unsafe")
    return lambda on=10: corpus_at(home, day(on))


def snippets(corpus, query):
    return [hit.snippet for hit in corpus.search(query)]


def test_words_match_across_case_accents_inflection_and_scripts(corpus):
    for query in ("FERRY", "turkiye", "Tu\u0308rkiye", "cancel"):
        assert snippets(corpus(), query) == ["Ferries were cancelled in Türkiye."]
    assert snippets(corpus(), "首相") == ["日本の首相が辞任した"]


def test_a_repeated_word_ranks_higher_and_a_tie_goes_to_the_later_capture(corpus):
    assert snippets(corpus(), "storm") == ["A storm, a storm and one more storm.", "Ferries were cancelled in Türkiye."]
    assert snippets(corpus(), "twin") == ["Twin report two.", "Twin report one."]


@pytest.mark.parametrize(("on", "found"), [(-40_000, 0), (1.999, 0), (2, 1), (3, 2), (2_000_000, 2)])
def test_any_instant_finds_what_was_captured_by_then(corpus, on, found):
    assert len(corpus(on).search("twin")) == found


def test_an_empty_corpus_finds_nothing(home):
    assert corpus_at(home, AS_OF).search("ferry") == []


def test_the_snippet_of_a_long_document_is_its_matching_passage(corpus):
    (hit,) = corpus().search("When does the lighthouse reopen?")
    assert hit.snippet.startswith("The lighthouse reopens in May. It is red.") and len(hit.snippet) <= LONGEST_SNIPPET
    assert len(corpus().read(hit.document_id).text) > 3000
    assert "kayak" in snippets(corpus(), "kayak")[0]


def test_an_edited_page_shows_as_its_newest_version_by_then(corpus):
    assert [text[-9:] for text in snippets(corpus(4), "harbour sailings")] == ["14 March."]
    assert [text[-9:] for text in snippets(corpus(), "harbour sailings")] == [" 2 April.", "ew crane."]


@pytest.mark.parametrize("query", ['"twin', "twin AND NOT", "-twin", "captured_at:[* TO *] twin", "twin^9 (\ud83d\0"])
def test_query_syntax_is_only_text(corpus, query):
    assert corpus().search(query) == corpus().search("twin")


def test_a_query_without_words_finds_nothing(corpus):
    assert [corpus().search(query) for query in ("", "the of", "*")] == [[], [], []]


@pytest.mark.parametrize(
    ("query", "limit", "cause"),
    [("a" * 2001, 1, "limit is 2,000"), (None, 1, "must be text"), *(("a", n, "1 to 50") for n in (0, 51, "3", True))],
)
def test_a_bad_argument_is_named(corpus, query, limit, cause):
    with pytest.raises(SearchError, match=cause):
        corpus().search(query, limit)


def test_passing_over_documents_with_only_common_terms_changes_no_hit(home, monkeypatch):
    rng, words = random.Random(0), [f"w{n}" for n in range(30)]
    often = [1 / (n + 1) ** 1.3 for n in range(30)]
    texts = {" ".join(rng.choices(words, often, k=rng.choice([3, 6, 12]))) for _ in range(2500)}
    add_documents(home, [document(text, rng.uniform(1, 12)) for text in sorted(texts)])
    corpus, queries = corpus_at(home, AS_OF), [" ".join(rng.sample(words, rng.randint(1, 9))) for _ in range(40)]
    quick = [corpus.search(query, 50) for query in queries]
    monkeypatch.setattr(search, "_COMMON_WEIGHT", 0)
    assert all(quick) and quick == [corpus.search(query, 50) for query in queries]
