"""How an instance of a user's class becomes a plain value, its state, and an instance again.

A class with fields has a dict of them as its state, so that stored values outlive a change in
their order, or a new field with a default. As with pickle, an instance is rebuilt without
`__init__` or validators, which need not give the same result twice.
"""

import dataclasses
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from copy import deepcopy
from enum import Enum, Flag
from functools import cached_property, reduce
from inspect import getattr_static, isbuiltin, isdatadescriptor, ismemberdescriptor
from operator import or_
from typing import Any

import msgspec

from txstorm.errors import EmitError, TopologyError

_State = dict[str, Any]
_ATTRS_HASH = "_attrs_cached_hash"


class ValueType:
    """An entry in `Topology.value_types`, for a class that needs more than to be listed.

    `encode(instance)` returns any value that a tuple may hold, and `decode(value)` reverses it.
    `name` stands for the class in packed values, and is by default its own. `key(instance)` returns
    what a grouping goes by, which must be equal for equal instances.
    """

    def __init__(
        self,
        cls: type[Any],
        encode: Callable[[Any], Any] | None = None,
        decode: Callable[[Any], Any] | None = None,
        *,
        name: str | None = None,
        key: Callable[[Any], Any] | None = None,
    ) -> None:
        if not isinstance(cls, type):
            raise TopologyError(f"a value type must be a class, not {cls!r}")
        self.cls = cls
        self.name = name or short_name(cls)
        functions = {"encode": encode, "decode": decode, "key": key}
        self.functions = {role: each for role, each in functions.items() if each is not None}
        self.fields: tuple[str, ...] | None = None
        self.is_immutable = False
        self.encode: Callable[[Any], Any]
        self.decode: Callable[[Any], Any]
        if callable(encode) and callable(decode):
            self.encode, self.decode, self.key = encode, decode, key or encode
        elif encode is None and decode is None and (form := find_form(cls)):
            self.encode, self.decode, self.key = form.encode, form.decode, key or form.key
            self.fields, self.is_immutable = form.fields, form.is_immutable
            if key is None and _has_own_equality(cls):
                self.key = _refuse_key
        else:
            raise TopologyError(f"{short_name(cls)} needs two functions: list it as {_pair(cls)}")


@dataclasses.dataclass(eq=False)
class Unlisted:
    """Stands for an instance of a class that the reader does not have."""

    name: str
    state: Any


def short_name(cls: type) -> str:
    """With no module, whose name depends on how the topology was loaded."""
    return cls.__qualname__.rpartition("<locals>.")[2]


def explain_unlisted(cls: type, listed: Collection[str]) -> str:
    name = short_name(cls)
    if cls.__module__.startswith("txstorm."):
        return f"a {name} of txstorm's: convert it to one of Python's own types, such as a tuple"
    entry = name if find_form(cls) else _pair(cls)
    line = f"`value_types = [{'..., ' if listed else ''}{entry}]`"
    advice = "add" if entry == name else "convert it to a plain value, or add"
    other = "another class of that name" if name in listed else "no such class"
    return f"a {cls.__module__}.{name}, but the Topology lists {other}: {advice} {line}"


def _pair(cls: type) -> str:
    return f"ValueType({short_name(cls)}, encode=..., decode=...)"


def _has_own_equality(cls: type) -> bool:
    code = getattr(cls.__eq__, "__code__", None)
    if code is None or code.co_filename.startswith(("<string>", "<attrs generated")):
        return False
    return not cls.__eq__.__module__.startswith("pydantic.")


def _refuse_key(value: object) -> None:
    name = short_name(type(value))
    raise EmitError(
        f"{name} has an __eq__ of its own, so a grouping cannot tell which are equal: "
        f"list it as ValueType({name}, key=...), with a function that returns what __eq__ compares"
    )


class Form:
    """One kind of class. The base class handles fields that are attributes."""

    is_immutable = False

    def __init__(self, cls: Any, fields: Collection[str]) -> None:
        self.cls = cls
        self.fields = tuple(fields)
        self._names = frozenset(fields)
        self._are_plain = not any(isdatadescriptor(getattr_static(cls, f, None)) for f in fields)

    def encode(self, value: Any) -> Any:
        own = getattr(value, "__dict__", {})
        if self._are_plain and own.keys() == self._names:
            return own
        try:
            state = {name: getattr(value, name) for name in self.fields}
        except AttributeError:  # A field that `__init__` leaves out may never have been set.
            state = {name: getattr(value, name) for name in self.fields if hasattr(value, name)}
        if own and (others := {name: own[name] for name in own if self._is_other(name)}):
            state["__dict__"] = others
        return state

    def _is_other(self, name: str) -> bool:
        """Whether an attribute must travel though it is no field, as one from `__post_init__`."""
        if name in self._names or name in ("__orig_class__", _ATTRS_HASH):
            return False
        return not isinstance(getattr(self.cls, name, None), cached_property)

    def decode(self, state: Any) -> Any:
        value = self._allocate()
        if self._are_plain and state.keys() == self._names:
            value.__dict__.update(state)
            return value
        others = state.pop("__dict__", None)
        for name, item in self._complete(state).items():
            object.__setattr__(value, name, item)
        if others:
            value.__dict__.update(others)
        return value

    def key(self, value: Any) -> Any:
        return [getattr(value, name) for name in self.fields]

    def _allocate(self) -> Any:
        return object.__new__(self.cls)

    def _complete(self, state: _State) -> _State:
        """Fit a state to the class as it is now."""
        if state.keys() == self._names:
            return state
        for name in state.keys() - self._names:
            raise ValueError(f"{short_name(self.cls)} has no field {name!r}")
        for name in self.fields:
            if name not in state and not self._fill(state, name):
                raise ValueError(f"{short_name(self.cls)} needs a default for its field {name!r}")
        return {name: state[name] for name in self.fields if name in state}

    def _fill(self, state: _State, name: str) -> bool:
        """Add a field's default if it has one. Say whether the state will then do."""
        raise NotImplementedError

    def _comparing_class(self) -> Any:
        """The class whose fields `==` compares."""
        owner = next(base for base in self.cls.__mro__ if "__eq__" in vars(base))
        return self.cls if owner is object else owner


class _Dataclass(Form):
    def __init__(self, cls: Any) -> None:
        super().__init__(cls, [field.name for field in dataclasses.fields(cls)])
        owner = self._comparing_class()
        compared = dataclasses.fields(owner if dataclasses.is_dataclass(owner) else cls)
        self._compared = [field.name for field in compared if field.compare]

    def key(self, value: Any) -> Any:
        return [getattr(value, name) for name in self._compared]

    def _fill(self, state: _State, name: str) -> bool:
        field = self.cls.__dataclass_fields__[name]
        if field.default is not dataclasses.MISSING:
            state[name] = field.default
        elif field.default_factory is not dataclasses.MISSING:
            state[name] = field.default_factory()
        return name in state or not field.init


class _Attrs(Form):
    def __init__(self, cls: Any) -> None:
        super().__init__(cls, [field.name for field in cls.__attrs_attrs__])
        compared = getattr(self._comparing_class(), "__attrs_attrs__", cls.__attrs_attrs__)
        self._compared = [(field.name, field.eq_key) for field in compared if field.eq]
        code = getattr(cls.__hash__, "__code__", None)
        self._caches_hash = code is not None and _ATTRS_HASH in code.co_names

    def key(self, value: Any) -> Any:
        pairs = [(getattr(value, name), eq_key) for name, eq_key in self._compared]
        return [item if eq_key is None else eq_key(item) for item, eq_key in pairs]

    def _allocate(self) -> Any:
        value = super()._allocate()
        if self._caches_hash:  # A hash is good only in its own process.
            object.__setattr__(value, _ATTRS_HASH, None)
        return value

    def _fill(self, state: _State, name: str) -> bool:
        attr, field = sys.modules["attr"], getattr(self.cls.__attrs_attrs__, name)
        if not isinstance(field.default, attr.Factory):
            if field.default is not attr.NOTHING:
                state[name] = field.default
        elif not field.default.takes_self:
            state[name] = field.default.factory()
        return name in state or not field.init


class _Struct(Form):
    def __init__(self, cls: Any) -> None:
        super().__init__(cls, cls.__struct_fields__)

    def encode(self, value: Any) -> Any:
        state = super().encode(value)
        if unset := [name for name, item in state.items() if item is msgspec.UNSET]:
            state = {name: state[name] for name in state if name not in unset}
            state["__unset__"] = unset
        return state

    def decode(self, state: Any) -> Any:
        unset, others = state.pop("__unset__", ()), state.pop("__dict__", None)
        state = self._complete(state | dict.fromkeys(unset, msgspec.UNSET) if unset else state)
        if not hasattr(self.cls, "__post_init__"):
            value = self.cls(**state)
        else:  # msgspec has no way round the call, so undo what it does to the fields.
            value = self.cls(**deepcopy(state))
            for name, item in state.items():
                msgspec.structs.force_setattr(value, name, item)
        if others:
            value.__dict__.update(others)
        return value

    def key(self, value: Any) -> Any:
        return [item for item in super().key(value) if item is not msgspec.UNSET]

    def _fill(self, state: _State, name: str) -> bool:
        field = msgspec.structs.fields(self.cls)[self.fields.index(name)]
        if field.default is not msgspec.NODEFAULT:
            state[name] = field.default
        elif field.default_factory is not msgspec.NODEFAULT:
            state[name] = field.default_factory()
        return name in state


class _Model(Form):
    def __init__(self, cls: Any) -> None:
        super().__init__(cls, cls.model_fields)
        self._has_private = bool(cls.__private_attributes__)

    def encode(self, value: Any) -> Any:
        state = super().encode(value)
        if unset := self._names - value.__pydantic_fields_set__:
            state = state | {"__unset__": sorted(unset)}
        if extra := value.__pydantic_extra__:
            state = state | {"__extra__": extra}
        if private := value.__pydantic_private__:
            state = state | {"__private__": private}
        return state

    def decode(self, state: Any) -> Any:
        if tuple(state) == self.fields:
            given, extra, private = set(state), {}, {}
        else:
            unset, others = state.pop("__unset__", ()), state.pop("__dict__", {})
            extra, private = state.pop("__extra__", {}), state.pop("__private__", {})
            given = {*state, *extra}.difference(unset)
            state = self._complete(state) | others
        value = self._allocate()
        value.__setstate__(
            {
                "__dict__": state,
                "__pydantic_fields_set__": given,
                "__pydantic_extra__": extra if extra or self._allows_extra else None,
                "__pydantic_private__": private if self._has_private else None,
            }
        )
        return value

    @cached_property
    def _allows_extra(self) -> bool:
        return bool(self.cls.model_config.get("extra") == "allow")

    def _fill(self, state: _State, name: str) -> bool:
        field = self.cls.model_fields[name]
        if not field.is_required():
            state[name] = field.get_default(call_default_factory=True)
        return name in state


class _NamedTuple(Form):
    def __init__(self, cls: Any) -> None:
        super().__init__(cls, cls._fields)
        self.is_immutable = not cls.__dictoffset__

    def encode(self, value: Any) -> Any:
        if self.is_immutable:
            return dict(zip(self.fields, tuple.__iter__(value)))  # noqa: B905 (`strict` is slow)
        return super().encode(value)

    def decode(self, state: Any) -> Any:
        if tuple(state) == self.fields:
            return tuple.__new__(self.cls, state.values())
        others, state = state.pop("__dict__", None), self._complete(state)
        value: Any = tuple.__new__(self.cls, [state[name] for name in self.fields])
        if others:
            value.__dict__.update(others)
        return value

    def _fill(self, state: _State, name: str) -> bool:
        with suppress(KeyError):
            state[name] = self.cls._field_defaults[name]
        return name in state


class _Enum(Form):
    """A member goes by its name, since `auto()` gives it a value by its place."""

    is_immutable = True

    def __init__(self, cls: Any) -> None:
        super().__init__(cls, ())
        self._members = dict(cls.__members__)
        self.fields = tuple(self._members)

    def encode(self, value: Any) -> Any:
        name = value._name_
        if self._members.get(name) is value:
            return name
        if not isinstance(value, Flag):
            return [[], value._value_]
        parts = list(filter(None, value))
        named = reduce(or_, [part._value_ for part in parts], 0)
        return [[part._name_ for part in parts], value._value_ & ~named]

    def decode(self, state: Any) -> Any:
        if type(state) is str:
            return self._member(state)
        names, rest = state
        return self.cls(reduce(or_, [self._member(name)._value_ for name in names], rest))

    def _member(self, name: str) -> Any:
        if name not in self._members:
            raise ValueError(f"{short_name(self.cls)} has no member {name!r}")
        return self._members[name]

    def key(self, value: Any) -> Any:
        """A member that is also text or a number equals that."""
        for base, plain in (str, str.__str__), (int, int.__index__), (float, float.__float__):
            if isinstance(value, base):
                return plain(value)  # type: ignore[arg-type]
        return self.encode(value) if self.cls.__eq__ is object.__eq__ else value._value_


def find_form(cls: Any) -> Form | None:
    """None for a class whose instances cannot be taken apart without help."""
    if issubclass(cls, Enum):
        return _Enum(cls)
    if issubclass(cls, tuple):
        return _NamedTuple(cls) if hasattr(cls, "_field_defaults") else None
    if issubclass(cls, msgspec.Struct):
        return _Struct(cls)
    if any(isbuiltin(vars(base).get("__new__")) for base in cls.__mro__[:-1]):
        return None  # A dataclass that extends dict or deque, say, holds more than its fields.
    if hasattr(cls, "__pydantic_fields_set__"):
        return _Model(cls)
    if hasattr(cls, "__attrs_attrs__"):
        return _Attrs(cls)
    return _Dataclass(cls) if dataclasses.is_dataclass(cls) and not _has_other_slots(cls) else None


def _has_other_slots(cls: Any) -> bool:
    slots = {name for name in dir(cls) if ismemberdescriptor(getattr_static(cls, name, None))}
    return not slots <= cls.__dataclass_fields__.keys()
