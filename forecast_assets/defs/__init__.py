"""Dagster wiring only. Assets, checks, jobs, schedules and sensors in any module here are picked up.

An asset names its `deps`, takes `home: HomeResource`, has `@step`, calls one plain function and returns `recorded`.
With `automation_condition=follows()` the daemon runs it whenever its dependencies have changed. What it does depends on
its config and never on who launched it, and its default config spends only under daily_budget_usd.

Every command that starts a run loads all these modules, so a slow import that few runs need goes inside its step.
"""
