"""forecast.toml: one module per table of the file, and a commented example of each under examples/."""

import codecs
import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from forecast_assets.errors import ForecastError
from forecast_assets.settings.audit import AuditSettings
from forecast_assets.settings.backtest import BacktestSettings
from forecast_assets.settings.capture import AlertSettings, CaptureSettings, SourcesSettings
from forecast_assets.settings.context import ContextSettings
from forecast_assets.settings.evaluation import EvaluationSettings
from forecast_assets.settings.experiments import ExperimentSettings
from forecast_assets.settings.imports import ImportSettings
from forecast_assets.settings.models import ModelSettings
from forecast_assets.settings.section import Section, explain
from forecast_assets.settings.storage import StorageSettings

FILE_NAME = "forecast.toml"


class Settings(Section):
    models: dict[str, ModelSettings] = {}
    # Each kind of strategy has its own options, so `strategies.registry` checks these.
    strategies: dict[str, dict[str, Any]] = {}
    backtest: BacktestSettings = BacktestSettings()
    sources: SourcesSettings = SourcesSettings()
    capture: CaptureSettings = CaptureSettings()
    alerts: AlertSettings = AlertSettings()
    context: ContextSettings = ContextSettings()
    audit: AuditSettings = AuditSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    experiments: dict[str, ExperimentSettings] = {}
    imports: ImportSettings = ImportSettings()
    storage: StorageSettings = StorageSettings()


def load_settings(path: Path) -> Settings:
    """The settings in a file, or the defaults where there is no file."""
    if not path.exists():
        return Settings()
    try:
        return Settings.model_validate(tomllib.loads(_decode(path.read_bytes())))
    except tomllib.TOMLDecodeError as error:
        raise ForecastError(f"{path.name} is not valid TOML: {error}") from None
    except ValidationError as error:
        raise ForecastError(f"{path.name}: {explain(error)}") from None


def example_settings() -> str:
    """The commented file that `forecast init` writes."""
    parts = sorted((files(__name__) / "examples").iterdir(), key=lambda part: part.name)
    return "\n".join(part.read_text(encoding="utf-8") for part in parts)


def _decode(content: bytes) -> str:
    # Notepad and PowerShell save these encodings without saying so.
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")
