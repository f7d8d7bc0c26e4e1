"""`[models.NAME]`: a language model and how to reach it."""

from datetime import date

from pydantic import Field

from forecast_assets.settings.section import Section


class ModelSettings(Section):
    model: str | None = None
    local: str | None = None
    provider: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    released: date | None = None
    cutoff: date | None = None
    concurrency: int = Field(16, ge=1)
    requests_per_minute: float | None = Field(None, gt=0)
    reasoning_effort: str | None = None
    max_tokens: int | None = Field(None, ge=1)
    context_tokens: int | None = Field(None, ge=256)
    usd_per_million_input: float | None = Field(None, ge=0)
    usd_per_million_output: float | None = Field(None, ge=0)
