"""A mapping that knows which of its keys may have changed since the last checkpoint.

`_values` has every key. A key that is written moves into `_touched`, with its value, and its entry
in `_values` is stale until the next checkpoint. So a key in frequent use costs one lookup, in the
smaller of the two dicts, and a checkpoint's cost follows the keys that were touched.

A mutable value may be changed in place, which nobody can see. So reading one touches its key too.

Most windows open and close between two checkpoints. So a table whose keys need no order leaves a
new key out of `_values` until the next checkpoint, or until the table is iterated over.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from txstorm.errors import StateError
from txstorm.wire.native.packing import leaf_size
from txstorm.wire.native.values import is_scalar

MISSING: Any = object()
_missing = MISSING  # Compiled, this is a C variable.
_unsaved = object()  # In `_values`, for a key that no checkpoint has.


class Table:
    def __init__(
        self, check_key: Callable[[Any], object] | None = None, is_ordered: bool = True
    ) -> None:
        self.before_change: Callable[[Table, Any], object] | None = None
        """Called with the table and a key, whenever the key's value is about to change, or may."""
        self.on_use: Callable[[Any], object] | None = None
        """Called with a key that is written, or whose mutable value is read by that key."""
        self._check_key = check_key
        self._checked_key = _missing
        self._values: dict[Any, Any] = {}
        self._touched: dict[Any, Any] = {}
        self._deleted: set[Any] = set()
        self._is_ordered = is_ordered
        self._unlisted = 0  # How many keys are only in `_touched`.

    def __len__(self) -> int:
        return len(self._values) + self._unlisted

    def __iter__(self) -> Iterator[Any]:
        if self._unlisted:
            for key in self._touched:
                self._values.setdefault(key, _unsaved)
            self._unlisted = 0
        return iter(self._values)

    def __contains__(self, key: Any) -> bool:
        if self.peek(key) is not _missing:
            return True
        self._check(key)
        return False

    def __getitem__(self, key: Any) -> Any:
        value = self.read(key, True)
        if value is _missing:
            raise KeyError(key)
        return value

    def get(self, key: Any, default: Any = None) -> Any:
        value = self.read(key, True)
        return default if value is _missing else value

    def setdefault(self, key: Any, default: Any = None) -> Any:
        value = self.read(key, True)
        if value is _missing:
            self[key] = value = default
        return value

    def __setitem__(self, key: Any, value: Any) -> None:
        if self.before_change is not None or self.on_use is not None:
            self._announce(key)
        self._put(key, value)

    def __delitem__(self, key: Any) -> None:
        if key not in self:
            raise KeyError(key)
        if self.before_change is not None:
            self.before_change(self, key)
        self.put_back(key, _missing)

    def peek(self, key: Any) -> Any:
        """The value, which the caller must not change, or `MISSING`."""
        try:
            value = self._touched.get(key, _missing)
        except TypeError:
            raise _unhashable(key) from None
        return self._values.get(key, _missing) if value is _missing else value

    def read(self, key: Any, is_use: bool) -> Any:
        """The value, which the caller may change, or `MISSING`."""
        value = self.peek(key)
        if value is _missing:
            self._check(key)
        elif not (is_scalar(value) or leaf_size(value)):
            if self.before_change is not None:
                self.before_change(self, key)
            if is_use and self.on_use is not None:
                self.on_use(key)
            self._touched[key] = value
        return value

    def put_back(self, key: Any, value: Any) -> None:
        """Give the key a value, or none if that is `MISSING`, and tell nobody."""
        if value is not _missing:
            self._put(key, value)
        else:
            self.take(key)

    def take(self, key: Any) -> Any:
        """Remove the key, and tell nobody. Return its value, or `MISSING`."""
        listed = self._values.pop(key, _missing)
        value = self._touched.pop(key, listed)
        if listed is _missing:
            self._unlisted -= value is not _missing
        elif listed is not _unsaved:
            self._deleted.add(key)
        return value

    def _announce(self, key: Any) -> None:
        if self.peek(key) is _missing:
            self._check(key)
        if self.before_change is not None:
            self.before_change(self, key)
        if self.on_use is not None:
            self.on_use(key)

    def _put(self, key: Any, value: Any) -> None:
        count = len(self._touched)
        try:
            self._touched[key] = value
        except TypeError:
            raise _unhashable(key) from None
        if len(self._touched) != count and key not in self._values:
            try:
                self._check(key)
            except BaseException:
                del self._touched[key]
                raise
            if self._deleted and key in self._deleted:
                self._deleted.remove(key)
                self._values[key] = None
            elif self._is_ordered:
                self._values[key] = _unsaved
            else:
                self._unlisted += 1

    def _check(self, key: Any) -> None:
        """A new key is usually read and then written, so the last one is remembered."""
        if self._check_key is not None and key is not self._checked_key:
            self._check_key(key)
            self._checked_key = key

    def take_changes(self, everything: bool) -> tuple[list[Any], list[Any], list[Any]]:
        """The keys that were touched, their values, and the keys that were deleted."""
        self._values.update(self._touched)
        source = self._values if everything else self._touched
        changes = list(source), list(source.values()), list(self._deleted)
        self._touched, self._deleted, self._unlisted = {}, set(), 0
        return changes

    def restore(self, items: Iterable[tuple[Any, Any]], deleted: Iterable[Any]) -> None:
        """Apply changes that are stored already."""
        for key in deleted:
            self._values.pop(key, None)
        self._values.update(items)


def _unhashable(key: Any) -> StateError:
    return StateError(
        f"the key {key!r:.200} is not hashable: use a tuple or a frozenset for a list or a set"
    )
