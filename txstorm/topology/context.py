"""What a component learns of its place in the topology."""

from collections.abc import Mapping, Sequence
from typing import Any


class TopologyContext(dict[str, Any]):
    """The `context` of `initialize`. As a dict, it has the keys that streamparse users know."""

    def __init__(self, component: str, task_id: int, tasks: Mapping[str, Sequence[int]]) -> None:
        super().__init__(taskid=task_id, componentid=component)
        self["task->component"] = {str(task): name for name in tasks for task in tasks[name]}
        self._tasks = tasks
        self.task_index = tasks[component].index(task_id)
        """This task's position among its component's tasks, from 0."""
        self.task_count = len(tasks[component])
        """How many tasks its component has."""

    def tasks_of(self, component: str) -> list[int]:
        """The ids of a component's tasks, in order."""
        return list(self._tasks[component])
