"""Access control.

A browser sends cookies to every port of localhost, including other users' servers. So the cookie gives access only to
the static files, which a page cannot request with a header. Data needs the token, which the page keeps in localStorage.
"""

import re
import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Accept any port, because `ssh -L` may forward from a different one.
_LOOPBACK = re.compile(r"(?:127\.0\.0\.1|localhost|\[::1\])(?::([0-9]{1,5}))?")
_HEADERS = {
    # plotly writes style elements.
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "connect-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
}


class Guard:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token, self._static_key = app, token, secrets.token_urlsafe(32)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request, path = Request(scope), scope["path"]
        host = _LOOPBACK.fullmatch(request.headers.get("host", ""))
        is_data = path.startswith(("/api/", "/download/"))
        added = _HEADERS | {"cache-control": "no-store" if is_data or path == "/" else "no-cache"}
        app = self._app
        if not host or request.headers.get("origin", f"http://{host[0]}") != f"http://{host[0]}":
            app = PlainTextResponse("The dashboard accepts requests only from its own pages, on localhost.", 403)
        elif path == "/" and _same(request.query_params.get("token"), self._token):
            added["set-cookie"] = f"slurmrun-{host[1]}={self._static_key}; HttpOnly; SameSite=Lax; Path=/"
        elif not _same(request.headers.get("authorization"), f"Bearer {self._token}") and (
            path.startswith("/api/") or not _same(request.cookies.get(f"slurmrun-{host[1]}"), self._static_key)
        ):
            app = PlainTextResponse("Open the address that `slurmrun dashboard` printed, with its token.", 401)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(added)
            await send(message)

        await app(scope, receive, send_with_headers)


def _same(given: str | None, secret: str) -> bool:
    return secrets.compare_digest((given or "").encode(errors="replace"), secret.encode())
