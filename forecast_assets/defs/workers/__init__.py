"""Forecasters on Celery workers. Its modules need the `scale` extra, and load only when workers.broker_url is set."""
