"""Splits text into search terms, orders a search's candidates by BM25, and picks each one's best passage.

Ranking uses the candidates' own texts alone, so that no other document can change it.
"""

import re
import threading
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from statistics import fmean

from tantivy import Filter, TextAnalyzer, TextAnalyzerBuilder, Tokenizer

from forecast_assets.questions.case import Document, Hit

LONGEST_SNIPPET = 600
_K1, _B = 1.2, 0.75
# A text is an earlier version of a page if a later text at its address has this fraction of its terms.
_SAME_PAGE = 0.8
# A sentence, or else as many whole words as a snippet holds, or else as many characters.
_SENTENCE = re.compile(
    rf"\S.{{0,{LONGEST_SNIPPET - 2}}}?(?:[.!?](?=\s)|$)|\S.{{0,{LONGEST_SNIPPET - 1}}}(?=\s)|\S{{1,{LONGEST_SNIPPET}}}",
    re.MULTILINE,
)
# Chinese and Japanese put no spaces between words, so each character is a term.
_UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u9fff]+")
_LONGEST_WORD_BYTES = 60


def analyzer() -> TextAnalyzer:
    builder = TextAnalyzerBuilder(Tokenizer.simple())
    for step in (
        Filter.remove_long(_LONGEST_WORD_BYTES),
        Filter.lowercase(),
        Filter.ascii_fold(),
        Filter.stopword("english"),
        Filter.stemmer("english"),
    ):
        builder = builder.filter(step)
    return builder.build()


# An analyzer is slow to build, and holds state while it works.
_ANALYZER, _ANALYZER_LOCK = analyzer(), threading.Lock()


def normalised(text: str) -> str:
    """The form in which the analyzer is given a text."""
    if text.isascii():
        return text
    return _UNSPACED.sub(lambda run: f" {' '.join(run[0])} ", unicodedata.normalize("NFKC", text))


def terms_in(text: str) -> list[str]:
    text = normalised(text)
    with _ANALYZER_LOCK:
        return _ANALYZER.analyze(text)


class Candidate:
    """A document with its terms. Finding those takes most of a search's time, so it is kept for later searches."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.in_text, self.in_title = Counter(terms_in(document.text)), Counter(terms_in(document.title))
        self.length = self.in_text.total() + self.in_title.total()

    @cached_property
    def sentences(self) -> list[tuple[int, int, set[str]]]:
        """Where each begins and ends, and its terms."""
        return [(*found.span(), set(terms_in(found[0]))) for found in _SENTENCE.finditer(self.document.text)]


def best_hits(candidates: Sequence[Candidate], weights: Mapping[str, float], limit: int) -> list[Hit]:
    """Ties go to the later capture, then to the lower id."""
    newest_first = sorted(candidates, key=lambda c: (-c.document.captured_at.timestamp(), c.document.document_id))
    kept = _newest_versions(newest_first)
    usual_length = fmean(candidate.length for candidate in kept) if kept else 0
    scored = [(_bm25(candidate, weights, usual_length), candidate) for candidate in kept]
    return [_hit(candidate, score, weights) for score, candidate in sorted(scored, key=lambda pair: -pair[0])[:limit]]


def _hit(candidate: Candidate, score: float, weights: Mapping[str, float]) -> Hit:
    found = candidate.document
    return Hit(
        document_id=found.document_id,
        title=found.title,
        url=found.url,
        captured_at=found.captured_at,
        snippet=_best_passage(candidate, weights),
        score=score,
        proven=found.proven,
    )


def _newest_versions(newest_first: list[Candidate]) -> list[Candidate]:
    """Drops earlier versions of a page. An address alone does not tell: a day's news items may all share one."""
    kept, at_address = [], dict[str, list[Candidate]]()
    for candidate in newest_first:
        found, terms = candidate.document, candidate.in_text.keys()
        others = at_address.setdefault(found.url, []) if found.url else []
        later = (other.in_text.keys() for other in others if other.document.captured_at > found.captured_at)
        if not any(len(theirs & terms) >= _SAME_PAGE * len(terms) for theirs in later):
            kept.append(candidate)
        others.append(candidate)
    return kept


def _bm25(candidate: Candidate, weights: Mapping[str, float], usual_length: float) -> float:
    damping = _K1 * (1 - _B + _B * candidate.length / usual_length)
    counts = ((weight, candidate.in_text.get(t, 0) + candidate.in_title.get(t, 0)) for t, weight in weights.items())
    return round(sum(weight * count * (_K1 + 1) / (count + damping) for weight, count in counts), 4)


def _best_passage(candidate: Candidate, weights: Mapping[str, float]) -> str:
    """The first run of sentences that fits a snippet and holds the most weight of terms."""
    if len(text := candidate.document.text) <= LONGEST_SNIPPET:
        return text
    sentences = [(start, stop, terms.intersection(weights)) for start, stop, terms in candidate.sentences]
    best, passage = 0.0, text[:LONGEST_SNIPPET]
    for first, (start, stop, held) in enumerate(sentences):
        if held:
            terms = set(held)
            for _, end, more in sentences[first + 1 : first + LONGEST_SNIPPET]:
                if end - start > LONGEST_SNIPPET:
                    break
                stop, terms = end, terms | more
            if (weight := sum(weights[term] for term in sorted(terms))) > best:
                best, passage = weight, text[start:stop]
    return passage
