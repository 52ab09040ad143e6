"""Refuses a component's class that a worker could not call as its author meant."""

import inspect
from typing import Any

from txstorm.errors import TopologyError
from txstorm.topology.batching import BatchingBolt, check_limit
from txstorm.topology.components import Bolt, ReliableSpout, Spout
from txstorm.topology.stateful import StatefulBolt, seconds_of


def check_class(cls: type[Any]) -> None:
    _check_methods(cls)
    if not issubclass(cls, Bolt):
        return
    if cls.process_many is not Bolt.process_many and cls.process is not Bolt.process:
        other = "process_batch" if issubclass(cls, BatchingBolt) else "process"
        raise TopologyError(
            f"{cls.__name__} has both process_many and {other}, and only one would be called: "
            "remove or rename one"
        )
    if type(cls.retries) is not int or cls.retries < 0:
        raise TopologyError(
            f"{cls.__name__}.retries must be a whole number from 0, not {cls.retries!r}"
        )
    if type(cls.dead_letters) is not bool:
        raise TopologyError(
            f"{cls.__name__}.dead_letters must be True or False, not {cls.dead_letters!r}"
        )
    check_limit(f"{cls.__name__}.backoff_secs", cls.backoff_secs)
    if issubclass(cls, StatefulBolt):
        _check_stateful(cls)


def _check_stateful(cls: type[StatefulBolt]) -> None:
    if issubclass(cls, BatchingBolt):
        raise TopologyError(
            f"{cls.__name__} is both a StatefulBolt and a BatchingBolt: write process_many instead"
        )
    if cls.state_ttl is not None:
        seconds_of(cls.state_ttl, f"{cls.__name__}.state_ttl")
    if type(cls.state_version) is not int:
        raise TopologyError(
            f"{cls.__name__}.state_version must be a whole number, not {cls.state_version!r}"
        )
    if inspect.iscoroutinefunction(cls.migrate):
        raise TopologyError(f"{cls.__name__}.migrate cannot be async: make it a plain def")


def is_async(cls: type[Any]) -> bool:
    return inspect.iscoroutinefunction(getattr(cls, main_method(cls), None))


def main_method(cls: type[Any]) -> str:
    """The method that does the component's work."""
    if issubclass(cls, BatchingBolt):
        return "process_batch"
    if issubclass(cls, Bolt) and cls.process_many is not Bolt.process_many:
        return "process_many"
    return "next_tuple" if issubclass(cls, Spout) else "process"


def refuse_yield(cls: type[Any], *names: str) -> None:
    for name in names:
        method = getattr(cls, name, None)
        if inspect.isgeneratorfunction(method) or inspect.isasyncgenfunction(method):
            raise TopologyError(f"{cls.__name__}.{name} uses `yield`: call self.emit instead")


def _check_methods(cls: type[Any]) -> None:
    """Merely calling a coroutine or a generator would run none of it, and lose its work unseen."""
    never_async = ("process", "group_key") if issubclass(cls, BatchingBolt) else ()
    bases = ReliableSpout, Spout, BatchingBolt, StatefulBolt, Bolt
    for name in dir(next((base for base in bases if issubclass(cls, base)), object)):
        method = getattr(cls, name, None)
        if name in never_async and inspect.iscoroutinefunction(method):
            raise TopologyError(f"{cls.__name__}.{name} cannot be async: await in process_batch")
        refuse_yield(cls, name)
        if inspect.iscoroutinefunction(method) and not is_async(cls):
            raise TopologyError(
                f"{cls.__name__}.{name} is `async def`, but {main_method(cls)} is not: "
                "make both async, or neither"
            )
    if is_async(cls) and not (type(cls.concurrency) is int and cls.concurrency >= 1):
        raise TopologyError(
            f"{cls.__name__}.concurrency must be a whole number from 1, not {cls.concurrency!r}"
        )
