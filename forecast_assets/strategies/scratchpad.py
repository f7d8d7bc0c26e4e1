"""`scratchpad`: instructions for reasoning step by step, inside a fixed frame that holds the question and format."""

import copy
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import Field

from forecast_assets.errors import ForecastError
from forecast_assets.llm.model import Model
from forecast_assets.llm.parsing import read_answer
from forecast_assets.questions.case import QUESTION_TYPES, Case, Forecast
from forecast_assets.strategies.answer_format import answer_tokens
from forecast_assets.strategies.base import Strategy, Usage
from forecast_assets.strategies.options import Options
from forecast_assets.strategies.templates import Template, read_own, typed_template
from forecast_assets.utils.hashing import digest

MAX_REPLY_TOKENS = 2500
USUAL_REPLY_TOKENS = 700
_SEVEN_STEPS = Path(__file__).parent / "prompts" / "seven-steps.txt"


class ScratchpadOptions(Options):
    samples: int = Field(5, ge=1, le=1000, description="Answer with the mean of this many independent runs.")
    instructions: str | None = Field(None, description="A plain text file, in place of the seven steps.")
    prompt_id: str | None = Field(None, description="Answer with this row of `prompts`, and learn nothing.")


@dataclass(frozen=True)
class Split:
    """The thesis's split, which ignores time. It goes by a hash, so an event keeps its side as the archive grows."""

    test_share: float
    seed: int

    def holds_out(self, event_id: str) -> bool:
        return int(digest("split", self.seed, event_id, length=8), 16) < self.test_share * 16**8


class Scratchpad(Strategy):
    """Seven steps of reasoning, then a probability. The forecast is the mean of five samples."""

    kind = "scratchpad"
    options_type: ClassVar[type[Options]] = ScratchpadOptions
    template_names: ClassVar[tuple[str, ...]] = ("scratchpad",)
    usual_temperature = 0.0
    options: ScratchpadOptions

    def __init__(self, options: ScratchpadOptions, folder: Path) -> None:
        super().__init__(options, folder)
        self.starting_text = read_own(folder / options.instructions if options.instructions else _SEVEN_STEPS).strip()
        if not self.starting_text:
            raise ForecastError(f"The instructions in {options.instructions} are empty.")
        self.text = self.starting_text
        self.learned_from: datetime | None = None
        self.split: Split | None = None
        # Learned instructions were learned on binary questions.
        self._typed = typed_template(self.templates["scratchpad"], "scratchpad")
        if self._typed and self.kind == "scratchpad" and not options.prompt_id:
            self.question_types = QUESTION_TYPES

    def following(self, text: str, learned_from: datetime | None = None, split: Split | None = None) -> Self:
        """The same strategy with other instructions. It takes only cases that were not used to learn them."""
        other = copy.copy(self)
        other.text, other.learned_from, other.split = text, learned_from, split
        return other

    async def forecast(self, case: Case, model: Model) -> Forecast:
        most = reply_room(model, MAX_REPLY_TOKENS + answer_tokens(case))
        template, instructions = self._asking(case)
        prompt = template.render(case, model.context_tokens, most, instructions=instructions)
        reply = await model.ask(prompt.text, max_tokens=most)
        return replace(read_answer(reply, case), details=prompt.details)

    def usage(self, case: Case, window: int | None) -> Usage:
        template, instructions = self._asking(case)
        return Usage(1, template.tokens(case, instructions=instructions), USUAL_REPLY_TOKENS + answer_tokens(case))

    def _asking(self, case: Case) -> tuple[Template, str]:
        """The template and its instructions. The seven steps speak of YES and NO, so other types have their own."""
        if case.question_type == "binary" or not self._typed:
            return self.templates["scratchpad"], self.text
        return self._typed, self.text if self.options.instructions else _typed_steps()

    def cannot_take(self, case: Case) -> str | None:
        if self.split and not self.split.holds_out(case.event_id):
            return "training_case"
        if not self.split and self.learned_from and case.as_of <= self.learned_from:
            return "before_prompt"
        return super().cannot_take(case)

    def chosen(self) -> dict[str, Any]:
        return super().chosen() | ({"instructions": self.starting_text} if self.options.instructions else {})

    def built_in(self) -> object:
        return super().built_in(), None if self.options.instructions else self.starting_text


def reply_room(model: Model, wanted: int) -> int:
    """A cap for a long reply that leaves most of a small window to the prompt."""
    return min(wanted, model.context_tokens // 3) if model.context_tokens else wanted


@cache
def _typed_steps() -> str:
    return read_own(_SEVEN_STEPS.with_stem("seven-steps-typed")).strip()
