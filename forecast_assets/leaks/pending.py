"""What the audit has yet to read, each with the wording that was known at the time."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from forecast_assets.leaks.texts import AuditText, MarketWording
from forecast_assets.store.store import Store

BATCH = 5000

# An event's markets and title as they stood after each change. `which` names the events.
_VERSIONS = """
    worded AS (SELECT * FROM market_wordings SEMI JOIN which USING (event_id)),
    changes AS (
        SELECT event_id, known_at AS since FROM worded
        UNION SELECT event_id, known_at FROM event_wordings SEMI JOIN which USING (event_id)
    ),
    standing AS (
        SELECT c.since, m.* FROM changes c JOIN worded m ON m.event_id = c.event_id AND m.known_at <= c.since
        QUALIFY row_number() OVER (PARTITION BY m.market_id, c.since ORDER BY m.known_at DESC) = 1
    ),
    versions AS (
        SELECT m.event_id, since, list(
            {question: question, title: title, rules: rules, opened_at: opened_at, close_at: close_at}
            ORDER BY market_id
        ) AS wordings
        FROM standing m ASOF LEFT JOIN event_wordings e ON e.event_id = m.event_id AND m.since >= e.known_at
        GROUP BY m.event_id, since
    )
"""
# Whether the verdict `a` leaves a text to be read beside the wording `v`. One of `$accepted` is as good as its own.
STILL_UNREAD = """(
    a.revision IS DISTINCT FROM $revision OR a.wording <> v.wording OR ($retry AND a.error IS NOT NULL)
) AND NOT coalesce(
    list_contains($accepted::VARCHAR[], a.revision) AND a.wording = v.wording AND a.states_outcome IS NOT NULL, false
)"""
_UNREAD_SNAPSHOTS = f"""
    WITH texts AS (TEXTS), which AS (SELECT DISTINCT event_id FROM texts), {_VERSIONS},
    hashed AS (SELECT event_id, since, md5(to_json(wordings))[:16] AS wording FROM versions),
    -- An imported snapshot may be older than its question's first wording, and is then read beside that one.
    timed AS (
        SELECT snapshot_id, batch_id, event_id, place, greatest(captured_at, first) AS read_at
        FROM texts JOIN (SELECT event_id, min(since) AS first FROM hashed GROUP BY ALL) USING (event_id)
        -- A pack may leave a text out. Reading the empty one would overrule its maker's verdict.
        WHERE pipeline <> 'withheld'
    )
    SELECT s.snapshot_id, s.batch_id, s.event_id, v.since, v.wording,
        if(a.revision = $revision AND a.wording = v.wording, a.call_id, NULL) AS failed_call,
        if(a.wording = v.wording, a.evidence, NULL) AS earlier_evidence
    FROM timed s
    ASOF JOIN hashed v ON v.event_id = s.event_id AND s.read_at >= v.since
    LEFT JOIN (SELECT * FROM audits WHERE screen = $screen) a ON a.snapshot_id = s.snapshot_id
    WHERE {STILL_UNREAD}
    ORDER BY s.place, s.event_id, v.since, s.snapshot_id
"""
_TEXTS = "SELECT snapshot_id, batch_id, event_id, captured_at, pipeline, {} FROM snapshot_texts"
_EVERY_SNAPSHOT = _UNREAD_SNAPSHOTS.replace("TEXTS", _TEXTS.format("batch_id AS place"))
_WANTED_SNAPSHOTS = _UNREAD_SNAPSHOTS.replace("TEXTS", _TEXTS.format("place") + " JOIN wanted USING (snapshot_id)")
# The wording of every market that has a case, settled or not, in an order that a run cut short cannot tie to outcomes.
_UNREAD_WORDINGS = """
    WITH asked AS (
        SELECT market_id, worded_at, arg_min_null(event_title, as_of) AS title FROM built_cases GROUP BY ALL
    ),
    worded AS (
        SELECT a.market_id, a.worded_at, m.event_id, {text} AS text,
            {{question: question, title: title, rules: {rules}, opened_at: opened_at, close_at: close_at}} AS fields
        FROM asked a JOIN market_wordings m ON m.market_id = a.market_id AND m.known_at = a.worded_at
    ),
    hashed AS (SELECT *, md5(to_json(fields) || text)[:16] AS wording FROM worded)
    SELECT w.*, if(t.revision = $revision AND t.wording = w.wording, t.call_id, NULL) AS failed_call
    FROM hashed w LEFT JOIN {verdicts} t ON t.market_id = w.market_id AND t.worded_at = w.worded_at
    WHERE (t.revision IS DISTINCT FROM $revision OR t.wording <> w.wording OR ($retry AND t.error IS NOT NULL))
        AND {wanted}
    ORDER BY md5(w.event_id), w.market_id, w.worded_at
"""
_UNREAD_MARKETS = _UNREAD_WORDINGS.format(text="''", rules="rules", verdicts="result_times", wanted="true")
_UNREAD_RULES = _UNREAD_WORDINGS.format(
    text="concat_ws(chr(10), rules, background)",
    rules="NULL::VARCHAR",
    verdicts="(FROM rules_audits WHERE screen = $screen)",
    # A correction that leaves no text must still supersede the verdict on the text that it removed.
    wanted="(text <> '' OR t.revision IS NOT NULL)",
)


@dataclass(frozen=True)
class UnreadText:
    """`key` holds the columns that say what its verdict is about."""

    key: dict[str, Any]
    given: AuditText
    # The call whose unreadable verdict is to be asked for again.
    failed_call: str | None = None
    # The result that an earlier revision of the screen found in the same text.
    earlier_evidence: str | None = None


@dataclass(frozen=True)
class Backlog:
    """Texts in batches, which are loaded one at a time."""

    count: int
    batches: Iterable[list[UnreadText]]


def unread_snapshots(
    store: Store, screen: str, revision: str, retry: bool = False, wanted: pa.Table | None = None
) -> Backlog:
    """The snapshots that this revision of a screen has not read beside their event's wording.

    Given `wanted`, only its `snapshot_id`s that no checked judge has read either, in order of `place`.
    """
    asked = unread_by(store, screen, revision, retry, wanted is not None)
    unread = (
        store.query(_EVERY_SNAPSHOT, asked) if wanted is None else store.query(_WANTED_SNAPSHOTS, asked, wanted=wanted)
    )
    starts = range(0, unread.num_rows, BATCH)
    return Backlog(unread.num_rows, (_snapshots(store, unread.slice(start, BATCH), screen) for start in starts))


def unread_by(store: Store, screen: str, revision: str, retry: bool, any_judge: bool) -> dict[str, Any]:
    """The parameters of `STILL_UNREAD`."""
    accepted = store.remembered("SELECT revision FROM judges WHERE passed")[0].to_pylist() if any_judge else []
    return {"screen": screen, "revision": revision, "retry": retry, "accepted": accepted}


def unread_rules(store: Store, screen: str, revision: str, retry: bool = False) -> Backlog:
    """The rules and backgrounds of cases that this revision of a screen has not read."""
    return _wordings(
        store.query(_UNREAD_RULES, {"screen": screen, "revision": revision, "retry": retry}), screen=screen
    )


def unread_markets(store: Store, revision: str, retry: bool = False) -> Backlog:
    """The wordings of cases that this revision of the close filter has not read."""
    return _wordings(store.query(_UNREAD_MARKETS, {"revision": revision, "retry": retry}))


def _snapshots(store: Store, batch: pa.Table, screen: str) -> list[UnreadText]:
    versions = store.rows(
        f"WITH {_VERSIONS} SELECT * FROM versions SEMI JOIN which USING (event_id, since)", which=batch
    )
    wordings = {(v["event_id"], v["since"]): tuple(MarketWording(**w) for w in v["wordings"]) for v in versions}
    rows = store.rows(
        """
        SELECT b.*, s.text, s.captured_at
        FROM snapshots_history s JOIN batch b USING (batch_id, snapshot_id) ORDER BY b.place
        """,
        batch=batch.append_column("place", pa.arange(0, batch.num_rows)),
    )
    return [
        UnreadText(
            {"snapshot_id": row["snapshot_id"], "screen": screen, "wording": row["wording"]},
            AuditText(row["text"], wordings[row["event_id"], row["since"]], row["captured_at"]),
            row["failed_call"],
            row["earlier_evidence"],
        )
        for row in rows
    ]


def _wordings(unread: pa.Table, **key: str) -> Backlog:
    def one(row: dict[str, Any]) -> UnreadText:
        given = AuditText(row.pop("text"), (MarketWording(**row.pop("fields")),), row["worded_at"])
        failed_call = row.pop("failed_call")
        return UnreadText(row | key, given, failed_call)

    return Backlog(unread.num_rows, (list(map(one, batch.to_pylist())) for batch in unread.to_batches(BATCH)))
