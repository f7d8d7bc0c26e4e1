"""The inbox: a folder whose files are imported without a command, and then moved out of the way."""

import time
from dataclasses import dataclass
from pathlib import Path

from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.imports.columns import LAYOUTS, Matcher
from forecast_assets.imports.options import ImportOptions
from forecast_assets.imports.readers import read_grid
from forecast_assets.imports.readers.json_rows import ForecastSetFound
from forecast_assets.imports.user_files import import_file
from forecast_assets.utils.clock import utc_now

# Editors' lock files, downloads in progress, and what Windows leaves in folders.
_NOT_DATA = (".*", "~*", "*~", "*.tmp", "*.part", "*.partial", "*.crdownload", "Thumbs.db", "desktop.ini")


@dataclass(frozen=True)
class Handled:
    name: str
    imported: bool
    message: str


def inbox_of(home: Home) -> Path:
    return home.path / Path(home.settings.imports.inbox).expanduser()


def waiting(home: Home) -> list[Path]:
    """The files to import, oldest first. None while any is still being written, since the others may depend on it."""
    inbox = inbox_of(home)
    folders = (folder for folder in (inbox, *(inbox / kind for kind in LAYOUTS)) if folder.is_dir())
    files = (path for folder in folders for path in folder.iterdir() if path.is_file())
    changed = {path: path.stat().st_mtime for path in files if not any(map(path.match, _NOT_DATA))}
    if any(abs(time.time() - moment) < home.settings.imports.inbox_quiet_seconds for moment in changed.values()):
        return []
    return sorted(changed, key=lambda path: (changed[path], path))


def import_inbox(home: Home) -> list[Handled]:
    """Import each waiting file, questions first. A refused one is set aside with the reason, and stops no other."""
    settings, inbox = home.settings.imports, inbox_of(home)
    options = ImportOptions(source=settings.inbox_source, dates=settings.inbox_dates)
    handled, kinds = [], {}
    for path in waiting(home):
        try:
            kinds[path] = [path.parent.name] if path.parent != inbox else _kinds_of(path, options)
        except ForecastError as error:
            handled.append(_put_away(inbox, path, False, f"Nothing was imported from {path.name}: {error}"))
    for path in sorted(kinds, key=lambda path: list(LAYOUTS).index(kinds[path][0])):
        lines: list[str] = []
        try:
            for kind in kinds[path]:
                done = import_file(home, kind, path, options)
                lines += [f"{'Imported' if done.batch else 'Already here:'} {done.summary}.", *done.notes]
        except ForecastError as error:
            handled.append(_put_away(inbox, path, False, "\n".join([*lines, str(error)])))
        else:
            handled.append(_put_away(inbox, path, True, "\n".join(lines)))
    return handled


def _kinds_of(path: Path, options: ImportOptions) -> list[str]:
    """The kinds of import that the file's columns fit. One sheet may hold both questions and forecasts."""
    kinds, faults = [], {}
    for kind, layout in LAYOUTS.items():
        matcher = Matcher(layout, {})
        try:
            matcher.match(read_grid(path, matcher, options).headers)
            kinds.append(kind)
        except ForecastSetFound:
            return ["forecasts"]
        except (ForecastError, OSError) as error:
            faults[kind] = str(error).splitlines()[0]
    if "questions" in kinds and "snapshots" in kinds:
        raise ForecastError("it could hold questions or snapshots. Put it in the subfolder of that name.")
    if not kinds:
        raise ForecastError(
            "\n".join(["it fits no kind of file.", *(f"As {k}: {fault}" for k, fault in faults.items())])
        )
    return kinds


def _put_away(inbox: Path, path: Path, imported: bool, message: str) -> Handled:
    folder = inbox / ("imported" if imported else "refused")
    folder.mkdir(exist_ok=True)
    moved = path.replace(folder / f"{utc_now():%Y%m%dT%H%M%S%f}-{path.name[-150:]}")
    moved.with_name(f"{moved.name}.log").write_text(message + "\n", encoding="utf-8", errors="replace")
    return Handled(path.name, imported, message)
