"""The released path of a name that is defined in packs/export.py."""

from forecast_assets.packs.export import RESTRICTED_SOURCES

__all__ = ["RESTRICTED_SOURCES"]
