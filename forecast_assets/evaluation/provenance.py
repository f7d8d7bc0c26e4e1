"""What qualifies a forecaster's results: unjudged texts, unproven documents, or a refused temperature."""

from collections.abc import Iterator, Sequence

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from forecast_assets.forecasters.names import stored_versions
from forecast_assets.home import Home
from forecast_assets.leaks.coverage import passages_shown, snapshot_choice, snapshots_shown
from forecast_assets.leaks.texts import has_later_wordings
from forecast_assets.migrations import ensemble_members
from forecast_assets.store.schema import Row
from forecast_assets.store.store import Store
from forecast_assets.store.tables.context import DOCUMENT_CAPTURES, SNAPSHOTS
from forecast_assets.store.tables.forecasts import TOOL_CALLS

NOTHING_UNJUDGED = np.empty(0, np.int64)
# A text that a case shows is one number: the case's place, above this many bits that number the text.
_TEXT_BITS = 32
# From the history, since undoing the import does not change what a live forecast or an MCP client has read.
_ANY_UNPROVEN = "SELECT EXISTS (FROM document_captures_history WHERE NOT proven)"
_UNPROVEN_READERS = """
    SELECT DISTINCT forecaster, version FROM forecast_versions
    SEMI JOIN (FROM passages_read WHERE NOT proven) USING (trail_id) WHERE status = 'ok'
"""
# A prompt may show the event's other markets.
_UNJUDGED_WORDING = """
    SELECT case_id FROM built_cases SEMI JOIN (
        SELECT event_id, worded_at AS as_of FROM later_wordings WHERE NOT judged
    ) USING (event_id, as_of)
    WHERE worded_later
"""
_REFUSED = """
    SELECT DISTINCT forecaster FROM forecasts
    WHERE list_contains(?::VARCHAR[], forecaster) AND contains(details, '"temperature_refused"')
"""


def unjudged_context(home: Home, versions: Sequence[Row], case_ids: pa.ChunkedArray) -> list[np.ndarray]:
    """For each row of `forecasters`, the unjudged texts that it or its members are shown, for `seen_alone`."""
    store = home.store
    if not (len(case_ids) and (store.files.of(SNAPSHOTS) or store.files.of(TOOL_CALLS))):
        return [NOTHING_UNJUDGED] * len(versions)
    families = [list(with_members(store, row)) for row in versions]
    everyone = [row for family in families for row in family]
    cases = pa.table({"case_id": case_ids, "place": pa.arange(0, len(case_ids))})
    seen: dict[object, np.ndarray] = {}
    if choices := set(filter(None, map(snapshot_choice, everyone))):
        seen |= _numbered(snapshots_shown(home, choices, cases), "snapshot_id", ["pipeline", "most"], 0)
    if store.files.of(TOOL_CALLS):
        seen |= _numbered(passages_shown(home, everyone, cases), "passage_id", ["forecaster", "version"], 1)

    def of(family: list[Row]) -> np.ndarray:
        keys = {key for row in family for key in (snapshot_choice(row), (row["forecaster"], row["version"]))}
        found = [seen[key] for key in keys if key in seen] or [NOTHING_UNJUDGED]
        return found[0] if len(found) == 1 else np.unique(np.concatenate(found))

    return list(map(of, families))


def unjudged_wording(store: Store, case_ids: pa.ChunkedArray) -> pa.ChunkedArray:
    """For each case, whether it shows wording from after its as_of that no checked judge has read."""
    unread = store.remembered(_UNJUDGED_WORDING)[0] if has_later_wordings(store) else pa.array([], case_ids.type)
    return pc.is_in(case_ids, unread)


def seen_alone(own: np.ndarray, rivals: np.ndarray) -> np.ndarray:
    """The places of the cases that showed an unjudged text to the first, and not to the second."""
    if own is rivals or not len(own):
        return NOTHING_UNJUDGED
    return np.unique(np.setdiff1d(own, rivals, assume_unique=True) >> _TEXT_BITS)


def rest_on_unproven_documents(store: Store, versions: Sequence[Row]) -> list[bool]:
    """For each row of `forecasters`, whether it or a member found a document admitted by publication date alone."""
    if not (store.files.of(DOCUMENT_CAPTURES) and store.remembered(_ANY_UNPROVEN)[0][0].as_py()):
        return [False] * len(versions)
    readers = {(row["forecaster"], row["version"]) for row in store.remembered(_UNPROVEN_READERS).to_pylist()}
    return [any((own["forecaster"], own["version"]) in readers for own in with_members(store, row)) for row in versions]


def with_members(store: Store, version: Row, dependants: tuple[str, ...] = ()) -> Iterator[Row]:
    """A row of `forecasters`, and those of all that it is computed from."""
    yield version
    if version["kind"] in ("ensemble", "adjusted"):
        names = [name for name in ensemble_members(store, version) if name not in dependants]
        for name, member in stored_versions(store, names).items():
            yield from with_members(store, member, (*dependants, name))


def _numbered(shown: pa.Table, text: str, reader: list[str], kind: int) -> dict[object, np.ndarray]:
    """Per reader, its unjudged texts in ascending order. The lowest bit keeps the kinds of text apart."""
    shown = shown.filter(pc.invert(shown["judged"]))
    texts = pc.index_in(shown[text], shown[text].unique()).to_numpy().astype(np.int64)
    numbers = shown["place"].to_numpy() << _TEXT_BITS | texts << 1 | kind
    places = shown.select(reader).to_pandas().groupby(reader).indices
    return {key: np.unique(numbers[own]) for key, own in places.items()}


def with_refused_temperature(home: Home) -> set[str]:
    """The current forecasters that ran at the model's own temperature, because the model refused theirs."""
    options = {name: orjson.loads(row["options"] or "{}") for name, row in home.store.current_forecasters().items()}
    names = [name for name, own in options.items() if own.get("temperature") is not None]
    return set(home.store.query(_REFUSED, [names])[0].to_pylist()) if names else set()
