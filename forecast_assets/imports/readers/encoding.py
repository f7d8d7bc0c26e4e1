"""Works out a text file's encoding, and refuses to guess between the old code pages."""

import codecs
import re
from pathlib import Path

from forecast_assets.errors import ForecastError
from forecast_assets.imports.limits import MB

_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
    ((codecs.BOM_UTF8,), "utf-8-sig"),
)
# What other encodings look like when read as Windows-1252: runs of accents, or a capital or a sign inside a word.
_GARBLED = re.compile(
    r"[À-ÿŒœŠšŽžŸƒ†‡ˆ‰][^\x00-\x7f\xa0]{3}|[ƒ†‡ˆ][^\s]|[a-z][À-ÖØ-ÞŒŠŽŸ]|[a-z][¡-¬¯-³µ¶¸-¿‚„‰‹›˜][a-z]"  # noqa: RUF001
    r"|[ÂÃ][\xa0-¿]|â€|\ufffd"
)


def encoding_of(path: Path, given: str | None) -> str:
    """An encoding in which the whole file can be read."""
    with path.open("rb") as file:
        start = file.read(4096)
    declared = next((name for marks, name in _MARKS if start.startswith(marks)), None) or given or _wide(start)
    encoding = declared or "utf-8"
    if (fault := _first_fault(path, encoding)) is None:
        return encoding
    line, sample = fault
    if declared:
        raise ForecastError(f"line {line:,} is not valid {declared}. Save it as UTF-8, or give the right --encoding.")
    if _GARBLED.search(sample.decode("cp1252", errors="replace")) or _first_fault(path, "cp1252"):
        raise ForecastError(
            f"line {line:,} is not UTF-8, and the text does not look like Windows-1252. "
            "Save it as UTF-8, or name its encoding, such as --encoding cp1251."
        )
    return "cp1252"


def _wide(start: bytes) -> str | None:
    """UTF-16 with no byte-order mark shows in the zero beside each ASCII letter."""
    for zeros, name in ((start[1::2], "utf-16-le"), (start[0::2], "utf-16-be")):
        if zeros.count(0) > len(zeros) / 2:
            return name
    return None


def _first_fault(path: Path, encoding: str) -> tuple[int, bytes] | None:
    """The first line that cannot be decoded, with the bytes around it."""
    try:
        "".encode(encoding)
        decoder = codecs.getincrementaldecoder(encoding)()
    except LookupError:
        raise ForecastError(f"--encoding {encoding} is unknown. Examples are utf-8, cp1251 and shift_jis.") from None
    line = 1
    with path.open("rb") as file:
        while True:
            block = file.read(4 * MB)
            try:
                line += decoder.decode(block, final=not block).count("\n")
            except UnicodeError as error:
                return line + block[: getattr(error, "start", 0)].count(b"\n"), block
            if not block:
                return None
