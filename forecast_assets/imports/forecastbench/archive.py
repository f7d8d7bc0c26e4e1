"""Lists the JSON files in the archive of processed forecast sets, or in its unpacked folder. Nothing is unpacked."""

import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath, PureWindowsPath

from forecast_assets.errors import ForecastError
from forecast_assets.imports import limits


def json_files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*.json") if _is_wanted(path.name) and path.is_file())


def read_json_files(path: Path) -> Iterator[tuple[str, bytes]]:
    """Each file's name and content. Damage to an archive may show only at its end, so use nothing before then."""
    if path.is_dir():
        for file in json_files_in(path):
            limits.require_size(file.stat().st_size, limits.JSON_BYTES, file.name, "")
            yield file.name, file.read_bytes()
        return
    damaged = ForecastError("it is cut short or damaged. Download it again.")
    try:
        if not tarfile.is_tarfile(path):
            raise ForecastError("it is not a tar archive. Give processed_forecast_sets.tar.gz, or its unpacked folder.")
        with tarfile.open(path) as archive:
            yield from _members(archive)
            # tarfile takes a broken header for the end. Reading on finds the real one, and tests gzip's checksum.
            ending = archive.fileobj.read(limits.JSON_BYTES)
    except (tarfile.TarError, EOFError, zlib.error, OSError):
        raise damaged from None
    if not ending or any(ending):
        raise damaged


def _members(archive: tarfile.TarFile) -> Iterator[tuple[str, bytes]]:
    for member in archive:
        if _leads_outside(member.name) or _leads_outside(member.linkname):
            raise ForecastError(f"its member {member.name[:200]!r} points outside it.")
        limits.require_size(member.size, limits.JSON_BYTES, f"its member {member.name[:200]!r}", "")
        name = PurePosixPath(member.name).name
        if member.isfile() and _is_wanted(name) and (file := archive.extractfile(member)):
            yield name, file.read()


def _leads_outside(name: str) -> bool:
    # Windows' rules cover both kinds of slash, and drives.
    return bool((path := PureWindowsPath(name)).anchor) or ".." in path.parts


def _is_wanted(name: str) -> bool:
    # macOS adds a ._ file beside each one.
    return name.endswith(".json") and not name.startswith(".")
