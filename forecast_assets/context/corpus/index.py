"""The search index: a local cache of the `corpus` view, brought up to date whenever it is opened."""

import bisect
import shutil
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import tantivy
from filelock import FileLock

from forecast_assets.context.corpus.adding import document_id_of
from forecast_assets.context.corpus.ranking import analyzer, normalised
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.questions.case import Document
from forecast_assets.store.database import Database
from forecast_assets.store.files import write_whole
from forecast_assets.store.schema import Table
from forecast_assets.store.sql import literal, scan
from forecast_assets.store.tables.common import TRANSACTIONS
from forecast_assets.store.tables.context import DOCUMENT_CAPTURES, DOCUMENTS, SNAPSHOT_SOURCES
from forecast_assets.store.views.context import CORPUS_CAPTURES, FIRST_SIGHTING
from forecast_assets.utils.clock import as_utc
from forecast_assets.utils.hashing import checksum, digest
from forecast_assets.utils.progress import notice, track

# Raise it when a change to the index, the ranking or the snippets can change what a search returns.
SEARCH_REVISION = 1
# Above any value of `_multiplier`.
LARGEST_MULTIPLIER = 2.03

_LAYOUT = f"{SEARCH_REVISION} {version('tantivy')}"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MANIFEST, _ENTRIES, _META = "manifest.json", "entries.parquet", "meta.json"
_WRITER_BYTES = 256_000_000
_ROWS_PER_READ = 2048

_SOURCES = (DOCUMENTS, DOCUMENT_CAPTURES, SNAPSHOT_SOURCES)
_SHOWN = ["document_id", "title", "url", "captured_at", "proven"]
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
            if manifest := _intact_manifest(folder):
                with suppress(ValueError):
                    if check:
                        _verify(_mapped(folder, manifest["checksums"]), manifest["checksums"])
                    return _updated(store, folder, manifest)
            if (folder / _MANIFEST).exists():
                notice(f"The search index in {folder} is damaged or from another release. Rebuilding it.")
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(exist_ok=True)
            pq.write_table(pa.Table.from_batches([], _NO_ENTRIES), folder / _ENTRIES)
            return _updated(store, folder, {"checksums": {}})
    except (OSError, ValueError) as error:
        raise ForecastError(f"Cannot write the search index in {folder}: {error}. No record is lost.") from error


def _intact_manifest(folder: Path) -> dict[str, Any] | None:
    """None if any of the index's files is not as it was written, by its size and time."""
    try:
        manifest: dict[str, Any] = orjson.loads((folder / _MANIFEST).read_bytes())
        intact = manifest["layout"] == _LAYOUT and manifest["files"] == _stamps(folder, list(manifest["files"]))
        return manifest if intact and manifest["checksums"].keys() == manifest["files"].keys() else None
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None


def _mapped(folder: Path, names: Iterable[str]) -> dict[str, pa.Buffer]:
    """The files' contents, which are read only when they are used, and outlast the files' deletion."""
    contents = {}
    for name in names:
        with pa.memory_map(str(folder / name)) as file:
            contents[name] = file.read_buffer()
    return contents


def _verify(contents: Mapping[str, pa.Buffer], checksums: Mapping[str, str]) -> None:
    if any(zlib.crc32(content) != int(checksums[name], 16) for name, content in contents.items()):
        raise ValueError("a file has changed")


def _stamps(folder: Path, names: list[str]) -> dict[str, list[int]]:
    return {name: [(found := (folder / name).stat()).st_size, found.st_mtime_ns] for name in names}


def _updated(store: Database, folder: Path, manifest: Mapping[str, Any]) -> OpenIndex:
    index = tantivy.Index(_schema(), str(folder))
    index.config_reader("manual")
    index.register_tokenizer("words", analyzer())
    # Listed before anything is read, so that a file which arrives meanwhile is still new next time.
    records = {table: store.files.of(table) for table in (*_SOURCES, TRANSACTIONS)}
    covered = [name for names in records.values() for name in names]
    # With the view's text, since a release may admit other documents from the same files.
    state = {"layout": _LAYOUT, "view": digest(CORPUS_CAPTURES.sql), "covered": covered}
    if any(manifest.get(key) != value for key, value in state.items()):
        known = manifest["checksums"]
        # These are read by every update. Of the segments, only those that it merges need checking, afterwards.
        lists = [name for name in known if name in (_ENTRIES, _META) or name.endswith(".del")]
        _verify(_mapped(folder, lists), known)
        segments = _mapped(folder, known.keys() - set(lists))
        is_added_to = manifest.get("view") == state["view"] and set(manifest["covered"]) <= set(covered)
        touched = _touched(store, records, set(manifest["covered"])) if is_added_to else None
        _apply_changes(store, index, folder / _ENTRIES, touched)
        in_use = (folder / _META).read_text().replace("-", "")
        _verify({name: content for name, content in segments.items() if name.partition(".")[0] not in in_use}, known)
        names = [path.name for path in folder.iterdir() if path.name != _MANIFEST and not path.name.startswith(".")]
        checksums = {name: known[name] if name in segments else checksum(folder / name) for name in names}
        write_whole(folder / _MANIFEST, orjson.dumps(state | {"files": _stamps(folder, names), "checksums": checksums}))
        index.reload()
    with pq.ParquetFile(folder / _ENTRIES) as file:
        entries = file.read(["captured_at", "entry"])
    times, hashes = entries["captured_at"].to_numpy(), np.bitwise_xor.accumulate(entries["entry"].to_numpy())
    return OpenIndex(index.schema, index.searcher(), times, hashes)


def _touched(store: Database, records: Mapping[Table, list[str]], covered: set[str]) -> pa.Table:
    """The documents that a new file names, and those of a transaction that has since been committed or undone."""
    new = {table: [name for name in names if name not in covered] for table, names in records.items()}
    marked = store.query(f"SELECT DISTINCT batch FROM {scan(store.files, TRANSACTIONS, new[TRANSACTIONS])}")[0]
    parts = [f"SELECT document_id FROM {scan(store.files, table, new[table])}" for table in _SOURCES]
    if batches := ", ".join(map(literal, marked.to_pylist())):
        parts += [f"SELECT document_id FROM {table.history} WHERE batch_id IN ({batches})" for table in _SOURCES]
    return store.query(" UNION ".join(parts))


def _schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    builder.add_text_field("words", tokenizer_name="words", index_option="basic")
    builder.add_text_field("document_id", tokenizer_name="raw", index_option="basic")
    builder.add_integer_field("captured_at", fast=True)
    builder.add_float_field("weight", fast=True)
    builder.add_bytes_field("record", stored=True)
    return builder.build()


def _apply_changes(store: Database, index: tantivy.Index, entries: Path, touched: pa.Table | None) -> None:
    """Only the `touched` documents can have changed. None means any."""
    with pq.ParquetFile(entries) as file:
        listed = file.read()
    if touched is None:
        wanted, indexed, others = store.query(_wanted("")), listed, listed.slice(0, 0)
    else:
        wanted = store.query(_wanted("SEMI JOIN touched USING (document_id)"), touched=touched)
        is_touched = pc.is_in(listed["document_id"], touched["document_id"])
        indexed, others = listed.filter(is_touched), listed.filter(pc.invert(is_touched))
    tables = {"wanted": wanted, "indexed": indexed}
    gone = store.query("SELECT document_id FROM indexed ANTI JOIN wanted USING (document_id, entry)", **tables)[0]
    arrived = store.query("FROM wanted ANTI JOIN indexed USING (document_id, entry)", **tables)
    if not (len(gone) or len(arrived)):
        return
    # Not in a `with` block, which would commit half of an interrupted update.
    writer = index.writer(_WRITER_BYTES)
    with track("Indexing documents", len(arrived)) as advance:
        for document_id in gone.to_pylist():
            writer.delete_documents_by_term("document_id", document_id)
        for rows in _with_texts(store, index, arrived, gone):
            for row in rows:
                writer.add_document(_indexed(row))
            advance(len(rows))
    writer.commit()
    writer.wait_merging_threads()
    listed = pa.concat_tables([others, wanted.select(_NO_ENTRIES.names).cast(_NO_ENTRIES)])
    in_order = listed.take(np.argsort(listed["captured_at"].to_numpy(), kind="stable"))
    pq.write_table(in_order, entries, use_dictionary=False, compression="none", write_statistics=False)


def _wanted(restriction: str) -> str:
    """The view `corpus` without its texts. `entry` changes with anything that a search shows of a document."""
    return f"""
        SELECT document_id, title, url, epoch_us(captured_at) AS captured_at, proven, stored_at,
            md5_number_lower(to_json([document_id, title, url, captured_at::VARCHAR, proven::VARCHAR])::VARCHAR)
                AS entry
        FROM (FROM corpus_captures {restriction} QUALIFY {FIRST_SIGHTING})
        JOIN (
            SELECT document_id, max(recorded_at) AS stored_at FROM documents_history {restriction}
            WHERE NOT withdrawn GROUP BY document_id
        ) USING (document_id)
    """


def _with_texts(store: Database, index: tantivy.Index, arrived: pa.Table, gone: pa.ChunkedArray) -> Iterator[list[Any]]:
    """Rows for `_indexed`, from as few of the records' texts as can be.

    A back-fill finds earlier sightings of texts that are stored all over the archive. Those are taken from the index.
    """
    searcher, moved = index.searcher(), []
    for row in arrived.filter(pc.is_in(arrived["document_id"], gone)).select(_SHOWN).to_pylist():
        named = tantivy.Query.term_query(index.schema, "document_id", row["document_id"], "basic")
        for _, address in searcher.search(named, 1, count=False).hits:
            text = orjson.loads(searcher.doc(address)["record"][0])[-1]
            moved += [(*row.values(), text)] if document_id_of(text) == row["document_id"] else []
    yield moved
    rest = arrived.filter(pc.invert(pc.is_in(arrived["document_id"], pa.array([row[0] for row in moved], pa.string()))))
    sql = f"""
        SELECT {", ".join(f"r.{name}" for name in _SHOWN)}, text FROM documents_history d
        JOIN rest r ON r.document_id = d.document_id AND stored_at = recorded_at WHERE recorded_at >= ?
    """
    with store.session(sql, rest=rest) as session:
        texts = session.execute(sql, [pc.min(rest["stored_at"]).as_py()])
        while rows := texts.fetchmany(_ROWS_PER_READ):
            yield rows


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
