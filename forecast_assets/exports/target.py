"""The file or folder that an export writes."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.utils.disk import make_private


@contextmanager
def drafting(home: Home, out: Path) -> Iterator[Path]:
    """Yields a path to write. It takes the place of `out` only once it is whole."""
    out = _outside_the_archive(home, out)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out.parent, prefix=".export-") as folder:
            draft = Path(folder, f"draft{out.suffix}")
            yield draft
            # What is written elsewhere is meant for others.
            if out.is_relative_to(home.path):
                make_private(draft)
            draft.replace(out)
    except OSError as error:
        raise ForecastError(f"Cannot write {out}: {error.strerror or error}.") from None


def require_writable(home: Home, out: Path) -> None:
    """Raise now what `drafting` would raise once the work is done."""
    out = _outside_the_archive(home, out)
    folder = next(parent for parent in out.parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise ForecastError(f"Cannot write {out}: {folder} is not a folder that may be written to.")


def _outside_the_archive(home: Home, out: Path) -> Path:
    out = out.expanduser().resolve()
    if (
        out.is_relative_to(home.data / "records")
        or out.is_relative_to(home.merged)
        or (out.parent == home.data and out.name.startswith(("forecast.", "ledger.")))
    ):
        raise ForecastError(f"{out} belongs to the archive itself. Give another --out.")
    if out.is_dir() or (out.exists() and not out.is_file()):
        raise ForecastError(f"{out} exists, and is not a file that could be replaced. Give another --out.")
    return out
