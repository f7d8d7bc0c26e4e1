"""`direct`: one call that returns a short rationale and a probability, as JSON."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from forecast_assets.llm.model import Model
from forecast_assets.llm.parsing import read_answer
from forecast_assets.questions.case import QUESTION_TYPES, Case, Forecast
from forecast_assets.strategies.answer_format import answer_schema, answer_tokens
from forecast_assets.strategies.base import Strategy, Usage
from forecast_assets.strategies.options import Options
from forecast_assets.strategies.templates import Template, typed_template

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

    def __init__(self, options: Options, folder: Path) -> None:
        super().__init__(options, folder)
        self._typed = typed_template(self.templates["direct"], "direct")
        if self._typed:
            self.question_types = QUESTION_TYPES

    async def forecast(self, case: Case, model: Model) -> Forecast:
        most = MAX_REPLY_TOKENS + answer_tokens(case)
        prompt = self._template(case).render(case, model.context_tokens, most)
        schema = ANSWER_SCHEMA if case.question_type == "binary" else answer_schema(case)
        reply = await model.ask(prompt.text, schema=schema, max_tokens=most)
        return replace(read_answer(reply, case), details=prompt.details)

    def usage(self, case: Case, window: int | None) -> Usage:
        return Usage(1, self._template(case).tokens(case), USUAL_REPLY_TOKENS + answer_tokens(case))

    def _template(self, case: Case) -> Template:
        return self._typed if self._typed and case.question_type != "binary" else self.templates["direct"]
