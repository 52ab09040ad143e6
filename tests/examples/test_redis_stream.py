"""examples/redis_stream.py, against a real Redis server."""

import os
import signal

import pytest
import redis

from support.processes import ROOT, children_of, until

ORDERS = 5000


@pytest.mark.large
@pytest.mark.parametrize("workers", [1, 2])
def test_no_order_is_lost_when_the_workers_are_killed(shell, workers):
    shell.start("redis-server", "--port", 0, "--unixsocket", "redis", "--save", "")
    until((shell.folder / "redis").exists)
    url = f"unix://{shell.folder}/redis"
    server = redis.Redis.from_url(url, decode_responses=True)
    with server.pipeline() as adding:
        for amount in [*range(ORDERS), "lots"]:
            adding.xadd("orders", {"customer": "ada", "amount": amount})
        *ids, malformed = adding.execute()

    example = ROOT / "examples/redis_stream.py"
    run = shell.start("txstorm", "run", example, "--restart", "-w", workers, "-o", f"redis={url}")
    until(lambda: server.hlen("orders:ada") >= 100, lambda: run.err)

    def is_caught_holding_orders():
        for pid in victims:
            os.kill(pid, signal.SIGSTOP)
        if server.xpending("orders", "txstorm")["pending"] > 10:
            return True
        for pid in victims:
            os.kill(pid, signal.SIGCONT)

    victims = children_of(run.popen.pid)
    until(is_caught_holding_orders)
    for pid in victims:
        os.kill(pid, signal.SIGKILL)
    assert server.hlen("orders:ada") < ORDERS

    until(lambda: server.xlen("orders-rejected"), lambda: run.err)
    until(lambda: not server.xpending("orders", "txstorm")["pending"], lambda: run.err)
    assert server.hgetall("orders:ada") == dict(zip(ids, map(str, range(ORDERS)), strict=True))
    assert [entry["id"] for _, entry in server.xrange("orders-rejected")] == [malformed]
    assert run.err.count("restarting a worker") == workers
    run.popen.terminate()
    assert run.wait().status == 128 + signal.SIGTERM
