import asyncio
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from yarl import URL

from forecast_assets.context.web import reader
from forecast_assets.context.web.articles import decode, extract
from forecast_assets.context.web.fetcher import Download, PageDropped
from forecast_assets.context.web.reader import Extractor
from forecast_assets_tests.context.sites import STORY, article
from forecast_assets_tests.context.web import parsers

PAGE = Download(URL("http://news.test/a"), 200, article().body)
RUSSIAN = "Паром возобновит работу на следующей неделе, сообщили сегодня в администрации порта. " * 4
FRENCH = "Le ferry reprendra dès février, a déclaré le préfet à la télévision: “déjà prêt”. " * 4


@pytest.mark.parametrize(
    ("text", "encoding", "header"),
    [
        (RUSSIAN, "koi8-r", "koi8-r"),
        (f'<meta charset="windows-1251">{RUSSIAN}', "cp1251", None),
        (RUSSIAN, "cp1251", None),
        (RUSSIAN, "utf-16", "utf-8"),
        (FRENCH, "utf-8", "iso-8859-1"),
        (FRENCH, "cp1252", "iso-8859-1"),
        (FRENCH, "cp1252", "utf-8"),
        ('<meta charset="iso-8859-1">José Muñoz, naïve, £5', "cp1252", None),
        (FRENCH, "utf-8-sig", "no-such-charset"),
        ("フェリーは来週再開します。", "shift_jis", "Shift_JIS"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_text_survives_its_encoding_and_a_wrong_label(text, encoding, header):
    assert decode(text.encode(encoding), header) == text


def test_one_bad_byte_does_not_garble_a_page():
    assert decode(RUSSIAN.encode() + b"\xff", "utf-8") == RUSSIAN + "\ufffd"


@given(st.binary(max_size=60), st.sampled_from([None, "", "utf-16", "hex", "rot13", "idna", "\0", "unicode_escape"]))
@pytest.mark.filterwarnings("ignore:invalid .*escape sequence")
def test_any_bytes_become_text_that_can_be_stored(body, charset):
    text = extract(body, charset, "text/plain", "http://news.test/").text
    assert text.encode().decode() == text


def test_a_footers_year_is_not_taken_for_the_date():
    page = f"<html><body><article><p>{STORY * 3}</p></article><footer>Copyright 2019</footer></body></html>"
    assert extract(page.encode(), None, "text/html", "http://news.test/a").date is None


def test_lists_inside_table_cells_survive():
    items = "<li>reopens <b>14 March</b></li><li>closes<ol><li>9 May</li></ol></li>"
    cells = f"<td>North pier</td><td>Plan:<ul>{items}</ul></td>"
    page = f"<html><body><article><p>{STORY * 3}</p><table><tr>{cells}</tr></table></article></body></html>"
    text = extract(page.encode(), None, "text/html", "http://news.test/a").text
    assert "| North pier | Plan: reopens 14 March; closes 9 May |" in " ".join(text.split())


@pytest.mark.parametrize(("fault", "seconds"), [(parsers.crash, 60), (parsers.hang, 0.2)])
def test_a_process_that_dies_or_hangs_costs_one_page(monkeypatch, fault, seconds):
    async def run():
        async with Extractor(1) as extractor:
            first = await extractor.extract(PAGE)
            with monkeypatch.context() as patch, pytest.raises(PageDropped, match="extraction_failed"):
                patch.setattr(reader, "extract", fault)
                patch.setattr(extractor, "_seconds_per_page", seconds)
                await extractor.extract(PAGE)
            return first, await extractor.extract(PAGE)

    first, again = asyncio.run(run())
    assert first == again
    assert (first.title, first.date) == ("Ferry news", "2026-01-02")
    assert STORY in first.text
    assert "Subscribe" not in first.text


def test_a_script_needs_no_main_guard(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import asyncio\n"
        "from forecast_assets.context.web.reader import Download, Extractor\n"
        "async def run():\n"
        "    async with Extractor(1) as extractor:\n"
        "        print((await extractor.extract(Download('', 200, b'hello', media_type='text/plain'))).text)\n"
        "print('started')\n"
        "asyncio.run(run())\n"
    )
    ran = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert (ran.stdout.split(), ran.stderr) == (["started", "hello"], "")
