"""Prints. Text from markets and models is never read as markup or as terminal control codes."""

import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from forecast_assets.utils.redaction import redacted
from forecast_assets.utils.safe_text import terminal_safe

if TYPE_CHECKING:
    from forecast_assets.home import Home
    from forecast_assets.report.blocks import Block

WIDTH = 110


def say(text: str = "") -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(redacted(terminal_safe(text)).encode(encoding, errors="replace").decode(encoding))


def paragraph(text: str) -> None:
    print_blocks([text])


def print_blocks(blocks: "Iterable[Block]") -> None:
    from forecast_assets.report.text import plain_text

    say(plain_text(blocks, WIDTH))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    from forecast_assets.report.text import aligned_table

    say(aligned_table(headers, rows))


def print_leaderboard(home: "Home", *, every: bool = False, brief: bool = False) -> None:
    """The results of the last evaluation."""
    from forecast_assets.report.leaderboard import summary
    from forecast_assets.report.results import Results

    print_blocks(summary(Results(home), every=every, brief=brief))
