"""Search as of an instant. Nothing captured later can change a reply: not its hits, their order or their scores."""

import math
import threading
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache

from tantivy import DocAddress, FieldType, Occur, Query

from forecast_assets.context.corpus.index import (
    LARGEST_MULTIPLIER,
    SEARCH_REVISION,
    OpenIndex,
    microseconds,
    open_index,
)
from forecast_assets.context.corpus.ranking import Candidate, best_hits, terms_in
from forecast_assets.home import Home
from forecast_assets.questions.case import LONGEST_QUERY, MOST_HITS, Document, Hit, SearchError
from forecast_assets.utils.unicode import valid_text

_CANDIDATES = 64
# That of a term which one document in twelve has.
_COMMON_WEIGHT = 2.5
# The searches of one case, and of the other cases of its event and date, meet the same documents and terms.
_DOCUMENTS_KEPT, _TERMS_KEPT = 1024, 65_536


class Corpora:
    """A home's corpus at any instant. The index is opened once, by the first search."""

    def __init__(self, home: Home) -> None:
        self._home, self._lock = home, threading.Lock()
        self._index: OpenIndex | None = None
        self.candidate = lru_cache(_DOCUMENTS_KEPT)(self._candidate)
        self.documents_with = lru_cache(_TERMS_KEPT)(self._documents_with)

    def at(self, as_of: datetime) -> "CorpusAsOf":
        return CorpusAsOf(self, as_of)

    def index(self) -> OpenIndex:
        with self._lock:
            self._index = self._index or open_index(self._home)
            return self._index

    def _candidate(self, segment: int, number: int) -> Candidate:
        return Candidate(self.index().document(DocAddress(segment, number)))

    def _documents_with(self, term: str, as_of: datetime) -> int:
        """How many of those captured by then have the term. The engine's own figure counts later ones."""
        index = self.index()
        # An aggregation reads the times of the term's documents alone, where a range query reads every document's.
        by_then = {"range": {"field": "captured_at", "ranges": [{"to": microseconds(as_of) + 1}]}}
        buckets = index.searcher.aggregate(_has(index, term), {"by_then": by_then})["by_then"]["buckets"]
        return sum(bucket["doc_count"] for bucket in buckets if "from" not in bucket)


class CorpusAsOf:
    """The documents captured by one instant."""

    def __init__(self, corpora: Corpora, as_of: datetime) -> None:
        self._corpora, self._as_of = corpora, as_of

    @property
    def fingerprint(self) -> str:
        index = self._corpora.index()
        count = index.count(self._as_of)
        return f"{SEARCH_REVISION}-{count}-{int(index.hashes[count - 1]) if count else 0:016x}"

    def search(self, query: str, limit: int = 10) -> list[Hit]:
        if not isinstance(query, str):
            raise SearchError("The query must be text.")
        if len(query) > LONGEST_QUERY:
            raise SearchError(f"The query has {len(query):,} characters, and the limit is {LONGEST_QUERY:,}.")
        if isinstance(limit, bool) or not isinstance(limit, int) or not 1 <= limit <= MOST_HITS:
            raise SearchError(f"The limit must be a whole number from 1 to {MOST_HITS}.")
        index = self._corpora.index()
        terms = sorted(set(terms_in(valid_text(query))))
        weights = {term: self.rarity(term) for term in terms if self._corpora.documents_with(term, self._as_of)}
        found = [self._corpora.candidate(at.segment_ord, at.doc) for at in self._candidates(index, weights)]
        return best_hits(found, weights, limit)

    def read(self, document_id: str) -> Document:
        if not isinstance(document_id, str):
            raise SearchError("The document_id must be text.")
        index = self._corpora.index()
        named = Query.term_query(index.schema, "document_id", valid_text(document_id.strip()[:100]), "basic")
        for _, address in index.searcher.search(self._cut(index, named), 1, count=False).hits:
            return index.document(address)
        # The same words for a later document as for none, so that a reply says nothing of the future.
        raise SearchError("There is no document with that id. Use a document_id that a search returned.")

    def rarity(self, term: str) -> float:
        """The term's weight, from how few of the documents captured by then have it."""
        total, found = self._corpora.index().count(self._as_of), self._corpora.documents_with(term, self._as_of)
        return math.log(1 + (total - found + 0.5) / (found + 0.5))

    def _cut(self, index: OpenIndex, query: Query) -> Query:
        by_then = Query.range_query(index.schema, "captured_at", FieldType.Integer, None, microseconds(self._as_of))
        return Query.boolean_query([(Occur.Must, query), (Occur.Must, Query.const_score_query(by_then, 0))])

    def _candidates(self, index: OpenIndex, weights: dict[str, float]) -> list[DocAddress]:
        """The documents with the most weight of terms, however often each occurs."""
        # Whole numbers, whose sum in 32-bit floats is the same in whatever order the engine adds them.
        points = {term: math.ceil(256 * weight) for term, weight in weights.items()}
        common = {term for term, weight in weights.items() if weight < _COMMON_WEIGHT}

        def any_of(terms: Iterable[str]) -> Query:
            parts = [Query.const_score_query(_has(index, term), points[term]) for term in terms]
            return Query.boolean_query([(Occur.Should, part) for part in parts])

        def best(query: Query, count: int) -> list[tuple[float, DocAddress]]:
            return index.searcher.search(query, count, count=False, weight_by_field="weight").hits

        with_rare = [(Occur.Must, self._cut(index, any_of(points.keys() - common))), (Occur.Should, any_of(common))]
        most_without = LARGEST_MULTIPLIER * sum(points[term] for term in common)
        asked = _CANDIDATES
        while True:
            # Most documents have only common terms. They are not visited unless one of them could be a hit.
            hits = best(Query.boolean_query(with_rare), asked)
            if common and (len(hits) < asked or hits[-1][0] <= most_without):
                hits = best(self._cut(index, any_of(points)), asked)
            # Which of those that tie for last place were returned depends on the index's layout.
            sure = [address for score, address in hits if len(hits) < asked or score > hits[-1][0]]
            if len(hits) < asked or len(sure) >= MOST_HITS:
                return sure
            asked *= 2


def corpus_at(home: Home, as_of: datetime) -> CorpusAsOf:
    return Corpora(home).at(as_of)


def _has(index: OpenIndex, term: str) -> Query:
    return Query.term_query(index.schema, "words", term, "basic")
