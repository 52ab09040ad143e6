"""Prints the API reference, from the docstrings. `make docs` saves it as docs/reference/api.md.

The page is kept in the repository so that it can be read without building the site. The source is
parsed, not imported, because attributes' docstrings do not exist at run time.
"""

import ast
import re
from collections.abc import ItemsView, Iterator
from pathlib import Path

ROOT = Path(__file__).parents[2]
MODULES = [
    "txstorm",
    "txstorm.connectors",
    "txstorm.connectors.files",
    "txstorm.connectors.kafka",
    "txstorm.connectors.sql",
    "txstorm.errors",
    "txstorm.service",
    "txstorm.testing",
    "txstorm.interfaces",
    "txstorm.transport",
    "txstorm.wire.java",
    "txstorm.wire.kryo",
]
WORKERS_OWN = {"TopologyContext.__init__", "Tuple.__init__", "Tuple.watch"}
WORKERS_OWN |= {"FileSink.__init__", "FileSource.__init__", "KafkaSource.__init__"}
WORKERS_OWN |= {"FileSink.example_part", "FileSource.turn_to_look"}
OPENING = """\
# API

`make docs` makes this page from the docstrings, so edit those instead. A method that returns
`MaybeAsync` may be overridden with `def` or `async def`."""

Definition = ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef


def parse(module: str) -> ast.Module:
    path = ROOT.joinpath(*module.split("."))
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return ast.parse(file.read_text(encoding="utf-8"))


def find(module: str, name: str) -> tuple[str, Definition] | None:
    """Follow imports to where `name` is defined, if that is inside txstorm."""
    body = parse(module).body
    guarded = [inner for node in body if isinstance(node, ast.If) for inner in node.body]
    for node in [*body, *(lazy for lazy in guarded if isinstance(lazy, ast.ImportFrom))]:
        match node:
            case ast.ImportFrom(source, names) if source.startswith("txstorm"):
                if any(alias.name == name for alias in names):
                    return find(source, name)
            case _ if isinstance(node, Definition) and node.name == name:
                return module, node
    if name == "TaskMessage":  # Its package wraps it in a call, to declare its interface.
        return find("txstorm.wire.frames", name)
    return None


def public_names(module: ast.Module) -> list[str]:
    for node in module.body:
        match node:
            case ast.Assign([ast.Name("__all__")], names):
                return ast.literal_eval(names)
    return [n.name for n in module.body if isinstance(n, Definition) and n.name[0] != "_"]


def signature(name: str, function: Definition) -> str:
    arguments = re.sub(r"^(self|cls)\b(, )?", "", ast.unparse(function.args)).replace("=", " = ")
    returns = ast.unparse(function.returns) if function.returns else "None"
    text = f"{name}({arguments})" + ("" if returns == "None" else f" -> {returns}")
    return f"async {text}" if isinstance(function, ast.AsyncFunctionDef) else text


def attributes(body: list[ast.stmt]) -> Iterator[tuple[str, str, str]]:
    """The name, declaration and docstring of each attribute that `body` sets or declares."""
    for node, following in zip(body, [*body[1:], None], strict=True):
        match node:
            case ast.AnnAssign(ast.Name(name), hint, ast.Call(ast.Name("Attribute"), [text])):
                yield name, f"{name}: {ast.unparse(hint)}", ast.literal_eval(text)
            case ast.Assign([ast.Name(name)], ast.Call(ast.Name("Attribute"), [text])):
                yield name, name, ast.literal_eval(text)
            case ast.Assign([target]) | ast.AnnAssign(target):
                name = ast.unparse(target).removeprefix("self.")
                head = ast.unparse(node) if isinstance(target, ast.Name) else name
                match following:
                    case ast.Expr(ast.Constant(str(text))):
                        yield name, re.sub(r"ClassVar\[(.*?)\]( =|$)", r"\1\2", head), text
                    case _:
                        yield name, head, ""


def members(module: str, cls: ast.ClassDef, shown: set[str]) -> dict[str, tuple[str, str]]:
    """Each member's declaration and docstring, with those of bases that have no entry."""
    found = {}
    for base in base_names(cls):
        if base not in shown and (definition := find(module, base)):
            found |= members(*definition, shown)
    for home, base in shown_bases(module, cls, shown):  # Its entry has those that both share.
        found = dict(item for item in found.items() if item not in inherited(home, base, shown))
    is_record = cls.decorator_list or {"Enum", "NamedTuple"} & set(base_names(cls))
    for name, head, text in attributes(cls.body):
        if text or is_record:
            found[name] = head, text
    for node in cls.body:
        if not isinstance(node, Definition) or f"{cls.name}.{node.name}" in WORKERS_OWN:
            continue
        text = ast.get_docstring(node) or ""
        if node.name == "__init__":
            found[node.name] = signature(node.name, node), text
            found |= {name: (head, text) for name, head, text in attributes(node.body) if text}
        elif text:
            is_property = "property" in map(ast.unparse, node.decorator_list)
            found[node.name] = node.name if is_property else signature(node.name, node), text
    return found


def inherited(module: str, base: str, shown: set[str]) -> ItemsView[str, tuple[str, str]]:
    return members(*find(module, base), shown).items()


def shown_bases(module: str, cls: ast.ClassDef, shown: set[str]) -> Iterator[tuple[str, str]]:
    """The nearest ancestors that have entries, each with the module that names it."""
    for base in base_names(cls):
        if base in shown:
            yield module, base
        elif definition := find(module, base):
            yield from shown_bases(*definition, shown)


def base_names(cls: ast.ClassDef) -> list[str]:
    return [ast.unparse(base).partition("[")[0] for base in cls.bases]


def entry(module: str, node: Definition, shown: set[str]) -> Iterator[str]:
    yield f"### {node.name}"
    if not isinstance(node, ast.ClassDef):
        yield f"`{signature(node.name, node)}`"
        yield ast.get_docstring(node) or ""
        return
    found = members(module, node, shown)
    if "__init__" in found:
        yield f"`{found['__init__'][0].replace('__init__', node.name)}`"
    yield ast.get_docstring(node) or ""
    yield from (f"It extends [`{b}`](#{b.lower()})." for _, b in shown_bases(module, node, shown))
    yield "\n".join(
        f"- `{head}`" + (": " + " ".join(text.split()) if text else "")
        for name, (head, text) in found.items()
        if name[0] != "_"
    )


def page() -> Iterator[str]:
    exports = {module: public_names(parse(module)) for module in MODULES}
    shown = {name for names in exports.values() for name in names}
    done = set()
    yield OPENING
    for module, names in exports.items():
        yield f"## {module}"
        yield ast.get_docstring(parse(module)).partition("\n\n")[0].partition(" docs/")[0]
        for name in names:
            if name not in done:
                yield from entry(*find(module, name), shown)
        done.update(names)


if __name__ == "__main__":
    print(*filter(None, page()), sep="\n\n")
