"""Backtest LLM forecasters on frozen prediction markets, and find out whose lead is real."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from forecast_assets.api.archive import compact, connect, search
    from forecast_assets.api.capture import capture, resolve, snapshot
    from forecast_assets.api.exports import export
    from forecast_assets.api.forecasting import backtest, predict
    from forecast_assets.api.imports import (
        import_documents,
        import_forecastbench,
        import_forecasts,
        import_pack,
        import_prophet_arena,
        import_questions,
        import_snapshots,
        import_wikipedia,
        undo_import,
    )
    from forecast_assets.api.leaks import audit, check_judge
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
    from forecast_assets.cases.asked_question import Question
    from forecast_assets.errors import ForecastError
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
    "audit",
    "backtest",
    "capture",
    "check_judge",
    "compact",
    "compare",
    "connect",
    "costliest",
    "diff",
    "evaluate",
    "export",
    "export_results",
    "hide",
    "import_documents",
    "import_forecastbench",
    "import_forecasts",
    "import_pack",
    "import_prophet_arena",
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
    "resolve",
    "search",
    "snapshot",
    "split",
    "strategy",
    "undo_import",
    "versions",
    "write_report",
]

# Imported on first use, since the command line starts here too and must answer `--help` at once.
_NAMES_BY_MODULE = {
    "api.archive": "compact connect search",
    "api.capture": "capture resolve snapshot",
    "api.exports": "export",
    "api.forecasting": "backtest predict",
    "api.leaks": "audit check_judge",
    "api.imports": """
        import_documents import_forecastbench import_forecasts import_pack import_prophet_arena import_questions
        import_snapshots import_wikipedia undo_import
    """,
    "api.results": "compare costliest diff evaluate export_results hide split versions write_report",
    "errors": "ForecastError",
    "cases.asked_question": "Question",
    "llm.errors": "CallFailure",
    "llm.model": "Model Reply",
    "llm.parsing": "read_answer read_json read_probability read_reasoning read_text read_yes_no",
    "questions.case": "Case Forecast",
    "strategies.answer_format": "answer_format",
    "strategies.custom": "strategy",
}


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names.split():
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
