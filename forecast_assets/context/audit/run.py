"""The audit: reads what is new, and costs one listing of the records when nothing is."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field

from forecast_assets.context.audit import pending
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.llm.budget import Cap
from forecast_assets.store.files import write_whole
from forecast_assets.store.schema import Table
from forecast_assets.store.tables.audits import AUDITS, RESULT_TIMES
from forecast_assets.store.tables.cases import CASES
from forecast_assets.store.tables.common import BATCHES
from forecast_assets.store.tables.context import SNAPSHOTS
from forecast_assets.store.tables.markets import EVENTS, MARKETS
from forecast_assets.utils.hashing import digest
from forecast_assets.utils.progress import notice, track

# Raise it with any change to what the keyless screen flags. Every snapshot is then screened again.
SCREEN_REVISION = "3"
_INPUTS, _OUTPUTS = (SNAPSHOTS, MARKETS, EVENTS, CASES, BATCHES), (AUDITS, RESULT_TIMES)


@dataclass
class Audited:
    """What one audit did. `judged`, `unjudged` and `left` count the models' snapshots and markets together."""

    screened: int = 0
    judged: int = 0
    unjudged: int = 0
    left: int = 0
    cost_usd: float = 0
    stopped: list[str] = field(default_factory=list)


def audit(home: Home, caps: Sequence[Cap] | None = None, retry_failed: bool = False, keyless: bool = False) -> Audited:
    """Screen new snapshots, then run the models that `[audit]` names under `caps`, or else under its budget."""
    settings, done = home.settings.audit, Audited()
    if not home.store.files.of(SNAPSHOTS) and not settings.close_filter and not settings.judge:
        return done
    # Listed before anything is read, so that a file which arrives meanwhile is still new next time.
    inputs, stamp = _state_of(home, _INPUTS), home.data / ".audit.stamp"
    if not retry_failed and stamp.exists() and stamp.read_bytes() == inputs + _state_of(home, _OUTPUTS):
        return done
    done.screened = _screen_new(home)
    if settings.judge or settings.close_filter:
        if keyless:
            return done
        _ask_models(home, caps or [Cap(f"audit:{secrets.token_hex(8)}", settings.budget_usd)], retry_failed, done)
    if not done.left:
        write_whole(stamp, inputs + _state_of(home, _OUTPUTS))
    return done


def forget_models(home: Home) -> int:
    """Supersede the verdicts of the judge and of the filter, where `[audit]` no longer names one. Returns how many."""
    settings, store, forgotten = home.settings.audit, home.store, 0
    if settings.judge and settings.close_filter:
        raise ForecastError("Remove `judge` or `close_filter` from [audit] first: its verdicts would be made again.")
    blank = "'forgotten' AS revision FROM {} WHERE model IS NOT NULL"
    if not settings.judge:
        forgotten += store.add(AUDITS, store.query(f"SELECT snapshot_id, screen, {blank.format('audits')}"))
    if not settings.close_filter:
        rows = store.query(f"SELECT market_id, worded_at, event_id, {blank.format('result_times')}")
        forgotten += store.add(RESULT_TIMES, rows)
    return forgotten


def _state_of(home: Home, tables: Sequence[Table]) -> bytes:
    settings = home.settings.model_dump_json(include={"audit", "models"})
    return digest(SCREEN_REVISION, settings, [home.store.files.of(table) for table in tables]).encode()


def _screen_new(home: Home) -> int:
    unread = pending.unread_snapshots(home.store, "keyless", SCREEN_REVISION)
    if not unread.num_rows:
        return 0
    from forecast_assets.context.audit.screen import screen

    with track("Screening snapshots", unread.num_rows) as advance:
        for batch in pending.with_texts(home.store, unread):
            rows = []
            for snapshot in batch:
                found = screen(snapshot.text, snapshot.wordings, snapshot.captured_at.date())
                rows.append(
                    {
                        "snapshot_id": snapshot.snapshot_id,
                        "screen": "keyless",
                        "revision": SCREEN_REVISION,
                        "wording": snapshot.wording,
                        "states_outcome": found.outcome is not None,
                        "evidence": found.outcome,
                        "quotes_odds": found.odds is not None,
                        "odds_evidence": found.odds,
                    }
                )
                advance()
            home.store.add(AUDITS, rows)
    return unread.num_rows


def _ask_models(home: Home, caps: Sequence[Cap], retry: bool, done: Audited) -> None:
    from forecast_assets.context.audit.judging import Judge

    settings = home.settings.audit
    steps = ((settings.close_filter, Judge.read_markets), (settings.judge, Judge.read_snapshots))
    judges = [(Judge(home, name, caps), read) for name, read in steps if name]
    with home.ledger.lease("audit"):
        for judge, read in judges:
            tally = read(judge, retry)
            done.judged += tally.judged
            done.unjudged += tally.unjudged
            done.left += tally.left
            done.cost_usd += tally.cost_usd
            if tally.stopped:
                done.stopped.append(f"`{judge.name}` left {tally.left:,} unread: {tally.stopped}")
                notice(f"The leak audit is incomplete. {done.stopped[-1]}")
