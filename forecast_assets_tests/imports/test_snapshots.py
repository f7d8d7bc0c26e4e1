from datetime import datetime

from forecast_assets.imports.user_files import import_file
from forecast_assets.store.tables.context import snapshot_id

HEADER = "event,captured_at,text\n"


def test_a_bare_day_is_seen_only_once_it_has_ended(bring, ask):
    bring("questions", "id,question,as_of,event\na,Q,2025-03-01 18:00,vote\nb,Q,2025-03-02,vote")
    text = HEADER + "Vote,2025-03-01,First\nb,2025-03-01,Second\nuser:vote,2025-03-01,First\nother,2025-03-01,Third"
    done = bring("snapshots", text)
    assert ask("SELECT market_id, snapshots FROM cases ORDER BY 1") == [("user:a", 0), ("user:b", 2)]
    end = datetime(2025, 3, 1, 23, 59, 59, 999999)
    assert ask("SELECT snapshot_id, position, known_at FROM snapshots WHERE text = 'Second'") == [
        (snapshot_id("user:vote", "imported", end, "Second"), 1, end)
    ]
    assert "No question belongs to 1 event yet, such as 'user:other'" in done.notes[-1]
    assert not bring("snapshots", text).changes


def test_a_corrected_file_replaces_texts_and_times_and_another_file_adds(bring, ask):
    bring("snapshots", HEADER + "e,2025-03-01,Wrong text\ne,2025-03-02,Wrong day\ne,2025-03-03,Not listed again")
    bring("snapshots", HEADER + "e,2025-03-01,Right text\ne,2025-03-05,Wrong day")
    bring("snapshots", HEADER + "e,2025-03-01,Another source", name="more.csv")
    assert ask("SELECT day(captured_at), text FROM snapshots ORDER BY ALL") == [
        (1, "Another source"),
        (1, "Right text"),
        (3, "Not listed again"),
        (5, "Wrong day"),
    ]


def test_a_real_archive_imports_by_its_own_column_names(home, shared, ask):
    import_file(home, "snapshots", shared / "data/kalshi_snapshots/snapshots.jsonl")
    assert ask("SELECT count(*), max(captured_at), count(states_outcome) FROM snapshots") == [
        (129, datetime(2025, 8, 31, 23, 59, 59, 999999), 0)
    ]
