"""Serves the socket and the page on loopback, to those who know the secret in its address."""

import asyncio
import logging
import secrets
import threading
from concurrent.futures import Future
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

from websockets.asyncio.server import ServerConnection, serve
from websockets.datastructures import Headers
from websockets.http11 import Request, Response

from vsr_sdk.serving.address import HOST, listen
from vsr_sdk.serving.connection import Connection
from vsr_sdk.serving.limits import Limits
from vsr_sdk.serving.users import Users

_PAGE = Path(__file__).with_name("page")
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
_FILES = {path.name: path for path in _PAGE.iterdir() if path.suffix in _TYPES} | {"": _PAGE / "index.html"}
_REFUSAL = "This is not the server's address. Open the one that vsr-sdk printed when it started."
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; media-src blob:; "
    "connect-src ws://{host}; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
)
_HEADERS = {
    "Cache-Control": "no-store",
    "Connection": "close",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
# The library logs a traceback for each client that breaks off its handshake, as browsers' spare ones do.
_LOGGER = logging.getLogger(__name__)
_LOGGER.setLevel(logging.CRITICAL)


class Server:
    """It runs in a thread of its own while it is open, as a context manager."""

    def __init__(self, users: Users, port: int = 0, limits: Limits | None = None) -> None:
        self._users, self._limits, self._connections = users, limits or Limits(), 0
        self._listener, self.address = listen(users.root, port)
        self._hosts = [f"{name}:{self.address.port}" for name in (HOST, "localhost")]
        self._started, self._stopping = Future[asyncio.AbstractEventLoop](), asyncio.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True)

    def __enter__(self) -> "Server":
        self._thread.start()
        self._started.result()
        return self

    def __exit__(self, *_: object) -> None:
        self._started.result().call_soon_threadsafe(self._stopping.set)
        self._thread.join()
        self._users.close()

    async def _serve(self) -> None:
        # No pings: on loopback the system reports a dead peer, and a pong would wait behind the frames.
        async with serve(
            self._handle,
            sock=self._listener,
            process_request=self._route,
            server_header=None,
            compression=None,
            open_timeout=3,
            close_timeout=1,
            ping_interval=None,
            max_size=self._limits.message_bytes,
            max_queue=2,
            logger=_LOGGER,
        ):
            self._started.set_result(asyncio.get_running_loop())
            while not self._stopping.is_set():
                await asyncio.to_thread(self._users.sweep)
                with suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(self._stopping.wait(), self._limits.sweep_seconds)

    async def _handle(self, socket: ServerConnection) -> None:
        self._connections += 1
        try:
            await Connection(socket, self._users, self._limits).run(self._stopping)
        finally:
            self._connections -= 1

    def _route(self, socket: ServerConnection, request: Request) -> Response | None:
        """None lets the WebSocket handshake go on."""
        if (name := self._admitted(request)) is None:
            return socket.respond(HTTPStatus.FORBIDDEN, _REFUSAL)
        if name == "socket":
            if self._connections < self._limits.connections:
                return None
            full = f"The server has its {self._limits.connections} connections. Close one."
            return socket.respond(HTTPStatus.SERVICE_UNAVAILABLE, full)
        if name not in _FILES:
            return socket.respond(HTTPStatus.NOT_FOUND, "There is no such page.")
        body = _FILES[name].read_bytes()
        headers = _HEADERS | {
            "Content-Security-Policy": _POLICY.format(host=request.headers["Host"]),
            "Content-Type": f"{_TYPES[_FILES[name].suffix]}; charset=utf-8",
            "Content-Length": str(len(body)),
        }
        return Response(HTTPStatus.OK, HTTPStatus.OK.phrase, Headers(headers), body)

    def _admitted(self, request: Request) -> str | None:
        """The path below the secret. The host is checked against DNS rebinding."""
        host, origin, site, destination = (
            ", ".join(request.headers.get_all(name))
            for name in ("Host", "Origin", "Sec-Fetch-Site", "Sec-Fetch-Dest")
        )
        root = f"/{self.address.secret}/"
        # To a browser, the file that opens the page is another site.
        opens_page = destination == "document" and len(request.path) == len(root)
        is_own_site = opens_page or site in ("", "none", "same-origin")
        is_own = host in self._hosts and origin in ("", f"http://{host}") and is_own_site
        if is_own and secrets.compare_digest(request.path[: len(root)].encode(), root.encode()):
            return request.path[len(root) :].partition("?")[0]
        return None
