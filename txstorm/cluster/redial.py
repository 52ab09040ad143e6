"""Workers that are started together should not wait long for each other."""

from collections.abc import Mapping
from typing import Any

from txstorm.config import KEYS

FIRST_RETRY_MS = 5  # A peer that refuses is about to listen.


def quick_redial(chosen: Mapping[str, Any]) -> dict[str, int]:
    """The setting to add, unless someone has `chosen` how links are retried."""
    is_chosen = any(chosen.get(KEYS[name]) is not None for name in ("min_wait_ms", "max_retries"))
    return {} if is_chosen else {KEYS["min_wait_ms"]: FIRST_RETRY_MS}
