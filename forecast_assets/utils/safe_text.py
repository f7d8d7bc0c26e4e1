"""Keeps text from users, markets, the web and models as text, wherever it is shown."""

import re
from collections.abc import Iterable, Sequence
from typing import Any


def spreadsheet_safe(value: Any) -> Any:
    """A CSV cell that no spreadsheet runs as a formula. Anything but text passes unchanged."""
    return "'" + value if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value


def markdown_table(headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    def cell(value: Any) -> str:
        text = "" if value is None else f"{value:.4f}" if isinstance(value, float) else " ".join(str(value).split())
        return re.sub(r"([\\`*_\[\]<>|!&~])", r"\\\1", text)

    lines = [map(cell, headers), ["---"] * len(headers), *(map(cell, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
