"""Reads the source of a component's class."""

import ast
import inspect
import textwrap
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
        self.inherited = {
            name
            for base in cls.__mro__
            if _is_library(base)
            for name in vars(base)
            if not name.startswith("_")
        }
        trees = [parse(base) for base in written]
        self.is_readable = all(trees)
        self.nodes = nodes = [node for tree in trees if tree for node in ast.walk(tree)]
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
        for module in filter(None, (parse(inspect.getmodule(base)) for base in written)):
            self.mentioned |= {
                node.attr
                for node in ast.walk(module)
                if isinstance(node, ast.Attribute)
                and type(node.ctx) is ast.Load
                and ast.unparse(node.value) != "self"
            }

    def reached_from(self, *methods: str) -> list[ast.AST]:
        """The nodes of those methods, and of every method whose name they lead to."""
        names, found = set(methods), list[ast.AST]()
        while names:
            unread = [node for node in self._definitions(names) if node not in found]
            nodes = [node for definition in unread for node in ast.walk(definition)]
            names = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
            found += nodes
        return found

    def _definitions(self, names: set[str]) -> list[Function]:
        """In the order of the MRO."""
        return [node for node in self.nodes if isinstance(node, Function) and node.name in names]

    def final_value(self, name: str) -> object:
        """An attribute's value once `initialize` has run, or None if the source cannot tell."""
        stores = [
            node
            for node in self.nodes
            if isinstance(node, ast.Attribute) and node.attr == name and type(node.ctx) is ast.Store
        ]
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


def _is_library(cls: type[Any]) -> bool:
    return cls.__module__.partition(".")[0] in _LIBRARIES


@cache
def parse(definition: Any) -> ast.AST | None:
    try:
        lines, _ = inspect.getsourcelines(definition)
        return ast.parse(textwrap.dedent("".join(lines)))
    except (OSError, TypeError, SyntaxError):
        return None
