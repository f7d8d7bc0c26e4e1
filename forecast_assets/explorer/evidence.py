"""The part of a case's page about its evidence: the snapshots that it can be shown, and what the leak audit found."""

from collections.abc import Iterator, Sequence

from forecast_assets.report.blocks import Block, Facts, Folded, Heading, Links, Notes, Quotation, WebLink
from forecast_assets.report.case_details import CaseDetails
from forecast_assets.store.schema import Row
from forecast_assets.utils.grouping import grouped
from forecast_assets.utils.phrases import counted

_FLAGS = {"states_outcome": ("states the outcome", "evidence"), "quotes_odds": ("quotes odds", "odds_evidence")}


def evidence(details: CaseDetails) -> Iterator[Block]:
    yield Heading("Evidence and its audit")
    if leak := details.leak:
        yield from ("The audit excluded this case for these words:", Quotation(leak))
    rules, of_snapshots, passages = (details.audits.get(subject, []) for subject in ("rules", "snapshot", "passage"))
    by_snapshot, by_passage = grouped(of_snapshots, "snapshot_id"), grouped(passages, "passage_id")
    facts = {
        "The question's wording": _verdict(rules),
        "Snapshots": _tally([by_snapshot.get(row["snapshot_id"], []) for row in details.snapshots]),
        "Audited passages that searches found": passages and _tally(list(by_passage.values())),
    }
    yield Facts({label: value for label, value in facts.items() if value})
    yield Folded("What was flagged in the wording", list(_flagged(rules)))
    yield Folded("What was flagged in the passages", list(_flagged(passages)))
    for snapshot in details.snapshots:
        yield _snapshot(snapshot, by_snapshot.get(snapshot["snapshot_id"], []))
    if details.snapshots:
        yield Notes(
            ["A strategy is shown only its own pipeline's snapshots, if any. Its prompt has those that it saw."]
        )


def _snapshot(snapshot: Row, audits: Sequence[Row]) -> Folded:
    age = ", too old to be shown" if snapshot["too_old"] else ""
    title = f"{snapshot['captured_at']:%Y-%m-%d %H:%M}, {snapshot['pipeline']}{age}: {_verdict(audits)}"
    blocks: list[Block] = [Quotation(snapshot["text"]), *_flagged(audits)]
    for query, pages in grouped(snapshot["pages"], "query").items():
        links = (WebLink(page["title"] or page["url"], page["url"]) for page in pages)
        blocks.append(Links([f"Found by “{query}”:" if query else "Found:", *links]))
    return Folded(title, blocks)


def _verdict(audits: Sequence[Row]) -> str:
    """On one text. Only a judge that passed its check can clear it."""
    if raised := [words for flag, (words, _) in _FLAGS.items() if any(row[flag] for row in audits)]:
        return " and ".join(raised)
    if any(row["checked"] for row in audits):
        return "cleared by a judge"
    return "not flagged, and not cleared by a judge" if audits else "not audited"


def _tally(texts: Sequence[Sequence[Row]]) -> str:
    verdicts = grouped(({"verdict": _verdict(audits)} for audits in texts), "verdict")
    return "; ".join(f"{counted(len(rows), 'text')}: {verdict}" for verdict, rows in verdicts.items()) or "none"


def _flagged(audits: Sequence[Row]) -> Iterator[Block]:
    for row in audits:
        screen = f"the judge {row['model']}" if row["model"] else "the keyless screen"
        for flag, (words, column) in _FLAGS.items():
            if row[flag]:
                yield from (
                    Heading(f"It {words}, by {screen}", nested=True),
                    Quotation(row[column] or "No passage was given."),
                )
        if row["error"]:
            yield from (Heading(f"No verdict from {screen}", nested=True), Quotation(row["error"]))
