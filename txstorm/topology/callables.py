"""Tells users' functions apart, in words that are the same on every machine and Python version.

Bytecode changes with the version, and a module's name with the way it was loaded. So a function is
known by its own name and the syntax tree of its source, which leaves out comments and layout.

What it holds or refers to may rightly differ between processes, as a path or a random offset does.
Only the names of fields are taken from there, and the whole numbers given to `functools.partial`.
"""

import ast
import inspect
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType
from zlib import crc32

SourceReader = Callable[[FunctionType], Sequence[str]]
"""Gives the lines of the file that defines a function, or none if they cannot be had."""


def describe_callable(function: object, fields: Collection[str], read_source: SourceReader) -> str:
    """Such as "by_key (code 5f3a91c0, given key=user)"."""
    given: list[str] = []
    while isinstance(function, partial):
        arguments = [*enumerate(function.args), *sorted(function.keywords.items())]
        given += _bindings(arguments, fields, numbers=True)
        function = function.func
    name = getattr(function, "__name__", type(function).__name__)
    owner = function.__self__ if inspect.ismethod(function) else function
    if not inspect.isroutine(owner):
        given += _bindings(_attributes(owner), fields)
    if not inspect.isroutine(function):
        function = type(function).__call__
    function = inspect.unwrap(getattr(function, "__func__", function))
    details = []
    if isinstance(function, FunctionType):
        definition = _find_definition(function, read_source)
        given += _bindings(_references(function, definition), fields)
        if definition:
            details.append(f"code {crc32(' '.join(_words(definition)).encode()):08x}")
    if given:
        details.append(f"given {' '.join(given)}")
    return f"{name} ({', '.join(details)})" if details else str(name)


def _bindings(
    pairs: Iterable[tuple[object, object]], fields: Collection[str], *, numbers: bool = False
) -> Iterator[str]:
    for name, value in pairs:
        items = value if isinstance(value, list | tuple) else [value]
        telling = [
            str(item)
            for item in items
            if (type(item) is str and item in fields) or (numbers and type(item) in (int, bool))
        ]
        if telling:
            yield f"{name}={','.join(telling)}"


def _attributes(owner: object) -> list[tuple[str, object]]:
    """Those of the object and of its class. No property runs."""
    found = []
    for name in sorted(name for name in dir(owner) if not name.startswith("__")):
        value = inspect.getattr_static(owner, name, None)
        if inspect.ismemberdescriptor(value):  # A slot, which may be empty.
            value = getattr(owner, name, None)
        found.append((name, value))
    return found


def _references(function: FunctionType, definition: ast.AST | None) -> list[tuple[str, object]]:
    """The globals that it names, its defaults, and its closure."""
    code, read, own = function.__code__, set[str](), set[str]()
    for node in ast.walk(definition) if definition else ():
        if isinstance(node, ast.Name):
            (read if isinstance(node.ctx, ast.Load) else own).add(node.id)
        elif isinstance(node, ast.arg):
            own.add(node.arg)
    found = {name: function.__globals__.get(name) for name in read - own}
    last_first = reversed(code.co_varnames[: code.co_argcount])
    found.update(zip(last_first, reversed(function.__defaults__ or ()), strict=False))
    found.update(function.__kwdefaults__ or {})
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The cell is empty.
            found[name] = cell.cell_contents
    return sorted(found.items())


def _find_definition(function: FunctionType, read_source: SourceReader) -> ast.AST | None:
    try:
        tree = ast.parse("".join(read_source(function)))
    except (SyntaxError, ValueError):
        return None
    code, lambdas = function.__code__, []
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            first_line = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            if first_line == code.co_firstlineno:
                return node
        elif isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno:
            lambdas.append(node)
    # Several may start on one line. Of those that tie, the last to be walked is the innermost.
    return max(reversed(lambdas), key=lambda node: _instructions_in(node.body, code), default=None)


def _instructions_in(node: ast.expr, code: CodeType) -> int:
    start, end = (node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)
    places = [(line or 0, first or 0) for line, _, first, last in code.co_positions() if last]
    return sum(start <= place < end for place in places)


def _words(node: object) -> Iterator[str]:
    """As `ast.dump`, but without the empty fields that each Python version adds to."""
    if isinstance(node, list):
        for item in node:
            yield from _words(item)
    elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        pass  # A docstring.
    elif isinstance(node, ast.Constant):
        yield ascii(node.value)
    elif isinstance(node, ast.JoinedStr):  # How its text is split depends on the version.
        yield from _words([part for part in node.values if isinstance(part, ast.FormattedValue)])
        texts = [str(part.value) for part in node.values if isinstance(part, ast.Constant)]
        yield ascii("".join(texts))
    elif isinstance(node, ast.AST):
        yield f"{type(node).__name__}("
        for name, value in sorted(ast.iter_fields(node)):
            if value not in (None, []):
                yield name
                yield from _words(value)
        yield ")"
    else:
        yield ascii(node)
