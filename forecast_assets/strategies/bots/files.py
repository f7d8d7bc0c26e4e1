"""The files behind a bot, whose content is part of its version."""

import hashlib
import os
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path

from forecast_assets.errors import ForecastError
from forecast_assets.settings.bots import BotSettings

MOST_FILES = 2000
_GENERATED = {"__pycache__", "node_modules"}


def file_hashes(name: str, bot: BotSettings, folder: Path) -> dict[str, str]:
    """A hash per file, under the name that the settings give it, so that moving the home changes nothing."""
    found = {part: folder / part for part in _named_in(bot.command or (), folder)}
    for entry in bot.files:
        path = folder / Path(entry).expanduser()
        if not os.path.exists(path):  # noqa: PTH110  Path.exists raises on a name that is too long.
            raise ForecastError(f"bots.{name}.files: there is no file or folder `{entry}` in {folder}.")
        for file in islice(_files_under(path), MOST_FILES + 1) if path.is_dir() else [path]:
            found[Path(entry, file.relative_to(path)).as_posix()] = file
    if len(found) > MOST_FILES:
        raise ForecastError(f"bots.{name}.files holds more than {MOST_FILES:,} files. Name only the bot's own.")
    try:
        return {label: _hash_of(path) for label, path in sorted(found.items())}
    except OSError as error:
        raise ForecastError(f"The bot `{name}` has a file that cannot be read: {error}") from None


def _named_in(command: tuple[str, ...], folder: Path) -> Iterator[str]:
    """Its scripts and their inputs. Upgrading an installed program, or writing to a log, must not make a version."""
    for place, part in enumerate(command):
        path = folder / part
        if not os.path.isfile(path) or path.suffix == ".log":  # noqa: PTH113  As above: an argument may be any text.
            continue
        real = path.resolve()
        installed = real.parent.name in ("bin", "Scripts") and not real.is_relative_to(folder)
        if place or not installed:
            yield part


def _files_under(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".") and name not in _GENERATED]
        paths = (Path(parent, name) for name in names if not name.startswith(".") and not name.endswith(".log"))
        yield from filter(Path.is_file, paths)


def _hash_of(path: Path) -> str:
    status = path.stat()
    return _read_hash(path, status.st_ctime_ns, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=4 * MOST_FILES)
def _read_hash(path: Path, *_status: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
