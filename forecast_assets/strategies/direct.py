"""`direct`: one call that returns a short rationale and a probability, as JSON."""

from forecast_assets.case import Case, Forecast
from forecast_assets.llm.model import Model
from forecast_assets.llm.parsing import read_probability, read_reasoning
from forecast_assets.llm.tokens import estimate_tokens
from forecast_assets.strategies.base import Strategy, Usage

ANSWER_SCHEMA = {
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

    async def forecast(self, case: Case, model: Model) -> Forecast:
        prompt = self.template.render(case, model.context_tokens, MAX_REPLY_TOKENS)
        reply = await model.ask(prompt.text, schema=ANSWER_SCHEMA, max_tokens=MAX_REPLY_TOKENS)
        return Forecast(read_probability(reply), read_reasoning(reply), prompt.details)

    def usage(self, case: Case) -> Usage:
        return Usage(1, estimate_tokens(self.template.render(case).text), USUAL_REPLY_TOKENS)
