"""The unit that transports carry."""

from typing import Self

import msgspec

from txstorm.errors import MessageTooLarge

MIN_TASK = -1
MAX_TASK = 32767
MAX_PAYLOAD = 2**31 - 1


class TaskMessage(msgspec.Struct, frozen=True, gc=False):
    """A payload addressed to a task. It is checked when it is sent or serialised."""

    task: int
    message: bytes

    def serialize(self) -> bytes:
        """Return the task as a signed big-endian 16-bit number, then the payload."""
        check_message(self.task, self.message, MAX_PAYLOAD)
        return self.task.to_bytes(2, signed=True) + self.message

    @classmethod
    def deserialize(cls, data: bytes) -> Self:
        """Reverse `serialize`. Raises `ValueError` for what it could not have made."""
        if len(data) < 2:
            raise ValueError(f"a task message has at least 2 bytes, not {len(data)}")
        task, payload = int.from_bytes(data[:2], signed=True), bytes(data[2:])
        check_message(task, payload, MAX_PAYLOAD)
        return cls(task, payload)


def check_message(task: object, payload: object, max_payload: int) -> None:
    """Raise unless `payload` can be sent to `task`."""
    if not isinstance(task, int):
        raise TypeError(f"a task must be an int, not {type(task).__name__}")
    if not MIN_TASK <= task <= MAX_TASK:
        raise ValueError(f"task {task} is outside Storm's range, {MIN_TASK} to {MAX_TASK}")
    if not isinstance(payload, bytes):
        raise TypeError(f"the payload for task {task} must be bytes, not {type(payload).__name__}")
    if len(payload) > max_payload:
        raise MessageTooLarge(
            f"the payload for task {task} has {len(payload)} bytes, over the limit of "
            f"{max_payload}: send less, or raise txstorm.messaging.max.frame.bytes at both ends"
        )
