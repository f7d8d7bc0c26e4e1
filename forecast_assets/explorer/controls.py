"""A page, and the parts of one that only the explorer has. The rest are the report's blocks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from forecast_assets.report.blocks import Block, Link


@dataclass(frozen=True)
class Input:
    """A field of a form. `options` are the labels by value, and make it a menu. `kind` is HTML's type of input."""

    name: str
    label: str
    value: str = ""
    options: Mapping[str, str] = field(default_factory=dict)
    kind: str = "text"


@dataclass(frozen=True)
class Form:
    """It leads to `page`, with its inputs and `kept` as the parameters."""

    page: str
    inputs: Sequence[Input]
    button: str
    kept: Mapping[str, str] = field(default_factory=dict)
    folded_under: str = ""


@dataclass(frozen=True)
class Confirm:
    """A button that posts to its link's address, which no plain link or prefetch does."""

    link: Link


@dataclass(frozen=True)
class Pager:
    """One page of a list of `total` items, and the links to its neighbours."""

    offset: int
    limit: int
    total: int
    previous: Link | None
    next: Link | None

    @property
    def rows(self) -> slice:
        return slice(self.offset, self.offset + self.limit)


@dataclass(frozen=True)
class Tabs:
    """Links to the alternatives, of which `current` is shown. `more` are folded."""

    links: Sequence[Link]
    current: Link | None
    more: Sequence[Link] = ()
    folded_under: str = ""


@dataclass(frozen=True)
class Notice:
    """What the reader must know before trusting the page."""

    text: str
    link: Link | None = None


Part = Block | Form | Confirm | Pager | Tabs | Notice


@dataclass(frozen=True)
class ExplorerPage:
    """What is no block of the report stands only at the top level of `parts`."""

    title: str
    parts: Sequence[Part]
    status: int = 200
