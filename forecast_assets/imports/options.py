"""How one file is to be read, and the result of importing it."""

from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel


class ImportOptions(BaseModel, frozen=True):
    """The flags of `forecast import`. Each resolves something that a file leaves ambiguous."""

    source: str = "user"
    # Our column's name, and the file's. An empty name means that the file has no such column.
    columns: dict[str, str] = {}
    sheet: str | None = None
    encoding: str | None = None
    dates: Literal["day-first", "month-first"] | None = None
    percent: bool = False
    # Whether the file corrects what earlier files said, or adds to it. None: decide from its name and rows.
    replace: bool | None = None
    forecaster: str | None = None
    wide: bool = False
    prefix: str = ""
    dry_run: bool = False


@dataclass
class Imported:
    """`batch` names the import for an undo. It is None if nothing was stored."""

    summary: str
    changes: int = 0
    batch: str | None = None
    notes: list[str] = field(default_factory=list)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
