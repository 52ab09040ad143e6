"""Pickles a topology for the workers that `txstorm.run` starts.

A worker cannot import what a script or a notebook's cell defines. cloudpickle copies such classes
and functions, with the globals that their code names. This module adds what it leaves out: a few
kinds of object, the globals that only an annotation's text names, and the cells' source for
tracebacks. The pickle goes from the user's process to its own children, never over the network.
"""

import functools
import io
import linecache
import logging
import marshal
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import EnumType
from types import CodeType, FunctionType, MemberDescriptorType, ModuleType, new_class
from typing import Any, NewType

import cloudpickle
import msgspec

from txstorm.errors import TopologyError

_CACHED_FUNCTION = type(functools.cache(print))
_STRUCT_OPTIONS = (
    *("frozen", "eq", "order", "array_like", "gc", "repr_omit_defaults", "omit_defaults"),
    *("forbid_unknown_fields", "weakref", "dict", "cache_hash", "tag", "tag_field"),
)


def dumps(topology: type, config: Mapping[str, Any]) -> bytes:
    """`handover.read_topology` reverses it."""
    pickler = _Pickler(file := io.BytesIO())
    try:
        pickler.dump((topology, config))
        while updates := pickler.take_updates():  # Each may lead to further classes.
            pickler.dump(updates)
    except Exception as error:
        raise TopologyError(_explain(topology, pickler, config, error)) from None
    files = {function.__code__.co_filename for function in pickler.functions}
    pickler.dump([])
    pickler.dump(({name: linecache.getlines(name) for name in files}, _logging_levels()))
    return file.getvalue()


def _logging_levels() -> dict[str, int]:
    loggers = dict(logging.root.manager.loggerDict)
    levels = {name: getattr(logger, "level", 0) for name, logger in loggers.items()}
    if logging.root.level != logging.WARNING:
        levels[""] = logging.root.level
    return {name: level for name, level in levels.items() if level}


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.functions: list[FunctionType] = []
        self.classes: list[type] = []
        """These two list what was copied."""
        self._new_classes: list[Any] = []

    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        if reduced is NotImplemented:
            return _reduce_other(value)
        if isinstance(value, FunctionType):
            self.functions.append(value)
        elif len(reduced) > 2:  # Otherwise it is a built-in type that has no name to import.
            self.classes.append(value)
            self._new_classes.append(value)
            if issubclass(value, msgspec.Struct):
                return _reduce_struct(value)
        return reduced

    def take_updates(self) -> list[tuple[object, dict[str, Any]]]:
        """Attributes to give to objects, for the classes that were copied since the last call."""
        classes, self._new_classes = self._new_classes, []
        main = sys.modules["__main__"]
        updates: list[tuple[object, dict[str, Any]]] = []
        for cls in classes:
            if cls.__module__ == "__main__":
                words = [cls.__name__, *_words_in_annotations(cls)]
                found = {word: vars(main)[word] for word in words if _is_type(vars(main).get(word))}
                updates.append((main, found))
            if isinstance(cls, EnumType):  # cloudpickle makes the members with no `__init__`.
                members: Mapping[str, object] = cls.__members__
                updates += [(member, _own_attributes(member)) for member in members.values()]
        return updates


def _words_in_annotations(cls: type) -> list[str]:
    return re.findall(r"\w+", str(list(vars(cls).get("__annotations__", {}).values())))


def _is_type(value: object) -> bool:
    """Or else a part of one, such as `Optional`, an alias or a module."""
    kinds = "typing", "typing_extensions", "types"
    return isinstance(value, type | ModuleType) or type(value).__module__ in kinds


def _own_attributes(member: object) -> dict[str, Any]:
    return {name: item for name, item in vars(member).items() if not name.endswith("_")}


def _reduce_other(value: Any) -> Any:
    # cloudpickle would read it all into a StringIO, and take its offset in bytes for characters.
    if isinstance(value, io.TextIOWrapper) and value not in (sys.stdout, sys.stderr):
        raise TypeError("cannot pickle an open file")
    if isinstance(value, CodeType):  # cloudpickle would erase the name of its file.
        return marshal.loads, (marshal.dumps(value),)
    if isinstance(value, functools.cached_property):  # It holds a lock.
        return functools.cached_property, (value.func,), {"attrname": value.attrname}
    if isinstance(value, _CACHED_FUNCTION) and value.__module__ == "__main__":
        return _cache, (value.__wrapped__, value.cache_parameters())
    if type(value) is NewType and value.__module__ == "__main__":
        return NewType, (value.__name__, value.__supertype__)
    if type(value).__module__ == "prometheus_client.metrics" and not value._labelvalues:
        return _reduce_metric(value)
    return NotImplemented


def _reduce_metric(metric: Any) -> Any:
    """A worker makes it afresh, unless a module will: a metric may be registered only once."""
    for module in list(sys.modules.values()):
        if type(module) is ModuleType and module.__name__ != "__main__":
            for name, value in list(vars(module).items()):
                if value is metric:
                    return getattr, (module, name)
    kind: Any = type(metric)
    make = functools.partial(kind, **metric._kwargs)
    return make, (metric._name, metric._documentation, metric._labelnames)


def _cache(function: Any, parameters: Mapping[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _reduce_struct(cls: Any) -> Any:
    """A Struct's fields are fixed as its class is made. The rest follows, and may refer to it."""
    own = vars(cls)
    defaults = dict(zip(cls.__struct_fields__[::-1], cls.__struct_defaults__[::-1], strict=False))
    fields = {
        name: (encoded, *_default_of(defaults.get(name, msgspec.NODEFAULT)))
        for name, encoded in zip(cls.__struct_fields__, cls.__struct_encode_fields__, strict=True)
        if name in own.get("__annotations__", ())
    }
    options = {name: getattr(cls.__struct_config__, name) for name in _STRUCT_OPTIONS}
    options["kw_only"] = not fields.keys() <= set(cls.__match_args__)
    rest = {
        name: item
        for name, item in own.items()
        if not name.startswith(("__struct_", "__msgspec_", "__slots__", "__dict__", "__weakref__"))
        and not isinstance(item, MemberDescriptorType)
    }
    bases = own.get("__orig_bases__", cls.__bases__)
    arguments = cls.__name__, bases, fields, options, "__post_init__" in own
    return _make_struct, arguments, rest, None, None, _set_attributes


def _default_of(default: Any) -> tuple[str, Any]:
    if type(default).__module__ == "msgspec._core" and hasattr(default, "factory"):
        return "default_factory", default.factory
    return "default", default


def _make_struct(
    name: str, bases: Any, fields: Mapping[str, Any], options: Any, has_post_init: bool
) -> Any:
    def fill(namespace: dict[str, Any]) -> None:
        namespace["__annotations__"] = dict.fromkeys(fields, Any)
        for field, (encoded, kind, default) in fields.items():
            namespace[field] = msgspec.field(name=encoded, **{kind: default})
        if has_post_init:  # msgspec keeps this one, and the real one is set later.
            namespace["__post_init__"] = lambda self: self.__post_init__()

    return new_class(name, bases, options, fill)


def _set_attributes(cls: type, attributes: Mapping[str, Any]) -> None:
    for name, item in attributes.items():
        setattr(cls, name, item)


def _explain(topology: type, pickler: _Pickler, config: Mapping[str, Any], error: Exception) -> str:
    suspects = {f"the setting {key!r}": value for key, value in config.items()}
    for cls in pickler.classes:
        for name, value in vars(cls).items():
            if not name.startswith(("__", "_abc_")):
                suspects[f"the attribute {cls.__name__}.{name}"] = value
    for function in pickler.functions:
        user, code = f"which {function.__qualname__} uses,", function.__code__
        for name in _names_in(code):
            suspects[f"the global {name!r}, {user}"] = function.__globals__.get(name)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # It has no value yet.
                suspects[f"the variable {name!r}, {user}"] = cell.cell_contents
    # The last is the deepest. Others may fail only because they lead to it.
    culprits = (name for name, value in reversed(suspects.items()) if _is_culprit(value))
    culprit = next(culprits, None)
    return (
        f"{culprit or f'a part of {topology.__name__}'} cannot be copied to the workers ({error}): "
        "make it in the component's initialize, or move the component to a module"
    )


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _is_culprit(value: object) -> bool:
    if isinstance(value, type | FunctionType):  # Their parts are suspects of their own.
        return False
    try:
        _Pickler(io.BytesIO()).dump(value)
    except Exception:
        return True
    return False
