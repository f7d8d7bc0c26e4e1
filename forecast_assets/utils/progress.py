"""Progress bars and notices. Both go to stderr, so that stdout holds only results."""

import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

from forecast_assets.utils.redaction import redacted
from forecast_assets.utils.safe_text import terminal_safe

# In a log, the pause between lines doubles from the first of these to the second.
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 30, 480


class Advance(Protocol):
    def __call__(self, steps: int = 1, note: str = "") -> None: ...


def notice(message: str) -> None:
    print(redacted(terminal_safe(message)), file=sys.stderr, flush=True)


def track(label: str, total: int | None) -> AbstractContextManager[Advance]:
    """A bar on a terminal, and in a log an occasional line if it is slow. Yields the function that advances it."""
    return _bar(label, total) if sys.stderr.isatty() else _log_lines(label, total)


@contextmanager
def _bar(label: str, total: int | None) -> Iterator[Advance]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        TextColumn("{task.fields[note]}", markup=False),
        console=Console(stderr=True),
        refresh_per_second=4,
    ) as progress:
        task = progress.add_task(terminal_safe(label), total=total, note="")
        yield lambda steps=1, note="": progress.update(task, advance=steps, note=terminal_safe(note))


@contextmanager
def _log_lines(label: str, total: int | None) -> Iterator[Advance]:
    done, last_note, printed_at, pause = 0, "", time.monotonic(), _FIRST_PAUSE_SECONDS

    def report() -> None:
        notice(f"{label}: {done:,}{f'/{total:,}' if total else ''} {last_note}".rstrip())

    def advance(steps: int = 1, note: str = "") -> None:
        nonlocal done, last_note, printed_at, pause
        done, last_note = done + steps, note
        if time.monotonic() - printed_at > pause:
            printed_at, pause = time.monotonic(), min(2 * pause, _LONGEST_PAUSE_SECONDS)
            report()

    yield advance
    if pause > _FIRST_PAUSE_SECONDS:
        report()
