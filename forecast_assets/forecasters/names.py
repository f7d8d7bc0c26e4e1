"""Finds the stored version that a name stands for: `name`, or `name@` with a version, a label or `previous`."""

from collections.abc import Sequence
from contextlib import suppress

from forecast_assets.errors import ForecastError
from forecast_assets.settings.section import nearest
from forecast_assets.store.database import Database
from forecast_assets.store.schema import Row
from forecast_assets.utils.safe_text import terminal_safe

PREVIOUS, CURRENT = "previous", "current"
_MOST_LISTED = 10
_LONGEST_LABEL = 200


def versions_named(store: Database, names: Sequence[str]) -> list[Row]:
    """For each name, its row of `forecaster_versions`."""
    known = all_versions(store)
    return [_find(name, known) for name in names]


def stored_versions(store: Database, names: Sequence[str]) -> dict[str, Row]:
    """The same by name, without the names that stand for nothing stored."""
    known, found = all_versions(store), {}
    for name in names:
        with suppress(ForecastError):
            found[name] = _find(name, known)
    return found


def checked_label(label: str | None) -> str | None:
    """On one line. A blank one is none."""
    label = " ".join(terminal_safe(label or "").split())
    if label in (PREVIOUS, CURRENT):
        raise ForecastError(f"A version cannot be labelled `{label}`, since name@{label} has a meaning of its own.")
    if len(label) > _LONGEST_LABEL:
        raise ForecastError(f"A label has at most {_LONGEST_LABEL} characters, and this one has {len(label):,}.")
    return label or None


def shown_name(version: Row) -> str:
    """The plain name for the current version, and name@version for another."""
    return version["forecaster"] if version["current"] else f"{version['forecaster']}@{version['version']}"


def all_versions(store: Database) -> list[Row]:
    return store.remembered("SELECT * FROM forecaster_versions ORDER BY forecaster, created_at, version").to_pylist()


def _find(name: str, known: list[Row]) -> Row:
    if not known:
        raise ForecastError("There are no forecasters yet. Run `forecast backtest`.")
    # An imported name or a label may itself hold an @, so the longest name that exists is taken.
    names = {row["forecaster"] for row in known}
    forecaster = max((own for own in names if name == own or name.startswith(f"{own}@")), key=len, default=None)
    if forecaster is None:
        missing = name.rpartition("@")[0] or name
        raise ForecastError(f"There is no forecaster `{missing}`. {nearest(missing, names)}")
    versions = [row for row in known if row["forecaster"] == forecaster]
    wanted = CURRENT if name == forecaster else name[len(forecaster) + 1 :]
    matches = (
        [row for row in versions if row[wanted]]
        if wanted in (PREVIOUS, CURRENT)
        else [row for row in versions if row["version"] == wanted]
        or [row for row in versions if row["label"] == wanted]
        or [row for row in versions if wanted and row["version"].startswith(wanted)]
    )
    if len(matches) == 1:
        return matches[0]
    if wanted == PREVIOUS:
        why = "it has only one" if len(versions) == 1 else "its earlier ones are hidden"
        raise ForecastError(f"`{forecaster}` has no previous version: {why}.")
    listed = ", ".join(
        f"{row['version']} (current)" if row["current"] else row["version"] for row in versions[-_MOST_LISTED:]
    )
    problem = "no version"
    if matches:
        problem = "several versions " + ("with the label" if matches[0]["label"] == wanted else "that start with")
    which = "versions" if len(versions) <= _MOST_LISTED else f"last {_MOST_LISTED} versions"
    raise ForecastError(f"`{forecaster}` has {problem} `{wanted}`. Its {which}, oldest first: {listed}.")
