"""Keeps text from users, markets, the web and models as text, wherever it is shown."""

import re
from typing import Any
from urllib.parse import urlsplit

from forecast_assets.errors import TERMINAL_CONTROL


def terminal_safe(text: str) -> str:
    """The text without the characters that a terminal would obey."""
    return TERMINAL_CONTROL.sub("", text)


def terminal_safe_json(text: str) -> str:
    """The same JSON, with those characters written as escapes. Encoders leave some of them as they are."""
    return TERMINAL_CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def spreadsheet_safe(value: Any) -> Any:
    """A CSV cell that no spreadsheet runs as a formula. Anything but text passes unchanged."""
    return "'" + value if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value


def markdown_text(text: str) -> str:
    """One line in which nothing is read as markup."""
    return re.sub(r"([\\`*_\[\]<>|!&~])", r"\\\1", " ".join(text.split()))


def web_address(url: str | None) -> str | None:
    """The address if it is safe to link to: http or https, and with no password in it."""
    try:
        parts = urlsplit(url or "")
    except ValueError:
        return None
    plain = url and url.lower().startswith(("http://", "https://"))
    return url if plain and parts.hostname and "@" not in parts.netloc else None
