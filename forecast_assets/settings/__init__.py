"""Reads and checks forecast.toml. example.toml is the commented file that `forecast init` writes."""

import re
import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from forecast_assets.errors import ForecastError
from forecast_assets.settings.backtest import (
    AuditSettings,
    BacktestSettings,
    EvaluationSettings,
    ExperimentSettings,
    LiveSettings,
)
from forecast_assets.settings.bots import BotSettings
from forecast_assets.settings.capture import AlertSettings, CaptureSettings, SourcesSettings
from forecast_assets.settings.context import ContextSettings
from forecast_assets.settings.imports import ImportSettings
from forecast_assets.settings.models import ModelSettings
from forecast_assets.settings.section import Section, explain
from forecast_assets.settings.storage import StorageSettings, WorkerSettings
from forecast_assets.utils.unicode import encoding_of

FILE_NAME = "forecast.toml"
_MOST_BYTES = 1_000_000
_LIKELY_CAUSES = {
    r"[\xa0\u202f\u3000]": "The line has a no-break space: retype it.",
    r"[\u2018\u2019\u201c\u201d]": 'The line has curly quotes: use " instead.',
    r"^\s*```": "Remove the code fence.",
    r'=\s*"[^"]*\\': "Put a Windows path in single quotes.",
    r"=\s*(True|False|TRUE|FALSE|yes|no)\b": "Write true or false.",
    r"=\s*\d+,\d+\s*$": "Write a decimal point, and no comma.",
    r"=\s*\d+[/.]\d+[/.]\d+": "Write a date as 2025-01-31.",
    r"=\s*(#|$)": "Give it a value, or remove the line.",
    r"=\s*(?!true|false)[A-Za-z]": "Put text in quotes.",
}


class Settings(Section):
    models: dict[str, ModelSettings] = {}
    # Each kind of strategy has its own options, so `strategies.registry` checks these.
    strategies: dict[str, dict[str, Any]] = {}
    bots: dict[str, BotSettings] = {}
    backtest: BacktestSettings = BacktestSettings()
    live: LiveSettings = LiveSettings()
    sources: SourcesSettings = SourcesSettings()
    capture: CaptureSettings = CaptureSettings()
    alerts: AlertSettings = AlertSettings()
    context: ContextSettings = ContextSettings()
    audit: AuditSettings = AuditSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    experiments: dict[str, ExperimentSettings] = {}
    imports: ImportSettings = ImportSettings()
    storage: StorageSettings = StorageSettings()
    workers: WorkerSettings = WorkerSettings()


def load_settings(path: Path) -> Settings:
    """The settings in a file, or the defaults where there is no file."""
    if not path.exists():
        return Settings()
    if not path.is_file() or path.stat().st_size > _MOST_BYTES:
        raise ForecastError(f"{path} must be a text file of at most {_MOST_BYTES:,} bytes.")
    content = path.read_bytes()
    # Notepad and PowerShell save UTF-16 and Windows-1252 without saying so.
    text = content.decode(encoding_of(content), errors="replace").replace("\r\n", "\n").replace("\r", "\n")
    try:
        return Settings.model_validate(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise ForecastError(f"{path.name} is not valid TOML{_about_the_line(text, str(error))}") from None
    except RecursionError:
        raise ForecastError(f"{path.name} is nested too deeply to be read.") from None
    except ValidationError as error:
        raise ForecastError(f"{path.name}: {explain(error, root=Settings)}") from None


def example_settings() -> str:
    """The commented file that `forecast init` writes."""
    return (files(__name__) / "example.toml").read_text(encoding="utf-8")


def _about_the_line(text: str, complaint: str) -> str:
    """Names the key but never shows its value, which may be a secret that was pasted by mistake."""
    number = re.search(r"at line (\d+)", complaint)
    line = text.split("\n")[int(number[1]) - 1 if number else -1]
    key = re.match(r"\s*([\w.-]{1,40})\s*[=:]", line)
    cause = next((cause for pattern, cause in _LIKELY_CAUSES.items() if re.search(pattern, line)), "")
    return f"{f' at `{key[1]}`' if key else ''}: {complaint}. {cause}".rstrip()
