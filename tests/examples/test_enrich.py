"""examples/enrich.py, against a real HTTP server."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread
from urllib.parse import unquote

import pytest

from support.processes import ROOT

CITIES = {"ada": "London", "slow": "Oslo", "flaky": "Lima", "josé/maría": "Cádiz", "last": "Rome"}


@pytest.fixture
def url():
    overtaken, stumbled = Event(), Event()

    class Directory(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            name = unquote(self.path.removeprefix("/users/"))
            status = 200 if name in CITIES else 404
            if name == "last":
                overtaken.set()
            elif name == "slow" and not overtaken.wait(8):
                status = 404  # The requests came one at a time.
            elif name == "flaky" and not stumbled.is_set():
                stumbled.set()
                status = 503
            body = json.dumps({"city": CITIES.get(name)}).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Directory) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}/users/"
        server.shutdown()


def test_requests_overlap_and_a_failed_one_is_tried_again(shell, url):
    shell.write("users.txt", "ada\r\n\r\nnobody\r\nflaky\r\njosé/maría\r\nslow\r\nlast")
    example = ROOT / "examples/enrich.py"
    run = shell.run("txstorm", "run", example, "-o", "input=users.txt", "-o", f"url={url}")
    assert run.status == 0, run.err
    assert sorted(run.out.splitlines()) == sorted(
        f"{name}: {city}" for name, city in (CITIES | {"nobody": "unknown"}).items()
    )
    assert run.err.count("the server answered 503") == 1
