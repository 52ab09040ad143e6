"""How a stream's tuples are shared among the tasks of a bolt.

This module only declares each grouping. To add one:

1. Here, add its `kind`, and a constant or a class method.
2. In `worker/routing/groupers.py`, write its `Grouper`, and add a case to `make_grouper`.
3. In `cluster/storm/client/structure.py`, say in `_grouping` how Nimbus is told of it.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from txstorm.errors import TopologyError
from txstorm.mistakes import closest

Choose = Callable[[Any, Sequence[int]], Iterable[int] | int]


@dataclass(frozen=True)
class Grouping:
    """Use the constants and class methods."""

    kind: Literal[
        "all", "custom", "direct", "fields", "global", "local_or_shuffle", "partial_key", "shuffle"
    ]
    key_fields: tuple[str, ...] = ()
    choose: Choose | None = None

    SHUFFLE: ClassVar["Grouping"]
    """Evenly among the tasks."""
    LOCAL_OR_SHUFFLE: ClassVar["Grouping"]
    """Evenly among the tasks in the sender's worker, or among all if it has none."""
    NONE: ClassVar["Grouping"]
    """Any task will do. The same as `SHUFFLE`."""
    ALL: ClassVar["Grouping"]
    """A copy to every task."""
    GLOBAL: ClassVar["Grouping"]
    """Everything to the task with the lowest id."""
    DIRECT: ClassVar["Grouping"]
    """To the task that the sender names in `direct_task`."""

    @classmethod
    def fields(cls, *fields: str | Sequence[str]) -> "Grouping":
        """Tuples that are equal in these fields meet in one task."""
        names = _flatten(fields)
        if not names:
            raise TopologyError("Grouping.fields needs a field; for one task, use Grouping.GLOBAL")
        return cls("fields", names)

    @classmethod
    def partial_key(cls, *fields: str | Sequence[str]) -> "Grouping":
        """Each key is shared by two tasks, to spread hot keys. It defaults to the first field."""
        return cls("partial_key", _flatten(fields))

    @classmethod
    def custom(cls, choose: Choose) -> "Grouping":
        """To the task id, or ids, that `choose(values, tasks)` returns, out of the bolt's `tasks`.

        Each sending task gets a deep copy of `choose`, so a callable object may keep state.
        """
        if not callable(choose):
            raise TopologyError(f"Grouping.custom needs a choose(values, tasks), not {choose!r}")
        return cls("custom", choose=choose)


def needs_python(grouping: Grouping) -> bool:
    """Whether only a Python sender can apply it. A JVM would need a serialised Java object."""
    if grouping.kind == "partial_key":
        return bool(grouping.key_fields)
    return grouping.kind not in ("all", "direct", "fields", "global", "local_or_shuffle", "shuffle")


def name_grouping(grouping: Grouping) -> str:
    """The code for a constant, or for a grouping that takes fields."""
    if grouping.key_fields:
        return f"Grouping.{grouping.kind}({list(grouping.key_fields)})"
    return f"Grouping.{grouping.kind.upper()}"


def spell_grouping(meant: object) -> str:
    """The code for the grouping that someone who wrote `meant` may have wanted."""
    constants = [name for name in vars(Grouping) if name.isupper()]
    if isinstance(meant, str) and (constant := closest(meant, constants, cutoff=0.8)):
        return f"Grouping.{constant}"
    if isinstance(meant, str | list | tuple):
        return f"Grouping.fields({meant!r})"
    if getattr(meant, "__self__", None) is Grouping:
        return f"Grouping.{getattr(meant, '__name__', '')}(...)"
    return "Grouping.custom(...)" if callable(meant) else "Grouping.SHUFFLE"


def _flatten(fields: Iterable[str | Sequence[str]]) -> tuple[str, ...]:
    groups = ([field] if isinstance(field, str) else field for field in fields)
    return tuple(name for group in groups for name in group)


Grouping.SHUFFLE = Grouping.NONE = Grouping("shuffle")
Grouping.LOCAL_OR_SHUFFLE = Grouping("local_or_shuffle")
Grouping.ALL = Grouping("all")
Grouping.GLOBAL = Grouping("global")
Grouping.DIRECT = Grouping("direct")
