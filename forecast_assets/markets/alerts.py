"""Tells the outside world how the loop is doing. An alert that cannot be sent never fails a run."""

import html
import os
from typing import Any
from urllib.parse import urlsplit

import httpx
import tenacity

from forecast_assets.home import Home
from forecast_assets.markets.client import LOOPBACK, USER_AGENT
from forecast_assets.utils.progress import notice


def report_failure(home: Home, job: str, run_id: str, error: str) -> bool:
    """POST to the webhook, if there is one. Returns whether it was delivered."""
    alerts = home.settings.alerts
    text = f"forecast-assets{' (synthetic)' if home.synthetic else ''}: {job} failed. {error}"[:1500]
    # Chat services show `text`, and would read <!channel> in an exchange's error as a mention.
    body = {"text": html.escape(text, quote=False), "job": job, "run_id": run_id, "error": error}
    return _send("webhook", alerts.webhook_url or _from_environment(home, alerts.webhook_url_env), body)


def send_heartbeat(home: Home) -> bool:
    alerts = home.settings.alerts
    return _send("heartbeat", alerts.heartbeat_url or _from_environment(home, alerts.heartbeat_url_env))


def _from_environment(home: Home, variable: str) -> str | None:
    # A sandbox started from the same shell must not tell the real archive's monitor that all is well.
    return None if home.synthetic else os.environ.get(variable)


def _send(what: str, url: str | None, body: dict[str, Any] | None = None) -> bool:
    if not url:
        return False
    try:
        for attempt in tenacity.Retrying(
            stop=tenacity.stop_after_attempt(3), wait=tenacity.wait_fixed(0.5), reraise=True
        ):
            with attempt:
                httpx.request(
                    "POST" if body else "GET",
                    url,
                    json=body,
                    headers={"User-Agent": USER_AGENT},
                    timeout=10,
                    follow_redirects=True,
                    trust_env=urlsplit(url).hostname not in LOOPBACK,
                ).raise_for_status()
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        # The error's own text would hold the address, which is a secret.
        reason = (
            f"HTTP {error.response.status_code}" if isinstance(error, httpx.HTTPStatusError) else type(error).__name__
        )
        notice(f"The {what} could not be sent: {reason}.")
        return False
    return True
