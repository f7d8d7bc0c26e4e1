"""`direct`: one call that returns a short rationale and a probability, as JSON."""

from typing import Any

from forecast_assets.case import Case, Forecast
from forecast_assets.llm.model import Model
from forecast_assets.llm.parsing import read_probability, read_reasoning
from forecast_assets.strategies.base import Strategy, Usage

ANSWER_SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {"id": {"type": "string"}, "rationale": {"type": "string"}, "probability": {"type": "number"}},
    "required": ["id", "rationale", "probability"],
    "additionalProperties": False,
}
MAX_REPLY_TOKENS = 800
USUAL_REPLY_TOKENS = 150


class Direct(Strategy):
    """One call that returns a short rationale and a probability."""

    kind = "direct"
    template_names = ("direct",)

    async def forecast(self, case: Case, model: Model) -> Forecast:
        prompt = self.templates["direct"].render(case, model.context_tokens, MAX_REPLY_TOKENS)
        reply = await model.ask(prompt.text, schema=ANSWER_SCHEMA, max_tokens=MAX_REPLY_TOKENS)
        return Forecast(read_probability(reply), read_reasoning(reply), prompt.details)

    def usage(self, case: Case, window: int | None) -> Usage:
        return Usage(1, self.templates["direct"].tokens(case), USUAL_REPLY_TOKENS)
