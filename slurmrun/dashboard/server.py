"""Listening on loopback, and showing the browser the way."""

import html
import importlib.util
import os
import secrets
import signal
import socket
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from slurmrun.dashboard.api import Api
from slurmrun.dashboard.guard import Guard
from slurmrun.dashboard.sources import Sources
from slurmrun.errors import InputError, SlurmrunError

_STATIC = Path(__file__).parent / "static"


def serve(cluster: str | None, port: int, *, announce: Callable[[str], None], open_browser: bool) -> None:
    """Serve until interrupted. `announce` gets the address, token included, once connections are accepted."""
    token = secrets.token_urlsafe(32)
    with closing(Sources(cluster)) as sources, _listen(port) as listener, tempfile.TemporaryDirectory() as private:
        port = listener.getsockname()[1]
        url = f"http://127.0.0.1:{port}/?token={token}"
        app = Guard(_application(sources), token)
        # No access log: it would hold the token.
        config = uvicorn.Config(
            app, log_level="warning", access_log=False, proxy_headers=False, ws="none", timeout_graceful_shutdown=2
        )
        announce(url)
        if open_browser:
            _open(url, Path(private))
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the login is closed then too
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(f"--port {port}: {os.strerror(error.errno or 0)}; leave it out to get a free one") from None


def _application(sources: Sources) -> Starlette:
    # Found without importing plotly, which is slow and of no use here.
    spec = importlib.util.find_spec("plotly")
    assert spec and spec.origin
    plotly = Path(spec.origin).parent / "package_data/plotly.min.js"
    routes = [
        *Api(sources).routes(),
        Route("/plotly.min.js", lambda _: FileResponse(plotly)),
        Mount("/", StaticFiles(directory=_STATIC, html=True)),
    ]
    return Starlette(routes=routes, exception_handlers={SlurmrunError: _explain, OSError: _explain})


def _explain(_: Request, error: Exception) -> Response:
    return PlainTextResponse(str(error), 400 if isinstance(error, InputError) else 502)


def _open(url: str, private: Path) -> None:
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
        return  # A text browser would take over the terminal.
    # Every user can read a browser's arguments, so the token travels in a file.
    page = private / "dashboard.html"
    page.write_text(f'<meta http-equiv="refresh" content="0;url={html.escape(url)}">', "utf-8")
    threading.Thread(target=webbrowser.open, args=(page.as_uri(),), daemon=True).start()
