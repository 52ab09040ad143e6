"""A consumer is at work as soon as its queue has an item, though its thread has yet to wake."""

import sys
from concurrent.futures import ThreadPoolExecutor
from queue import Queue
from threading import Thread

import pytest
from twisted.internet.task import Clock

from txstorm.worker.executors.background import find_work


class Owner:
    def consume(self, queue=None):
        while queue and queue.get():
            pass


@pytest.fixture
def keep_the_gil():
    interval = sys.getswitchinterval()
    yield lambda: sys.setswitchinterval(10)
    sys.setswitchinterval(interval)


def idleness(owner):
    return [work.is_idle for work in find_work(Clock(), lambda value: value is owner)]


def test_a_thread_at_a_queue(keep_the_gil):
    owner, queue = Owner(), Queue()
    thread = Thread(target=owner.consume, args=[queue], daemon=True)
    thread.start()
    while idleness(owner) != [True]:
        pass
    keep_the_gil()
    queue.put(None)
    assert idleness(owner) == [False]
    thread.join()


@pytest.mark.xfail(sys.version_info >= (3, 13), reason="the item is handed over, past the queue")
def test_a_thread_of_a_pool(keep_the_gil):
    owner = Owner()
    with ThreadPoolExecutor(1, initializer=owner.consume) as pool:
        pool.submit(int).result()
        while idleness(owner) != [True]:
            pass
        keep_the_gil()
        pool.submit(int)
        assert idleness(owner) == [False]
