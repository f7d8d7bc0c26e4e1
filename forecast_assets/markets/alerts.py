"""Sends the failure webhook and the heartbeat. An alert that cannot be sent never fails a run."""

import html
import os
from typing import Any

import httpx2

from forecast_assets.home import Home
from forecast_assets.markets.client import USER_AGENT
from forecast_assets.utils.progress import notice
from forecast_assets.utils.proxies import UnusableProxy, http_client
from forecast_assets.utils.redaction import redacted
from forecast_assets.utils.services import TemporaryError, backoffs, retrying


def report_failure(home: Home, job: str, run_id: str, error: str) -> bool:
    return post_alert(home, f"{job} failed. {error}", job=job, run_id=run_id, error=error)


def post_alert(home: Home, text: str, **fields: Any) -> bool:
    """POST a message and further JSON fields to the webhook, if there is one. Returns whether it was delivered."""
    text, fields = redacted((text, fields))
    text = " ".join(filter(None, ("forecast-assets:", home.banner, text)))[:1500]
    # Chat services show `text`, and would read <!channel> in an exchange's error as a mention.
    body = {"text": html.escape(text, quote=False), **fields}
    return _send("webhook", webhook_url(home), body)


def send_heartbeat(home: Home) -> bool:
    return _send("heartbeat", heartbeat_url(home))


def webhook_url(home: Home) -> str | None:
    return home.settings.alerts.webhook_url or _from_environment(home, home.settings.alerts.webhook_url_env)


def heartbeat_url(home: Home) -> str | None:
    return home.settings.alerts.heartbeat_url or _from_environment(home, home.settings.alerts.heartbeat_url_env)


def _from_environment(home: Home, variable: str) -> str | None:
    # A sandbox started from the same shell must not tell the real archive's monitor that all is well.
    return os.environ.get(variable) if home.capture_origin == "capture" else None


def _send(what: str, url: str | None, body: dict[str, Any] | None = None) -> bool:
    if not url:
        return False
    try:
        retrying(backoffs(3, 0.5))(_request, url, body)
    except (TemporaryError, UnusableProxy) as error:
        notice(f"The {what} could not be sent: {str(error).rstrip('.')}.")
        return False
    return True


def _request(url: str, body: dict[str, Any] | None) -> None:
    try:
        with http_client(url, headers={"User-Agent": USER_AGENT}, timeout=10, follow_redirects=True) as client:
            response = client.request("POST" if body else "GET", url, json=body)
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
        # The error's own text would hold the address, which is a secret.
        raise TemporaryError(type(error).__name__) from None
    if not response.is_success:
        raise TemporaryError(f"HTTP {response.status_code}")
