"""Dagster wiring only. Assets, checks, jobs, schedules and sensors in any module here are picked up.

An asset names its `deps`, takes `home: HomeResource`, wears `@step`, calls one plain function and returns `recorded`.
With `automation_condition=follows()` the daemon runs it whenever its dependencies have changed.

A module whose definitions depend on the settings offers `build(home) -> dg.Definitions` as well.
"""
