"""The one exception that the `forecast` command prints without a traceback."""

import re

# What a terminal would obey: control codes but for tab and line feed, and the two marks that reverse later text.
TERMINAL_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e]")


class ForecastError(Exception):
    """Something the user can put right. The message names the cause in one or two lines."""

    def __str__(self) -> str:
        # A message may quote a file or a reply, and ends up in terminals, logs and tracebacks.
        return TERMINAL_CONTROL.sub("", super().__str__())
