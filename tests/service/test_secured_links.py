"""The guide's commands for secured links and mapped ports."""

import re
import shutil
import sys

import pytest

from support.processes import ROOT, WORDCOUNT, free_ports, until
from support.watching import get

pytestmark = [pytest.mark.large, pytest.mark.tls]

PAGE = (ROOT / "docs/guide/machines.md").read_text(encoding="utf-8")
DAY = 86400
MAP_PORT = """
import sys
from twisted.internet import reactor
from twisted.protocols.portforward import ProxyFactory
outside, inside = map(int, sys.argv[1:])
reactor.listenTCP(outside, ProxyFactory("127.0.0.2", inside), interface="127.0.0.1")
reactor.run()
"""


def block(holding):
    (found,) = [each for each in re.findall(r"(?ms)^```\w+\n(.*?)^```", PAGE) if holding in each]
    return found


def test_a_worker_behind_a_mapped_port_outlives_its_authority(shell):
    def issue(days):
        for command in (
            block("/CN=authority"),
            block("/CN=worker").replace("-days 30", f"-days {days}"),
        ):
            assert shell.run("sh", "-ec", command).status == 0

    def days_left():
        metrics = get(f"127.0.0.1:{watched}", "/metrics")[1]
        return round(
            float(re.search(r'remaining_seconds{file="[^"]*/tls.crt".*} (\S+)', metrics)[1]) / DAY
        )

    mapped, other, real, watched = free_ports(4)
    shutil.copytree(WORDCOUNT.parent, shell.folder / "examples")
    shell.write("README.md", "b a b")
    shell.write("secured.yaml", block("payload.file") + block("tls.key.path"))
    shell.run("sh", "-ec", block("openssl rand"))
    issue(days=30)
    shell.assign(WORDCOUNT, [mapped, other])
    shell.start(sys.executable, "-c", MAP_PORT, mapped, real)
    ours = {"6700": mapped, "7000": real, "0.0.0.0": "127.0.0.2"}
    command = re.sub(r"6700|7000|0\.0\.0\.0", lambda word: str(ours[word[0]]), block("bind.port"))
    first = shell.start("sh", "-c", f"exec {command.strip()} -o txstorm.watch.port={watched}")
    first.expect("Metrics are at")
    assert days_left() == 30

    shell.run("sh", "-ec", block("openssl rand"))
    issue(days=90)
    until(lambda: days_left() == 90)
    second = shell.worker(WORDCOUNT, other, "--config=secured.yaml", "-oinput=README.md")
    assert (first.wait().status, second.wait().status) == (0, 0)
    assert "\nb 2\n" in first.out + second.out
