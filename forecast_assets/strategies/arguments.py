"""`arguments`: separately sampled arguments, then one answer that has read them all."""

from typing import Any, ClassVar

from pydantic import Field

from forecast_assets.llm.model import Model
from forecast_assets.llm.parsing import read_text
from forecast_assets.questions.case import Case, Forecast
from forecast_assets.strategies.base import Usage
from forecast_assets.strategies.concurrency import most_of
from forecast_assets.strategies.options import Options
from forecast_assets.strategies.yes_no import YesNo, YesNoOptions

MAX_REMARK_TOKENS = 75
USUAL_REMARK_TOKENS = 60
# A placeholder for the model's text, used to estimate the size of prompts.
USUAL_REMARK = "word" * USUAL_REMARK_TOKENS


class ArgumentsOptions(YesNoOptions):
    arguments: int = Field(4, ge=1, le=100, description="Arguments sampled for the case, or for each agent.")


class Arguments(YesNo):
    """Samples arguments one by one, then answers Yes or No with all of them in view."""

    kind = "arguments"
    options_type: ClassVar[type[Options]] = ArgumentsOptions
    template_names: ClassVar[tuple[str, ...]] = ("verdict", "argument")
    usual_temperature = 0.7
    options: ArgumentsOptions

    async def forecast(self, case: Case, model: Model) -> Forecast:
        arguments = await self.argue(case, model)
        verdict = await self.verdict(case, model, arguments=arguments)
        return Forecast(verdict.probability, "\n".join(arguments), {**verdict.details, "arguments": arguments})

    def usage(self, case: Case, window: int | None) -> Usage:
        count = self.options.arguments
        return self.remark_usage("argument", case) * count + self.verdict_usage(case, arguments=[USUAL_REMARK] * count)

    def width(self, case: Case) -> float:
        return self.options.arguments / 2

    async def argue(self, case: Case, model: Model) -> list[str]:
        draws = (self.remark("argument", case, model.for_sample("argument", i)) for i in range(self.options.arguments))
        return [argument for argument in await most_of(draws) if argument]

    async def remark(self, template: str, case: Case, model: Model, **values: Any) -> str:
        """A few sentences, on one line. The token cap is part of the method, so running into it is no failure."""
        prompt = self.templates[template].render(case, model.context_tokens, MAX_REMARK_TOKENS, **values)
        reply = await model.ask(prompt.text, max_tokens=MAX_REMARK_TOKENS, step=template)
        return " ".join(read_text(reply, allow_cut_off=True).split())

    def remark_usage(self, template: str, case: Case, **values: Any) -> Usage:
        return Usage(1, self.templates[template].tokens(case, **values), USUAL_REMARK_TOKENS)
