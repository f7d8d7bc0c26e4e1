"""Imports files of documents. Each counts whole or not at all, and an interrupted one goes on where it stopped."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import orjson

from forecast_assets.context.corpus.adding import add_documents
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.imports import limits
from forecast_assets.imports.change import errors_naming, import_lock
from forecast_assets.imports.documents.parts import LONGEST_DOCUMENT, DocumentOptions, DocumentPart
from forecast_assets.imports.documents.tables import table_parts
from forecast_assets.store.store import Transaction
from forecast_assets.store.tables.common import IMPORT_INPUTS
from forecast_assets.utils.clock import zoneless
from forecast_assets.utils.hashing import digest, file_sha256
from forecast_assets.utils.phrases import counted, listed
from forecast_assets.utils.progress import track
from forecast_assets.utils.unicode import valid_text

_SUFFIXES = {".warc", ".wet", ".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx"}
# The progress rows of an unfinished transaction are hidden with the rest of it, so they are read from the history.
_PROGRESS = """
    SELECT batch, state, counts FROM import_inputs_history i JOIN batches ON batch = i.batch_id
    WHERE part = ? AND state <> 'withdrawn' ORDER BY i.recorded_at DESC LIMIT 1
"""


@dataclass
class ImportedDocuments:
    """`documents` were taken, and `new_texts` of them were not stored already. `skipped` counts the rest by reason."""

    documents: int = 0
    new_texts: int = 0
    unproven: int = 0
    split: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    files: int = 0
    files_imported_before: int = 0
    notes: list[str] = field(default_factory=list)

    def lines(self) -> list[str]:
        """What happened, in sentences. The first is the summary."""
        lines = [f"Imported {counted(self.documents, 'document')}, with {counted(self.new_texts, 'new text')}."]
        if self.files_imported_before:
            lines = [*lines[: self.files], f"{counted(self.files_imported_before, 'file')} had been imported already."]
        if skipped := [f"{count:,} {reason}" for reason, count in Counter(self.skipped).most_common() if count]:
            lines.append(f"Skipped: {', '.join(skipped)}.")
        if self.split:
            lines.append(f"Split into parts of {LONGEST_DOCUMENT:,} characters: {counted(self.split, 'text')}.")
        if self.unproven:
            lines.append(
                f"Admitted by publication date alone: {counted(self.unproven, 'document')}. "
                "Forecasters that find any of them are marked unproven_documents."
            )
        return lines + self.notes


def import_document_files(home: Home, paths: Sequence[Path], options: DocumentOptions) -> ImportedDocuments:
    """Tables, WARC files, and folders of either. A file that is refused stops the import, and earlier ones stay."""
    home.require_real_data()
    options, done = options.checked(), ImportedDocuments()
    files = list(dict.fromkeys(file for path in paths for file in _files_in(path, done)))
    megabytes = sum(file.stat().st_size for file in files) // limits.MB
    with track("Importing documents (MB)", megabytes or None) as advance:
        read = shown = 0
        for file in files:
            size = file.stat().st_size
            try:
                for fraction in _import_file(home, file, options, done):
                    reached = int(read + fraction * size) // limits.MB
                    advance(reached - shown, counted(done.documents, "document"))
                    shown = reached
            except ForecastError as error:
                kept = f"\nKept what was imported from {counted(done.files, 'earlier file')}." if done.files else ""
                raise ForecastError(f"{error}{kept}") from None
            read += size
    return done


def _files_in(path: Path, done: ImportedDocuments) -> list[Path]:
    if path.is_file():
        if _is_headlines(path):
            raise ForecastError(f"{path} only lists the titles of a day of forecast-news. Import the file beside it.")
        return [path]
    if not path.is_dir():
        raise ForecastError(f"{path} is not a file or a folder." if path.exists() else f"There is no {path}.")
    # Editors and archivers leave hidden files and lock files beside the real ones.
    shown = (file for file in sorted(path.rglob("*")) if file.is_file() and not file.name.startswith("~$"))
    files = [file for file in shown if not any(name.startswith(".") for name in file.relative_to(path).parts)]
    files = [file for file in files if not _is_headlines(file)]
    if others := [file for file in files if _SUFFIXES.isdisjoint(map(str.lower, file.suffixes[-2:]))]:
        done.notes.append(f"Passed over {listed(file.name for file in others)}: not named as a table or a WARC file.")
    if len(others) == len(files):
        raise ForecastError(f"{path} holds no file that ends in {listed(sorted(_SUFFIXES), len(_SUFFIXES))}.")
    return sorted(set(files) - set(others))


def _is_headlines(path: Path) -> bool:
    return path.match("headlines*.json") and any(path.parent.glob("articles*.parquet"))


def _import_file(home: Home, path: Path, options: DocumentOptions, done: ImportedDocuments) -> Iterator[float]:
    """Yields the fraction of the file that has been stored."""
    from forecast_assets.imports.documents.warc import is_warc, warc_parts

    with import_lock(home), errors_naming(label := valid_text(path.name)):
        content = file_sha256(path)
        key = f"documents {digest(content, options.model_dump(mode='json', exclude_defaults=True), length=32)}"
        transaction, position = Transaction(home.store, "documents", label), 0
        for earlier in home.store.rows(_PROGRESS, [key]):
            if earlier["state"] == "committed":
                done.files_imported_before += 1
                return
            transaction.id, position = earlier["batch"], orjson.loads(earlier["counts"])["position"]
            done.notes.append(f"Went on with {label} where an earlier import stopped. Its documents count too.")
        if is_warc(path):
            parts = warc_parts(path, options, position, home.settings.context.fetch.extraction_processes)
        else:
            parts = table_parts(path, options, position, zoneless(home.now()))
        for part in parts:
            store_part(home, part, transaction, done)
            progress = orjson.dumps({"position": part.position}).decode()
            transaction.append(IMPORT_INPUTS, [{"part": key, "digest": content, "counts": progress}])
            yield part.fraction_read
        transaction.commit()
        done.files += 1


def store_part(home: Home, part: DocumentPart, transaction: Transaction, done: ImportedDocuments) -> None:
    """Add the part's documents to the corpus, and to the counts in `done`."""
    done.new_texts += add_documents(home, part.rows, transaction)
    done.documents += len(part.rows)
    done.unproven += sum(not row.get("proven", True) for row in part.rows)
    done.split += part.split
    done.skipped += part.skipped
    done.notes += [note for note in part.notes if note not in done.notes][: max(0, 20 - len(done.notes))]
