"""Indexing and search as of an instant, each beside tantivy's own on the same documents.

    python benchmarks/corpus.py FOLDER [--documents 1000000] [--words 150]

The documents are invented: words drawn by Zipf's law, as English is once its stop words are gone, captured over a year.
Each step is a process of its own. The import is kept in FOLDER, and both indexes are built anew on each run.
"""

import argparse
import shutil
import statistics
import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import tantivy
from measure import run

from forecast_assets.context.corpus.index import microseconds, open_index
from forecast_assets.context.corpus.ranking import analyzer
from forecast_assets.context.corpus.search import Corpora
from forecast_assets.home import Home
from forecast_assets.imports.documents.load import import_document_files
from forecast_assets.imports.documents.parts import DocumentOptions

START = datetime(2025, 1, 1, tzinfo=UTC)
VOCABULARY, QUERIES, ROWS_PER_GROUP = 200_000, 100, 20_000


def drawer(seed: int) -> Callable[[int], pa.Array]:
    letters = np.random.default_rng(0).integers(97, 123, (VOCABULARY, 8), np.uint8)
    words = pa.array([bytes(row[: 4 + place % 5]).decode() for place, row in enumerate(letters)])
    # Every fifteenth word or so ends a sentence.
    words = pa.concat_arrays([words, pc.binary_join_element_wise(words, ".", "")])
    rng, offset = np.random.default_rng(seed), 30

    def draw(count: int) -> pa.Array:
        ranks = (offset * (1 + VOCABULARY / offset) ** rng.random(count) - offset).astype(int)
        return words.take(ranks + VOCABULARY * (rng.random(count) < 1 / 15))

    return draw


def write_table(path: Path, documents: int, words: int) -> None:
    draw, rng = drawer(1), np.random.default_rng(2)

    def texts(lengths: np.ndarray) -> pa.Array:
        return pc.binary_join(pa.ListArray.from_arrays(np.cumsum([0, *lengths]), draw(lengths.sum())), " ")

    def group(first: int) -> pa.Table:
        count = min(ROWS_PER_GROUP, documents - first)
        seconds = START.timestamp() + rng.uniform(0, 365 * 86400, count)
        return pa.table(
            {
                "text": texts(1 + (words * rng.lognormal(-0.25, 0.7, count)).astype(int)),
                "title": texts(np.full(count, 6)),
                "url": [f"https://news.example/{first + place}" for place in range(count)],
                "captured_at": pa.array(seconds.astype(int), pa.timestamp("s", "UTC")),
            }
        )

    with pq.ParquetWriter(path, group(0).schema) as writer:
        for first in range(0, documents, ROWS_PER_GROUP):
            writer.write_table(group(first))


def own_index(folder: Path) -> tantivy.Index:
    """The same words, with their frequencies and no positions, and the same stored fields."""
    builder = tantivy.SchemaBuilder()
    builder.add_text_field("text", stored=True, tokenizer_name="words", index_option="freq")
    builder.add_text_field("url", stored=True, tokenizer_name="raw", index_option="basic")
    builder.add_integer_field("captured_at", stored=True, fast=True)
    (folder / "own").mkdir(exist_ok=True)
    index = tantivy.Index(builder.build(), str(folder / "own"))
    index.register_tokenizer("words", analyzer())
    return index


def build_own_index(folder: Path) -> None:
    writer = own_index(folder).writer(256_000_000)
    for chunk in pq.ParquetFile(folder / "documents.parquet").iter_batches(2048):
        times = chunk["captured_at"].cast(pa.timestamp("us")).cast(pa.int64()).to_pylist()
        for title, text, url, at in zip(*(chunk[n].to_pylist() for n in ("title", "text", "url")), times, strict=True):
            document = tantivy.Document()
            document.add_text("text", f"{title}\n{text}")
            document.add_text("url", url)
            document.add_integer("captured_at", at)
            writer.add_document(document)
    writer.commit()
    writer.wait_merging_threads()


def search_both(folder: Path) -> None:
    """Each query has its own instant, so nothing that was counted for one serves another."""
    index, corpora, draw, rng = own_index(folder), Corpora(Home(folder)), drawer(3), np.random.default_rng(4)
    searcher = index.searcher()

    def own(query: str, as_of: datetime) -> set[str]:
        by_then = tantivy.Query.range_query(
            index.schema, "captured_at", tantivy.FieldType.Integer, None, microseconds(as_of)
        )
        both = index.parse_query(query, ["text"]).and_must_match(by_then)
        return {searcher.doc(address)["url"][0] for _, address in searcher.search(both, 10, count=False).hits}

    def ours(query: str, as_of: datetime) -> set[str]:
        return {hit.url for hit in corpora.at(as_of).search(query)}

    ours("warm", START)
    for words in (3, 8, 20):
        seconds: dict[object, list[float]] = {own: [], ours: []}
        shared = []
        for _ in range(QUERIES):
            query = " ".join(draw(words).to_pylist()).replace(".", "")
            as_of, found = START + timedelta(days=rng.uniform(30, 365)), []
            for search in (own, ours):
                start = time.perf_counter()
                found.append(search(query, as_of))
                seconds[search].append(time.perf_counter() - start)
            shared.append(len(found[0] & found[1]))
        theirs, mine = (1000 * statistics.median(seconds[search]) for search in (own, ours))
        print(
            f"search, {words:2} words  {mine:6.1f} ms against {theirs:6.1f} ms: {mine / theirs:.2f} times. "
            f"{statistics.fmean(shared):.1f} of the top 10 are the same."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--documents", type=int, default=1_000_000)
    parser.add_argument("--words", type=int, default=150, help="The mean length of a document.")
    parser.add_argument("--step", help="Run only this step, in this process.")
    given = parser.parse_args()
    folder = given.folder.resolve() / f"corpus-{given.documents}-{given.words}"
    folder.mkdir(parents=True, exist_ok=True)
    table = folder / "documents.parquet"
    steps: dict[str, Callable[[], object]] = {
        "write": lambda: write_table(table, given.documents, given.words),
        "import": lambda: import_document_files(Home(folder), [table], DocumentOptions()),
        "own-index": lambda: build_own_index(folder),
        "index": lambda: open_index(Home(folder)),
        "search": lambda: search_both(folder),
    }
    if given.step:
        steps[given.step]()
        return
    command = (sys.executable, *sys.argv, "--step")
    if not (folder / "data").exists():
        run(folder, *command, "write")
        print(f"import             {run(folder, *command, 'import')}", flush=True)
    for built in (folder / "own", folder / "data" / "index"):
        shutil.rmtree(built, ignore_errors=True)
    theirs, ours = run(folder, *command, "own-index"), run(folder, *command, "index")
    print(f"tantivy's indexing {theirs}")
    print(f"indexing           {ours}: {ours.seconds / theirs.seconds:.2f} times", flush=True)
    print(run(folder, *command, "search").output, end="")


if __name__ == "__main__":
    main()
