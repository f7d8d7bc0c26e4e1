"""`reflection`: at each update the model criticises its forecasts, rewrites its instructions and notes the change."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from pydantic import Field

from forecast_assets.llm.errors import CallFailure
from forecast_assets.llm.model import Model
from forecast_assets.llm.parsing import read_text
from forecast_assets.llm.tokens import estimate_tokens
from forecast_assets.questions.case import Forecast
from forecast_assets.strategies.base import Usage, is_lasting, unless_unusable
from forecast_assets.strategies.learner import (
    MAX_WRITING_TOKENS,
    USUAL_WRITING_TOKENS,
    DraftPrompt,
    Learner,
    LearnerOptions,
    Lesson,
    Past,
)
from forecast_assets.strategies.scratchpad import USUAL_REPLY_TOKENS, reply_room

_MAX_SUMMARY_TOKENS = 150


class ReflectionOptions(LearnerOptions):
    explanations: bool = Field(True, description="Show how each market resolved, where that was captured.")


class Reflection(Learner):
    """Scratchpad, with instructions that the model rewrites after each group of outcomes."""

    kind = "reflection"
    options_type = ReflectionOptions
    template_names = ("scratchpad", "reflect", "rewrite", "summarise", "too-specific")
    options: ReflectionOptions

    @property
    def reads_explanations(self) -> bool:
        return self.options.explanations

    async def learn(self, past: Past, lessons: Sequence[Lesson], model: Model) -> list[DraftPrompt]:
        trials = list(map(_trial, lessons, await self.practise(past.text, lessons, model)))
        errors = [(t["probability"] - t["outcome"]) ** 2 for t in trials if t["probability"] is not None]
        brier = fmean(errors) if errors else None
        text, critique, summary, rejected = past.text, None, None, None
        try:
            values = {"trials": trials, "brier": brier, "summaries": past.summaries, "instructions": past.text}
            critique = await self._say("reflect", model, MAX_WRITING_TOKENS, **values)
            request = self.templates["rewrite"].fit(
                model.context_tokens, reply_room(model, MAX_WRITING_TOKENS), instructions=past.text, critique=critique
            )
            text = await self.write(request, model, "rewrite", [*past.lessons, *lessons], past.text)
        except CallFailure as failure:
            if not is_lasting(failure):
                raise
            rejected = str(failure)
        if critique:
            values = {"instructions": past.text, "critique": critique, "rewritten": text}
            summary = await unless_unusable(self._say("summarise", model, _MAX_SUMMARY_TOKENS, **values))
        return [
            DraftPrompt(
                text=text, chosen=True, critique=critique, summary=summary, rejected=rejected, batch_brier=brier
            )
        ]

    def learning_usage(self, lessons: Sequence[Lesson]) -> Usage:
        answer = Forecast(0.5, "word" * USUAL_REPLY_TOKENS)
        values = {"trials": [_trial(lesson, answer) for lesson in lessons], "brier": 0.25, "summaries": ()}
        reflect = estimate_tokens(self.templates["reflect"].fit(None, 0, instructions=self.text, **values))
        # The critique and two prompts are read again by the rewrite and the summary.
        talk = Usage(3, reflect + 5 * USUAL_WRITING_TOKENS, 2 * USUAL_WRITING_TOKENS + _MAX_SUMMARY_TOKENS / 2)
        return self.practice_usage(lessons) + talk

    async def _say(self, template: str, model: Model, most: int, **values: Any) -> str:
        most = reply_room(model, most)
        prompt = self.templates[template].fit(model.context_tokens, most, **values)
        return read_text(await model.ask(prompt, max_tokens=most, step=template), allow_cut_off=True)


def _trial(lesson: Lesson, result: Forecast | CallFailure) -> dict[str, Any]:
    forecast = result if isinstance(result, Forecast) else None
    return {
        "case": lesson.case,
        "outcome": lesson.outcome,
        "explanation": lesson.explanation,
        "probability": forecast and forecast.probability,
        "reasoning": (forecast and forecast.reasoning) or "",
    }
