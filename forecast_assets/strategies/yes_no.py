"""`yes-no`: a one-word answer, read from the token's log-probabilities."""

from forecast_assets.case import Case, Forecast
from forecast_assets.llm.model import Model
from forecast_assets.llm.parsing import read_yes_no
from forecast_assets.llm.tokens import estimate_tokens
from forecast_assets.strategies.base import Strategy, Usage

# Room for formatting, such as `**`, before the word.
MAX_REPLY_TOKENS = 4


class YesNo(Strategy):
    """One word, read as P(yes) / (P(yes) + P(no)). Needs log-probabilities."""

    kind = "yes-no"

    async def forecast(self, case: Case, model: Model) -> Forecast:
        prompt = self.template.render(case, model.context_tokens, MAX_REPLY_TOKENS)
        reply = await model.ask(prompt.text, logprobs=True, max_tokens=MAX_REPLY_TOKENS)
        return Forecast(read_yes_no(reply), details=prompt.details)

    def usage(self, case: Case) -> Usage:
        return Usage(1, estimate_tokens(self.template.render(case).text), 2)
