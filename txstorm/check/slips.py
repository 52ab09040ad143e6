"""Mistakes in a component's code that would otherwise show only once tuples flow, or never.

It reads the source, and says nothing where the code could be right.
"""

import ast
import inspect
import os
import textwrap
from collections.abc import Iterator
from functools import cache
from types import FunctionType
from typing import Any

from txstorm.errors import TopologyError
from txstorm.mistakes import closest, suggest
from txstorm.topology.batching import LIMITS, BatchingBolt, check_limit
from txstorm.topology.java import JavaComponent
from txstorm.topology.specs import DEFAULT_STREAM, ComponentSpec

_LIBRARIES = {"builtins", "txstorm", "pystorm", "streamparse"}
_MAIN_METHODS = "process_batch", "next_tuple", "process"
_FLAGS = "auto_ack", "auto_anchor", "auto_fail", "exit_on_exception"
_NEAR_MISS = 0.85


def find_slips(spec: ComponentSpec) -> Iterator[str]:
    cls = getattr(spec.component_class, "__wrapped__", spec.component_class)
    if issubclass(cls, JavaComponent):
        return
    code = _Code(cls)
    if code.is_readable:
        yield from _missing_method(code)
        yield from _misspelt_names(code)
        yield from _bad_values(code, spec)
        if spec.streams or cls is spec.component_class:  # A streamparse bolt may emit to nobody.
            yield from _bad_emits(code, spec)


class _Code:
    """The part of a class that its author wrote."""

    def __init__(self, cls: type[Any]) -> None:
        self.cls = cls
        written = [base for base in cls.__mro__ if not _is_library(base)]
        self.owners = {name: base for base in reversed(written) for name in vars(base)}
        self.inherited = {
            name
            for base in cls.__mro__
            if _is_library(base)
            for name in vars(base)
            if not name.startswith("_")
        }
        trees = [_parse(base) for base in written]
        self.is_readable = all(trees)
        nodes = [node for tree in trees if tree for node in ast.walk(tree)]
        uses = [node for node in nodes if isinstance(node, ast.Attribute)]
        self.assigned = {use.attr for use in uses if type(use.ctx) is ast.Store}
        self.defined = {*self.owners, *self.assigned}
        self.mentioned = {use.attr for use in uses}
        self.mentioned |= {str(node.value) for node in nodes if isinstance(node, ast.Constant)}
        self.mentioned |= {
            node.id for node in nodes if isinstance(node, ast.Name) and type(node.ctx) is ast.Load
        }
        self.may_assign_any = not self.mentioned.isdisjoint({"setattr", "vars", "__dict__"})
        # Other code in its file may use a name of the class's.
        for module in filter(None, (_parse(inspect.getmodule(base)) for base in written)):
            self.mentioned |= {
                node.attr
                for node in ast.walk(module)
                if isinstance(node, ast.Attribute)
                and type(node.ctx) is ast.Load
                and ast.unparse(node.value) != "self"
            }


def _missing_method(code: _Code) -> Iterator[str]:
    if code.defined.isdisjoint({*_MAIN_METHODS, "process_batches"}):
        main = next(name for name in _MAIN_METHODS if name in code.inherited)
        near = closest(main, code.owners.keys() - code.inherited)
        advice = f"rename {near}" if near else "write one"
        yield f"{code.cls.__name__} has no {main} method: {advice}"


def _misspelt_names(code: _Code) -> Iterator[str]:
    unused = code.owners.keys() - code.inherited - code.mentioned
    left_alone = code.inherited - code.defined - set(_MAIN_METHODS)
    for name in sorted(name for name in unused if not name.startswith("_")):
        near = closest(name, left_alone, _NEAR_MISS)
        if near and callable(getattr(code.cls, near)) == callable(getattr(code.cls, name, None)):
            yield f"nothing uses {code.cls.__name__}.{name}: did you mean {near}?"


def _bad_values(code: _Code, spec: ComponentSpec) -> Iterator[str]:
    """The worker reads these after `initialize`, so one that is ever assigned may be right then."""
    if code.may_assign_any:
        return
    limits = code.inherited.intersection(LIMITS)
    # These may be infinite. A `fail` of its own may give `max_fails` any meaning.
    numbers = set() if "fail" in code.defined else code.inherited & {"max_fails"}
    if code.cls is not spec.component_class and issubclass(spec.component_class, BatchingBolt):
        limits.add("max_held")  # streamparse's own classes lack these two.
        numbers.add("max_held_bytes")
    for name in sorted(code.owners.keys() - code.assigned):
        value, label = inspect.getattr_static(code.cls, name), f"{code.cls.__name__}.{name}"
        if hasattr(value, "__get__"):
            continue
        if name in limits:
            try:
                check_limit(label, value)
            except TopologyError as error:
                yield str(error)
        elif name in numbers and not isinstance(value, int | float):
            yield f"{label} must be a number, not {value!r}"
        elif name in _FLAGS and name in code.inherited and isinstance(value, str | tuple) and value:
            yield f"{label} is {value!r}, which is true: write True or False, with no comma"


def _bad_emits(code: _Code, spec: ComponentSpec) -> Iterator[str]:
    if "emit" in code.defined:
        return
    for name, owner in code.owners.items():
        method = vars(owner)[name]
        if isinstance(method, FunctionType) and _is_bound_by_outputs(code, name):
            for line, call in _emits(method):
                if problem := _judge(call, spec, 2 if "next_tuple" in code.inherited else 1):
                    file = os.path.relpath(method.__code__.co_filename)
                    yield f"{file}, line {line}: {code.cls.__name__}.{name} emits {problem}"


def _is_bound_by_outputs(code: _Code, method: str) -> bool:
    """A base class may have emits for its other subclasses, which this one never reaches."""
    owner = code.owners[method]
    shares_outputs = code.cls.outputs and getattr(owner, "outputs", None) is code.cls.outputs
    is_called = method in code.inherited or method in code.mentioned
    return owner is code.cls or bool(shares_outputs and is_called)


def _emits(method: FunctionType) -> Iterator[tuple[int, ast.Call]]:
    tree = None if hasattr(method, "__wrapped__") else _parse(method)
    nodes = list(ast.walk(tree)) if tree else []
    adapts = any(isinstance(node, ast.Attribute) and node.attr == "outputs" for node in nodes)
    if not adapts and not any(isinstance(node, ast.ClassDef) for node in nodes):
        for node in nodes:
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "self.emit":
                yield method.__code__.co_firstlineno + node.lineno - 1, node


def _judge(call: ast.Call, spec: ComponentSpec, stream_position: int) -> str | None:
    given: dict[object, ast.expr] = {word.arg: word.value for word in call.keywords}
    if None in given or any(isinstance(argument, ast.Starred) for argument in call.args):
        return None
    given.update(enumerate(call.args))
    stream = given.get(stream_position) or given.get("stream") or ast.Constant(None)
    if not isinstance(stream, ast.Constant):
        return None
    name = DEFAULT_STREAM if stream.value is None else str(stream.value)
    if not spec.streams:
        return "a tuple, but the class declares no outputs: give it outputs = [...]"
    if name not in spec.streams:
        advice = suggest(name, spec.streams, "pass one as stream=")
        return f"on stream {name!r}, but its outputs declare only {list(spec.streams)}: {advice}"
    fields = list(spec.streams[name].fields)
    match given.get(0) or given.get("tup"):
        case ast.Constant() | ast.JoinedStr() | ast.Dict() | ast.Set() | ast.GeneratorExp():
            return f"something that is no list: put its values for {fields} in a list"
        case ast.List(elts=values) | ast.Tuple(elts=values) if len(values) != len(fields):
            if not any(isinstance(value, ast.Starred) for value in values):
                return (
                    f"{len(values)} value{'s' * (len(values) != 1)} on stream {name!r}, "
                    f"but its fields are {fields}: give one for each"
                )
    return None


def _is_library(cls: type[Any]) -> bool:
    return cls.__module__.partition(".")[0] in _LIBRARIES


@cache
def _parse(definition: Any) -> ast.AST | None:
    try:
        lines, _ = inspect.getsourcelines(definition)
        return ast.parse(textwrap.dedent("".join(lines)))
    except (OSError, TypeError, SyntaxError):
        return None
