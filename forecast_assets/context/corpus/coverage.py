"""How many cases find a document that is about their question. Nearly every search finds one that shares a word."""

import calendar
import re
from typing import NamedTuple

from forecast_assets.context.corpus.ranking import terms_in
from forecast_assets.context.corpus.search import Corpora, CorpusAsOf
from forecast_assets.home import Home
from forecast_assets.questions.case import LONGEST_QUERY
from forecast_assets.utils.clock import as_utc

SAMPLE = 100
_HITS, _FEWEST_TERMS, _LEAST_SHARE = 5, 2, 0.5
# How a question is put, and when it ends, say nothing of its subject.
_FRAME = frozenset(
    terms_in(" ".join([*calendar.month_name, *calendar.month_abbr]))
    + terms_in(
        "what which who when how many much have has had do does did any before after between during end from than "
        "more less least most above below over under higher lower next market resolve yes day week month year"
    )
)
_CASES = f"""
    SELECT question, as_of, count(*) OVER () AS cases FROM cases ORDER BY md5(case_id) LIMIT {SAMPLE}
"""


class CasesCovered(NamedTuple):
    cases: int
    searched: int
    found: int


def coverage(home: Home) -> CasesCovered:
    """On a sample of the cases, which is the same from one import to the next."""
    corpora, sample = Corpora(home), home.store.rows(_CASES)
    found = sum(finds_something(corpora.at(as_utc(case["as_of"])), case["question"]) for case in sample)
    return CasesCovered(sample[0]["cases"] if sample else 0, len(sample), found)


def finds_something(corpus: CorpusAsOf, question: str) -> bool:
    """Whether a first hit's title and passage hold the rarest name, and two words that have half of the weight."""
    subject = {term for term in terms_in(question) if term not in _FRAME and not re.fullmatch(r"\d+|[a-z]", term)}
    weights = {term: corpus.rarity(term) for term in subject}
    # Without it, news of a record price of gold would pass for that of any other record price.
    names = sorted(subject.intersection(terms_in(" ".join(word for word in question.split() if word[0].isupper()))))
    rarest = {max(names, key=weights.__getitem__)} if names else set()
    for hit in corpus.search(question[:LONGEST_QUERY], _HITS) if subject else ():
        shared = subject.intersection(terms_in(f"{hit.title}\n{hit.snippet}"))
        enough = sum(map(weights.__getitem__, shared)) >= _LEAST_SHARE * sum(weights.values())
        if enough and rarest <= shared and len(shared) >= min(_FEWEST_TERMS, len(subject)):
            return True
    return False
