"""Chooses the model for each step of a snapshot pipeline."""

from forecast_assets.errors import ForecastError
from forecast_assets.llm.presets import resolve
from forecast_assets.settings import Settings
from forecast_assets.settings.models import ModelSettings

_PARTS = {
    "rag": ("model", "summary_model", "off_topic_model"),
    "grounded": ("grounded_model",),
    "news": ("model", "summary_model"),
    "extractive": (),
}


def cast(settings: Settings, pipeline: str) -> dict[str, tuple[str, ModelSettings]]:
    """The name and settings of the model for each of a pipeline's steps. Raises `ForecastError` if one has none."""
    models = {}
    for part in _PARTS[pipeline]:
        if not (name := getattr(settings.context, part) or settings.context.model):
            raise ForecastError(f'The `{pipeline}` pipeline needs a model: add {part} = "NAME" under [context].')
        models[part] = (name, resolve(name, settings.models))
    return models
