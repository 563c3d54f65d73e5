"""Stand-ins for other services, in a thread."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    """Every request goes to `respond`."""

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.address = f"http://127.0.0.1:{self.server.server_port}"
        self.respond()

    do_HEAD = do_POST = do_PUT = do_GET

    def answer(self, status, body=b"", headers=None, stop_at=None):
        if not isinstance(body, bytes):
            body, headers = json.dumps(body).encode(), {"Content-Type": "application/json"} | (headers or {})
        self.send_response(status)
        for key, value in ((headers or {}) | {"Content-Length": len(body)}).items():
            self.send_header(key, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[:stop_at])

    def send_range(self, content, headers=None, stop_at=None):
        """`stop_at` breaks the connection after that many bytes."""
        if not (asked := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))):
            return self.answer(200, content, headers, stop_at)
        start, last = int(asked[1]), min(int(asked[2] or len(content)), len(content) - 1)
        headers = (headers or {}) | {"Content-Range": f"bytes {start}-{last}/{len(content)}"}
        return self.answer(206 if start <= last else 416, content[start : last + 1], headers, stop_at)

    def log_message(self, *_):
        pass


@contextmanager
def listening(handler):
    """Yields the address of a server on loopback."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
