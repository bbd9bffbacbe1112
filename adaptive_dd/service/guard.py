"""What every request must pass: the right Host and Origin, and the token."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from adaptive_dd.service.pages import PAGES
from adaptive_dd.service.submissions import TOO_LARGE

PUBLIC = (*PAGES, "/openapi.json", "/health")
"""Routes that hold nobody's data. A browser loads them before it can send a token."""

_HEADERS = [
    (
        b"content-security-policy",
        # The editor writes its own style sheet.
        b"default-src 'self'; style-src 'self' 'unsafe-inline'; "
        b"img-src 'self' blob: data:; frame-ancestors 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    """Without a token, only a loopback Host is served: that defeats DNS rebinding."""

    def __init__(self, app: ASGIApp, token: str | None, loopback: bool) -> None:
        self._app, self._token, self._loopback = app, token, loopback

    def _refusal(self, path: str, headers: Headers) -> tuple[int, str] | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        try:
            if self._loopback and not is_loopback(urlsplit(f"//{host}").hostname or ""):
                return 403, "this service answers only to a loopback Host"
            if origin is not None and urlsplit(origin).netloc != host:
                return 403, "requests from another Origin are refused"
        except ValueError:
            return 400, "the Host or the Origin is malformed"
        given = headers.get("authorization", "").encode("latin-1")  # The bytes as they came.
        if (
            self._token
            and path not in PUBLIC
            and not hmac.compare_digest(given, f"Bearer {self._token}".encode())
        ):
            return 401, "send the token as `Authorization: Bearer TOKEN`"
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        refusal, is_too_large = self._refusal(scope["path"], Headers(scope=scope)), False

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        async def send_unless_too_large(message: Message) -> None:
            nonlocal is_too_large
            if not (is_too_large := is_too_large or message.get("status") == 413):
                await send_guarded(message)

        if not refusal:
            await self._app(scope, receive, send_unless_too_large)
        if is_too_large:  # Starlette's own answer is no JSON, and does not name the limit.
            refusal = 413, TOO_LARGE
        if refusal:
            await JSONResponse({"detail": refusal[1]}, refusal[0])(scope, receive, send_guarded)
        return None
