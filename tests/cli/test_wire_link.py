"""`txstorm wire listen` and `send`, against each other."""

import json
import re
import signal
import socket
import subprocess
from io import FileIO

import pytest
import yaml

from support.certificates import AUTHORITY, pem_conf
from support.processes import PATIENCE, ROOT, free_ports
from support.transports import secret
from txstorm.cli.wire.messages import LineReader
from txstorm.cli.wire.options import InputError
from txstorm.config import Settings
from txstorm.plugins.netty import diagnosis
from txstorm.transport import MessageBatch, TaskMessage
from txstorm.wire.kryo import Kryo
from txstorm.worker.assignment import Address

pytestmark = [pytest.mark.large, pytest.mark.tls]

HANDSHAKE = "txstorm.messaging.handshake.timeout.secs"
TUPLE = {
    "frame": "tuple",
    "task": 3,
    "source": 1,
    "stream": 4,
    "anchors": [[-(2**63), 1]],
    "values": ["é", {"int": 1}, {"float": 0.5}],
}


def blocks(page, language):
    text = (ROOT / "docs/guide" / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def listen(shell, conf, *options):
    config = shell.write("listen.yaml", yaml.safe_dump(conf))
    process = shell.start("txstorm", "wire", "listen", "--config", config, *options)
    process.expect("\n")
    return process, re.search(r"listening on (\S+)", process.err)[1]


def send(shell, conf, address, *options, lines=(TUPLE,)):
    config = shell.write("send.yaml", yaml.safe_dump(conf | {HANDSHAKE: PATIENCE}))
    source = shell.write("input.jsonl", "\n".join(map(json.dumps, lines)))
    return shell.run("txstorm", "wire", "send", address, source, "--config", config, *options)


def test_what_listen_prints_is_what_send_read_over_sasl_and_the_manuals_tls(shell):
    issued = AUTHORITY.issue_cert("worker.example")
    issued.cert_chain_pems[0].write_to_path(shell.folder / "tls.crt")
    issued.private_key_pem.write_to_path(shell.folder / "tls.key")
    AUTHORITY.cert_pem.write_to_path(shell.folder / "ca.crt")
    conf = yaml.safe_load(blocks("machines.md", "yaml")[1]) | secret("hunter2")
    listener, address = listen(shell, conf, "--json", "--count=2000", "--full=3")
    sender = send(shell, conf, address, "--json", lines=[TUPLE] * 2000)
    assert (sender.status, sender.err) == (0, "txstorm: sent 2000 messages\n")
    report, sent = map(json.loads, sender.out.splitlines())
    assert report.items() >= {"frame": "report", "full": [3], "loads": {}}.items()
    assert listener.wait().status == 0
    *frames, heard = map(json.loads, listener.out.splitlines())
    where = {"connection": frames[0]["connection"], "from": "client"}
    assert re.fullmatch(rf"127.0.0.1:\d+ > {address}", where["connection"])
    assert frames == [TUPLE | where] * 2000
    totals = {"frame": "totals", "messages": 2000, "connections": 1, "errors": {}, "ok": True}
    assert heard == sent == totals


@pytest.mark.parametrize(
    ("server", "client", "at_server", "at_client"),
    [
        ("secret", "other secret", "has the wrong secret", diagnosis.SECRET_UNANSWERED),
        ("secret", "plain", diagnosis.SASL_HERE_ONLY, diagnosis.SASL_THERE_ONLY),
        ("tls", "plain", diagnosis.TLS_HERE_ONLY, diagnosis.TLS_THERE_ONLY),
    ],
    ids=lambda text: text[:12],
)
def test_both_ends_say_why_a_link_fails(shell, server, client, at_server, at_client):
    confs = {
        "plain": {},
        "secret": secret("hunter2"),
        "other secret": secret("swordfish"),
        "tls": pem_conf(shell.folder),
    }
    listener, address = listen(shell, confs[server])
    sender = send(shell, confs[client], address)
    assert (sender.status, listener.wait().status, listener.out) == (1, 1, "")
    assert at_server in listener.err
    assert at_client in sender.err
    assert not re.search("hunter2|swordfish|Traceback", listener.err + sender.err)


def test_a_refusal_ends_send_and_a_secret_in_argv_draws_a_warning(shell):
    (port,) = free_ports(1)
    sender = send(shell, {}, f"127.0.0.1:{port}", "-o", "storm.zookeeper.topology.auth.payload=xyz")
    warning, unused, failure = sender.err.splitlines()
    assert "no peer is asked for it" in unused
    assert (sender.status, "--config" in warning, "xyz" in warning) == (1, True, False)
    assert failure.endswith(diagnosis.REFUSED)


def test_send_warns_of_a_server_that_may_not_speak_storms_protocol(shell):
    _, address = listen(shell, {}, "--raw")
    warning = "drops these tuples unless txstorm.storm.protocol is true"
    assert warning in send(shell, {}, address).err
    assert warning not in send(shell, {"txstorm.storm.protocol": True}, address).err
    assert warning not in send(shell, {}, address, lines=[{"task": 3, "text": "raw"}]).err


def test_listen_names_the_wrong_dialect(shell):
    listener, address = listen(shell, {})
    payload = Kryo("1.2.4").dump_tuple(1, 4, {}, ["word", 1])
    with socket.create_connection(Address.parse(address)) as peer:
        peer.sendall(MessageBatch.pack([TaskMessage(3, payload)]).serialize())
    assert listener.wait().status == 1
    assert "likely the wrong Kryo dialect" in listener.err


def test_send_holds_back_from_a_server_in_another_dialect(shell):
    listener, address = listen(shell, {}, "--storm=2.4.0", "--free=3", "--keep-going")
    sender = send(shell, {}, address)
    assert sender.status == 1
    assert re.search("likely the wrong Kryo dialect.*2.4.0", sender.err)
    with socket.create_connection(Address.parse(address)) as stranger:
        stranger.sendall(b"\xff\xfe")
        listener.expect("frame code -2")
    listener.popen.send_signal(signal.SIGINT)
    assert (listener.wait().status, listener.out) == (130, "")


def test_send_notices_a_lost_link_while_it_waits_for_input(shell):
    listener, address = listen(shell, {}, "--raw", "--load=3=0.5")
    sender = shell.start("txstorm", "wire", "send", address, stdin=subprocess.PIPE)
    with sender.popen.stdin as pipe:
        pipe.write(b'{"task": 3, "text": "hi"}\n')
        pipe.flush()
        listener.expect("message task=3 hex=6869")
        sender.expect('loads={"3": 0.5}')
        listener.popen.terminate()
        assert sender.wait().status == 1
    assert "the server closed the link" in sender.err


def test_send_suspects_tls_of_a_server_that_closes_without_a_word(shell):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE)
        address = f"127.0.0.1:{server.getsockname()[1]}"
        sender = shell.start("txstorm", "wire", "send", address, "-o", f"{HANDSHAKE}={PATIENCE}")
        with server.accept()[0]:
            server.accept()[0].close()
            assert sender.wait().status == 1
    assert diagnosis.TLS_SUSPECTED in sender.err


def test_send_fails_if_the_server_takes_too_little(shell):
    (shell.folder / "payload").write_bytes(bytes(30_000_000))
    with socket.create_server(("127.0.0.1", 0)) as server:
        options = ["--task=1", "--storm=2.0.0", "-o", "storm.messaging.netty.flush_timeout_ms=50"]
        address = f"127.0.0.1:{server.getsockname()[1]}"
        sender = shell.run("txstorm", "wire", "send", address, "payload", *options)
    assert sender.status == 1
    assert "flush_timeout_ms: 1 of 1 messages are unsent" in sender.err


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        (b"task 3", "not JSON"),
        (b"\xff", "not UTF-8"),
        (b"[" * 100_000, "recursion"),
        (b'{"task": 40000, "hex": ""}', "<= 32767"),
        (b'{"task": 1, "value": []}', "unknown field `value`"),
        (b'{"task": 1}', "just one of"),
        (b'{"task": "split", "hex": ""}', "add --topology"),
        (b'{"task": 1, "values": []}', '"source"'),
        (b'{"task":1, "source":1, "stream":1, "values":[], "anchors":[[1,2],[1,3]]}', "root twice"),
        (b'{"task": 1, "source": 1, "stream": 1, "values": [{"a": 1}]}', "names its type"),
        (b'{"task": 1, "source": 1, "stream": 1, "values": [{"double": true}]}', "not a value"),
        (b'{"task": 1, "source": 1, "stream": 1, "values": [{"byte": 200}]}', "-128 to 127"),
        (b'{"task": 1, "source": 1, "stream": 1, "values": [{"set": [1, 1.0]}]}', "equal"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_line_is_named_after_the_good_ones(tmp_path, line, complaint):
    good = b'\xef\xbb\xbf{"offset": 0, "task": 1, "hex": "00"}\r\n\n{"frame": "end_of_batch"}\n'
    (tmp_path / "input").write_bytes(good + line)
    read = []
    with FileIO(tmp_path / "input") as file, pytest.raises(InputError) as caught:
        any(read.extend(batch) for batch in LineReader(Settings()).read(file))
    assert read == [TaskMessage(1, b"\0")]
    assert re.match(f"line 4: .*{re.escape(complaint)}", str(caught.value))


def test_the_manuals_commands_print_what_it_says(shell):
    (port,) = free_ports(1)
    examples = list(zip(blocks("debugging.md", "sh"), blocks("debugging.md", "text"), strict=True))
    assert examples
    for script, output in examples:
        done = shell.run("sh", "-ec", script.replace("6700", str(port)))
        assert (done.status, done.out) == (0, output)
