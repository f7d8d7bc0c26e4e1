"""`[storage]`: where records, cached replies and spend are kept."""

from forecast_assets.settings.section import Section


class StorageSettings(Section):
    # Any fsspec address. None: data/records in the home.
    records_url: str | None = None
    # Any SQLAlchemy address. None: data/ledger.sqlite in the home.
    ledger_url: str | None = None
    memory_limit: str | None = None
