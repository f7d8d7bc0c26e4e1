"""`context = "corpus"`: one search for the question, whose best passages are shown as its evidence."""

from dataclasses import replace
from urllib.parse import urlsplit

from forecast_assets.questions.case import LONGEST_QUERY, MOST_HITS, Case, Hit, Snapshot

CORPUS = "corpus"
# No passage is longer, heading included.
LONGEST_PASSAGE = 900
_LONGEST_TITLE, _LONGEST_HOST = 200, 90


def with_passages(case: Case, most: int, whole_event: bool) -> Case:
    """The case with the passages as its snapshots, best first. With `whole_event`, siblings get the same ones."""
    markets = case.markets if whole_event else (case.market,)
    wordings = dict.fromkeys([case.event_title, *(text for m in markets for text in (m.question, *m.options))])
    query = " ".join(filter(None, wordings))[:LONGEST_QUERY]
    return replace(case, snapshots=tuple(map(_passage, case.search(query, min(most, MOST_HITS)))))


def _passage(hit: Hit) -> Snapshot:
    try:
        host = urlsplit(hit.url).hostname or ""
    except ValueError:
        host = ""
    heading = " ".join(filter(None, (hit.title[:_LONGEST_TITLE], host and f"({host[:_LONGEST_HOST]})")))
    text = f"{heading}\n{hit.snippet}".strip()
    return Snapshot(snapshot_id=hit.document_id, pipeline=CORPUS, captured_at=hit.captured_at, text=text)
