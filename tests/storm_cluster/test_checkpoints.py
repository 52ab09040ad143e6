"""A topology that has checkpoints, through a killed worker and a rebalance."""

import os
import signal

import psutil

from storm_cluster.harness import until
from support.durable import JOB, Words


def test_the_count_is_exact_after_a_kill_and_a_rebalance(cluster):
    (cluster.folder / "job").mkdir()
    cluster.write("job/counting.py", JOB)
    words = Words(cluster.folder, lambda: cluster.logs("counting")).add()
    paths = {"input": "in", "output": "out", "txstorm.state.dir": "state"}
    options = [f"-o{key}={cluster.folder / name}" for key, name in paths.items()]
    cluster.txstorm("submit", "job/counting.py", "--workers=2", "--fresh", *options)
    words.await_exact()

    words.add(20_000)
    os.kill(leader_of(cluster), signal.SIGKILL)
    words.add().await_exact()

    cluster.txstorm("rebalance", "counting", "--workers=3", "--wait=0")
    words.add(20_000)
    until(lambda: len({one.port for one in cluster.info("counting").executors}) == 3)
    until(lambda: cluster.logs("counting").count("Resuming from checkpoint") >= 2)
    words.add().await_exact()


def leader_of(cluster):
    """The process that holds the lock."""
    lock = cluster.folder / "state" / "lock"
    return next(
        pid
        for pid in cluster.workers_left()
        if str(lock) in {file.path for file in psutil.Process(pid).open_files()}
    )
