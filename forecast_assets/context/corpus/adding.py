"""Stores documents: each text once, with a row for each sighting of it."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from forecast_assets.home import Home
from forecast_assets.store.store import Store, Transaction
from forecast_assets.store.tables.context import DOCUMENT_CAPTURES, DOCUMENTS
from forecast_assets.utils.clock import zoneless
from forecast_assets.utils.hashing import digest
from forecast_assets.utils.unicode import valid_text

_STORED = "SELECT document_id FROM documents_history SEMI JOIN found USING (document_id) WHERE NOT withdrawn"


def document_id_of(text: str) -> str:
    return digest(text, length=24)


def add_texts(store: Store, texts: Mapping[str, str]) -> int:
    """Store those of the texts, given by id, that are new. `Store.add` would read every stored text to compare it."""
    stored = set(store.query(_STORED, found=pa.table({"document_id": list(texts)}))[0].to_pylist() if texts else ())
    return store.append(DOCUMENTS, [{"document_id": key, "text": texts[key]} for key in texts if key not in stored])


def add_documents(home: Home, rows: Sequence[Mapping[str, Any]], transaction: Transaction | None = None) -> int:
    """Rows have `text` and `captured_at`, and may have other columns of `document_captures`. Counts the new texts.

    Texts stay out of the transaction, since other imports and snapshots may come to share them. It gets every
    sighting, stored already or not, so that each import can be undone alone.
    """
    texts, captures = {}, []
    for row in rows:
        capture = {"proven": True, "origin": "table", **row}
        text, at = valid_text(capture.pop("text")), zoneless(row["captured_at"])
        document_id = document_id_of(text)
        texts[document_id] = text
        sighting = valid_text(f"{row.get('url') or ''}\n{row.get('title') or ''}")
        capture_id = digest(document_id, sighting, at, capture["proven"], length=24)
        captures.append(capture | {"capture_id": capture_id, "document_id": document_id, "known_at": at})
    new = add_texts(home.store, texts)
    (transaction.append if transaction else home.store.add)(DOCUMENT_CAPTURES, captures)
    return new
