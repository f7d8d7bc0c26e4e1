"""`evolution`: a population of instructions is scored on the same cases, and the best are mutated and combined."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, cycle, islice
from statistics import fmean
from typing import Self

from pydantic import Field, model_validator

from forecast_assets.llm.errors import CallFailure
from forecast_assets.llm.model import Model
from forecast_assets.questions.case import Forecast
from forecast_assets.strategies.base import Usage, all_of, is_lasting
from forecast_assets.strategies.learner import (
    MAX_WRITING_TOKENS,
    USUAL_WRITING_TOKENS,
    DraftPrompt,
    Learner,
    LearnerOptions,
    Lesson,
    Past,
)
from forecast_assets.strategies.scratchpad import reply_room

# At the forecasts' temperature of 0, every child of one parent would be the same.
_BREEDING_TEMPERATURE = 1.0


class EvolutionOptions(LearnerOptions):
    batch_size: int = Field(20, ge=1, description="Training cases per search.")
    max_updates: int = Field(3, ge=1, description="Learning stops after this many searches.")
    days_between_updates: float = Field(
        28, ge=0, le=3650, description="Walking forward: the least time between searches."
    )
    training_samples: int | None = Field(1, ge=1, description="Samples per training forecast.")
    population: int = Field(6, ge=2, le=100, description="Prompts in each generation.")
    survivors: int = Field(2, ge=1, description="The best, which are kept and bred from.")
    generations: int = Field(3, ge=1, le=100, description="Generations per search.")

    @model_validator(mode="after")
    def _check_survivors(self) -> Self:
        if self.survivors >= self.population:
            raise ValueError(f"`survivors` ({self.survivors}) must be fewer than `population` ({self.population})")
        return self


class Evolution(Learner):
    """Scratchpad, with instructions found by mutation and selection on earlier cases."""

    kind = "evolution"
    options_type = EvolutionOptions
    template_names = ("scratchpad", "breed", "too-specific")
    options: EvolutionOptions

    async def learn(self, past: Past, lessons: Sequence[Lesson], model: Model) -> list[DraftPrompt]:
        drafts = [DraftPrompt(text=past.text, generation=0, fitness=await self._fitness(past.text, lessons, model))]
        alive = [0]
        for generation in range(1, self.options.generations + 1):
            # Each survivor is mutated, then each pair of them is combined, and so on around.
            matings = [*combinations(alive, 1), *combinations(alive, 2)]
            children = await all_of(
                self._child(drafts, parents, lessons, model, (len(past.lessons), generation, number))
                for number, parents in enumerate(islice(cycle(matings), self.options.population - len(alive)))
            )
            drafts += [replace(child, generation=generation) for child in children]
            scored = [(draft.fitness, place) for place, draft in enumerate(drafts) if draft.fitness is not None]
            alive = [place for _, place in sorted(scored)[: self.options.survivors]]
        return [replace(draft, chosen=place == alive[0]) for place, draft in enumerate(drafts)]

    def learning_usage(self, lessons: Sequence[Lesson]) -> Usage:
        options = self.options
        children = options.population - 1 + (options.generations - 1) * (options.population - options.survivors)
        breeding = Usage(1, 2 * USUAL_WRITING_TOKENS, USUAL_WRITING_TOKENS)
        return self.practice_usage(lessons) * (1 + children) + breeding * children

    async def _child(
        self,
        drafts: list[DraftPrompt],
        parents: tuple[int, ...],
        lessons: Sequence[Lesson],
        model: Model,
        index: tuple[int, ...],
    ) -> DraftPrompt:
        breeder = model.for_sample("child", *index).at_temperature(_BREEDING_TEMPERATURE)
        summary = "A mutation of its parent." if len(parents) == 1 else "A combination of its parents."
        shown = [drafts[place] for place in parents]
        try:
            room = reply_room(model, MAX_WRITING_TOKENS)
            request = self.templates["breed"].fit(model.context_tokens, room, parents=shown)
            text = await self.write(request, breeder, "breed", lessons, "\n".join(parent.text for parent in shown))
        except CallFailure as failure:
            if not is_lasting(failure):
                raise
            return DraftPrompt(text=shown[0].text, parents=parents, rejected=str(failure))
        return DraftPrompt(
            text=text, parents=parents, summary=summary, fitness=await self._fitness(text, lessons, model)
        )

    async def _fitness(self, text: str, lessons: Sequence[Lesson], model: Model) -> float:
        """The Brier score. A failure counts as the worst forecast, or a prompt could win by dodging hard cases."""
        results = zip(await self.practise(text, lessons, model), lessons, strict=True)
        return fmean((r.yes - lesson.outcome) ** 2 if isinstance(r, Forecast) else 1 for r, lesson in results)
