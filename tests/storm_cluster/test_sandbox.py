"""A second sandbox, inside the one that runs the tests."""

import os
from pathlib import Path

from storm_cluster.harness import until


def members_of(namespace):
    members = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if os.readlink(process / "ns" / "net") == namespace:
                members.append(process.name)
        except OSError:
            continue  # It has ended.
    return members


def test_it_has_its_own_network_and_nothing_survives_its_death(shell):
    script = "setsid sleep 999 & ip -brief link show up; readlink /proc/self/ns/net; wait"
    sandbox = shell.start("txstorm", "sandbox", "sh", "-c", script)
    until(lambda: "net:" in sandbox.out, lambda: sandbox.err)
    *links, namespace = sandbox.out.splitlines()
    assert [link.split()[0] for link in links] == ["lo"]
    assert namespace != os.readlink("/proc/self/ns/net")
    assert len(members_of(namespace)) >= 6

    sandbox.popen.kill()
    until(lambda: not members_of(namespace), lambda: members_of(namespace))
