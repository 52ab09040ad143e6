"""A spout's failed tuples, until it emits them again or gives them up."""

from typing import Any


class Failures:
    """Found by id, which need not be hashable: the same object, even changed, or an equal one."""

    def __init__(self) -> None:
        self.count = 0
        self._by_repr: dict[str, tuple[object, Any]] = {}
        self._repr_by_identity: dict[int, str] = {}

    def add(self, tup_id: object, entry: Any) -> None:
        self.pop(tup_id)
        self._by_repr[repr(tup_id)] = (tup_id, entry)
        self._repr_by_identity[id(tup_id)] = repr(tup_id)
        self.count += 1

    def get(self, tup_id: object) -> Any:
        return self._by_repr.get(self._key(tup_id), (None, None))[1]

    def pop(self, tup_id: object) -> Any:
        if self._key(tup_id) not in self._by_repr:
            return None
        original, entry = self._by_repr.pop(self._key(tup_id))
        del self._repr_by_identity[id(original)]
        self.count -= 1
        return entry

    def oldest_id(self) -> object:
        return next(iter(self._by_repr.values()))[0]

    def _key(self, tup_id: object) -> str:
        return self._repr_by_identity.get(id(tup_id)) or repr(tup_id)
