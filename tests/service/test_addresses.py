"""Workers that listen on another address than the one that their peers dial."""

import socket
import sys

import pytest

from support.processes import WORDCOUNT, free_ports

SECURED = """
storm.messaging.netty.authentication: true
storm.zookeeper.topology.auth.payload: "a secret"
input: in.txt
"""
BIND = "txstorm.messaging.bind."


def test_a_worker_listens_where_it_is_told(shell):
    assigned, other, real = free_ports(3)
    shell.write("in.txt", "")
    shell.assign(WORDCOUNT, [assigned, other])
    moved = f"-o{BIND}host=127.0.0.2", f"-o{BIND}port={real}"
    shell.worker(WORDCOUNT, assigned, "-oinput=in.txt", *moved).expect("No link to")
    socket.create_connection(("127.0.0.2", real)).close()
    for address in ("127.0.0.1", assigned), ("127.0.0.2", assigned), ("127.0.0.1", real):
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(address)


def test_run_keeps_to_its_own_ports(shell):
    shell.write("in.txt", "a")
    moved = f"-o{BIND}host=127.0.0.2", f"-o{BIND}port=1"
    run = shell.run("txstorm", "run", WORDCOUNT, "--workers=2", "-oinput=in.txt", *moved)
    assert (run.status, run.out, run.err.count("is not used")) == (0, "a 1\n", 2)


# Each worker has its own /etc/hosts, in a network that has only a loopback device.
CLUSTER = """
ip link set lo up
ip address add 10.9.0.1/32 dev lo
ip address add 10.9.0.2/32 dev lo
printf '10.9.0.1 debian public\\n10.9.0.2 app-1.app_default\\n::1 six\\n' > hosts
sed 's/10.9.0.1 debian/127.0.1.1 debian\\n10.9.0.1/' hosts > hosts.debian
sed 's/10.9.0.1 debian public/10.9.0.1 debian\\n10.9.9.9 public/' hosts > hosts.public
txstorm assign "$1" debian:6700 public:6701 app-1.app_default:6702 six:6703 > assignment.yaml
start() {
    unshare --mount sh -c 'mount --bind $0 /etc/hosts && exec "$@"' $2 twistd -n --pidfile= \\
        storm-worker -t "$job" -a assignment.yaml -c secured.yaml -p $1 $3 &
}
job=$1
start 6700 hosts.debian
start 6701 hosts.public
start 6702 hosts
start 6703 hosts -otxstorm.messaging.bind.host=six
wait
"""


@pytest.mark.large
@pytest.mark.skipif(sys.platform != "linux", reason="needs namespaces")
def test_names_that_clusters_have(shell):
    shell.write("in.txt", "b a b")
    shell.write("secured.yaml", SECURED)
    isolated = "unshare", "--map-root-user", "--net", "--pid", "--kill-child"
    run = shell.run(*isolated, "sh", "-e", shell.write("cluster.sh", CLUSTER), WORDCOUNT)
    assert "\nb 2\n" in run.out, run.out + run.err
    assert "Worker debian:6700 listens on 0.0.0.0" in run.out
    assert "Worker public:6701 listens on 0.0.0.0" in run.out
    assert "Worker app-1.app_default:6702 listens on 10.9.0.2" in run.out
