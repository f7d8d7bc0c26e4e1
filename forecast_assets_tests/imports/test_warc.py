import gzip
import io
import mmap
import random
from datetime import date, datetime

import pyarrow as pa
import pytest
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from forecast_assets.imports.documents import load, warc
from forecast_assets.imports.documents.load import import_document_files
from forecast_assets.imports.documents.parts import DocumentOptions
from forecast_assets.imports.documents.warc import DAMAGED, TOO_LARGE, ArchivedPage, records

ENGLISH = "The ferry to the island resumes on {} March, the harbour authority said after the storm had passed. "
GERMAN = "Die Fähre zur Insel fährt ab März wieder, teilte die Hafenbehörde nach dem Sturm am Montag mit. "


def html(text, language="en"):
    head = '<title>Ferry news</title><meta property="article:published_time" content="2025-01-05">'
    body = f"<nav><a href='/'>Menu</a></nav><article><p>{text * 4}</p></article>"
    return f'<html lang="{language}"><head>{head}</head><body>{body}</body></html>'.encode()


def record(body, on=1, packed=True, status="200 OK", kind="response", url="https://port.example/a", **headers):
    writer = WARCWriter(out := io.BytesIO(), gzip=packed)
    named = {"Content-Type": "text/html"} | {name.replace("_", "-"): value for name, value in headers.items()}
    http = StatusAndHeaders(status, list(named.items()), protocol="HTTP/1.1")
    fetched = {"WARC-Date": f"2025-03-{on:02}T06:00:00Z", "WARC-Record-ID": f"<urn:test:{on}>"}
    made = writer.create_warc_record(url, kind, io.BytesIO(body), len(body), "", fetched, None, http)
    writer.write_record(made)
    return out.getvalue()


def read(content):
    with mmap.mmap(-1, len(content)) as mapped:
        mapped.write(content)
        found = [one for one, _ in records(mapped, 0)]
    return [one.download.body if isinstance(one, ArchivedPage) else one for one in found]


@pytest.mark.parametrize("packed", [True, False])
def test_a_damaged_record_is_counted_and_the_others_are_read(packed):
    rng = random.Random(0)
    bodies = [rng.randbytes(size).hex().encode() for size in (200, 50_000, 300, 20_000)]
    whole = [record(body, packed=packed) for body in bodies]
    assert read(b"".join(whole)) == bodies
    for _ in range(60):
        place = rng.randrange(len(whole))
        # An uncompressed record's own header has no checksum.
        at = rng.randrange(0 if packed else whole[place].index(b"HTTP/1.1"), len(whole[place]) - 20)
        rest = rng.choice([b"", b"\xff" * 12 + whole[place][at + 12 :], whole[place][at + 12 :]])
        content = b"".join([*whole[:place], whole[place][: at + 1], rest, *whole[place + 1 :]])
        assert read(content) == [*bodies[:place], DAMAGED, *bodies[place + 1 :]]


def test_encodings_and_sizes_of_records():
    chunked = b"3\r\nabc\r\n2\r\nde\r\n0\r\n\r\n"
    content = [
        record(gzip.compress(b"packed"), Content_Encoding="gzip"),
        record(chunked, Transfer_Encoding="chunked"),
        record(gzip.compress(bytes(6 * 2**20)), Content_Encoding="gzip"),
    ]
    assert read(b"".join(content)) == [b"packed", b"abcde", TOO_LARGE]
    assert read(gzip.compress(record(b"one", packed=False) + record(b"two", packed=False))) == [b"one", b"two"]


@pytest.mark.parametrize(("encoding", "codec"), [("br", "brotli"), ("zstd", "zstd")])
def test_pages_as_a_browser_received_them_are_unpacked(encoding, codec):
    page = html(ENGLISH)
    packed = pa.compress(page, codec, asbytes=True)
    content = [
        record(packed, Content_Encoding=encoding),
        record(
            b"%x\r\n%s\r\n0\r\n\r\n" % (len(packed), packed), Content_Encoding=encoding, Transfer_Encoding="chunked"
        ),
        record(page, Content_Encoding=encoding),
        record(packed[:-20], Content_Encoding=encoding),
        record(pa.compress(bytes(6 * 2**20), codec, asbytes=True), Content_Encoding=encoding),
    ]
    assert read(b"".join(content)) == [page, page, page, DAMAGED, TOO_LARGE]


def test_pages_are_dated_by_their_fetch_and_an_interrupted_file_is_resumed(home, tmp_path, monkeypatch):
    first, edited = html(ENGLISH.format(14)), html(ENGLISH.format(21))
    content = [
        record(first, 2),
        record(first, 3, url="https://mirror.example/a"),
        record(b"", kind="request"),
        record(edited, 4)[:-30],
        record(edited, 5),
        record(html(GERMAN, "de"), 5),
        record(html(GERMAN), 5),
        record(b"Gone", 5, status="404 Not Found"),
        record(b"\x89PNG", 5, Content_Type="image/png"),
        record(html(ENGLISH.format(30)), 9),
    ]
    (path := tmp_path / "crawl.bin").write_bytes(b"".join(content))
    options = DocumentOptions(languages=("en",), until=date(2025, 3, 8))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(warc, "PART_BYTES", 2 * len(first))
        patch.setattr(load, "counted", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        import_document_files(home, [path], options)

    done = import_document_files(home, [path], options)
    reasons = {"damaged": 1, "in other languages": 2, "errors or redirects": 1, "not web pages": 1}
    assert (done.documents, done.skipped) == (1, reasons | {"outside the dates": 1})
    old, new = home.store.rows("FROM corpus ORDER BY captured_at")
    assert (old["captured_at"], new["captured_at"]) == (datetime(2025, 3, 2, 6), datetime(2025, 3, 5, 6))
    assert "14 March" in old["text"] and "21 March" in new["text"] and "Menu" not in new["text"]
    assert (new["title"], new["published_at"], new["origin"]) == ("Ferry news", datetime(2025, 1, 5), "warc")
    assert home.store.value("SELECT count(*) FROM document_captures") == 3
