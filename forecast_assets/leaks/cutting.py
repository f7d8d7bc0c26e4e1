"""Cuts a stated result out of a rebuilt wording, so that its case can stay.

Such text was added once the outcome was known, and more often after a YES. Dropping its case would select on that.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

import pyarrow as pa

from forecast_assets.store.schema import Row, Table
from forecast_assets.store.store import Store
from forecast_assets.store.tables.audits import RULES_AUDITS
from forecast_assets.store.tables.markets import EVENTS, MARKETS

_FLAGGED = """
    SELECT m.* EXCLUDE (recorded_at), w.title, list(a.evidence ORDER BY a.screen) AS evidence
    FROM later_wordings w JOIN rules_audits a USING (market_id, worded_at, wording)
    JOIN market_wordings m ON m.market_id = w.market_id AND m.known_at = w.worded_at
    WHERE a.states_outcome GROUP BY ALL
"""
_RETITLED = """
    SELECT e.* EXCLUDE (recorded_at) REPLACE (t.title AS title)
    FROM event_wordings e JOIN titles t USING (event_id, known_at)
"""
# A new title changes the text of every market of its event, so this is by hash, and not by what was cut.
_OUTDATED = """
    SELECT market_id, worded_at, a.event_id, screen, 'cut' AS revision
    FROM rules_audits a JOIN later_wordings w USING (market_id, worded_at)
    WHERE a.states_outcome AND a.wording <> w.wording
"""
# In brackets, at either end of a title, or before the label of one of an event's markets.
_TAG = re.compile(r"^\s*[\[(][^\])]*[\])]\s*|\s*[\[(][^\])]*[\])](?=\s*$| — )")
_SENTENCE_END = re.compile(r"[.!?]\W*?\s|\n")


def cut_results(store: Store) -> int:
    """Store each flagged wording again without the passage, and clear its flag. Returns how many were cut.

    One that cannot be cut keeps its flag, which excludes its event.
    """
    if not store.value("SELECT 1 FROM rules_audits WHERE states_outcome LIMIT 1"):
        return 0
    markets, titles, cut = [], {}, 0
    for row in store.rows(_FLAGGED):
        found = row.pop("evidence")
        shorter = next((one for evidence in found for one in _cuts(row, evidence) if one != row), dict(row))
        cut += shorter != row
        if (title := shorter.pop("title")) != row.pop("title"):
            titles[row["event_id"], row["known_at"]] = title
        markets += [shorter] if shorter != row else []
    _append_to_their_imports(store, MARKETS, markets)
    if titles:
        rows = [{"event_id": event, "known_at": at, "title": title} for (event, at), title in titles.items()]
        _append_to_their_imports(store, EVENTS, store.rows(_RETITLED, titles=pa.Table.from_pylist(rows)))
    store.add(RULES_AUDITS, store.query(_OUTDATED))
    return cut


def _cuts(row: Row, evidence: str) -> Iterator[Row]:
    """The likeliest place first. Only one is cut, since a tag's words, "resolved YES", are also those of true rules."""
    yield row | {part: without_tag(row[part], evidence) for part in ("question", "title")}
    for part in ("background", "rules"):
        yield row | {part: without_passage(row[part], evidence)}


def _append_to_their_imports(store: Store, table: Table, rows: list[Row]) -> None:
    """Under the `batch_id` of the row that each replaces, so that undoing the import withdraws both."""
    by_import = defaultdict(list)
    for row in rows:
        by_import[row.pop("batch_id")].append(row)
    for batch_id, own in by_import.items():
        store.write(table, store.changed(table, own), batch_id)


def without_passage(text: str | None, evidence: str) -> str | None:
    """Without the sentence that holds the evidence and the rest of its line, which is mostly more of the same."""
    if not text or not (span := _span(text, evidence)):
        return text
    start = max((found.end() for found in _SENTENCE_END.finditer(text, 0, span[0])), default=0)
    before, after = text[:start].rstrip(), text[span[1] :].partition("\n")[2].strip()
    return "\n\n".join(filter(None, (before, after))) or None


def without_tag(title: str | None, evidence: str) -> str | None:
    """Without a tag such as [Resolved YES] that the evidence touches. The rest of a title is the question itself."""
    if not title or not (span := _span(title, evidence)):
        return title
    return _TAG.sub(lambda tag: "" if tag.start() < span[1] and span[0] < tag.end() else tag[0], title) or title


def _span(text: str, evidence: str) -> tuple[int, int] | None:
    """Its last place, since additions come last. It goes by letters and digits, as a judge's quotation is checked."""
    letters = [(place, letter) for place, given in enumerate(text) for letter in given.casefold() if letter.isalnum()]
    wanted = "".join(filter(str.isalnum, evidence.casefold()))
    if not wanted or (first := "".join(letter for _, letter in letters).rfind(wanted)) < 0:
        return None
    return letters[first][0], letters[first + len(wanted) - 1][0] + 1
