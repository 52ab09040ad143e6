"""What both sides' servers and clients offer, so that one test runs in either direction.

A message is a pair: its task and its payload. Every call blocks.
"""

import time
from abc import ABC, abstractmethod

from support.processes import PATIENCE

NETTY = "storm.messaging.netty."


class Server(ABC):
    port: int

    @abstractmethod
    def poll(self, limit):
        """Up to `limit` messages. If there are none, it waits a moment for one."""

    @abstractmethod
    def report_backpressure(self, full, free): ...

    @abstractmethod
    def report_load(self, loads): ...

    @abstractmethod
    def close(self):
        """Return once the port and its links are closed."""

    def take(self, count):
        messages = []
        deadline = time.monotonic() + PATIENCE
        while len(messages) < count:
            assert time.monotonic() < deadline, f"only {len(messages)} of {count} messages came"
            messages += self.poll(count - len(messages))
        return messages


class Client(ABC):
    @abstractmethod
    def is_ready(self): ...

    @abstractmethod
    def has_failed_to_connect(self): ...

    @abstractmethod
    def await_link(self, server, again=False):
        """Return once nothing sent to `server` would be dropped. `again` is for after a loss."""

    @abstractmethod
    def send(self, messages, step=1000):
        """Hand the messages to the real client, `step` in each call."""

    @abstractmethod
    def backpressured(self): ...

    @abstractmethod
    def loads(self): ...

    @abstractmethod
    def close(self): ...
