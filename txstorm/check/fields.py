"""Finds a bolt that reads fields which its inputs do not have.

A bolt says what it reads with `Tuple[SomeClass]`, or shows it with `tup.values.name` in its source.
"""

import ast
import inspect
import os
from collections.abc import Iterator
from types import FunctionType, UnionType
from typing import Any, Union, get_args, get_origin

from txstorm.check.source import Function, attributes, parse
from txstorm.errors import TopologyError
from txstorm.mistakes import suggest
from txstorm.topology.joins import Join
from txstorm.topology.layout import ComponentLayout, Layout
from txstorm.topology.records import annotations_of, resolve, stream_fields
from txstorm.topology.streams import OutputStream
from txstorm.topology.tuples import Tuple
from txstorm.topology.windows import WindowedBolt

# Where each method takes its input, counting `self`, and whether that is a list of tuples.
_METHODS = {
    "process": (1, False),
    "group_key": (1, False),
    "process_many": (1, True),
    "process_batch": (2, True),
}
_OWN_TESTS = "self.", "not self."
_GUARDS = "hasattr", "AttributeError"
_PROMOTED: dict[type, tuple[type, ...]] = {float: (int, float)}  # As type checkers have it.


def find_missing_fields(layout: Layout) -> Iterator[str]:
    for component in layout.user_components:
        yield from _check_bolt(component)


def _check_bolt(bolt: ComponentLayout) -> Iterator[str]:
    cls = bolt.component_class
    if cls is None or not bolt.inputs or not bolt.is_bolt or hasattr(cls, "__wrapped__"):
        return
    if issubclass(cls, Join):
        yield from _check_sides(bolt, cls)
    methods = _METHODS | ({"add": (2, False)} if issubclass(cls, WindowedBolt) else {})
    for name, (position, takes_list) in methods.items():
        method = inspect.unwrap(getattr(cls, name, len))
        if not isinstance(method, FunctionType) or method.__code__.co_argcount <= position:
            continue
        parameter = method.__code__.co_varnames[position]
        hint = annotations_of(method).get(parameter, Any)
        label = f"{cls.__name__}.{name}"
        try:
            wanted = _classes_taken(resolve(hint, method.__globals__, vars(cls)))
        except TopologyError as error:
            yield f"in {label}, {error}"
            continue
        mismatches = list(_unfit_inputs(bolt, label, wanted))
        yield from mismatches
        # A decorator may pass the method something other than the tuple.
        if not mismatches and method is getattr(cls, name):
            for line, problem in _bad_reads(method, parameter, takes_list, bolt, wanted):
                file = os.path.relpath(method.__code__.co_filename)
                yield f"{file}, line {line}: {label} {problem}"


def _check_sides(bolt: ComponentLayout, cls: type[Join]) -> Iterator[str]:
    """`process_match` takes the values of each input, after `self` and the key."""
    method = cls.process_match
    if not isinstance(method, FunctionType) or hasattr(method, "__wrapped__"):
        return
    nodes = list(ast.walk(tree)) if (tree := parse(method)) else []
    if _has_guards(nodes):
        return
    parameters = method.__code__.co_varnames[2 : method.__code__.co_argcount]
    file, optional = os.path.relpath(method.__code__.co_filename), _optional(nodes)
    for parameter, stream in zip(parameters, bolt.inputs, strict=False):
        names = _names_of_tuples(nodes, parameter, takes_list=False)
        for node in (node for node in nodes if node not in optional):
            match node:
                case ast.Attribute(ast.Name(name), field) if name in names:
                    if not hasattr(stream.values_type, field):
                        yield (
                            f"{file}, line {_line(method, node)}: {cls.__name__}.process_match "
                            f"reads {name}.{field}, but {stream} has {list(stream.fields)}: "
                            + suggest(field, stream.fields)
                        )


def _has_guards(nodes: list[ast.AST]) -> bool:
    """Whether the method may be meant for other inputs too."""
    return bool(attributes(nodes) & {"component", "stream", "_fields"}) or any(
        isinstance(node, ast.Name) and node.id in _GUARDS for node in nodes
    )


def _classes_taken(hint: Any) -> dict[type, dict[str, Any]]:
    """The fields of each class in `Tuple[A | B]`, in a list of those, or in a union. With `Any`
    among them, there are none.
    """
    classes = list(_arguments(hint))
    if not all(isinstance(cls, type) and cls not in (Any, object) for cls in classes):
        return {}
    return {cls: stream_fields(cls) for cls in classes}


def _arguments(hint: Any) -> Iterator[Any]:
    hint = getattr(hint, "__value__", hint)  # Of a `type` statement.
    if get_origin(hint) is Tuple:
        for each in get_args(hint):
            for option in get_args(each) if get_origin(each) in (Union, UnionType) else [each]:
                yield get_origin(option) or option
    elif get_args(hint):
        for each in get_args(hint):
            yield from _arguments(each)
    elif hint is not ...:
        yield Any


def _unfit_inputs(
    bolt: ComponentLayout, label: str, wanted: dict[type, dict[str, Any]]
) -> Iterator[str]:
    for stream in bolt.inputs if wanted else ():
        problems = [_compare(fields, stream) for fields in wanted.values()]
        if all(problems):
            taken = " | ".join(cls.__name__ for cls in wanted)
            yield f"{bolt.name!r} reads {stream}, but {label} takes Tuple[{taken}]: {problems[0]}"


def _compare(fields: dict[str, Any], stream: OutputStream) -> str | None:
    if missing := [name for name in fields if name not in stream.fields]:
        return f"the stream has {list(stream.fields)}, and lacks {missing}"
    given = stream_fields(stream.declared_by) if stream.declared_by else {}
    for name, hint in fields.items():
        sent = given.get(name, Any)
        if _is_plain(hint) and _is_plain(sent) and not issubclass(sent, _PROMOTED.get(hint, hint)):
            return f"the stream's {name!r} is {sent.__name__}, not {hint.__name__}"
    return None


def _is_plain(hint: Any) -> bool:
    """Whether `issubclass` can judge it. The rest is for a type checker."""
    return type(hint) is type and not issubclass(hint, dict)


def _bad_reads(
    method: FunctionType,
    parameter: str,
    takes_list: bool,
    bolt: ComponentLayout,
    wanted: dict[type, dict[str, Any]],
) -> Iterator[tuple[int, str]]:
    nodes = list(ast.walk(tree)) if (tree := parse(method)) else []
    names = _names_of_tuples(nodes, parameter, takes_list)
    fields = sorted({field for stream in bolt.inputs for field in stream.fields})
    orders = [tuple(each) for each in wanted.values()]
    reordered = [s for s in bolt.inputs if orders and all(s.fields[: len(o)] != o for o in orders)]
    if _has_guards(nodes):
        return
    optional = _optional(nodes)
    for node in (node for node in nodes if node not in optional):
        match node:
            case ast.Attribute(ast.Attribute(ast.Name(name), "values"), field) if name in names:
                if not any(hasattr(stream.values_type, field) for stream in bolt.inputs):
                    problem = f"reads {field!r}, but the inputs of {bolt.name!r} have {fields}"
                    yield _line(method, node), f"{problem}: {suggest(field, fields)}"
            case ast.Subscript(ast.Attribute(ast.Name(name), "values")) | ast.Assign(
                [ast.Tuple()], ast.Attribute(ast.Name(name), "values")
            ) if name in names and reordered:
                problem = f"reads values by position, as {list(orders[0])}, but {reordered[0]} has"
                yield _line(method, node), f"{problem} {list(reordered[0].fields)}: use their names"


def _optional(nodes: list[ast.AST]) -> set[ast.AST]:
    """What is under a test of the bolt's own attributes, which a setting may turn off."""
    return {
        inner
        for node in nodes
        if isinstance(node, ast.If | ast.IfExp) and ast.unparse(node.test).startswith(_OWN_TESTS)
        for inner in ast.walk(node)
    }


def _line(method: FunctionType, node: ast.expr | ast.stmt) -> int:
    return method.__code__.co_firstlineno + node.lineno - 1


def _names_of_tuples(nodes: list[ast.AST], parameter: str, takes_list: bool) -> set[str]:
    """The names that can only stand for an input."""
    targets = [
        node.target
        for node in nodes
        if isinstance(node, ast.For | ast.comprehension) and ast.unparse(node.iter) == parameter
    ]
    rebound = {
        node.id
        for node in nodes
        if isinstance(node, ast.Name) and type(node.ctx) is ast.Store and node not in targets
    }
    for inner in [node for node in nodes if isinstance(node, Function | ast.Lambda)][1:]:
        rebound |= {node.arg for node in ast.walk(inner.args) if isinstance(node, ast.arg)}
    if parameter in rebound:
        return set()
    return set(map(ast.unparse, targets)) - rebound if takes_list else {parameter}
