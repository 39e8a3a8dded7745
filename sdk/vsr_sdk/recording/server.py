"""Serves the page on loopback, to its own tab alone: the address holds a secret."""

import json
import re
import secrets
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pydantic import TypeAdapter, ValidationError

from vsr_runtime.errors import OutputError, VsrError
from vsr_sdk.recording.studio import Closed, Reply, Studio

MAX_UPLOAD_BYTES = 64 << 20
_PAGE = Path(__file__).with_name("page")
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
_FILES = {path.name: path for path in _PAGE.iterdir() if path.suffix in _TYPES} | {"": _PAGE / "index.html"}
_ELSEWHERE = (
    "This address is out of date. Open the one that vsr-sdk record printed last. Your takes are saved."
)
_ARGUMENTS = TypeAdapter(dict[str, Any])
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; "
    "media-src blob:; connect-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class RecordingServer(ThreadingHTTPServer):
    def __init__(self, studio: Studio, port: int = 0) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise OutputError(f"cannot listen on port {port} ({error.strerror}). Drop --port.") from error
        self.studio, self.root = studio, f"/{secrets.token_urlsafe(16)}/"
        self.hosts = [f"{name}:{self.server_port}" for name in ("127.0.0.1", "localhost")]
        self.url = f"http://{self.hosts[0]}{self.root}"


class _Handler(BaseHTTPRequestHandler):
    server: RecordingServer
    timeout = 30

    def do_GET(self) -> None:
        if (name := self._admitted()) is None:
            return
        if name in _FILES:
            kind = f"{_TYPES[_FILES[name].suffix]}; charset=utf-8"
            self._send(HTTPStatus.OK, _FILES[name].read_bytes(), kind)
        elif name.startswith("video/"):
            self._send_video(unquote(name.removeprefix("video/")))
        else:
            self._refuse(HTTPStatus.NOT_FOUND, "There is no such page.")

    def do_POST(self) -> None:
        if (name := self._admitted()) is None or (body := self._body()) is None:
            return
        if name not in self.server.studio.actions:
            self._refuse(HTTPStatus.NOT_FOUND, "There is no such action.")
            return
        try:
            self._reply(self.server.studio.act(name, **_ARGUMENTS.validate_json(body)))
        except ValidationError:
            self._refuse(HTTPStatus.BAD_REQUEST, "The request is malformed. Reload the page.")
        except VsrError as error:
            self._refuse(HTTPStatus.UNPROCESSABLE_ENTITY, str(error))
        except Closed:
            self.close_connection = True

    def log_message(self, format: str, *args: Any) -> None:
        """The frames would fill the terminal."""

    def _admitted(self) -> str | None:
        """The path below the secret. The host is checked because any name can be made to lead to loopback."""
        host, origin, root = self.headers.get("Host"), self.headers.get("Origin"), self.server.root
        own = host in self.server.hosts and origin in (None, f"http://{host}")
        own = own and self.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
        if own and secrets.compare_digest(self.path[: len(root)].encode(), root.encode()):
            return self.path[len(root) :].partition("?")[0]
        self._refuse(HTTPStatus.FORBIDDEN, _ELSEWHERE)
        return None

    def _body(self) -> bytes | None:
        size = self.headers.get("Content-Length", "0")
        if not re.fullmatch(r"[0-9]{1,12}", size) or int(size) > MAX_UPLOAD_BYTES:
            self._refuse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"The limit is {MAX_UPLOAD_BYTES >> 20} MB.")
            return None
        body = self.rfile.read(int(size))
        return body if len(body) == int(size) else None

    def _send_video(self, name: str) -> None:
        try:
            path = self.server.studio.video(name)
        except VsrError as error:
            self._refuse(HTTPStatus.NOT_FOUND, str(error))
        else:
            self._send(
                HTTPStatus.OK, path.read_bytes(), "video/webm" if path.suffix == ".webm" else "video/mp4"
            )

    def _refuse(self, status: HTTPStatus, message: str) -> None:
        """In plain words, which read as well in a tab of their own as on the page."""
        self._send(status, message.encode(errors="replace"), "text/plain; charset=utf-8")

    def _reply(self, reply: Reply) -> None:
        self._send(HTTPStatus.OK, json.dumps(reply).encode(), "application/json")

    def _send(self, status: HTTPStatus, body: bytes, kind: str) -> None:
        headers = {**_HEADERS, "Content-Type": kind, "Content-Length": str(len(body))}
        with suppress(ConnectionError):  # the tab was closed
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)
