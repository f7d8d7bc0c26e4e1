"""What reflection and evolution share. A learner is handed settled cases, and returns new instructions."""

import calendar
import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field

from forecast_assets.llm.errors import CallFailure
from forecast_assets.llm.model import Model
from forecast_assets.llm.parsing import read_text
from forecast_assets.questions.case import Case, Forecast
from forecast_assets.strategies.base import EXAMPLE_CASE, Usage, each_of, most_of
from forecast_assets.strategies.scratchpad import Scratchpad, ScratchpadOptions, Split, reply_room

MAX_WRITING_TOKENS = 3000
USUAL_WRITING_TOKENS = 600

_WORD = re.compile(r"\w+")
# A capitalised word after another word or a comma, so not merely the start of a sentence.
_MID_SENTENCE_NAME = re.compile(r"(?<=[\w,] )[A-Z][a-z]\w+")
_NOT_NAMES = {*calendar.month_name, *calendar.month_abbr, *calendar.day_name, "Yes", "Brier", "The", "Will"}
_QUESTION_RUN, _ACCOUNT_RUN = 5, 8
_SHORTEST_ID = 8


class LearnerOptions(ScratchpadOptions):
    batch_size: int = Field(5, ge=1, description="Training cases per update.")
    max_updates: int = Field(20, ge=1, description="Learning stops after this many updates.")
    days_between_updates: float = Field(
        7, ge=0, le=3650, description="Walking forward: the least time between updates."
    )
    training_samples: int | None = Field(None, ge=1, description="Samples per training forecast. Unset, `samples`.")
    split: Literal["walk-forward", "time-blind"] = Field("walk-forward", description="Time-blind is never ranked.")
    test_share: float = Field(0.36, gt=0, lt=1, description="Time-blind: the share of events held out.")
    seed: int = Field(0, ge=0, lt=2**63, description="Splits the events, and draws each update's cases.")


@dataclass(frozen=True)
class Lesson:
    """A training case and its outcome."""

    case: Case
    outcome: int
    explanation: str | None = None


@dataclass(frozen=True)
class Past:
    """The state after the earlier updates."""

    text: str
    summaries: tuple[str, ...] = ()
    lessons: tuple[Lesson, ...] = ()


@dataclass(frozen=True, kw_only=True)
class DraftPrompt:
    """A prompt that an update produced. `parents` index that update's list. Empty means the previous prompt."""

    text: str
    parents: tuple[int, ...] = ()
    chosen: bool = False
    critique: str | None = None
    summary: str | None = None
    rejected: str | None = None
    batch_brier: float | None = None
    fitness: float | None = None
    generation: int | None = None


class Learner(Scratchpad):
    options: LearnerOptions

    def __init__(self, options: LearnerOptions, folder: Path) -> None:
        super().__init__(options, folder)
        self.split = Split(options.test_share, options.seed) if options.split == "time-blind" else None
        self.training_samples = options.training_samples or options.samples

    def built_in(self) -> object:
        spread = self.options.split == "walk-forward" and not self.options.prompt_id
        return (super().built_in(), "spread lessons") if spread else super().built_in()

    @property
    def reads_explanations(self) -> bool:
        return False

    @property
    def training_calls(self) -> int:
        if self.options.prompt_id:
            return 0
        per_update = self.learning_usage([Lesson(EXAMPLE_CASE, 1)] * self.options.batch_size)
        return round(per_update.calls) * self.options.max_updates

    @abstractmethod
    async def learn(self, past: Past, lessons: Sequence[Lesson], model: Model) -> list[DraftPrompt]:
        """One update's prompts, exactly one of them chosen. An unusable reply must not stop later updates."""

    @abstractmethod
    def learning_usage(self, lessons: Sequence[Lesson]) -> Usage:
        """What `learn` is expected to use."""

    async def practise(self, text: str, lessons: Sequence[Lesson], model: Model) -> list[Forecast | CallFailure]:
        """The forecasts that the instructions give for the lessons, made without their outcomes."""
        pupil = self.following(text)

        async def attempt(case: Case) -> Forecast:
            draws = (pupil.forecast(case, model.for_sample("practice", i)) for i in range(self.training_samples))
            return pupil.mean_of(case.market, await most_of(draws))

        return await each_of(attempt(lesson.case) for lesson in lessons)

    def practice_usage(self, lessons: Sequence[Lesson]) -> Usage:
        return self.expected([lesson.case for lesson in lessons]) * (self.training_samples / self.options.samples)

    async def write(self, request: str, model: Model, step: str, seen: Sequence[Lesson], known: str) -> str:
        """New instructions, free of the training cases' details. The model gets one chance to take those out."""
        messages = [{"role": "user", "content": request}]
        for _ in range(2):
            reply = await model.ask(messages, max_tokens=reply_room(model, MAX_WRITING_TOKENS), step=step)
            text = _unwrapped(read_text(reply))
            cases, accounts = [lesson.case for lesson in seen], [lesson.explanation or "" for lesson in seen]
            if not (found := specifics_in(text, cases, accounts, known)):
                return text
            messages += [
                {"role": "assistant", "content": text},
                {"role": "user", "content": self.templates["too-specific"].fill(found=found)},
            ]
        raise CallFailure("unreadable", f"it repeats details of training cases: {'; '.join(found[:5])}")


def _unwrapped(text: str) -> str:
    """The text without the tags or code fence that models like to put around it."""
    if wrapped := re.search(r"<instructions>(.*)</instructions>", text, re.DOTALL) or re.fullmatch(
        r"```\w*\n(.*)```", text, re.DOTALL
    ):
        text = wrapped[1].strip()
    if not text:
        raise CallFailure("unreadable", "the new instructions are empty")
    return text


def specifics_in(text: str, cases: Sequence[Case], accounts: Sequence[str], known: str) -> list[str]:
    """The ids, names and runs of words that the text shares with the cases or accounts, and `known` does not have.

    A learned prompt should hold method, and nothing about any one question.
    """
    ids = {case.market_id for case in cases if len(case.market_id) >= _SHORTEST_ID and case.market_id in text}
    names = {name for case in cases for name in _names(case.question)} & set(_WORD.findall(text))
    # A word is not a name if either text also has it in lower case. Words in `known` are allowed.
    ordinary = {word for word in _WORD.findall(text) if word.islower()} | set(_WORD.findall(known.lower()))
    found = {found for found in ids if found not in known} | {name for name in names if name.lower() not in ordinary}
    for sources, length in (([case.question for case in cases], _QUESTION_RUN), (accounts, _ACCOUNT_RUN)):
        new = set(_runs(text, length)) - set(_runs(known, length))
        found |= {run for source in sources for run in _runs(source, length) if run in new}
    return sorted(found)


def _names(question: str) -> set[str]:
    words = [word for word in _WORD.findall(question) if word.isalpha()]
    # In a question written in title case, capitals do not mark names.
    if sum(word.islower() for word in words) * 4 < len(words):
        return set()
    return set(_MID_SENTENCE_NAME.findall(question)) - _NOT_NAMES


def _runs(text: str, length: int) -> Iterator[str]:
    words = _WORD.findall(text.lower())
    return (" ".join(words[start : start + length]) for start in range(len(words) - length + 1))
