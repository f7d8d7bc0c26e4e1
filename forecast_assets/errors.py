"""The one exception that the `forecast` command prints without a traceback."""


class ForecastError(Exception):
    """Something the user can put right. The message names the cause in one or two lines."""
