"""The sandbox's hosts, and the network between them.

A cluster of one node and one Nimbus is a single host on loopback. In a larger one, each Nimbus and
each Supervisor has a host: a network namespace with an address, and a UTS namespace with a name.
The first Nimbus's are the sandbox's own, so ZooKeeper, the UI and the user's command run there too.
That host has a bridge, and each other one has a link to it. All share one /etc/hosts.
"""

import socket
import subprocess
from pathlib import Path

import msgspec

from txstorm.errors import ClusterError

LOOPBACK = "127.0.0.1"
MAX_HOSTS = 16  # Of each kind. Every one costs a JVM.

_NETWORK = "10.77.0"
_BRIDGE = "bridge0"


class Host(msgspec.Struct, frozen=True):
    name: str
    address: str
    #: Which of "nimbus" and "supervisor" it runs.
    roles: list[str]

    @property
    def is_alone(self) -> bool:
        return self.address == LOOPBACK


def make_hosts(nodes: int, nimbuses: int, is_secured: bool = False) -> list[Host]:
    if nodes == nimbuses == 1:
        # Tickets and certificates are for names, and Storm's DIGEST-MD5 takes only this one.
        return [Host("localhost" if is_secured else LOOPBACK, LOOPBACK, ["nimbus", "supervisor"])]
    return [
        *(Host(f"nimbus{n}", f"{_NETWORK}.{n}", ["nimbus"]) for n in range(1, nimbuses + 1)),
        *(Host(f"node{n}", f"{_NETWORK}.{100 + n}", ["supervisor"]) for n in range(1, nodes + 1)),
    ]


def connect_hosts(hosts: list[Host], folder: Path) -> None:
    """Make this process's namespaces the first host's, and make those of the others."""
    first, *others = hosts
    _run("ip", "link", "set", "lo", "up")
    if first.name != LOOPBACK:
        socket.sethostname(first.name)
    if first.is_alone:
        return
    lines = [f"{LOOPBACK} localhost\n", *(f"{host.address} {host.name}\n" for host in hosts)]
    (folder / "hosts").write_text("".join(lines))
    _run("mount", "--bind", folder / "hosts", "/etc/hosts")
    _run("ip", "link", "add", _BRIDGE, "type", "bridge")
    _bring_up(_BRIDGE, first.address)
    for host in others:
        net, uts = folder / host.name / "net", folder / host.name / "uts"
        for file in net, uts:
            file.touch()  # Mounted there, a namespace outlives its processes.
        _run("unshare", *_namespaces(host, folder), "hostname", host.name)
        _run("ip", "link", "add", host.name, "type", "veth", "peer", "name", "eth0", "netns", net)
        _run("ip", "link", "set", host.name, "master", _BRIDGE, "up")
        _run(*enter(host, folder), "ip", "link", "set", "lo", "up")
        _bring_up("eth0", host.address, *enter(host, folder))


def enter(host: Host, folder: Path) -> list[str]:
    """The words that make a command run on `host`, which is not the first."""
    return ["nsenter", *_namespaces(host, folder)]


def _namespaces(host: Host, folder: Path) -> list[str]:
    return [f"--{kind}={folder / host.name / kind}" for kind in ("net", "uts")]


def _bring_up(link: str, address: str, *on_host: str) -> None:
    _run(*on_host, "ip", "address", "add", f"{address}/24", "dev", link)
    _run(*on_host, "ip", "link", "set", link, "up")


def _run(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        words = " ".join(map(str, command))
        raise ClusterError(f"cannot make the sandbox's network: `{words}`: {done.stderr.strip()}")
