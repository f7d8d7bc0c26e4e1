"""The search index: a local cache of the `corpus` view, brought up to date whenever it is opened."""

import bisect
import shutil
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from pathlib import Path

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet as pq
import tantivy
from filelock import FileLock

from forecast_assets.context.corpus.ranking import analyzer, normalised
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.questions.case import Document
from forecast_assets.store.database import Database
from forecast_assets.store.files import write_whole
from forecast_assets.store.tables.common import TRANSACTIONS
from forecast_assets.store.tables.context import DOCUMENT_CAPTURES, DOCUMENTS, SNAPSHOT_SOURCES
from forecast_assets.store.views.context import CORPUS_CAPTURES
from forecast_assets.utils.clock import as_utc
from forecast_assets.utils.hashing import checksum, digest
from forecast_assets.utils.progress import notice, track

# Raise it when a change to the index, the ranking or the snippets can change what a search returns.
SEARCH_REVISION = 1

_LAYOUT = f"{SEARCH_REVISION} {version('tantivy')}"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MANIFEST, _ENTRIES = "manifest.json", "entries.parquet"
_WRITER_BYTES = 256_000_000
_ROWS_PER_READ = 2048

# `entry` changes with anything that a search shows of a document. Its id stands for its text.
_WANTED = """
    SELECT document_id, title, url, epoch_us(captured_at) AS captured_at, proven,
        md5_number_lower(to_json([document_id, title, url, captured_at::VARCHAR, proven::VARCHAR])::VARCHAR) AS entry
    FROM corpus
"""
_NO_ENTRIES = pa.schema({"document_id": pa.string(), "captured_at": pa.int64(), "entry": pa.uint64()})


@dataclass(frozen=True)
class OpenIndex:
    """The index as it was when it was opened. Later updates, by any process, do not show in it."""

    schema: tantivy.Schema
    searcher: tantivy.Searcher
    # Every document's capture time in order, and the running XOR of their entries.
    times: np.ndarray
    hashes: np.ndarray

    def count(self, as_of: datetime) -> int:
        return bisect.bisect_right(self.times, microseconds(as_of))

    def document(self, address: tantivy.DocAddress) -> Document:
        document_id, title, url, captured_at, proven, text = orjson.loads(self.searcher.doc(address)["record"][0])
        at = _EPOCH + timedelta(microseconds=captured_at)
        return Document(
            document_id=document_id, title=title or "", url=url or "", captured_at=at, text=text, proven=proven
        )


def microseconds(moment: datetime) -> int:
    return (as_utc(moment) - _EPOCH) // timedelta(microseconds=1)


def check_index(home: Home) -> None:
    """Read every byte of the index, if there is one, and rebuild it if any has changed."""
    if (home.data / "index").exists():
        open_index(home, check=True)


def open_index(home: Home, check: bool = False) -> OpenIndex:
    """Index what has arrived since the last call, and rebuild an index that is damaged. Processes take turns."""
    store, folder = home.store, home.data / "index"
    try:
        with FileLock(home.data / ".index.lock"):
            if (indexed := _indexed_records(folder)) is not None:
                with suppress(ValueError):
                    return _updated(store, folder, indexed, check)
            if (folder / _MANIFEST).exists():
                notice(f"The search index in {folder} is damaged or from another release. Rebuilding it.")
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(exist_ok=True)
            pq.write_table(pa.Table.from_batches([], _NO_ENTRIES), folder / _ENTRIES)
            return _updated(store, folder, "")
    except (OSError, ValueError) as error:
        raise ForecastError(f"Cannot write the search index in {folder}: {error}. No record is lost.") from error


def _indexed_records(folder: Path) -> str | None:
    """Which record files the index covers. None if any of its own files is not as it was written."""
    try:
        manifest = orjson.loads((folder / _MANIFEST).read_bytes())
        intact = manifest["layout"] == _LAYOUT and manifest["files"] == _stamps(folder, list(manifest["files"]))
        return manifest["records"] if intact else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _verified_checksums(folder: Path) -> dict[str, str]:
    """Raises ValueError unless every file has the checksum that it was written with."""
    written: dict[str, str] = orjson.loads((folder / _MANIFEST).read_bytes()).get("checksums", {})
    if not written or any(checksum(folder / name) != crc for name, crc in written.items()):
        raise ValueError("a file has changed")
    return written


def _stamps(folder: Path, names: list[str]) -> dict[str, list[int]]:
    return {name: [(found := (folder / name).stat()).st_size, found.st_mtime_ns] for name in names}


def _updated(store: Database, folder: Path, indexed: str, check: bool = False) -> OpenIndex:
    index = tantivy.Index(_schema(), str(folder))
    index.config_reader("manual")
    index.register_tokenizer("words", analyzer())
    # Listed before anything is read, so that a file which arrives meanwhile is still new next time.
    files = [store.files.of(table) for table in (DOCUMENTS, DOCUMENT_CAPTURES, SNAPSHOT_SOURCES, TRANSACTIONS)]
    # With the view's text, since a release may admit other documents from the same files.
    records = digest(files, CORPUS_CAPTURES.sql)
    # Before an update too, which would merge damage into new files that pass for whole.
    known = _verified_checksums(folder) if indexed and (check or records != indexed) else {}
    if records != indexed:
        _apply_changes(store, index, folder / _ENTRIES)
        names = [path.name for path in folder.iterdir() if path.name != _MANIFEST and not path.name.startswith(".")]
        manifest: dict[str, object] = {"layout": _LAYOUT, "records": records, "files": _stamps(folder, names)}
        # Only the list of entries and the engine's own list are ever written again under the same name.
        kept = {name: crc for name, crc in known.items() if name not in (_ENTRIES, "meta.json")}
        manifest["checksums"] = {name: kept.get(name) or checksum(folder / name) for name in names}
        write_whole(folder / _MANIFEST, orjson.dumps(manifest))
        index.reload()
    with pq.ParquetFile(folder / _ENTRIES) as file:
        entries = file.read(["captured_at", "entry"])
    times, hashes = entries["captured_at"].to_numpy(), np.bitwise_xor.accumulate(entries["entry"].to_numpy())
    return OpenIndex(index.schema, index.searcher(), times, hashes)


def _schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    builder.add_text_field("words", tokenizer_name="words", index_option="basic")
    builder.add_text_field("document_id", tokenizer_name="raw", index_option="basic")
    builder.add_integer_field("captured_at", fast=True)
    builder.add_float_field("weight", fast=True)
    builder.add_bytes_field("record", stored=True)
    return builder.build()


def _apply_changes(store: Database, index: tantivy.Index, entries: Path) -> None:
    with pq.ParquetFile(entries) as file, store.session("corpus documents_history", indexed=file.read()) as session:
        session.execute(f"CREATE TEMP TABLE wanted AS {_WANTED}")
        gone = session.sql("SELECT document_id FROM indexed ANTI JOIN wanted USING (document_id, entry)").fetchall()
        session.execute("CREATE TEMP VIEW arrived AS FROM wanted ANTI JOIN indexed USING (document_id, entry)")
        ((count, first),) = session.sql(
            "SELECT count(DISTINCT document_id), min(recorded_at) FROM documents SEMI JOIN arrived USING (document_id)"
        ).fetchall()
        if not (gone or count):
            return
        # Not in a `with` block, which would commit half of an interrupted update.
        writer = index.writer(_WRITER_BYTES)
        with track("Indexing documents", count) as advance:
            for (document_id,) in gone:
                writer.delete_documents_by_term("document_id", document_id)
            # The time spares a daily update from reading the texts of older files.
            texts = session.execute(
                """
                SELECT document_id, title, url, captured_at, proven, text
                FROM documents JOIN arrived USING (document_id) WHERE recorded_at >= ?
                """,
                [first],
            )
            while rows := texts.fetchmany(_ROWS_PER_READ):
                for row in rows:
                    writer.add_document(_indexed(row))
                advance(len(rows))
        writer.commit()
        writer.wait_merging_threads()
        listed = session.sql("SELECT document_id, captured_at, entry FROM wanted ORDER BY captured_at").to_arrow_table()
    pq.write_table(listed, entries)


def _indexed(row: tuple[str, str | None, str | None, int, bool, str]) -> tantivy.Document:
    document_id, title, _, captured_at, _, text = row
    document = tantivy.Document()
    document.add_text("words", normalised(f"{title or ''}\n{text}"))
    document.add_text("document_id", document_id)
    document.add_integer("captured_at", captured_at)
    # The engine multiplies a score by log2(2 + weight).
    document.add_float("weight", 2 ** _multiplier(document_id, len(text)) - 2)
    document.add_bytes("record", orjson.dumps(row))
    return document


def _multiplier(document_id: str, characters: int) -> float:
    """Offsets a long text's chance of holding any word. The id breaks ties, which the engine would break by layout."""
    return (1 + 1 / (1 + characters / 4000)) * (1 + int(document_id[:6], 16) / 2**24 / 100)
