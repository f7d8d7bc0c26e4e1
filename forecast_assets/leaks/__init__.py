"""The leak audit: finds texts that state a result or quote odds, and results that were due before the close.

`texts` finds what is unread. `screen` reads it by rules and `judging` with a model, and `run.audit` joins them. The
screen's parts are `contests`, `subject`, `sentences` and `dates`. `cutting` takes results out of rebuilt wording.
Nothing in this package reads a resolution.
"""
