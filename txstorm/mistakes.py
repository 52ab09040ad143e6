"""Telling users of all their mistakes at once, each with what they may have meant."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

from txstorm.errors import ConfigError, TopologyError, TxStormError


def closest(name: object, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_lowered = {choice.lower(): choice for choice in choices}
    near = get_close_matches(str(name).lower(), by_lowered, n=1, cutoff=cutoff)
    return by_lowered[near[0]] if near else None


def suggest(name: object, choices: Iterable[str], otherwise: str = "use one of those") -> str:
    near = closest(name, choices)
    return otherwise if near is None else f"did you mean {near!r}?"


class ErrorCollector:
    """Gathers errors, so that one try shows them all."""

    def __init__(self) -> None:
        self._kinds: dict[str, type[TxStormError]] = {}

    def add(self, error: TxStormError, prefix: str = "") -> None:
        for message in getattr(error, "_each", [str(error)]):
            self._kinds.setdefault(prefix + message, type(error))

    @contextmanager
    def noting(self, prefix: str = "") -> Iterator[None]:
        """Keep an error that is raised inside, and go on."""
        try:
            yield
        except (ConfigError, TopologyError) as error:
            self.add(error, prefix)

    def raise_any(self) -> None:
        """Raise them as one error, of the kind of the first."""
        if messages := list(self._kinds):
            heading = [f"there are {len(messages)} mistakes:"] if len(messages) > 1 else []
            error = self._kinds[messages[0]]("\n  - ".join(heading + messages))
            vars(error)["_each"] = messages
            raise error
