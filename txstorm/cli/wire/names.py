"""Between the numbers on the wire and the names in a topology."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from txstorm.mistakes import suggest
from txstorm.topology.hashing import fields_index
from txstorm.topology.layout import ComponentLayout, Layout
from txstorm.topology.streams import OutputStream
from txstorm.wording import count


class Names:
    """Each method raises `ValueError` for what the topology does not have."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._turns: Counter[str] = Counter()

    def component(self, task: int | str) -> ComponentLayout:
        """Find a component by its name, or by one of its tasks."""
        if isinstance(task, int):
            if task not in self.layout.component_of:
                last = len(self.layout.component_of)
                raise ValueError(f"the topology has no task {task}: its tasks are 1 to {last}")
            return self.layout.component_of[task]
        known = [name for name, each in self.layout.components.items() if each.tasks]
        if task not in known:
            raise ValueError(f"the topology has no component {task!r}: {_advise(task, known)}")
        return self.layout.components[task]

    def tasks(self, task: int | str) -> Sequence[int]:
        return [task] if isinstance(task, int) else self.component(task).tasks

    def stream(self, source: int | str, stream: int | str) -> OutputStream:
        component = self.component(source)
        for each in component.streams.values():
            if stream in (each.name, each.number):
                return each
        advice = _advise(stream, list(component.streams))
        raise ValueError(f"{component.name!r} has no stream {stream!r}: {advice}")

    def in_order(self, stream: OutputStream, values: dict[str, Any]) -> list[Any]:
        for field in values:
            if field not in stream.fields:
                advice = _advise(field, stream.fields)
                raise ValueError(f"{stream} has no field {field!r}: {advice}")
        for field in stream.fields:
            if field not in values:
                raise ValueError(f"the field {field!r} of {stream} has no value")
        return [values[field] for field in stream.fields]

    def check(self, task: int | str, stream: OutputStream, values: Sequence[Any] | None) -> None:
        """Refuse a tuple that a worker would drop."""
        if stream not in (reader := self.component(task)).inputs:
            raise ValueError(f"{reader.name!r} does not read {stream}")
        if values is not None and len(values) != len(stream.fields):
            raise ValueError(
                f"it has {count(len(values), 'value')}, but {stream} has {list(stream.fields)}"
            )

    def route(self, name: str, stream: OutputStream, values: Sequence[Any]) -> Sequence[int]:
        """The tasks of the component `name` to which a JVM worker could send this tuple."""
        self.check(name, stream, values)
        reader = self.component(name)
        tasks, grouping = reader.tasks, reader.inputs[stream]
        if len(tasks) == 1 or grouping.kind == "all":
            return tasks
        match grouping.kind:
            case "global":
                index = 0
            case "fields":
                key = [values[stream.fields.index(field)] for field in grouping.key_fields]
                index = fields_index(key, len(tasks))
            case "shuffle" | "local_or_shuffle":
                index = self._turns[name] % len(tasks)
                self._turns[name] += 1
            case _:
                raise ValueError(
                    f"{name!r} has a {grouping.kind} grouping, so give one of its tasks as "
                    f'"task": {tasks[0]} to {tasks[-1]}'
                )
        return [tasks[index]]


def _advise(name: object, choices: Sequence[str]) -> str:
    return suggest(name, choices, f"use one of {list(choices)}")
