"""The sandbox that runs the tests, and a second one inside it."""

import os
import subprocess
from pathlib import Path

from storm_cluster.harness import until


def in_other_networks():
    ours, found = os.readlink("/proc/self/ns/net"), []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if os.readlink(process / "ns" / "net") != ours:
                found.append((process / "comm").read_text().strip())
        except OSError:
            continue  # It has ended.
    return found


def test_its_only_link_is_loopback():
    links = subprocess.check_output(["ip", "-brief", "link", "show", "up"], text=True)
    assert [link.split()[0] for link in links.splitlines()] == ["lo"]


def test_it_has_its_own_network_and_nothing_survives_its_death(shell):
    sandbox = shell.start("txstorm", "sandbox", "sleep", "999")
    until(lambda: in_other_networks().count("java") == 3, lambda: sandbox.err)
    sandbox.popen.kill()
    until(lambda: not in_other_networks(), in_other_networks)
