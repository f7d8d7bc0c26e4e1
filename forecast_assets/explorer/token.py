"""The token that opens a home's web pages. It is kept in a private file, so an address outlives a restart."""

import os
import re
import secrets
import stat
import sys
import tempfile
from pathlib import Path
from urllib.parse import quote

import psutil
from filelock import FileLock

from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.utils.disk import private_folder

_TOKEN = re.compile(rb"[0-9a-f]{48}")


def token_file(home: Home) -> Path:
    """In a folder for each user, since a group may share a home."""
    return home.data / f"web-{quote(psutil.Process().username(), safe='')}" / "token"


def home_token(home: Home) -> str:
    """This user's token for the home. It is made on first use, and again if its file is deleted or damaged."""
    file = token_file(home)
    try:
        private_folder(home.data)
        file.parent.mkdir(0o700, exist_ok=True)
        with FileLock(file.with_name(".lock")):
            if not file.exists() or not _TOKEN.fullmatch(file.read_bytes().strip()):
                # Only its owner can read a temporary file, from the first byte on.
                with tempfile.NamedTemporaryFile("w", dir=file.parent, prefix=".", suffix=".tmp", delete=False) as new:
                    new.write(secrets.token_hex(24))
                Path(new.name).replace(file)
            file.chmod(0o600)
            return file.read_text().strip()
    except OSError as error:
        raise ForecastError(f"Cannot keep the token in {file}: {error.strerror}.") from None


def output_is_private() -> bool:
    """Whether the token may be printed. The system's journal has other readers. A log file is closed to them first."""
    try:
        output = os.fstat(sys.stdout.fileno())
    except (OSError, ValueError):  # Not a file at all, as in a notebook.
        return True
    if os.environ.get("JOURNAL_STREAM") == f"{output.st_dev}:{output.st_ino}":
        return False
    if os.name == "posix" and stat.S_ISREG(output.st_mode) and output.st_mode & 0o077:
        try:
            os.fchmod(sys.stdout.fileno(), stat.S_IMODE(output.st_mode) & 0o700)
        except OSError:
            return False
    return True
