"""examples/redis_stream.py, against a real Redis server."""

import os
import signal

import pytest
import redis

from support.processes import ROOT, children_of, until

BATCH = 2000


@pytest.mark.large
@pytest.mark.parametrize("workers", [1, 2])
def test_no_order_is_lost_when_the_workers_are_killed(shell, workers):
    daemon = shell.start("redis-server", "--port", 0, "--unixsocket", "redis", "--save", "")
    daemon.expect("eady to accept connections")
    url = f"unix://{shell.folder}/redis"
    server = redis.Redis.from_url(url, decode_responses=True)
    ids = []

    def add_orders():
        with server.pipeline() as adding:
            for amount in range(len(ids), len(ids) + BATCH):
                adding.xadd("orders", {"customer": "ada", "amount": amount})
            ids.extend(adding.execute())

    add_orders()
    example = ROOT / "examples/redis_stream.py"
    run = shell.start("txstorm", "run", example, "--restart", "-w", workers, "-o", f"redis={url}")
    until(lambda: server.hlen("orders:ada") >= 100, lambda: run.err)

    def is_caught_holding_orders():
        for pid in victims:
            os.kill(pid, signal.SIGSTOP)
        if len(ids) - server.hlen("orders:ada") < BATCH / 2:  # They were quicker than this test.
            add_orders()
        elif server.xpending("orders", "txstorm")["pending"] > 10:
            return True
        for pid in victims:
            os.kill(pid, signal.SIGCONT)

    victims = children_of(run.popen.pid)
    until(is_caught_holding_orders)
    for pid in victims:
        os.kill(pid, signal.SIGKILL)
    assert server.hlen("orders:ada") < len(ids)
    malformed = server.xadd("orders", {"customer": "ada", "amount": "lots"})

    until(lambda: server.xlen("orders-rejected"), lambda: run.err)
    until(lambda: not server.xpending("orders", "txstorm")["pending"], lambda: run.err)
    assert server.hgetall("orders:ada") == {each: str(n) for n, each in enumerate(ids)}
    assert [entry["id"] for _, entry in server.xrange("orders-rejected")] == [malformed]
    assert run.err.count("restarting a worker") == workers
    run.popen.terminate()
    assert run.wait().status == 128 + signal.SIGTERM
