# The Dagster instance. `forecast` copies this file into .dagster/ in the home; a dagster.yaml in the home is laid over it.
telemetry:
  enabled: false

nux:
  enabled: false

concurrency:
  # No overall limit, so that capture never waits for a place. Backfills and pools are limited instead.
  runs:
    max_concurrent_runs: -1
    tag_concurrency_limits:
      - key: dagster/backfill
        limit: 4
  pools:
    granularity: run
    default_limit: 2

run_monitoring:
  enabled: true
  free_slots_after_run_end_seconds: 60

retention:
  schedule:
    purge_after_days: 90
  sensor:
    purge_after_days: 14
