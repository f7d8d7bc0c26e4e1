"""Who forecasts: their names and versions, and the upkeep of their stored answers."""
