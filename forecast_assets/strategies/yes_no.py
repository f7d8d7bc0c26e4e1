"""`yes-no`: a one-word answer, read from the token's log-probabilities, or else a stated probability."""

from typing import Any, ClassVar, Literal

from pydantic import Field

from forecast_assets.llm.model import Model
from forecast_assets.llm.parsing import read_probability, read_yes_no
from forecast_assets.questions.case import Case, Forecast
from forecast_assets.strategies.base import Strategy, Usage
from forecast_assets.strategies.options import Options

# Room for formatting, such as `**`, before the word.
MAX_WORD_TOKENS = 4
MAX_STATED_TOKENS = 200
STATED_SCHEMA = {
    "type": "object",
    "properties": {"probability": {"type": "number"}},
    "required": ["probability"],
    "additionalProperties": False,
}


class YesNoOptions(Options):
    answer: Literal["logprobs", "stated"] = Field("logprobs", description="Read Yes and No, or ask for a number.")


class YesNo(Strategy):
    """One word, read as P(yes) / (P(yes) + P(no)). Needs log-probabilities."""

    kind = "yes-no"
    options_type: ClassVar[type[Options]] = YesNoOptions
    template_names: ClassVar[tuple[str, ...]] = ("yes-no",)
    options: YesNoOptions

    async def forecast(self, case: Case, model: Model) -> Forecast:
        return await self.verdict(case, model)

    def usage(self, case: Case, window: int | None) -> Usage:
        return self.verdict_usage(case)

    async def verdict(self, case: Case, model: Model, step: str = "forecast", **values: Any) -> Forecast:
        """One call to the kind's first template, in the form that `answer` chooses."""
        stated = self.options.answer == "stated"
        most = MAX_STATED_TOKENS if stated else MAX_WORD_TOKENS
        template = self.templates[self.template_names[0]]
        prompt = template.render(case, model.context_tokens, most, stated=stated, **values)
        schema = STATED_SCHEMA if stated else None
        reply = await model.ask(prompt.text, schema=schema, logprobs=not stated, max_tokens=most, step=step)
        return Forecast(read_probability(reply) if stated else read_yes_no(reply), details=prompt.details)

    def verdict_usage(self, case: Case, **values: Any) -> Usage:
        stated = self.options.answer == "stated"
        return Usage(
            1, self.templates[self.template_names[0]].tokens(case, stated=stated, **values), 10 if stated else 2
        )
