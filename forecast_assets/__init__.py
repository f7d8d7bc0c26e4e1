"""Backtest LLM forecasters on frozen prediction markets, and find out whose lead is real."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from forecast_assets.analysis import connect
    from forecast_assets.api import backtest
    from forecast_assets.case import Case, Forecast
    from forecast_assets.llm.model import Model
    from forecast_assets.strategies.custom import strategy

__all__ = ["Case", "Forecast", "Model", "backtest", "connect", "strategy"]

# Imported on first use, since the command line starts here too and must answer `--help` at once.
_MODULES = {
    "Case": "case",
    "Forecast": "case",
    "Model": "llm.model",
    "backtest": "api",
    "connect": "analysis",
    "strategy": "strategies.custom",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
