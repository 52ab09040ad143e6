"""Mistakes in a component's code that would otherwise show only once tuples flow, or never.

It reads the source, and says nothing where the code could be right.
"""

import ast
import inspect
import os
from collections.abc import Iterator
from types import FunctionType

from txstorm.check.source import Code, attributes, parse, written_class
from txstorm.connectors import Sink, Source
from txstorm.errors import TopologyError
from txstorm.mistakes import closest, suggest
from txstorm.topology.batching import LIMITS, BatchingBolt, check_limit
from txstorm.topology.java import JavaComponent
from txstorm.topology.joins import Join
from txstorm.topology.specs import DEFAULT_STREAM, ComponentSpec
from txstorm.topology.windows import WindowedBolt
from txstorm.wording import count

_MAIN_METHODS = "process_batch", "next_tuple", "process", "process_many"
# These bases have a main method of their own, which calls the methods that an author must write.
_REQUIRED: dict[type, tuple[str, ...]] = {
    Source: ("partitions", "open"),
    Sink: ("write", "prepare", "commit"),
    WindowedBolt: (),  # The layout refuses these two if they lack one.
    Join: (),
}
_FLAGS = "auto_ack", "auto_anchor", "auto_fail", "exit_on_exception"
_NEAR_MISS = 0.85


def lint(spec: ComponentSpec) -> Iterator[str]:
    cls = written_class(spec.component_class)
    if issubclass(cls, JavaComponent):
        return
    code = Code(cls)
    if code.is_readable:
        yield from _missing_method(code)
        yield from _misspelt_names(code)
        yield from _bad_values(code, spec)
        if spec.streams or cls is spec.component_class:  # A streamparse bolt may emit to nobody.
            yield from _bad_emits(code, spec)


def _missing_method(code: Code) -> Iterator[str]:
    for name in _missing(code):
        near = closest(name, code.owners.keys() - code.inherited)
        advice = f"rename {near}" if near else "write one"
        yield f"{code.cls.__name__} has no {name} method: {advice}"


def _missing(code: Code) -> list[str]:
    cls, names = code.cls, []
    if base := next((base for base in _REQUIRED if issubclass(cls, base)), None):
        names = [name for name in _REQUIRED[base] if getattr(cls, name) is getattr(base, name)]
    elif code.defined.isdisjoint({*_MAIN_METHODS, "process_batches"}):
        names = [next(name for name in _MAIN_METHODS if name in code.inherited)]
    if "process_timer" in code.inherited and "set_timer" in attributes(code.nodes):
        names.append("process_timer")
    return [name for name in names if name not in code.defined]


def _misspelt_names(code: Code) -> Iterator[str]:
    unused = code.owners.keys() - code.inherited - code.mentioned
    left_alone = code.inherited - code.defined - {*_MAIN_METHODS, *_missing(code)}
    for name in sorted(name for name in unused if not name.startswith("_")):
        near = closest(name, left_alone, _NEAR_MISS)
        if near and callable(getattr(code.cls, near)) == callable(getattr(code.cls, name, None)):
            yield f"nothing uses {code.cls.__name__}.{name}: did you mean {near}?"


def _bad_values(code: Code, spec: ComponentSpec) -> Iterator[str]:
    """The worker reads these after `initialize`, so one that is ever assigned may be right then."""
    if code.may_assign_any:
        return
    limits = code.inherited.intersection(LIMITS)
    numbers = set[str]()  # Unlike limits, these may be infinite.
    # A `fail` of its own may give a ReliableSpout's numbers any meaning.
    if "max_fails" in code.inherited and "fail" not in code.defined:
        limits |= code.inherited & {"backoff_secs"}
        numbers.add("max_fails")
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


def _bad_emits(code: Code, spec: ComponentSpec) -> Iterator[str]:
    if "emit" in code.defined:
        return
    for name, owner in code.owners.items():
        method = vars(owner)[name]
        if isinstance(method, FunctionType) and _is_bound_by_outputs(code, name):
            for line, call in _emits(method):
                if problem := _judge(call, spec, 2 if "next_tuple" in code.inherited else 1):
                    file = os.path.relpath(method.__code__.co_filename)
                    yield f"{file}, line {line}: {code.cls.__name__}.{name} emits {problem}"


def _is_bound_by_outputs(code: Code, method: str) -> bool:
    """A base class may have emits for its other subclasses, which this one never reaches."""
    owner = code.owners[method]
    shares_outputs = code.cls.outputs and getattr(owner, "outputs", None) is code.cls.outputs
    is_called = method in code.inherited or method in code.mentioned
    return owner is code.cls or bool(shares_outputs and is_called)


def _emits(method: FunctionType) -> Iterator[tuple[int, ast.Call]]:
    tree = None if hasattr(method, "__wrapped__") else parse(method)
    nodes = list(ast.walk(tree)) if tree else []
    if "outputs" not in attributes(nodes) and ast.ClassDef not in map(type, nodes):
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
                size = count(len(values), "value")
                return f"{size} on stream {name!r}, but its fields are {fields}: give one for each"
    return None
