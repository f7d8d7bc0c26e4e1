"""Backtest LLM forecasters on frozen prediction markets, and find out whose lead is real."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from forecast_assets.api.archive import connect
    from forecast_assets.api.corpus import import_documents, import_wikipedia, search
    from forecast_assets.api.forecasting import backtest, predict
    from forecast_assets.api.imports import import_forecasts, import_questions, import_snapshots
    from forecast_assets.api.results import (
        compare,
        costliest,
        diff,
        evaluate,
        export_results,
        hide,
        split,
        versions,
        write_report,
    )
    from forecast_assets.errors import ForecastError
    from forecast_assets.imports.asked_question import Question
    from forecast_assets.llm.errors import CallFailure
    from forecast_assets.llm.model import Model, Reply
    from forecast_assets.llm.parsing import (
        read_answer,
        read_json,
        read_probability,
        read_reasoning,
        read_text,
        read_yes_no,
    )
    from forecast_assets.questions.case import Case, Forecast
    from forecast_assets.strategies.answer_format import answer_format
    from forecast_assets.strategies.custom import strategy

__all__ = [
    "CallFailure",
    "Case",
    "Forecast",
    "ForecastError",
    "Model",
    "Question",
    "Reply",
    "answer_format",
    "backtest",
    "compare",
    "connect",
    "costliest",
    "diff",
    "evaluate",
    "export_results",
    "hide",
    "import_documents",
    "import_forecasts",
    "import_questions",
    "import_snapshots",
    "import_wikipedia",
    "predict",
    "read_answer",
    "read_json",
    "read_probability",
    "read_reasoning",
    "read_text",
    "read_yes_no",
    "search",
    "split",
    "strategy",
    "versions",
    "write_report",
]

# Imported on first use, since the command line starts here too and must answer `--help` at once.
_NAMES_BY_MODULE = {
    "api.archive": ("connect",),
    "api.forecasting": ("backtest", "predict"),
    "questions.case": ("Case", "Forecast"),
    "api.corpus": ("import_documents", "import_wikipedia", "search"),
    "errors": ("ForecastError",),
    "api.imports": ("import_forecasts", "import_questions", "import_snapshots"),
    "imports.asked_question": ("Question",),
    "llm.errors": ("CallFailure",),
    "llm.model": ("Model", "Reply"),
    "llm.parsing": ("read_answer", "read_json", "read_probability", "read_reasoning", "read_text", "read_yes_no"),
    "api.results": (
        "compare",
        "costliest",
        "diff",
        "evaluate",
        "export_results",
        "hide",
        "split",
        "versions",
        "write_report",
    ),
    "strategies.answer_format": ("answer_format",),
    "strategies.custom": ("strategy",),
}


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
