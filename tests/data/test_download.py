import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from clnb import InputError
from clnb.data import download

CONTENT = b"the data"


@pytest.fixture
def server(monkeypatch):
    """`/busy` fails twice, `/short` is cut once, `/other` is another file and `/none` is gone."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            turn = asked.count(self.path)
            if self.path == "/none" or (self.path == "/busy" and turn < 3):
                return self.send_error(404 if self.path == "/none" else 503)
            self.send_response(200)
            self.send_header("Content-Length", len(CONTENT))
            self.end_headers()
            cut = 3 if (self.path, turn) == ("/short", 1) else None
            self.wfile.write(CONTENT.upper() if self.path == "/other" else CONTENT[:cut])

    monkeypatch.setattr("time.sleep", lambda seconds: None)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as serving:
        threading.Thread(target=serving.serve_forever, args=[0.01]).start()

        def fetch(folder, *paths):
            urls = [f"http://127.0.0.1:{serving.server_port}{path}" for path in paths]
            download.Download("file", urls, hashlib.md5(CONTENT).hexdigest()).fetch(folder, "")
            return asked

        yield fetch
        serving.shutdown()


@pytest.mark.parametrize(
    ("paths", "asked"),
    [
        (["/busy"], ["/busy"] * 3),
        (["/short", "/none"], ["/short"] * 2),
        (["/other", "/mirror"], ["/other"] * 3 + ["/mirror"]),
    ],
)
def test_an_address_is_tried_three_times_and_then_the_next(paths, asked, server, tmp_path):
    assert server(tmp_path, *paths) == asked
    assert (tmp_path / "file").read_bytes() == CONTENT


def test_every_address_that_failed_is_named(server, tmp_path):
    with pytest.raises(InputError, match="none .*404.* or .*other .*wrong checksum"):
        server(tmp_path, "/none", "/other")
    assert not list(tmp_path.iterdir())
