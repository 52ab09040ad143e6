"""Reads the source of a component's class."""

import ast
import inspect
import textwrap
from collections.abc import Iterable
from functools import cache
from typing import Any

_LIBRARIES = {"builtins", "txstorm", "pystorm", "streamparse"}

Function = ast.FunctionDef | ast.AsyncFunctionDef


class Code:
    """The part of a class that its author wrote."""

    def __init__(self, cls: type[Any]) -> None:
        self.cls = cls
        written = [base for base in cls.__mro__ if not _is_library(base)]
        self.owners = {name: base for base in reversed(written) for name in vars(base)}
        library = filter(_is_library, cls.__mro__)
        self.inherited = {name for base in library for name in vars(base) if name[:1] != "_"}
        trees = [parse(base) for base in written]
        self.is_readable = all(trees)
        self.nodes = nodes = [node for tree in trees if tree for node in ast.walk(tree)]
        self._stores = _uses(nodes, ast.Store)
        self.assigned = attributes(self._stores)
        self.defined = {*self.owners, *self.assigned}
        self.mentioned = attributes(nodes)
        self.mentioned |= {str(node.value) for node in nodes if isinstance(node, ast.Constant)}
        self.mentioned |= {
            node.id for node in nodes if isinstance(node, ast.Name) and type(node.ctx) is ast.Load
        }
        self.may_assign_any = not self.mentioned.isdisjoint({"setattr", "vars", "__dict__"})
        # Other code in its file may use a name of the class's.
        for module in filter(None, (parse(inspect.getmodule(base)) for base in written)):
            loads = _uses(ast.walk(module), ast.Load)
            self.mentioned |= {use.attr for use in loads if ast.unparse(use.value) != "self"}

    def reached_from(self, *methods: str) -> list[ast.AST]:
        """The nodes of those methods, and of every method whose name they lead to."""
        names, found = set(methods), list[ast.AST]()
        while names:
            unread = [node for node in self._definitions(names) if node not in found]
            nodes = [node for definition in unread for node in ast.walk(definition)]
            names = attributes(nodes)
            found += nodes
        return found

    def _definitions(self, names: set[str]) -> list[Function]:
        """In the order of the MRO."""
        return [node for node in self.nodes if isinstance(node, Function) and node.name in names]

    def final_value(self, name: str) -> object:
        """An attribute's value once `initialize` has run, or None if the source cannot tell."""
        stores = [use for use in self._stores if use.attr == name]
        if self.may_assign_any:
            return None
        if not stores:
            return inspect.getattr_static(self.cls, name, None)
        initializers = self._definitions({"initialize"})
        for statement in initializers[0].body if initializers else ():
            match statement:
                case ast.Assign(targets, ast.Constant(value)) if targets == stores:
                    return value if ast.unparse(stores[0].value) == "self" else None
        return None


def written_class(component_class: type[Any]) -> type[Any]:
    """The class itself, or the streamparse one that it adapts."""
    return getattr(component_class, "__wrapped__", component_class)


def attributes(nodes: Iterable[ast.AST]) -> set[str]:
    return {node.attr for node in nodes if isinstance(node, ast.Attribute)}


def _uses(nodes: Iterable[ast.AST], how: type[ast.expr_context]) -> list[ast.Attribute]:
    return [node for node in nodes if isinstance(node, ast.Attribute) and type(node.ctx) is how]


def _is_library(cls: type[Any]) -> bool:
    return cls.__module__.partition(".")[0] in _LIBRARIES


@cache
def parse(definition: Any) -> ast.AST | None:
    try:
        lines, _ = inspect.getsourcelines(definition)
        return ast.parse(textwrap.dedent("".join(lines)))
    except (OSError, TypeError, SyntaxError):
        return None
