"""What a Storm server tells its clients: which tasks are full, and how loaded each is."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from txstorm.wire import java
from txstorm.wire.kryo import KryoError
from txstorm.wire.kryo._dialect import Dialect
from txstorm.wire.kryo._input import Input, new_input
from txstorm.wire.kryo._output import Output, new_output
from txstorm.wire.kryo._reading import read_items
from txstorm.wire.kryo._writing import write_items

_NULL = 0
_NOT_NULL = 1
_INT_TAG = 2


class BackpressureStatus(NamedTuple):
    worker_id: str | None
    id: int  # Rises with each status that a worker makes.
    full: Collection[int]
    free: Collection[int]


def dump_backpressure(status: BackpressureStatus, storm: str = "2.8.8") -> bytes:
    """The payload of a backpressure frame."""
    output = new_output(_dialect(storm, (2, 0), "backpressure"))
    if not -(2**63) <= status.id < 2**63:
        raise KryoError("the id of a backpressure status is a signed 64-bit int")
    # Kryo writes an object's fields in order of their Java names.
    output.byte(_tag(output.dialect, "BackPressureStatus"))
    _write_tasks(output, status.full)
    output.signed_varlong(status.id)
    _write_tasks(output, status.free)
    output.string(status.worker_id)
    return output.finish()


def load_backpressure(payload: bytes, storm: str = "2.8.8") -> BackpressureStatus:
    """Read a backpressure frame's payload. The tasks come as lists, and a null list as empty."""
    source = new_input(payload, _dialect(storm, (2, 0), "backpressure"))
    if source.byte() != _tag(source.dialect, "BackPressureStatus"):
        raise source.error(f"this is not the backpressure status of Storm {storm}")
    full = _read_tasks(source)
    status_id = source.signed_varlong()
    free = _read_tasks(source)
    worker_id = source.string()
    source.expect_end()
    return BackpressureStatus(worker_id, status_id, full, free)


def dump_load(loads: Mapping[int, float], storm: str = "2.8.8") -> bytes:
    """The payload of a load report, which travels as a message to task -1."""
    output = new_output(_dialect(storm, (1, 0), "load"))
    write_items(output, ({_as_task(task): float(load) for task, load in loads.items()},))
    return output.finish()


def load_load(payload: bytes, storm: str = "2.8.8") -> dict[int, float]:
    """Read a load report's payload: how full each task's queue is."""
    source = new_input(payload, _dialect(storm, (1, 0), "load"))
    match read_items(source):
        case [dict(loads)] if all(
            type(task) is java.Integer and type(load) is float for task, load in loads.items()
        ):
            source.expect_end()
            return {int(task): load for task, load in loads.items()}
    raise source.error("a load report is one map from Integer to Double")


def _dialect(storm: str, since: tuple[int, int], report: str) -> Dialect:
    dialect = Dialect(storm)
    if dialect.release < since:
        raise KryoError(f"Storm {storm} has no {report} reports")
    return dialect


def _tag(dialect: Dialect, java_class: str) -> int:
    return dialect.storm_classes().index(java_class) + 2


def _as_task(task: int) -> java.Integer:
    try:
        return java.Integer(task)
    except (TypeError, ValueError):
        raise KryoError("a task is a signed 32-bit int") from None


def _task_prefix(dialect: Dialect) -> bytes:
    """What comes before each task. Kryo 3 and 5 know its class from the field's declaration."""
    if dialect.kryo5:
        return b""
    return bytes([_INT_TAG if dialect.release == (2, 5) else _NOT_NULL])


def _write_tasks(output: Output, tasks: Collection[int]) -> None:
    output.byte(_tag(output.dialect, "ArrayList"))
    if output.dialect.kryo5:
        output.flagged_size(False, len(tasks) + 1)
    else:
        output.varlong(len(tasks))
    prefix = _task_prefix(output.dialect)
    for task in tasks:
        output.raw(prefix)
        output.signed_varlong(_as_task(task))


def _read_tasks(source: Input) -> list[int]:
    tag = source.byte()
    if tag == _NULL:
        return []
    if tag != _tag(source.dialect, "ArrayList"):
        raise source.error("the tasks of a backpressure status are not an ArrayList")
    if source.dialect.kryo5:
        first = source.byte()
        if first & 0x80:
            raise source.error("a task is null")
        count = source.flagged_size(first) - 1
    else:
        count = source.size()
    prefix = _task_prefix(source.dialect)
    tasks = []
    for _ in range(count):
        if source.raw(len(prefix)) != prefix:
            raise source.error(f"a task is not as Storm {source.dialect.storm} writes it")
        tasks.append(source.signed_varint())
    return tasks
