"""What only an S3 store has: settings, credentials, and a server that may misbehave."""

import re
import socket
import ssl
import sys
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Barrier, Thread

import pytest

from support.certificates import AUTHORITY
from support.processes import PATIENCE, reserve_port
from support.s3 import KEY_ID, SECRET, s3_conf
from txstorm.errors import CheckpointError, ConfigError, StoreError
from txstorm.state.checkpoints import open_store
from txstorm.state.s3 import READ_AHEAD

S3 = "txstorm.state.s3."
NO_KEYS = {f"{S3}access.key.id": None, f"{S3}secret.access.key": None}


@pytest.fixture
def serve():
    """Starts a server that gives each request the status and body that `reply` returns."""
    with ExitStack() as stack:

        def start(reply, tls=None):
            class Handler(BaseHTTPRequestHandler):
                def answer(self):
                    self.rfile.read(int(self.headers.get("Content-Length", 0)))
                    status, body = reply(self)
                    self.send_response(status)
                    self.send_header("Content-Length", str(len(body)))
                    self.send_header("ETag", '"1"')
                    self.send_header("Last-Modified", self.date_time_string())
                    self.end_headers()
                    self.wfile.write(body)

                do_GET = do_PUT = do_HEAD = answer

            class Server(ThreadingHTTPServer):
                request_queue_size = 2 * READ_AHEAD

            server = stack.enter_context(Server(("127.0.0.1", 0), Handler))
            if tls is not None:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            Thread(target=server.serve_forever, args=[0.01]).start()
            stack.callback(server.shutdown)
            return server.server_port

        yield start


def request_made(serve, conf):
    requests = []
    port = serve(lambda request: requests.append(request) or (200, b""))
    open_store(s3_conf(port, "s3://bucket/a/b/") | conf(port)).read("file")
    return requests[0]


def test_the_settings_beat_the_environment(serve, monkeypatch, tmp_path):
    for name in "ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN", "REGION":
        monkeypatch.setenv(f"AWS_{name}", "other")
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{reserve_port()}")
    (tmp_path / "key").write_text(f"{SECRET}\n")
    conf = {f"{S3}secret.access.key": None, f"{S3}secret.access.key.file": str(tmp_path / "key")}
    request = request_made(serve, lambda _: conf | {f"{S3}region": "eu-north-1"})
    assert request.path == "/bucket/a/b/file"
    assert re.search(rf"Credential={KEY_ID}/\d+/eu-north-1/", request.headers["Authorization"])
    assert "X-Amz-Security-Token" not in request.headers


def test_the_usual_variables_are_enough(serve, monkeypatch):
    def conf(port):
        values = {"ACCESS_KEY_ID": "id", "SECRET_ACCESS_KEY": "s", "SESSION_TOKEN": "token"}
        values |= {"REGION": "us-west-2", "ENDPOINT_URL": f"http://127.0.0.1:{port}"}
        for name, value in values.items():
            monkeypatch.setenv(f"AWS_{name}", value)
        return NO_KEYS | {f"{S3}endpoint": None}

    headers = request_made(serve, conf).headers
    assert re.search(r"Credential=id/\d+/us-west-2/", headers["Authorization"])
    assert headers["X-Amz-Security-Token"] == "token"


@pytest.mark.parametrize(
    ("conf", "message"),
    [
        (NO_KEYS, "there are no credentials for s3://.* or on EC2"),
        ({f"{S3}access.key.id": None}, "set both"),
        ({f"{S3}access.key.id": "id\n"}, "holds a space, a line break"),
        ({f"{S3}secret.access.key.env": "UNSET"}, "'UNSET', which is unset"),
        ({f"{S3}endpoint": "127.0.0.1:9000"}, "must be such as https://HOST:PORT"),
        ({f"{S3}endpoint": f"http://id:{SECRET}@127.0.0.1"}, "must be such as https://HOST:PORT"),
        ({f"{S3}endpoint": "http://127.0.0.1:99999"}, "must be such as https://HOST:PORT"),
        ({f"{S3}endpoint": "http://127.0.0.256"}, "must be such as https://HOST:PORT"),
        ({f"{S3}endpoint": "http://[:::1]"}, "must be such as https://HOST:PORT"),
        ({"txstorm.state.dir": f"s3://id:{SECRET}@bucket"}, "a folder, or s3://BUCKET/PREFIX"),
        ({"txstorm.state.dir": "gs://bucket"}, "a folder, or s3://BUCKET/PREFIX"),
        ({"txstorm.state.dir": "s3://bucket/a/../b"}, "cannot use s3://bucket/a/../b: "),
    ],
)
def test_a_mistake_is_refused_before_any_request(conf, message):
    with pytest.raises(ConfigError, match=message) as raised:
        open_store(s3_conf(reserve_port()) | conf)
    assert SECRET not in str(raised.value)


def test_an_instances_role_must_be_asked_for():
    conf = s3_conf(reserve_port(), "s3://bucket") | NO_KEYS | {f"{S3}instance.role": True}
    assert open_store(conf).location == "s3://bucket"


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "obstore", None)
    with pytest.raises(ConfigError, match="from the `s3` extra"):
        open_store(s3_conf(reserve_port()))


def test_a_server_that_ignores_create_if_absent_is_refused(serve):
    with pytest.raises(CheckpointError, match="ignores If-None-Match"):
        open_store(s3_conf(serve(lambda _: (200, b"")))).lock()


def test_a_conflict_that_leaves_no_file_is_no_success(serve):
    port = serve(lambda request: (409 if request.command == "PUT" else 404, b""))
    with pytest.raises(StoreError, match="cannot write"):
        open_store(s3_conf(port)).create("a", b"data")


def test_a_passing_fault_is_retried(serve):
    replies = iter([(503, b""), (200, b"data")])
    assert open_store(s3_conf(serve(lambda _: next(replies)))).read("a") == b"data"


def test_files_are_read_side_by_side(serve):
    together = Barrier(READ_AHEAD, timeout=PATIENCE)
    port = serve(lambda request: (200, request.path[-1].encode() * (together.wait() >= 0)))
    names = [str(n) for n in range(READ_AHEAD)]
    assert list(open_store(s3_conf(port)).read_many(names)) == list(map(str.encode, names))


def test_a_refusal_does_not_repeat_the_request(serve):
    body = b"<Error><Code>Denied</Code><Message>No.</Message><Request>token</Request></Error>"
    with pytest.raises(StoreError, match=r": Denied: No\. Check the bucket") as raised:
        open_store(s3_conf(serve(lambda _: (403, body)))).read("a")
    assert "token" not in str(raised.value)


@pytest.mark.parametrize("cause", ["Connection refused", "it did not answer in time"])
def test_a_server_out_of_reach_is_given_up(cause):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = reserve_port() if "refused" in cause else silent.getsockname()[1]
        store, began = open_store(s3_conf(port) | {f"{S3}timeout.secs": 0.2}), time.monotonic()
        with pytest.raises(StoreError, match=f"cannot list .* at http://127.0.0.1:{port}: {cause}"):
            store.names()
    assert time.monotonic() - began < 15


def test_an_unknown_authority_is_named_and_can_be_trusted(serve, monkeypatch, tmp_path):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    AUTHORITY.issue_cert("127.0.0.1").configure_cert(tls)
    port = serve(lambda _: (200, b"data"), tls)
    conf = s3_conf(port) | {f"{S3}endpoint": f"https://127.0.0.1:{port}"}
    with pytest.raises(StoreError, match=r"certificate is refused \(UnknownIssuer\)"):
        open_store(conf | {f"{S3}timeout.secs": 0.5}).read("a")
    AUTHORITY.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    assert open_store(conf).read("a") == b"data"


def test_a_server_that_has_no_tls_is_named(serve):
    port = serve(lambda _: (200, b""))
    conf = {f"{S3}endpoint": f"https://127.0.0.1:{port}", f"{S3}timeout.secs": 0.5}
    with pytest.raises(StoreError, match="does not speak TLS"):
        open_store(s3_conf(port) | conf).names()


@pytest.mark.large
@pytest.mark.parametrize(
    ("conf", "cause"),
    [
        ({"txstorm.state.dir": "s3://absent/a"}, "NoSuchBucket"),
        ({f"{S3}secret.access.key": "wrong"}, "SignatureDoesNotMatch"),
    ],
)
def test_a_real_servers_refusal_is_named(s3_port, conf, cause):
    with pytest.raises(StoreError, match=f"cannot list .*: {cause}: "):
        open_store(s3_conf(s3_port) | conf).names()


@pytest.mark.large
def test_a_store_does_not_see_those_below_it(s3_port):
    outer, inner = (open_store(s3_conf(s3_port, f"s3://checkpoints/{p}")) for p in ("é a", "é a/b"))
    outer.create("one", b"")
    inner.create("two", b"")
    assert (outer.names(), inner.names()) == (["one"], ["two"])
