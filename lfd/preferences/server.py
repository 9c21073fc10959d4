"""Serves the labelling page on loopback, to that page alone."""

import contextlib
import http.server
import importlib.resources
import json
import re
import threading
from typing import Any

from lfd.errors import BadInput, Error
from lfd.preferences.clips import Clips
from lfd.preferences.labelling import Labelling

_LARGEST_REQUEST = 1024
_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Content-Security-Policy": "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "img-src data:; connect-src 'self'; frame-ancestors 'none'",
}


class Server(http.server.ThreadingHTTPServer):
    """GET /state gives progress and the clips to show. POST /label and POST /undo answer once the file is on disk."""

    def __init__(self, labelling: Labelling, clips: Clips, port: int) -> None:
        self.labelling, self.clips, self.lock = labelling, clips, threading.Lock()
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise BadInput(f"Cannot listen on port {port}: {error.strerror}. Give another --port, or 0.") from None

    @property
    def address(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/"

    def state(self) -> dict[str, Any]:
        with self.lock:
            state = self.labelling.state()
            upcoming = state.pop("upcoming")
            futures = [self.clips.request(start, state["length"]) for pair in upcoming for start in pair]
        shown = [future.result() for future in futures[:2]]  # the next pair is drawn while this one is watched
        return state | {"pair": upcoming[0] if upcoming else None, "clips": shown, "fps": self.clips.fps}


class _Handler(http.server.BaseHTTPRequestHandler):
    server: Server
    timeout = 30

    def do_GET(self) -> None:
        self._answer(self._get)

    def do_POST(self) -> None:
        self._answer(self._post)

    def _get(self) -> tuple[int, Any]:
        if self.path.partition("?")[0] == "/":
            return 200, importlib.resources.files(__package__).joinpath("page.html").read_bytes()
        return (200, self.server.state()) if self.path == "/state" else (404, {"error": "There is no such page."})

    def _post(self) -> tuple[int, Any]:
        if self.path not in ("/label", "/undo"):
            return 404, {"error": "There is no such page."}
        # Another site can send this type only after a preflight request, which is never granted.
        if self.headers.get_content_type() != "application/json":
            return 415, {"error": "Send application/json."}
        size, request = self.headers.get("Content-Length", ""), None
        if re.fullmatch(r"[0-9]{1,9}", size) and int(size) <= _LARGEST_REQUEST:
            with contextlib.suppress(ValueError, RecursionError):
                request = json.loads(self.rfile.read(int(size)))
        if not isinstance(request, dict):
            return 400, {"error": f"Send a JSON object of at most {_LARGEST_REQUEST} bytes."}
        with self.server.lock:
            if self.path == "/label":
                done = self.server.labelling.label(request.get("pair"), request.get("label"))
            else:
                done = self.server.labelling.undo(request.get("rows"))
        return (200, {}) if done else (409, {"error": "The file has changed since this pair was shown."})

    def _answer(self, respond: Any) -> None:
        # A site that points its own name at 127.0.0.1 still sends that name. Any port will do: a tunnel has its own.
        host = self.headers.get("Host", "")
        local = re.fullmatch(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", host)
        if not local or self.headers.get("Origin") not in (None, f"http://{host}"):
            status, body = 403, {"error": f"Only the page at {self.server.address} may ask this."}
        else:
            try:
                status, body = respond()
            except Error as error:
                status, body = 400 if isinstance(error, BadInput) else 500, {"error": str(error)}
        kind, data = ("text/html", body) if isinstance(body, bytes) else ("application/json", json.dumps(body).encode())
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            headers = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(data))}
            for name, value in (_HEADERS | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, format: str, *arguments: Any) -> None:
        """Requests are not worth a line each."""
