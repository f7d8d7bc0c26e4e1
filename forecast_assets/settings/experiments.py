"""`[experiments.NAME]`: a user's own experiment, or changes to the preset of that name."""

from typing import Annotated, Literal

from pydantic import Field

from forecast_assets.settings.section import Section

Count = Annotated[int, Field(ge=1)]


class ExperimentSettings(Section):
    # None: the preset that has this table's name, if there is one.
    preset: str | None = None
    description: str | None = None
    models: tuple[str, ...] | None = None
    # Run beside the preset's own.
    strategies: tuple[str, ...] = ()
    # Strategy options, each given to those of the preset's strategies that have it.
    options: dict[str, bool | int | float | str] = {}
    where: str | None = None
    limit: Count | None = None
    budget_usd: float | None = Field(None, ge=0)
    # The views to print. None: the preset's, or else every one that has rows about its forecasters.
    analyses: tuple[str, ...] | None = None
    paper_filters: bool = True
    control: bool = True

    # None: the pipeline that covers the most settled cases.
    pipeline: Literal["none", "rag", "grounded", "news", "extractive", "imported"] | None = None
    snapshots: Count = 4
    max_event_markets: Count = 6
    # False leaves out the conditions that show the market's price.
    price_in_prompt: bool = True

    # 0 leaves the extended conversation out.
    extended_rounds: int = Field(10, ge=0)
    sweeps: dict[Literal["agents", "temperature", "arguments", "rounds", "exchanges"], tuple[int | float, ...]] = {
        "agents": (5, 10, 20),
        "temperature": (0.3, 0.5, 0.7),
        "arguments": (4, 6, 8),
    }
    # Per model, for the analysis across models. A size in the model's id needs no entry.
    parameters_billions: dict[str, Annotated[float, Field(gt=0, allow_inf_nan=False)]] = {}

    batch_sizes: tuple[Count, ...] = Field((5, 10), min_length=1)
    training_cases: Count = 90
