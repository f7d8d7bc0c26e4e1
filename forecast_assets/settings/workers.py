"""`[workers]`: how many forecasters run at once, and the Celery workers that may run them."""

from pydantic import Field, field_validator

from forecast_assets.settings.section import Section, Variable
from forecast_assets.settings.storage import Address, require_server


class WorkerSettings(Section):
    forecasters_at_once: int = Field(2, ge=1, le=1000)
    # Redis. None: every run is a process beside the daemon.
    broker_url: Address | None = None
    broker_password_env: Variable | None = None
    lost_after_seconds: int = Field(60, ge=5, le=86_400)

    @field_validator("broker_url")
    @classmethod
    def _check_broker(cls, url: str) -> str:
        return require_server(url, ("redis", "rediss"), "redis://HOST:6379/0")
