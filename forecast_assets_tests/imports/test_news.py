import gzip
import io
import random
import re
from datetime import date, datetime, time, timedelta
from functools import cache
from itertools import pairwise

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from rich.filesize import decimal

import forecast_assets
from forecast_assets.context.corpus.search import corpus_at
from forecast_assets.errors import ForecastError
from forecast_assets.imports import downloads
from forecast_assets.imports.documents import warc
from forecast_assets.imports.documents.load import import_document_files
from forecast_assets.imports.documents.parts import DocumentOptions
from forecast_assets.imports.news import articles, load, sources
from forecast_assets.imports.news.partial_parquet import PartialParquet, gaps
from forecast_assets.imports.undo import undo_import
from forecast_assets.sandbox.server import HttpResponse
from forecast_assets_tests.archives import add_questions, day, question
from forecast_assets_tests.exchanges import Stub, column, configure
from forecast_assets_tests.imports.test_warc import ENGLISH, GERMAN, html, record

TREE = "/api/datasets/shash42/forecast-news/tree/main"
FILES = "/datasets/shash42/forecast-news/resolve/main"


def march(number):
    return date(2025, 3, 1) + timedelta(days=number - 1)


def name_of(number):
    return f"{march(number):%Y/%m/%d}/articles_b0000.parquet"


def parquet(table, **options):
    pq.write_table(table, out := io.BytesIO(), **{"compression": "zstd"} | options)
    return out.getvalue()


def table_of(number, *rows):
    """The columns and types that forecast-news is written with."""
    days = dict.fromkeys(("date", "date_publish", "date_modify"), pa.date32())
    texts = dict.fromkeys(("url", "content", "description"), pa.string())
    schema = dict.fromkeys(("id", "title", "source"), pa.string()) | days | texts | {"authors": pa.list_(pa.string())}
    usual = {"title": "Ferry", "date": march(number), "date_publish": march(number - 9), "url": "https://a.example/1"}
    return pa.Table.from_pylist([usual | row for row in rows], pa.schema(schema))


@cache
def large_day(number):
    """One row group of ten stretches. Each has eight texts of one site, which begin with their addresses."""
    rng, urls = random.Random(number), [f"https://www.s{n // 8}.example/{number}/{n}" for n in range(80)]
    table = table_of(number, *({"url": url, "content": f"{url} {rng.randbytes(2000).hex()}"} for url in urls))
    rows = [8 * stretch + n if n >= 0 else None for stretch in range(10) for n in range(8 - articles.STRETCH, 8)]
    return parquet(table.take(rows), data_page_size=1, dictionary_pagesize_limit=20_000, write_statistics=False)


class Hub(Stub):
    """forecast-news and CC-NEWS. `ranges` has each part of a file that was sent."""

    def __init__(self):
        super().__init__({TREE: self.tree})
        self.files, self.ranges = {}, []

    def tree(self, request):
        entries = [{"type": "directory", "path": "2025"}, {"type": "file", "path": "README.md", "size": 9}]
        for name, content in self.files.items():
            headlines = name.replace("articles", "headlines").replace("parquet", "json")
            entries += [{"type": "file", "path": path, "size": len(content)} for path in (name, headlines)]
        start = int(request.param("cursor", "0"))
        link = {"Link": f'<{self.url}{TREE}?cursor={start + 5}>; rel="next"'} if entries[start + 5 :] else {}
        return HttpResponse.json(entries[start : start + 5], headers=link)

    def serve(self, path, content):
        def part(request):
            start, last = map(int, request.headers["range"].removeprefix("bytes=").split("-"))
            sent = content[start : last + 1]
            self.ranges.append((path, start, start + len(sent)))
            where = f"bytes {start}-{start + len(sent) - 1}/{len(content)}"
            return HttpResponse(206, sent, headers={"Content-Range": where})

        self.routes[path] = part

    def add(self, number, content):
        self.files[name_of(number)] = content
        self.serve(f"/cdn/{number}", content)
        self.routes[f"{FILES}/{name_of(number)}"] = HttpResponse(302, headers={"Location": f"/cdn/{number}"})

    def add_warcs(self, contents):
        paths = [f"crawl-data/CC-NEWS/2025/03/CC-NEWS-202503{number:02}010000-00001.warc.gz" for number in contents]
        listing = HttpResponse(body=gzip.compress("\n".join(paths).encode()))
        self.routes["/crawl-data/CC-NEWS/2025/03/warc.paths.gz"] = listing
        for path, content in zip(paths, contents.values(), strict=True):
            self.serve(f"/{path}", content)

    def run(self, first=1, last=None, size=10**9, folder=None, **options):
        self.ranges.clear()
        span = {"since": first and march(first), "until": march(last or len(self.files))}
        return load.import_news(self.home, DocumentOptions(**span, **options), folder, size / load.GB)

    @property
    def sent(self):
        return sum(stop - start for _, start, stop in self.ranges)

    @property
    def corpus(self):
        return set(column(self.home, "SELECT url FROM corpus"))


@pytest.fixture
def hub(home_path, monkeypatch):
    monkeypatch.setattr(downloads, "backoffs", lambda *_: [0])
    monkeypatch.setenv("HF_TOKEN", "hf_" + "a1B2" * 8)
    with Hub() as hub:
        addresses = {"news_hub_url": hub.url, "cc_news_url": hub.url, "news_languages": []}
        hub.home = configure(home_path, {}, imports=addresses)
        yield hub
    assert not any("authorization" in request.headers or "headlines" in request.path for request in hub.requests)


def test_rows_of_any_layout_are_read_alone_and_damage_is_an_error():
    rng = random.Random(0)
    for _ in range(25):
        pool = [None, "", *(rng.randbytes(rng.choice([3, 90, 2500])).hex() for _ in range(rng.choice([3, 200])))]
        texts = rng.choices(pool, k=rng.randrange(1, 120))
        options = {
            "compression": ["zstd", "snappy", "none"],
            "data_page_version": ["1.0", "2.0"],
            "use_dictionary": [True, False],
            "dictionary_pagesize_limit": [100, 10**6],
            "write_statistics": [True, False],
            "write_page_checksum": [True, False],
            "write_page_index": [True, False],
            "write_batch_size": [7, 1024],
            "row_group_size": [50, 1000],
        }
        table = pa.table({"n": range(len(texts)), "content": pa.array(texts, pa.string())})
        content = parquet(table, data_page_size=1, **{name: rng.choice(values) for name, values in options.items()})
        fetched = []

        def read_all(content, fetched=fetched):
            with PartialParquet(len(content), lambda a, b: fetched.append((a, b)) or content[a:b]) as file:
                spans = list(pairwise([*range(0, file.metadata.num_rows, 45), file.metadata.num_rows]))
                read = {span: file.read_rows("content", span) for span in rng.sample(spans, len(spans))}
            return [text for span in spans for text in read[span]]

        assert read_all(content) == texts
        assert all(gaps(span, fetched[:place]) == [span] for place, span in enumerate(fetched))
        with pytest.raises((ValueError, OSError)):
            read_all(content[: rng.randrange(len(content))])


def test_an_allowance_is_spread_over_days_and_sites_and_a_larger_one_only_adds(hub):
    for number in range(1, 15):
        hub.add(number, large_day(number))
    planned = hub.run(size=900_000, dry_run=True)
    assert "2025-03-01 to 2025-03-14 is 2.4 MB in forecast-news (14 days)" in planned.lines()[0] and not hub.ranges

    done, small = hub.run(size=900_000), hub.corpus
    assert 800_000 < hub.sent == done.bytes_read <= 900_000 and done.days == 14
    assert len({url.split("/")[2] for url in small}) >= 8
    assert hub.home.store.value("SELECT bool_and(starts_with(text, url || ' ')) FROM corpus")
    assert hub.home.store.value("SELECT sum(documents) FROM news_days") == len(small)
    assert hub.run(size=900_000).lines()[0] == "No news was added." and not hub.ranges

    more = hub.run(size=1_800_000)
    assert done.bytes_read + hub.sent <= 1_800_000 and more.documents == more.new_texts == len(hub.corpus - small) > 0
    assert small < hub.corpus
    undo_import(hub.home, "1")
    assert not small & hub.corpus
    hub.run()
    assert len(hub.corpus) == 14 * 80
    assert not hub.run(sites=("s3.example",)).documents and not hub.ranges


def test_an_allowance_too_small_for_every_day_reaches_every_week(hub):
    for number in range(1, 29):
        hub.add(number, large_day(number))
    done = hub.run(size=28 * 15_000)
    days = column(hub.home, "SELECT DISTINCT day(captured_at) FROM corpus")
    assert hub.sent <= 28 * 15_000 and {(number - 1) // 7 for number in days} == {0, 1, 2, 3}
    assert f"did not reach {28 - len(days)} days" in done.notes[-1]
    again = hub.run(size=28 * 15_000)
    assert not again.documents and not hub.ranges
    assert f"up to {decimal(28 * 15_000 - done.bytes_read)} to read now" in again.plan[1]


def test_an_allowance_that_reaches_no_day_is_an_error_that_names_one_which_does(hub):
    for number in range(1, 4):
        hub.add(number, large_day(number))
    with pytest.raises(ForecastError, match="too little to read any article") as refused:
        hub.run(size=15_000)
    assert hub.run(size=float(re.search(r"About --max-gb (\S+)", str(refused.value))[1]) * load.GB).days == 3


def test_a_server_that_fails_within_a_day_is_not_called_damage_and_what_it_sent_is_kept(hub):
    hub.add(1, large_day(1))
    part = hub.routes["/cdn/1"]
    hub.routes["/cdn/1"] = lambda request: part(request) if hub.sent < 40_000 else HttpResponse(503)
    assert "cannot be downloaded: HTTP 503" in hub.run(size=150_000).failure() and len(hub.corpus) == 16


@pytest.mark.parametrize(("other", "crawled"), [({}, 5), ({"date_download": "2025-03-09"}, 9)])
def test_date_is_the_crawl_day_only_where_no_column_names_another(home, tmp_path, other, crawled):
    row = {"content": "Ferry", "date": "2025-03-05", "date_publish": "2025-03-01", "date_modify": ""} | other
    (file := tmp_path / "news.csv").write_text(f"{','.join(row)}\n{','.join(row.values())}\n")
    import_document_files(home, [file], DocumentOptions())
    assert column(home, "SELECT captured_at FROM corpus WHERE proven") == [datetime.combine(march(crawled), time.max)]


def test_only_the_pages_of_a_site_are_downloaded(hub):
    hub.add(1, large_day(1))
    done = hub.run(sites=("https://www.S3.example/news", "7.example"))
    assert hub.corpus == {f"https://www.s3.example/1/{n}" for n in range(24, 32)}
    assert hub.sent < len(large_day(1)) / 4 and done.skipped["from other sites"] == 10 * articles.STRETCH - 8
    assert not hub.run(sites=("s3.example",)).documents and not hub.ranges
    with pytest.raises(ForecastError, match="--site takes a domain"):
        hub.run(sites=("BBC News",))


@pytest.mark.parametrize("route", ["hub", "copy", "documents"])
def test_an_article_counts_from_the_end_of_the_later_crawl_day(hub, tmp_path, route):
    rows = [
        {"content": f"{ENGLISH} agrees"},
        {"content": f"{ENGLISH} earlier", "date": march(1)},
        {"content": f"{ENGLISH} undated", "date": None},
        {"content": f"{ENGLISH} later", "date": march(9)},
        {"content": f"{ENGLISH} impossible", "date_publish": march(20)},
        {"content": GERMAN},
        {"content": None},
    ]
    hub.add(5, content := parquet(table_of(5, *rows)))
    (file := tmp_path / "copy" / name_of(5)).parent.mkdir(parents=True)
    file.write_bytes(content)
    file.with_name("headlines_b0000.json").write_text('[{"id": "1", "title": "Ferry", "source": "a.example"}]')
    if route == "documents":
        done = import_document_files(hub.home, [tmp_path / "copy"], DocumentOptions(languages=("en",)))
        with pytest.raises(ForecastError, match="only lists the titles"):
            import_document_files(hub.home, [file.with_name("headlines_b0000.json")], DocumentOptions())
    else:
        done = hub.run(5, 5, folder=tmp_path / "copy" / "2025" if route == "copy" else None, languages=("en",))
    found = {r["text"].split()[-1]: r["captured_at"] for r in hub.home.store.rows("FROM corpus WHERE proven")}
    fifth, ninth = (datetime.combine(march(number), time.max) for number in (5, 9))
    assert found == {"agrees": fifth, "earlier": fifth, "undated": fifth, "later": ninth}
    assert sum(done.skipped.values()) == 3 and bool(hub.requests) == (route == "hub")
    assert [len(corpus_at(hub.home, at).search("ferry")) for at in (day(4.99), day(5))] == [0, 3]


def test_days_that_fail_are_named_and_the_next_run_reads_only_those(hub):
    good = {n: parquet(table_of(n, {"content": f"Text {n}", "url": str(n)})) for n in range(1, 10)}
    other = parquet(pa.table({"title": ["a"], "url": ["b"], "content": ["c"]}))
    pointer = b"version https://git-lfs.github.com/spec/v1\n"
    for number, content in (good | {4: good[4][:-30], 5: other, 6: pointer}).items():
        if number not in (2, 3):
            hub.add(number, content)
    hub.routes["/cdn/7"], hub.routes["/cdn/8"] = HttpResponse(503), HttpResponse(200, good[8] * 99)
    failure = hub.run(1, 10).failure()
    assert hub.corpus == {"1", "9"} and failure.startswith("Missing or damaged: 8 days.")
    for named in (
        "03-02 to 2025-03-03 and 2025-03-10 (no file)",
        "04 (damaged: it is cut",
        "no column date",
        "lfs pull",
    ):
        assert named in failure
    assert "07 (cannot be downloaded: HTTP 503" in failure and "does not send parts" in failure
    for number, content in good.items():
        hub.add(number, content)
    assert not hub.run(1, 9).failure() and len(hub.corpus) == 9 and len(hub.ranges) == 7


def test_a_listing_that_breaks_off_imports_nothing(hub):
    for number in range(1, 4):
        hub.add(number, large_day(number))
    assert "2025/03/01" in sources.check_hub(hub.home.settings.imports)
    for broken in (HttpResponse(500), HttpResponse.text("<html>"), HttpResponse.json({"error": "no"})):
        hub.routes[TREE] = lambda request, broken=broken: broken if request.param("cursor") else hub.tree(request)
        with pytest.raises(ForecastError, match="Cannot download forecast-news"):
            hub.run()
    assert not hub.corpus


def test_an_interrupted_import_goes_on_to_the_same_corpus(hub, monkeypatch):
    for number in range(1, 7):
        hub.add(number, large_day(number))
    hub.run(size=500_000)
    uninterrupted, read_articles = hub.corpus, load.read_articles
    undo_import(hub.home)

    def until_the_fourth(visit, processes):
        if visit.file.day == march(4):
            raise KeyboardInterrupt
        return read_articles(visit, processes)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(load, "read_articles", until_the_fourth)
        hub.run(size=500_000)
    hub.run(size=500_000)
    assert hub.corpus == uninterrupted and {path for path, *_ in hub.ranges} == {"/cdn/4", "/cdn/5", "/cdn/6"}


def test_later_days_come_from_ranges_of_cc_news(hub, monkeypatch):
    async def as_plain_text(part, pages, _):
        for page in pages:
            part.add({"text": page.url, "url": page.url, "captured_at": page.captured_at, "published_at": None})
        return part

    monkeypatch.setattr(warc, "_extracted", as_plain_text)
    monkeypatch.setattr(articles, "_SHORTEST_RANGE", 1000)
    rng = random.Random(0)
    crawled = {
        on: [record(rng.randbytes(5000), on + n // 19, url=f"https://w.example/{on}/{n}") for n in range(20)]
        for on in (1, 2, 3)
    }
    crawled[3][2] = crawled[3][2][:100] + bytes(50) + crawled[3][2][150:]
    hub.add(1, parquet(table_of(1)))
    hub.add_warcs({on: b"".join(records) for on, records in crawled.items()})
    assert "2025-03-03" in sources.check_cc_news(hub.home.settings.imports, march(9))

    done = hub.run(1, 3, 80_000)
    assert "in cc-news (2 days)" in done.plan[0] and done.bytes_read <= 80_000
    assert done.days == 2 and done.skipped["damaged"] == 1 and 10 <= len(hub.corpus) < 16
    assert not hub.run(1, 3, 80_000).documents and not hub.ranges
    rest = hub.run(1, 3)
    assert done.documents + rest.documents == len(hub.corpus) == 39 and not rest.skipped["damaged"]
    ends = [datetime.combine(march(number), time.max) for number in (2, 3, 4)]
    assert column(hub.home, "SELECT DISTINCT captured_at FROM corpus WHERE origin = 'cc-news' ORDER BY 1") == ends


def test_the_command_follows_the_cases_and_says_how_many_find_news(hub, forecast):
    assert "no cases" in forecast("import", "news", fails=True).err
    asked = [
        "Will the Holm ferry resume by March 20?",
        "Will the harbour of Wick get a crane?",
        "Will Ada Quist resign?",
    ]
    add_questions(hub.home, [question(str(n), as_of=day(3), question=text) for n, text in enumerate(asked)])
    hub.add(1, parquet(table_of(1, {"content": f"At Holm it is calm. {ENGLISH}"})))
    hub.add_warcs({3: record(html(ENGLISH), 3), 4: record(html("Ada Quist is to resign. "), 4)})
    ran = forecast("import", "news", "--language", "en", fails=True)
    assert ran.err.startswith("The news of 2025-03-01 to 2025-03-03 is") and "2025-03-02 (no file)" in ran.err
    assert "Imported 2 articles of 2 days" in ran.out and "33% of the 3 cases now find" in ran.out
    hub.add(2, parquet(table_of(2)))
    assert forecast_assets.import_news(languages="en", home=hub.home).cases_with_news == 1
    assert "--max-gb" in forecast("import", "news", "--max-gb", "0", "--dry-run", fails=True).err


def test_a_sandbox_takes_no_real_news(hub, tmp_path):
    (hub.home.path / "sandbox.json").write_text('{"offset_seconds": 0}')
    hub.home = type(hub.home)(hub.home.path)
    with pytest.raises(ForecastError, match="only invented data"):
        hub.run(1, 1, folder=tmp_path)
