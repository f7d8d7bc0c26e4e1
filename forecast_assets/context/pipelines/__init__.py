"""The snapshot pipelines and their models. Each pipeline is an async function that fills in one `Research`."""

from collections.abc import Awaitable, Callable

from forecast_assets.context.pipelines.extractive import extractive
from forecast_assets.context.pipelines.grounded import grounded
from forecast_assets.context.pipelines.news import news
from forecast_assets.context.pipelines.rag import rag
from forecast_assets.context.pipelines.research import Research
from forecast_assets.errors import ForecastError
from forecast_assets.llm.presets import resolve
from forecast_assets.settings import Settings
from forecast_assets.settings.models import ModelSettings

PIPELINES: dict[str, Callable[[Research], Awaitable[None]]] = {
    "rag": rag,
    "grounded": grounded,
    "news": news,
    "extractive": extractive,
}
# Per pipeline, the settings that choose the models for its steps.
_MODEL_SETTINGS = {
    "rag": ("model", "summary_model", "off_topic_model"),
    "grounded": ("grounded_model",),
    "news": ("model", "summary_model"),
    "extractive": (),
}


def models_for(settings: Settings, pipeline: str) -> dict[str, tuple[str, ModelSettings]]:
    """The name and settings of the model for each of a pipeline's steps. Raises `ForecastError` if one has none."""
    models = {}
    for part in _MODEL_SETTINGS[pipeline]:
        if not (name := getattr(settings.context, part) or settings.context.model):
            raise ForecastError(f'The `{pipeline}` pipeline needs a model: add {part} = "NAME" under [context].')
        models[part] = (name, resolve(name, settings.models))
    return models
