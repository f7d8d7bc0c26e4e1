"""The snapshot pipelines. Each is an async function that fills in one `Research`."""

from collections.abc import Awaitable, Callable

from forecast_assets.context.pipelines.extractive import extractive
from forecast_assets.context.pipelines.grounded import grounded
from forecast_assets.context.pipelines.news import news
from forecast_assets.context.pipelines.rag import rag
from forecast_assets.context.pipelines.research import Research

PIPELINES: dict[str, Callable[[Research], Awaitable[None]]] = {
    "rag": rag,
    "grounded": grounded,
    "news": news,
    "extractive": extractive,
}
