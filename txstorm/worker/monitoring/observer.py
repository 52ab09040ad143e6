"""How a test sees what components do. A worker without one pays nothing for it."""

from typing import Any, Literal, Protocol

Event = Literal["processing", "emitting", "acking", "failing", "acked", "failed"]
"""A bolt is `acking` or `failing` a tuple. A spout hears that an id was `acked` or `failed`."""


class Observer(Protocol):
    def note_instance(self, task: Any, instance: Any) -> None:
        """It is about to be initialized."""

    def note_event(self, task: Any, event: Event, subject: Any, stream: str | None) -> None:
        """The subject of `emitting` is the values, which go on `stream`."""

    def note_error(self, error: BaseException, summary: str, fatal: bool) -> None: ...
