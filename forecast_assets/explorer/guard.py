"""Lets only the holder of a token into a web app, and no other web page. It wraps the explorer and Dagster's UI."""

import hmac
import ipaddress
from collections.abc import Iterable
from html import escape
from urllib.parse import quote, urlencode

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

_COOKIE_SECONDS = 30 * 24 * 3600
_HEADERS = {
    "x-frame-options": "DENY",
    # No other site is sent a referrer. With `no-referrer`, browsers would also blank the Origin of the app's own forms.
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
}
_NEEDS_TOKEN = (
    "Open the address that <code>forecast ui</code> or <code>forecast view</code> printed, which holds the token. "
    "<code>forecast address</code> prints it again. A script sends <code>Authorization: Bearer TOKEN</code>."
)


class Guard:
    """ASGI middleware. A browser trades `?token=` for a cookie, and a script sends `Authorization: Bearer`.

    `hosts` are the names by which the app may be reached, besides IP addresses, `localhost` and names under it.
    """

    def __init__(self, app: ASGIApp, token: str, hosts: Iterable[str] = ()) -> None:
        if not token:
            raise ValueError("An empty token would let everyone in.")
        self._app, self._token = app, token
        self._hosts = {"localhost", *(host.lower() for host in hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                # A second policy adds to the app's own.
                headers.append("content-security-policy", "frame-ancestors 'none'")
            await send(message)

        own_reply = self._own_reply(HTTPConnection(scope))
        if own_reply and scope["type"] == "websocket":
            return await WebSocketClose(1008)(scope, receive, send)
        return await (own_reply or self._app)(scope, receive, send_with_headers)

    def _own_reply(self, request: HTTPConnection) -> Response | None:
        """What to answer in the app's place, or None to let the request through."""
        host = request.headers.get("host", "").lower()
        if not self._is_ours(host):
            return _page(403, "Unknown host", "Use the printed address, or name this host with --allow-host.")
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _same(bearer.strip(), self._token):
            return None
        is_get = request.scope.get("method") == "GET"
        if is_get and _same(request.query_params.get("token", ""), self._token):
            return self._sign_in(request, host)
        if _from_another_page(request, host):
            # A link is not followed unasked either, since looking at a page can open the test.
            link = f'<a href="{escape(_without_token(request))}">Continue to it</a> if you meant to.' if is_get else ""
            return _page(403, "Another page asked for this one", link)
        name, value = self._cookie(host)
        if _same(request.cookies.get(name, ""), value):
            return None
        return _page(401, "This page needs its token", _NEEDS_TOKEN, {"www-authenticate": "Bearer"})

    def _is_ours(self, host: str) -> bool:
        """Another site can point its own name at this machine, and cannot do that with an IP address."""
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return name in self._hosts or name.endswith(".localhost")
        return True

    def _cookie(self, host: str) -> tuple[str, str]:
        """Browsers send a cookie to every port of a host, so it is not the token, and it opens one address only."""
        signed = hmac.new(self._token.encode(), host.encode(), "sha256").hexdigest()
        return f"forecast-{signed[:8]}", signed[8:]

    def _sign_in(self, request: HTTPConnection, host: str) -> Response:
        target = _without_token(request)
        reply: Response = RedirectResponse(target, 303, {"cache-control": "no-store"})
        if _from_another_page(request, host):
            # A redirect would still count as the other page's request, and go without the cookie.
            reply = _page(200, "Signed in", f'<a href="{escape(target)}">Continue</a>', {"refresh": f"0; url={target}"})
        secure = request.scope["scheme"] == "https"
        reply.set_cookie(*self._cookie(host), _COOKIE_SECONDS, httponly=True, samesite="strict", secure=secure)
        return reply


def _same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode())


def _from_another_page(request: HTTPConnection, host: str) -> bool:
    """SameSite is not enough: a page on another port of this host is the same site, and its requests get the cookie."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    # Browsers leave that header off websockets, and off plain HTTP to another machine.
    source = request.headers.get("origin") or request.headers.get("referer")
    return source is not None and source.lower().partition("://")[2].partition("/")[0] != host


def _without_token(request: HTTPConnection) -> str:
    # One leading slash, since a browser reads `//name` as another host.
    path = "/" + (request.scope.get("raw_path") or b"").decode("latin-1").lstrip("/")
    query = urlencode([(name, value) for name, value in request.query_params.multi_items() if name != "token"])
    return quote(path, safe="/%") + (f"?{query}" if query else "")


def _page(status: int, title: str, html: str, headers: dict[str, str] | None = None) -> Response:
    page = (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f'<title>{title}</title><body style="font: 1rem/1.5 system-ui; max-width: 36rem; margin: 3rem auto; '
        f'padding: 0 1rem"><h1>{title}</h1><p>{html}</p></body></html>'
    )
    return HTMLResponse(page, status, {"cache-control": "no-store"} | (headers or {}))
