"""Warns of what a recovery would repeat or forget, in a topology that has checkpoints."""

import ast
from collections.abc import Iterator

from txstorm.check.source import Code, Function, attributes, written_class
from txstorm.topology.layout import ComponentLayout, Layout
from txstorm.topology.specs import DEAD_LETTERS
from txstorm.topology.streams import OutputStream

_EMITS = {"emit", "emit_many"}
_GATHERS = {"add", "append", "appendleft", "extend", "update"}
_CONTAINERS = {"Counter", "OrderedDict", "defaultdict", "deque", "dict", "list", "set"}
_SET_UP = {"__init__", "initialize", "cleanup", "end_of_input"}


def find_doubts(layout: Layout) -> Iterator[str]:
    for part in layout.user_components if layout.is_checkpointed else ():
        if part.is_spout and not part.role:
            yield (
                f"{part.name!r} is an ordinary spout, so it cannot go back to a checkpoint's "
                "position: its tuples count at least once, and a run that recovers or resumes "
                "exits with 3. For exactly once, make it a Source"
            )
        elif part.may_forget and not _waits_for_the_end(part, layout):
            yield (
                f"{part.name!r} seems to gather a result, for its end_of_input or its ticks, and "
                "a recovery would forget it: make it a StatefulBolt, and keep that in self.state"
            )
        elif part.role == "stateful":
            for name in _results_in_attributes(_code(part)):
                yield (
                    f"{part.name!r} gathers a result in self.{name}, which no checkpoint holds: "
                    "keep it in self.state"
                )


def _code(part: ComponentLayout) -> Code:
    return Code(written_class(part.component_class or object))


def _waits_for_the_end(bolt: ComponentLayout, layout: Layout) -> bool:
    """Whether all of its input comes at the end of input, when no checkpoint is taken."""
    return not bolt.cycle and all(_comes_at_the_end(stream, layout) for stream in bolt.inputs)


def _comes_at_the_end(stream: OutputStream, layout: Layout) -> bool:
    sender = layout.components[stream.component]
    if sender.is_spout:
        return False
    code = _code(sender)
    if code.is_readable and stream.name != DEAD_LETTERS:
        earlier = code.reached_from("__init__", *code.inherited - {"end_of_input"})
        if _emits(code.reached_from("end_of_input")) and not _emits(earlier):
            return True
    return not sender.settings.tick_interval and _waits_for_the_end(sender, layout)


def _emits(nodes: list[ast.AST]) -> bool:
    return bool(_EMITS & attributes(nodes))


def _results_in_attributes(code: Code) -> list[str]:
    """The attributes that grow with the input, and that a method which emits also reads."""
    growing = set(_grown(code, code.reached_from(*code.inherited - _SET_UP)))
    methods = [list(ast.walk(node)) for node in code.nodes if isinstance(node, Function)]
    read = {
        _own(node)
        for nodes in filter(_emits, methods)
        for node in nodes
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)
    }
    return sorted(name for name in (growing & read) - {"state"} if name)


def _grown(code: Code, nodes: list[ast.AST]) -> Iterator[str | None]:
    """A plain assignment may only fill a cache, and `add` may be a client's, so neither counts."""
    containers = set(_containers(code))
    for node in nodes:
        match node:
            case ast.AugAssign(target):
                yield _own(target)
            case ast.Assign([target], value) if _own(target) in map(_own, ast.walk(value)):
                yield _own(target)
            case ast.Call(ast.Attribute(owner, method)) if method in _GATHERS:
                if _own(owner) in containers:
                    yield _own(owner)


def _containers(code: Code) -> Iterator[str | None]:
    for node in code.nodes:
        match node:
            case ast.Assign([target], value) | ast.AnnAssign(target, _, value):
                is_literal = isinstance(value, ast.List | ast.Dict | ast.Set)
                maker = ast.unparse(value.func) if isinstance(value, ast.Call) else ""
                if is_literal or maker.rpartition(".")[2] in _CONTAINERS:
                    yield target.id if isinstance(target, ast.Name) else _own(target)


def _own(node: ast.AST) -> str | None:
    """The name in `self.name` or `self.name[key]`."""
    match node:
        case ast.Subscript(value):
            return _own(value)
        case ast.Attribute(ast.Name("self"), name):
            return name
    return None
