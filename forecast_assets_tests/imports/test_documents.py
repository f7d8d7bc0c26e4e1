import gzip
import json
from datetime import UTC, date, datetime

import pandas as pd
import pytest

import forecast_assets
from forecast_assets.context.corpus.adding import add_documents
from forecast_assets.context.corpus.search import corpus_at
from forecast_assets.errors import ForecastError
from forecast_assets.imports import dates
from forecast_assets.imports.documents import load, tables
from forecast_assets.imports.documents.load import import_document_files
from forecast_assets.imports.documents.parts import DocumentOptions
from forecast_assets.imports.undo import undo_import

ROWS = [
    {
        "text": f'Ferry "{n}",\nsecond line é',
        "captured_at": f"2025-03-{n + 1:02}T06:00:00Z",
        "url": f"https://a.example/{n}",
    }
    for n in range(12)
]


def imported(home, *paths, **options):
    return import_document_files(home, paths, DocumentOptions(**options))


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def stored(home, columns="text, captured_at, url"):
    return [tuple(row.values()) for row in home.store.rows(f"SELECT {columns} FROM corpus ORDER BY captured_at, text")]


def test_every_format_read_in_pieces_gives_the_same_documents(home, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "PIECE_BYTES", 400)
    frame = pd.DataFrame(ROWS)
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_csv(tmp_path / "b.csv.gz", index=False, sep=";")
    frame.to_csv(tmp_path / "c.tsv", index=False, sep="\t", encoding="utf-16")
    frame.assign(captured_at=pd.to_datetime(frame["captured_at"])).to_parquet(tmp_path / "d.parquet")
    (tmp_path / "e.json").write_text(json.dumps(ROWS, indent=1))
    (tmp_path / "f.jsonl.gz").write_bytes(gzip.compress(write(tmp_path / "g.jsonl", ROWS).read_bytes()))
    expected = [(row["text"], datetime(2025, 3, n + 1, 6), row["url"]) for n, row in enumerate(ROWS)]
    for place, path in enumerate(sorted(tmp_path.glob("?.*"))):
        done = imported(home, path)
        assert (done.documents, done.new_texts, stored(home)) == (12, 0 if place else 12, expected), path.name
        undo_import(home)
    assert stored(home) == [] and place == 6


def test_an_interrupted_import_shows_nothing_and_then_goes_on(home, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "PIECE_BYTES", 400)
    path, parts, real = write(tmp_path / "news.jsonl", ROWS), [], load.add_documents

    def add(home, rows, batch):
        parts.append(len(rows))
        if len(parts) == 3:
            raise KeyboardInterrupt
        return real(home, rows, batch)

    monkeypatch.setattr(load, "add_documents", add)
    with pytest.raises(KeyboardInterrupt):
        imported(home, path)
    assert stored(home) == []
    assert imported(home, path).documents == 12 - sum(parts[:2]) > 0
    assert len(stored(home)) == home.store.value("SELECT count(*) FROM document_captures_history") == 12

    files = len(home.store.written)
    assert imported(home, path).lines() == ["1 file had been imported already."] and len(home.store.written) == files
    undo_import(home)
    assert imported(home, path).documents == len(stored(home)) == 12


def test_publication_dates_are_refused_unless_accepted(home, tmp_path):
    only = write(tmp_path / "only.jsonl", [{"text": "One.", "date": "2025-03-01"}])
    mapped = write(tmp_path / "mapped.jsonl", [{"text": "Two.", "published_at": "2025-03-02T08:00:00Z"}])
    mixed = write(tmp_path / "mixed.jsonl", [ROWS[5], {"text": "Three.", "published_at": "2025-03-03"}])
    for path, columns in ((only, {}), (mapped, {"captured_at": "published_at"}), (mixed, {})):
        with pytest.raises(ForecastError, match=r"edited after they are published.*--accept-published-dates"):
            imported(home, path, columns=columns)
    assert stored(home) == []
    assert imported(home, only, mixed, accept_published_dates=True).unproven == 2
    imported(home, mapped, columns={"captured_at": "published_at"}, accept_published_dates=True)
    assert stored(home, "captured_at, proven") == [
        (datetime(2025, 3, 1, 23, 59, 59, 999999), False),
        (datetime(2025, 3, 2, 8), False),
        (datetime(2025, 3, 3, 23, 59, 59, 999999), False),
        (datetime(2025, 3, 6, 6), True),
    ]


def test_filters_and_limits_count_what_they_leave_out(home, tmp_path):
    english, at = "The ferry to the island was cancelled because of the storm. ", "2025-03-05"
    rows = [
        {"text": english, "captured_at": at},
        {"text": english * 2000, "captured_at": at, "published_at": "last Tuesday"},
        {"text": "Ja", "captured_at": at, "language": "EN-gb"},
        {"text": "Die Fähre zur Insel fiel wegen des Sturms aus.", "captured_at": at, "language": "German"},
        {"text": "Early.", "captured_at": "2025-03-04T23:59:00Z"},
        {"text": "Late.", "captured_at": "2025-03-05T23:30:00-01:00"},
        {"text": " ", "url": "https://a.example"},
    ]
    day = date(2025, 3, 5)
    done = imported(home, write(tmp_path / "a.jsonl", rows), languages=("EN",), since=day, until=day)
    assert done.skipped == {"outside the dates": 2, "in other languages": 1, "without text": 1}
    assert sorted(stored(home, "length(text), language")) == [(2, "en"), (59, "en"), (20_599, "en"), (100_000, "en")]
    assert "Split into parts of 100,000 characters: 1 text." in done.lines()


def test_a_bad_file_is_refused_whole_with_its_cause(home, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "PIECE_BYTES", 800)
    good = write(tmp_path / "good.jsonl", ROWS)
    (tmp_path / "cut.jsonl.gz").write_bytes(gzip.compress(good.read_bytes())[:-20])
    (tmp_path / "empty").mkdir()
    refusals = [
        (write(tmp_path / "a.jsonl", [*ROWS, {"text": "x", "captured_at": "soon"}]), {}, "line 13.*'soon' is not a"),
        (write(tmp_path / "b.jsonl", [{"text": "x", "captured_at": "2999-01-01"}]), {}, "lies in the future"),
        (write(tmp_path / "c.jsonl", [{"text": "x"}]), {}, "no column for captured_at"),
        (tmp_path / "cut.jsonl.gz", {}, "damaged or cut off"),
        (tmp_path / "absent", {}, "There is no"),
        (tmp_path / "empty", {}, "holds no file"),
        (good, {"languages": ("english",)}, "two-letter codes"),
        (good, {"since": date(2025, 3, 2), "until": date(2025, 3, 1)}, "is after --until"),
    ]
    for path, options, cause in refusals:
        with pytest.raises(ForecastError, match=cause):
            imported(home, path, **options)
    assert stored(home) == []


def test_the_commands_and_functions_import_a_folder_and_search_it(forecast, tmp_path):
    assert "no documents yet" in forecast("search", "ferry", "--as-of", "2025-03-03").out
    (folder := tmp_path / "news" / "march").mkdir(parents=True)
    write(folder / "a.jsonl", [*ROWS[:2], ROWS[2] | {"title": "Ferry \x1b[2J"}])
    (folder / "README.md").write_text("Notes.")
    (folder / "._a.jsonl").write_bytes(b"\0\5")
    out = forecast("import", "documents", folder.parent, "--until", "2025-03-03").out
    assert "Imported 3 documents" in out and "Passed over README.md" in out and "corpus holds 3" in out

    hits = json.loads(forecast("search", "ferry", "--as-of", "2025-03-03", "--format", "json").out)
    assert [hit["captured_at"] for hit in hits] == ["2025-03-02T06:00:00Z", "2025-03-01T06:00:00Z"]
    assert list(hits[0])[:6] == ["document_id", "title", "url", "captured_at", "snippet", "score"]
    assert forecast_assets.search("ferry", date(2025, 3, 3))["score"].tolist() == [hit["score"] for hit in hits]
    out = forecast("search", "ferry", "--as-of", "2025-03-03T07:00+01:00", "--limit", 1).out
    assert out.startswith("1. Ferry") and "\x1b" not in out and "2." not in out.split("captured")[0]
    assert "first is from 2025-03-01 06:00" in forecast("search", "ferry", "--as-of", "2025-01-01").out
    assert "is not a date" in forecast("search", "ferry", "--as-of", "yesterday", fails=True).err
    assert forecast_assets.import_documents(write(tmp_path / "b.jsonl", ROWS), since="2025-03-03").new_texts == 9


MISDATED = [
    {"text": "Ferry unset.", "captured_at": "1970-01-01T00:00:00Z", "published_at": "2025-03-20"},
    {"text": "Ferry early.", "captured_at": "2025-03-01T06:00:00Z", "published_at": "20/03/2025"},
    {"text": "Ferry undated.", "captured_at": "1970-01-21T03:00:00Z", "published_at": None},
    {"text": "Ferry tomorrow.", "captured_at": "2025-03-01T06:00:00Z", "published_at": "2025-03-02"},
]


def test_a_time_of_capture_that_cannot_be_right_proves_nothing(home, tmp_path):
    garbled = {"text": "Ferry garbled.", "captured_at": "20250301070000", "published_at": "last Tuesday"}
    path = write(tmp_path / "a.jsonl", [*MISDATED, garbled])
    assert "Skipped: 3 whose time of capture cannot be right" in imported(home, path).lines()[1]
    assert stored(home, "text") == [("Ferry tomorrow.",), ("Ferry garbled.",)]
    assert imported(home, write(path, MISDATED), accept_published_dates=True, dates="day-first").unproven == 2
    end_of_day = datetime(2025, 3, 20, 23, 59, 59, 999999)
    assert stored(home, "captured_at, proven")[2:] == [(end_of_day, False)] * 2


def test_one_that_is_stored_already_is_not_served(home):
    times = [
        {name: row[name] and dates.moment(row[name][:10] + " 06:00", "day-first") for name in list(row)[1:]}
        for row in MISDATED
    ]
    add_documents(home, [row | at for row, at in zip(MISDATED, times, strict=True)])
    assert [hit.snippet for hit in corpus_at(home, datetime(2025, 4, 1, tzinfo=UTC)).search("ferry")] == [
        "Ferry tomorrow."
    ]


def test_a_query_reshapes_documents(home, tmp_path):
    path = write(tmp_path / "a.jsonl", [{"lead": "One.", "rest": "Two.", "day": "2025-03-01", "hour": 6}])
    imported(
        home, path, query="SELECT lead || ' ' || rest AS text, format('{} {}:00', day, hour) AS captured_at FROM file"
    )
    assert stored(home, "text, captured_at") == [("One. Two.", datetime(2025, 3, 1, 6))]
