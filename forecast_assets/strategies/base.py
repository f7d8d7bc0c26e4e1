"""The two sorts of strategy: those that ask a model about one case, and those computed from stored numbers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field

from forecast_assets.case import Case, Forecast
from forecast_assets.llm.model import Model
from forecast_assets.settings.section import Section
from forecast_assets.strategies.templates import Template

if TYPE_CHECKING:
    import pandas as pd


class Options(Section):
    """What `[strategies.NAME]` may set for any kind that asks a model."""

    context: Literal["none", "rag", "grounded", "news", "extractive", "imported"] = "none"
    snapshots: int = Field(4, ge=1)
    show_price: bool = False
    temperature: float | None = Field(None, ge=0, le=2)
    # The most characters of a market's rules and background to show. Unset, only the model's window limits them.
    detail_chars: int | None = Field(None, ge=0)
    # A template file, relative to the home, in place of the kind's own.
    prompt: str | None = None


@dataclass(frozen=True)
class Usage:
    """Expected calls and tokens."""

    calls: float = 0
    input_tokens: float = 0
    output_tokens: float = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.calls + other.calls, self.input_tokens + other.input_tokens, self.output_tokens + other.output_tokens
        )

    def __mul__(self, times: float) -> "Usage":
        return Usage(self.calls * times, self.input_tokens * times, self.output_tokens * times)


class Strategy(ABC):
    """Asks a model about one case. Raise `revision` when a change to the code can change an answer."""

    kind: ClassVar[str]
    revision: ClassVar[int] = 1
    options_type: ClassVar[type[Options]] = Options

    def __init__(self, options: Options, folder: Path) -> None:
        self.options = options
        self.template = Template(f"{self.kind}.jinja", options, folder)

    @abstractmethod
    async def forecast(self, case: Case, model: Model) -> Forecast:
        """The answer. Raises `CallFailure` where the model gave none."""

    @abstractmethod
    def usage(self, case: Case) -> Usage:
        """What `forecast` is expected to use, for `--dry-run` and for splitting the budget."""

    def cannot_take(self, case: Case) -> str | None:
        """The reason for excluding the case, if it lacks what the options promise."""
        if self.options.context != "none" and not case.snapshots:
            return "no_snapshots"
        if self.options.show_price and case.price is None:
            return "no_price"
        return None

    def chosen(self) -> dict[str, Any]:
        """What the user decided. Defaults are left out, so that a new option gives nobody a new version."""
        options = self.options.model_dump(mode="json", exclude_defaults=True, exclude={"prompt"})
        return {"kind": self.kind, **options, **({"prompt": self.template.own} if self.template.own else {})}

    def built_in(self) -> object:
        """What this release decided."""
        return self.revision, self.template.shipped


class Computed(ABC):
    """Answers many cases at once and makes no call, so it is simply computed again on every run."""

    kind: ClassVar[str]
    revision: ClassVar[int] = 1

    @abstractmethod
    def compute(self, cases: "pd.DataFrame", history: "pd.DataFrame") -> "pd.DataFrame":
        """Per row of `cases`: `probability`, or else null and a reason in `skipped`.

        `cases` has case_id, source, as_of and price. `history` has case_id, source, outcome and learnable_at, and a
        case may use only the rows whose learnable_at precedes its as_of.
        """

    def chosen(self) -> dict[str, Any]:
        return {"kind": self.kind}

    def built_in(self) -> object:
        return self.revision
