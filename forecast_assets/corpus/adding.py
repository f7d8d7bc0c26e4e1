"""Stores documents: each text once, and each sighting of it once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from forecast_assets.home import Home
from forecast_assets.store.store import Batch
from forecast_assets.store.tables.corpus import DOCUMENT_CAPTURES
from forecast_assets.store.tables.evidence import DOCUMENTS
from forecast_assets.utils.clock import zoneless
from forecast_assets.utils.hashing import digest


@dataclass(frozen=True)
class AddedDocuments:
    texts: int
    captures: int


def add_documents(home: Home, rows: Sequence[Mapping[str, Any]], batch: Batch | None = None) -> AddedDocuments:
    """Rows have `text` and `captured_at`, and may have the other columns of `document_captures`."""
    texts, captures = {}, []
    for row in rows:
        capture = {"proven": True, "origin": "table", **row}
        text, at = capture.pop("text"), zoneless(row["captured_at"])
        document_id = digest(text, length=24)
        texts[document_id] = text
        capture_id = digest(document_id, row.get("url"), row.get("title"), at, capture["proven"], length=24)
        captures.append(capture | {"capture_id": capture_id, "document_id": document_id, "known_at": at})
    sql = "SELECT document_id FROM found ANTI JOIN documents USING (document_id)"
    new = home.store.query(sql, found=pa.table({"document_id": pa.array(list(texts), pa.string())}))[0].to_pylist()
    home.store.append(DOCUMENTS, [{"document_id": key, "text": texts[key]} for key in new])
    return AddedDocuments(len(new), (batch or home.store).add(DOCUMENT_CAPTURES, captures))
