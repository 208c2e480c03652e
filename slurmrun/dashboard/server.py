"""Runs the web server on the loopback interface, and opens a browser."""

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
    """Serve until interrupted. `announce` is called with the address and its token when the server is ready."""
    token = secrets.token_urlsafe(32)
    with closing(Sources(cluster)) as sources, _listen(port) as listener, tempfile.TemporaryDirectory() as private:
        port = listener.getsockname()[1]
        url = f"http://127.0.0.1:{port}/?token={token}"
        app = Guard(_application(sources), token)
        # The access log is off because it would contain the token.
        config = uvicorn.Config(
            app, log_level="warning", access_log=False, proxy_headers=False, ws="none", timeout_graceful_shutdown=2
        )
        announce(url)
        if open_browser:
            _open(url, Path(private))
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # Close the SSH connection on SIGTERM too.
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(
            f"--port {port}: {os.strerror(error.errno or 0)}; omit the option to use any free port"
        ) from None


def _application(sources: Sources) -> Starlette:
    # Only plotly's JavaScript file is needed, and importing the package is slow.
    spec = importlib.util.find_spec("plotly")
    assert spec and spec.origin
    plotly = Path(spec.origin).parent / "package_data/plotly.min.js"
    routes = [
        *Api(sources).routes(),
        Route("/plotly.min.js", lambda _: FileResponse(plotly)),
        Mount("/", StaticFiles(directory=_STATIC, html=True)),
    ]
    return Starlette(routes=routes, exception_handlers={SlurmrunError: _error_response, OSError: _error_response})


def _error_response(_: Request, error: Exception) -> Response:
    return PlainTextResponse(str(error), 400 if isinstance(error, InputError) else 502)


def _open(url: str, private: Path) -> None:
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
        return  # A text browser would take over the terminal.
    # Every user can read a browser's arguments, so pass the token in a file.
    page = private / "dashboard.html"
    page.write_text(f'<meta http-equiv="refresh" content="0;url={html.escape(url)}">', "utf-8")
    threading.Thread(target=webbrowser.open, args=(page.as_uri(),), daemon=True).start()
