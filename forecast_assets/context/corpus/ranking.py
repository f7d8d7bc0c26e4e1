"""Orders a search's candidates by BM25 and picks each one's best passage, from their own texts alone."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean

from forecast_assets.context.corpus.words import terms_in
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


def best_hits(candidates: Sequence[Document], weights: Mapping[str, float], limit: int) -> list[Hit]:
    """Ties go to the later capture, then to the lower id."""
    newest_first = sorted(candidates, key=lambda found: (-found.captured_at.timestamp(), found.document_id))
    counted = _newest_versions([(found, Counter(terms_in(found.text))) for found in newest_first])
    for found, terms in counted:
        terms.update(terms_in(found.title))
    usual_length = fmean(terms.total() for _, terms in counted) if counted else 0
    scored = [(_bm25(terms, weights, usual_length), found) for found, terms in counted]
    return [
        Hit(
            document_id=found.document_id,
            title=found.title,
            url=found.url,
            captured_at=found.captured_at,
            snippet=_best_passage(found.text, weights),
            score=score,
            proven=found.proven,
        )
        for score, found in sorted(scored, key=lambda pair: -pair[0])[:limit]
    ]


def _newest_versions(newest_first: list[tuple[Document, Counter[str]]]) -> list[tuple[Document, Counter[str]]]:
    """Drops earlier versions of a page. An address alone does not tell: a day's news items may all share one."""
    kept, at_address = [], dict[str, list[tuple[Document, Counter[str]]]]()
    for found, terms in newest_first:
        others = at_address.setdefault(found.url, []) if found.url else []
        later = (theirs.keys() for other, theirs in others if other.captured_at > found.captured_at)
        if not any(len(theirs & terms.keys()) >= _SAME_PAGE * len(terms) for theirs in later):
            kept.append((found, terms))
        others.append((found, terms))
    return kept


def _bm25(terms: Counter[str], weights: Mapping[str, float], usual_length: float) -> float:
    damping = _K1 * (1 - _B + _B * terms.total() / usual_length)
    return round(sum(weight * terms[t] * (_K1 + 1) / (terms[t] + damping) for t, weight in weights.items()), 4)


def _best_passage(text: str, weights: Mapping[str, float]) -> str:
    """The first run of sentences that fits a snippet and holds the most weight of terms."""
    if len(text) <= LONGEST_SNIPPET:
        return text
    sentences = [(*found.span(), weights.keys() & terms_in(found[0])) for found in _SENTENCE.finditer(text)]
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
