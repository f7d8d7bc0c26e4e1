"""Dagster wiring only. Assets, checks, jobs, schedules and sensors in any module here are picked up.

A module whose definitions depend on the settings offers `build(home) -> dg.Definitions` as well.
"""
