"""Prints results. Text from markets and models is never read as markup or as terminal control codes."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_NUMBER = re.compile(r"[-+$]?[\d.,]*(e[-+]\d+)?%?")


def plain(text: str) -> str:
    return _CONTROL.sub("", text)


def say(text: str = "") -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(plain(text).encode(encoding, errors="replace").decode(encoding))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Aligned columns that are never cut short. Numbers go to the right, and null is a dash."""
    import tabulate

    tabulate.MIN_PADDING = 0
    cells = [[_cell(value) for value in row] for row in rows]
    aligned = ["right" if all(map(_NUMBER.fullmatch, column)) else "left" for column in zip(*cells, strict=True)]
    say(tabulate.tabulate(cells, list(map(_cell, headers)), disable_numparse=True, colalign=aligned))


def _cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.6g}" if abs(value) < 1e6 else f"{value:.2f}"
    return " ".join(plain(str(value)).split())
