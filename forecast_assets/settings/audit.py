"""`[audit]`: the optional models that look for leaks beside the keyless screen."""

from pydantic import Field

from forecast_assets.settings.section import Section


class AuditSettings(Section):
    # Both name a model under [models]. None leaves that step out.
    judge: str | None = None
    close_filter: str | None = None
    # Whether the judge also reads each market's rules and background.
    judge_rules: bool = False
    budget_usd: float = Field(2, ge=0)
