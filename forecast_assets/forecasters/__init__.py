"""Who forecasts: their names, versions and hiding."""
