"""The errors that the `forecast` command prints without a traceback."""

import re
from typing import Any

# What a terminal would obey: control codes but for tab and line feed, and the two marks that reverse later text.
TERMINAL_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e]")


class ForecastError(Exception):
    """Something the user can put right. The message names the cause in one or two lines."""

    def __str__(self) -> str:
        # A message may quote a file or a reply, and ends up in terminals, logs and tracebacks.
        return TERMINAL_CONTROL.sub("", super().__str__())


class LeftUndone(ForecastError):
    """Part of the work is done and stored. `done` is what would have been returned, as far as it got."""

    def __init__(self, message: str, done: Any) -> None:
        super().__init__(message)
        self.done = done
