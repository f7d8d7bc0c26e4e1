"""The strategies of the conversation paper, each built on the one before.

`yes-no` asks for one word. `arguments` first samples arguments, and answers with all of them in view. In
`conversation`, agents talk in pairs, keep what they learn in a bank of perspectives, and forecast from it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from forecast_assets.llm.errors import CallFailure
from forecast_assets.llm.model import Model
from forecast_assets.llm.parsing import read_probability, read_text, read_yes_no
from forecast_assets.questions.case import Case, Forecast, Market
from forecast_assets.strategies.answer_format import object_schema
from forecast_assets.strategies.base import Strategy, Usage, all_of, most_of, unless_unusable
from forecast_assets.strategies.options import Options
from forecast_assets.utils.hashing import digest

_USUAL_BANK = 4

MAX_REMARK_TOKENS = 75
USUAL_REMARK_TOKENS = 60
# A placeholder for the model's text, used to estimate the size of prompts.
USUAL_REMARK = "word" * USUAL_REMARK_TOKENS

# Room for formatting, such as `**`, before the word.
MAX_WORD_TOKENS = 4
MAX_STATED_TOKENS = 200
STATED_SCHEMA = object_schema({"probability": {"type": "number"}})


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


class ConversationOptions(ArgumentsOptions):
    agents: int = Field(20, ge=2, le=1000, description="With an odd number, one sits out each round.")
    rounds: int = Field(4, ge=1, le=100, description="Rounds of talk. The group forecasts after each.")
    exchanges: int = Field(6, ge=1, le=100, description="Utterances in each dialogue.")
    bank: int | None = Field(None, ge=1, description="The most perspectives held. Unset, 4 or `arguments` if larger.")
    seed: int = Field(0, description="Draws the pairs.")

    @property
    def capacity(self) -> int:
        return self.bank or max(_USUAL_BANK, self.arguments)

    @model_validator(mode="after")
    def _check_bank(self) -> Self:
        if self.capacity < self.arguments:
            raise ValueError(f"a `bank` of {self.bank} cannot hold {self.arguments} `arguments`")
        return self


@dataclass
class Agent:
    number: int
    model: Model
    bank: list[str]
    # What it forecasts from its bank. None if that reply was unusable.
    probability: float | None = None

    def in_round(self, number: int, *index: int | str) -> Model:
        return self.model.for_sample("round", number, *index)


class Conversation(Arguments):
    """Agents talk in pairs for several rounds, and the group's forecast is the mean of theirs."""

    kind = "conversation"
    options_type = ConversationOptions
    template_names = ("verdict", "argument", "turn", "perspective")
    options: ConversationOptions

    async def forecast(self, case: Case, model: Model) -> Forecast:
        recruits = await most_of(self._recruit(case, model, number) for number in range(self.options.agents))
        agents = [agent for agent in recruits if agent]
        initial, rounds = self._group_forecast(agents), []
        dialogues: list[dict[str, Any]] = []
        for number in range(1, self.options.rounds + 1):
            pairs = [(agents[a], agents[b]) for a, b in self.pairs(case, number, len(agents))]
            dialogues += filter(None, await most_of(self._meet(case, pair, number) for pair in pairs))
            rounds.append(self._group_forecast(agents))
        final = [agent and agent.probability for agent in recruits]
        details = {"initial": initial, "rounds": rounds, "dialogues": dialogues, "agents": final}
        return Forecast(rounds[-1], details=details)

    def pairs(self, case: Case, number: int, agents: int) -> list[tuple[int, int]]:
        """The pairs of agents in a round. It does not depend on `rounds`, so a longer talk continues a shorter one."""
        order = sorted(range(agents), key=lambda agent: digest(self.options.seed, case.case_id, number, agent))
        return list(zip(order[::2], order[1::2], strict=False))

    def mean_of(self, market: Market, draws: Sequence[Forecast | None]) -> Forecast:
        mean, talks = super().mean_of(market, draws), [draw.details for draw in draws if draw]
        rounds = [fmean(column) for column in zip(*(talk["rounds"] for talk in talks), strict=True)]
        return replace(mean, details={**mean.details, "initial": fmean(t["initial"] for t in talks), "rounds": rounds})

    def width(self, case: Case) -> float:
        return self.options.agents // 2

    def usage(self, case: Case, window: int | None) -> Usage:
        options = self.options
        bank, said = [USUAL_REMARK] * options.capacity, [("You", USUAL_REMARK)] * options.exchanges
        turn = self.remark_usage("turn", case, bank=bank, dialogue=said[: len(said) // 2])
        perspective = self.remark_usage("perspective", case, bank=bank, dialogue=said)
        sizes, meetings, removals = [options.arguments] * options.agents, 0, 0
        for number in range(1, options.rounds + 1):
            for pair in self.pairs(case, number, options.agents):
                meetings += 1
                for agent in pair:
                    removals += options.capacity * (sizes[agent] >= options.capacity > 1)
                    sizes[agent] += 1
        return (
            super().usage(case, window) * options.agents
            + (turn * options.exchanges + (perspective + self.verdict_usage(case, arguments=bank)) * 2) * meetings
            + self.verdict_usage(case, arguments=bank[1:]) * removals
        )

    async def _recruit(self, case: Case, model: Model, number: int) -> Agent:
        model = model.for_sample("agent", number)
        bank = await self.argue(case, model)
        return Agent(number, model, bank, await self._belief(case, model, bank))

    async def _meet(self, case: Case, pair: tuple[Agent, Agent], number: int) -> dict[str, Any]:
        utterances = [await self._speak(case, pair, number, [])]
        while len(utterances) < self.options.exchanges:
            if not (said := await unless_unusable(self._speak(case, pair, number, utterances))):
                break
            utterances.append(said)
        views = await all_of(self._take_away(case, pair[side], number, _heard_by(side, utterances)) for side in (0, 1))
        return {"round": number, "agents": [a.number for a in pair], "utterances": utterances, "perspectives": views}

    async def _speak(self, case: Case, pair: tuple[Agent, Agent], number: int, utterances: list[str]) -> str:
        side = len(utterances) % 2
        model = pair[side].in_round(number, "turn", len(utterances))
        return await self.remark("turn", case, model, bank=pair[side].bank, dialogue=_heard_by(side, utterances))

    async def _take_away(self, case: Case, agent: Agent, number: int, dialogue: list[tuple[str, str]]) -> str | None:
        """Add the agent's new perspective to its bank, and forecast again."""
        model = agent.in_round(number)
        view = await unless_unusable(self.remark("perspective", case, model, bank=agent.bank, dialogue=dialogue))
        if view:
            if len(agent.bank) >= self.options.capacity:
                del agent.bank[await self._least_missed(case, agent, number)]
            agent.bank.append(view)
            agent.probability = await unless_unusable(self._belief(case, model, agent.bank))
        return view

    async def _least_missed(self, case: Case, agent: Agent, number: int) -> int:
        """The index of the entry whose removal moves the agent's probability least. Failing that, the oldest."""
        bank, before = agent.bank, agent.probability
        if len(bank) == 1 or before is None:
            return 0
        without = await all_of(
            unless_unusable(self._belief(case, agent.in_round(number, i), bank[:i] + bank[i + 1 :], "without-one"))
            for i in range(len(bank))
        )
        # Rounded, so that equal moves in opposite directions tie.
        moves = [(round(abs(after - before), 9), i) for i, after in enumerate(without) if after is not None]
        return min(moves)[1] if moves else 0

    async def _belief(self, case: Case, model: Model, bank: list[str], step: str = "forecast") -> float:
        return (await self.verdict(case, model, step, arguments=bank)).yes

    def _group_forecast(self, agents: list[Agent]) -> float:
        known = [agent.probability for agent in agents if agent.probability is not None]
        if 2 * len(known) <= self.options.agents:
            raise CallFailure("unreadable", f"only {len(known)} of {self.options.agents} agents gave a forecast")
        return fmean(known)


def _heard_by(side: int, utterances: list[str]) -> list[tuple[str, str]]:
    return [("You" if i % 2 == side else "Partner", said) for i, said in enumerate(utterances)]
