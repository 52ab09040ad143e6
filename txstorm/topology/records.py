"""Reads users' annotated classes: a typed stream's fields, and the classes that those may hold."""

import dataclasses
import inspect
import sys
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from types import SimpleNamespace
from typing import Any, ClassVar, Protocol, get_args, get_origin, get_type_hints

from txstorm.errors import TopologyError
from txstorm.wire.native.classes import ValueType, find_form, short_name
from txstorm.wire.native.packing import is_built_in


class _Dataclass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]


class _Attrs(Protocol):
    __attrs_attrs__: ClassVar[Any]


class _Struct(Protocol):
    __struct_fields__: ClassVar[tuple[str, ...]]


class _Model(Protocol):
    @property
    def model_fields_set(self) -> set[str]: ...


Record = _Dataclass | _Attrs | _Struct | _Model
"""To a type checker, what `emit` may take in place of a list."""


def stream_fields(cls: type) -> dict[str, Any]:
    """The fields that `cls` declares for a stream, each with its type, or `Any`."""
    if issubclass(cls, dict | Enum) or not (fields := _fields_of(cls)):
        raise TopologyError(
            f"{short_name(cls)} cannot declare a stream's fields: use a class with an annotated "
            "attribute for each, such as a NamedTuple or a dataclass"
        )
    return fields


def _fields_of(cls: type) -> dict[str, Any]:
    hints = {
        name: resolve(hint, vars(sys.modules.get(base.__module__, base)), vars(base))
        for base in reversed(cls.__mro__)
        for name, hint in annotations_of(base).items()
        if not _is_class_variable(hint)
    }
    if hasattr(cls, "__pydantic_fields__"):  # pydantic has resolved them, local classes too.
        hints = {name: field.annotation for name, field in cls.__pydantic_fields__.items()}
    form = find_form(cls)
    return {name: hints.get(name, Any) for name in (form.fields if form else hints)}


def annotations_of(owner: Any) -> dict[str, Any]:
    """From Python 3.14 an annotation may name what does not exist, with no quotes."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.get_annotations(owner, format=Format.FORWARDREF)
    return inspect.get_annotations(owner)


def _is_class_variable(hint: object) -> bool:
    if isinstance(hint, str):
        return hint.partition("[")[0].endswith("ClassVar")
    return (get_origin(hint) or hint) is ClassVar or isinstance(hint, dataclasses.InitVar)


def resolve(hint: object, module: Mapping[str, Any], owner: Mapping[str, Any]) -> Any:
    """Evaluate any text in an annotation. A name that only a type checker knows becomes `Any`."""
    holder = SimpleNamespace(__annotations__={"hint": hint})
    # A field's default may have the name of its type, as in `date: date = None`.
    names = {name: item for name, item in owner.items() if isinstance(item, type)}
    while True:
        try:
            return get_type_hints(holder, dict(module), names)["hint"]
        except NameError as error:
            if error.name is None or error.name in names:
                return Any
            names[error.name] = Any
        except Exception:  # An annotation may be any expression.
            return Any


def find_value_types(listed: object, hints: Iterable[Any]) -> list[ValueType]:
    """Those `listed`, and every class with a form that their fields or `hints` lead to."""
    if not isinstance(listed, list | tuple):
        raise TopologyError(f"value_types must be a list of classes, not {listed!r}")
    found: dict[type, ValueType] = {}
    for entry in listed:
        cls = entry.cls if isinstance(entry, ValueType) else entry
        if isinstance(cls, type) and is_built_in(cls):
            raise TopologyError(f"any tuple may hold a {cls.__name__}: take it out of value_types")
        if isinstance(entry, ValueType) or cls not in list(found):
            found[cls] = entry if isinstance(entry, ValueType) else ValueType(entry)
    paired = {cls for cls, each in found.items() if each.fields is None}
    for cls in _classes_in([*found, *hints], paired):
        if cls not in found and find_form(cls):
            found[cls] = ValueType(cls)
    by_name: dict[str, type] = {}
    for cls, each in found.items():
        if (other := by_name.setdefault(each.name, cls)) is not cls:
            raise TopologyError(
                f"two value types are named {each.name!r}, from {other.__module__} and "
                f"{cls.__module__}: list one as ValueType({short_name(cls)}, name=...)"
            )
    return list(found.values())


def _classes_in(hints: list[Any], opaque: set[type]) -> Iterator[type]:
    seen: dict[int, object] = {}  # By identity, as a hint need not be hashable.
    expanded: set[type] = set(opaque)
    for hint in hints:  # The list grows.
        if id(hint) in seen:
            continue
        seen[id(hint)] = hint
        if isinstance(hint, Enum):  # In a Literal.
            hints.append(type(hint))
        elif not isinstance(hint, type):
            aliased = [getattr(hint, name, None) for name in ("__supertype__", "__value__")]
            hints += [get_origin(hint), *get_args(hint), *aliased]
        elif hint not in expanded:
            expanded.add(hint)
            yield hint
            if issubclass(hint, dict) or find_form(hint):  # A TypedDict has fields too.
                hints += _fields_of(hint).values()
