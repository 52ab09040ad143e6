"""A task's part in checkpoints: its tables, and what it does at each step."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

from txstorm.errors import CheckpointError, StateError
from txstorm.state.checkpoints import Checkpoints, file_name
from txstorm.state.format import Manifest, Section
from txstorm.wire.native.control import Progress
from txstorm.wire.native.packing import Packer, UnpackError
from txstorm.wire.native.values import UnsendableValue
from txstorm.worker.monitoring.stats import ComponentStats, describe
from txstorm.worker.runtime import Runtime
from txstorm.worker.state.table import Table

SECTION_KEYS = 50_000  # Other threads can run between two sections.


@dataclass(frozen=True)
class StateContext:
    """What all the tasks of one worker are given, for one attempt."""

    runtime: Runtime
    checkpoints: Checkpoints
    manifest: Manifest
    """The one with which the attempt began."""
    hurry: Callable[[], object]
    """Brings the next checkpoint forward. Any thread may call it."""

    def file_name(self, number: int, label: str) -> str:
        return file_name(self.manifest, number, label)


class TaskState:
    """The methods are called on the executor's thread, between calls, unless they say otherwise."""

    def __init__(self, context: StateContext, task: Any) -> None:
        self.context = context
        self.task = task
        self.component = task.component
        self.tables: dict[str, Table] = {}
        self.is_run_finished = False
        """Whether a manifest says so. It is set on the reactor, before `close`."""

    def owners(self, table: str, keys: Sequence[Any]) -> Iterable[int] | None:
        """The task to which each stored key is restored, or None if every task gets them all."""
        return None

    def attach(self, instance: Any) -> None:
        """The tables are restored, and the component is about to be initialized."""

    def start(self) -> None:
        """The component is initialized."""

    def watermarks(self) -> Mapping[str, Progress]:
        """On the reactor, in a pause: how far event time has come, if the task is its source."""
        return {}

    def advance(self, watermarks: Mapping[str, float]) -> None:
        """On the reactor, in a pause: no more tuples will come from before these sources' times."""

    def prepare(self, checkpoint: int, is_last: bool) -> None:
        """Bring the tables up to date, for they are about to be packed."""

    def commit(self) -> None:
        """All that was packed is in a checkpoint."""

    def close(self) -> None:
        """The component is about to be cleaned up."""

    def add_stats(self, stats: ComponentStats) -> None:
        """On any thread."""

    def pack(self, everything: bool) -> list[Section]:
        """What has changed since the last time, or else `everything`."""
        packer, sections = self.context.runtime.value_rules.packer, []
        for name, table in self.tables.items():
            keys, values, deleted = table.take_changes(everything)
            for start in range(0, max(len(keys), len(deleted)), SECTION_KEYS):
                some = [each[start : start + SECTION_KEYS] for each in (keys, values, deleted)]
                try:
                    sections.append(Section(self.component.name, name, *map(packer.pack, some)))
                except UnsendableValue as error:
                    raise _find_culprit(packer, some[0], some[1], error) from None
        return sections


def restore(states: Sequence[TaskState], section: Section) -> None:
    """Give each of a component's local tasks its share of `section`."""
    try:
        keys, values, deleted = section.unpack(states[0].context.runtime.value_rules.packer)
        owners = states[0].owners(section.table, keys)
    except (UnpackError, StateError) as error:
        raise CheckpointError(
            f"{section.component!r} does not fit its checkpoint: {error}. Keep the classes and the "
            "key that its state was stored with, or discard the checkpoint with --fresh"
        ) from None
    owners = None if owners is None else list(owners)
    for state in states:
        items: Iterable[tuple[Any, Any]] = zip(keys, values, strict=True)
        if owners is not None:
            items = compress(items, map(state.task.task_id.__eq__, owners))
        state.tables[section.table].restore(items, deleted)


def _find_culprit(
    packer: Packer, keys: list[Any], values: list[Any], error: Exception
) -> CheckpointError:
    """Another attempt would store the same, so the error ends the run."""
    for key, value in zip(keys, values, strict=True):
        try:
            packer.pack([value])
        except UnsendableValue as its_error:
            return CheckpointError(f"the state of the key {describe(key)} holds {its_error}")
    return CheckpointError(f"the state holds {error}")
