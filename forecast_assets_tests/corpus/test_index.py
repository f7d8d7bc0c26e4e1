import os
import random
import shutil
import subprocess
import sys

import pytest

from forecast_assets.context.corpus import index
from forecast_assets.context.corpus.adding import add_documents
from forecast_assets.context.corpus.search import corpus_at
from forecast_assets.home import Home
from forecast_assets.store.store import Transaction
from forecast_assets_tests.archives import day


def add(home, text, on=1, transaction=None, **more):
    add_documents(home, [{"text": text, "captured_at": day(on), **more}], transaction)


def found(home, on=9):
    return [(hit.snippet, hit.title) for hit in corpus_at(home, day(on)).search("ferry")]


def test_the_index_follows_arrivals_earlier_sightings_and_undoing(home, monkeypatch):
    assert found(home) == []
    add(home, "Ferry one.", 5, title="Late")
    before = corpus_at(home, day(9))
    fingerprint, early = before.fingerprint, corpus_at(home, day(1)).fingerprint
    indexed, real = [], index._indexed
    monkeypatch.setattr(index, "_indexed", lambda row: indexed.append(row) or real(row))

    add(home, "Ferry later.", 20)
    assert corpus_at(home, day(9)).fingerprint == fingerprint and len(indexed) == 1
    with home.store.transaction("documents", "older") as transaction:
        add(home, "Ferry one.", 2, transaction, title="Early")
        assert found(home, 3) == []
    assert found(home, 3) == found(home) == [("Ferry one.", "Early")]
    assert corpus_at(home, day(9)).fingerprint != fingerprint and corpus_at(home, day(1)).fingerprint == early
    # What was opened before goes on giving the replies that its fingerprint stands for.
    assert [hit.title for hit in before.search("ferry")] == ["Late"]
    home.store.withdraw(transaction.id)
    assert found(home) == [("Ferry one.", "Late")] and corpus_at(home, day(9)).fingerprint == fingerprint
    assert home.store.value("SELECT count(*) FROM documents_history") == 2


def test_an_index_that_was_updated_step_by_step_holds_the_corpus(home):
    rng, begun, committed = random.Random(0), [], []
    for _ in range(14):
        if committed and rng.random() < 0.25:
            home.store.withdraw(committed.pop(rng.randrange(len(committed))).id)
        elif begun and rng.random() < 0.5:
            committed.append(begun.pop())
            committed[-1].commit()
        else:
            transaction = rng.choice([None, *committed[-1:], *[Transaction(home.store, "documents", "some")] * 2])
            for _ in range(2):
                add(home, f"Ferry {rng.randrange(5)}.", rng.randrange(9), transaction, title=rng.choice("ab"))
            begun += [transaction] if transaction and transaction not in committed else []
        hits = (corpus := corpus_at(home, day(9))).search("ferry", 50)
        stored = home.store.rows("SELECT text, title, day(captured_at) FROM corpus")
        assert sorted((h.snippet, h.title, h.captured_at.day) for h in hits) == sorted(
            tuple(r.values()) for r in stored
        )
    fingerprint = corpus.fingerprint
    shutil.rmtree(home.data / "index")
    assert corpus_at(home, day(9)).fingerprint == fingerprint


def test_damage_that_keeps_size_and_time_is_not_merged_into_a_new_segment(home, capsys):
    add(home, "Ferry one.")
    found(home)
    path = next((home.data / "index").glob("*.store"))
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(b"one.", b"two."))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    for number in range(9):
        add(home, f"Other {number}.")
        index.open_index(home)
    assert "Rebuilding" in capsys.readouterr().err and found(home) == [("Ferry one.", "")]


def test_a_damaged_index_is_rebuilt_whichever_file_it_is(home, capsys):
    add(home, "Ferry one.")
    expected, folder = found(home), home.data / "index"
    damages = {
        "*.idx": lambda path: path.write_bytes(bytes(path.stat().st_size)),
        "*.store": lambda path: path.write_bytes(path.read_bytes()[:20]),
        "*.term": lambda path: path.unlink(),
        "meta.json": lambda path: path.write_text("{"),
        ".managed.json": lambda path: path.write_text("{"),
        "entries.parquet": lambda path: path.write_bytes(b""),
        "manifest.json": lambda path: path.write_text("[]"),
    }
    for pattern, damage in damages.items():
        damage(next(folder.glob(pattern)))
        assert found(home) == expected, pattern
        assert "Rebuilding" in capsys.readouterr().err
    assert found(home) == expected and not capsys.readouterr().err


def test_an_update_that_is_interrupted_leaves_the_index_usable(home, monkeypatch, capsys):
    add(home, "Ferry one.")
    found(home)
    add(home, "Ferry two.", 2)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(index, "_indexed", lambda _: (_ for _ in ()).throw(KeyboardInterrupt))
        found(home)
    assert found(home) == [("Ferry two.", ""), ("Ferry one.", "")] and "Rebuilding" not in capsys.readouterr().err


def test_processes_that_search_at_once_share_one_index(home):
    add_documents(home, [{"text": f"Ferry {number}.", "captured_at": day(1)} for number in range(500)])
    script = (
        "from datetime import datetime; from forecast_assets.context.corpus.search import *"
        "\nfrom forecast_assets.home import Home; from forecast_assets.store.database import Database"
        "\nDatabase.refresh_catalogue = lambda *_: None"
        "\nprint(corpus_at(Home(), datetime(2026, 1, 1)).search('ferry', 50))"
    )
    running = [subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) for _ in range(2)]
    own = f"{corpus_at(home, day(300)).search('ferry', 50)}\n"
    assert [process.communicate()[0] for process in running] == [own, own]
    assert index.open_index(home).searcher.num_docs == 500


def test_each_machine_keeps_its_own_index_of_remote_records(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "forecast.toml").write_text(f'[storage]\nrecords_url = "memory://{tmp_path.name}/records"')
    one, other = Home(tmp_path / "a"), Home(tmp_path / "b")
    assert found(other) == []
    add(one, "Ferry one.")
    assert found(other) == found(one) == [("Ferry one.", "")]
    shutil.rmtree(other.data / "index")
    assert found(other) == [("Ferry one.", "")]
