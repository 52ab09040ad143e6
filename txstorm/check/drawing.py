"""A topology's graph, as a tree for a terminal or as Mermaid."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any, NamedTuple

from txstorm.topology.joins import Join
from txstorm.topology.layout import ComponentLayout, Layout
from txstorm.topology.specs import DEFAULT_STREAM
from txstorm.topology.streams import OutputStream
from txstorm.topology.windows import WindowedBolt
from txstorm.wording import count

_ASCII = str.maketrans("├└│─▶", "|`|->")


class _Edge(NamedTuple):
    stream: OutputStream
    target: ComponentLayout

    def describe(self) -> str:
        grouping = self.target.inputs[self.stream]
        name = "" if self.stream.name == DEFAULT_STREAM else f"{_plain(self.stream.name)} "
        fields = ", ".join(map(_plain, self.stream.fields))
        keys = ", ".join(map(_plain, grouping.key_fields))
        return f"{name}[{fields}] {grouping.kind}{f'({keys})' if keys else ''}"


def draw_tree(layout: Layout, ascii_only: bool = False) -> str:
    """Each component with its readers under it. One that was drawn before is only named."""
    drawn: set[ComponentLayout] = set()
    rows: list[tuple[str, str, str]] = []
    for root in _components(layout):
        if root not in drawn:
            rows += _branch(layout, root, drawn, ascii_only)
    widths = [max(_width(row[column]) for row in rows) for column in (0, 1)]
    return "\n".join(
        f"{_pad(name, widths[0])}  {_pad(kind, widths[1])}  {edge}".rstrip()
        for name, kind, edge in rows
    )


def draw_mermaid(layout: Layout) -> str:
    ids = {part: f"c{number}" for number, part in enumerate(_components(layout), 1)}
    lines = []
    for part, node in ids.items():
        label = f'"{_escape(_plain(part.name))}<br>{_escape(_describe(part))}"'
        lines.append(f"{node}([{label}])" if part.is_spout else f"{node}[{label}]")
    for part, node in ids.items():
        for edge in _edges(layout, part):
            arrow = "-.->" if edge.target.name in part.cycle else "-->"
            lines.append(f'{node} {arrow}|"{_escape(edge.describe())}"| {ids[edge.target]}')
    return "\n    ".join(["flowchart LR", *lines])


def _components(layout: Layout) -> list[ComponentLayout]:
    return sorted(layout.user_components, key=lambda part: (part.is_bolt, part.stage))


def _edges(layout: Layout, source: ComponentLayout) -> list[_Edge]:
    streams = [stream for name, stream in source.streams.items() if not name.startswith("__")]
    return [_Edge(stream, target) for stream in streams for target in layout.subscribers(stream)]


def _branch(
    layout: Layout, root: ComponentLayout, drawn: set[ComponentLayout], ascii_only: bool
) -> Iterator[tuple[str, str, str]]:
    drawn.add(root)
    yield _plain(root.name), _describe(root), ""
    path = {root: ("", _edges(layout, root))}  # Each ancestor's indent, and the edges it has left.
    while path:
        indent, edges = next(reversed(path.values()))
        if not edges:
            path.popitem()
            continue
        edge = edges.pop(0)
        target = edge.target
        if target in drawn:
            kind = "back, in a cycle" if target in path else "as above"
        else:
            kind = _describe(target)
            drawn.add(target)
            path[target] = indent + ("│   " if edges else "    "), _edges(layout, target)
        arrow = indent + ("├─▶ " if edges else "└─▶ ")
        arrow = arrow.translate(_ASCII) if ascii_only else arrow
        yield arrow + _plain(target.name), kind, edge.describe()


def _describe(part: ComponentLayout) -> str:
    cls: Any = part.component_class
    name = cls.full_class_name if part.is_java else cls.__name__
    kind = "Java " * part.is_java + "async " * part.is_async + _kind(part)
    size = count(len(part.tasks), "task")
    if len(part.executors) != len(part.tasks):
        size += f" on {count(len(part.executors), 'executor')}"
    window = f", {cls.window}" if issubclass(cls, WindowedBolt) else ""
    return f"{kind} {_plain(name)}{window}, {size}"


def _kind(part: ComponentLayout) -> str:
    cls: Any = part.component_class
    if issubclass(cls, Join):
        return f"{cls.how} join"
    if part.role == "stateful":
        return "windowed bolt" if issubclass(cls, WindowedBolt) else "stateful bolt"
    return part.role or ("spout" if part.is_spout else "bolt")


def _plain(name: str) -> str:
    return name if name.isprintable() else repr(name)


def _escape(text: str) -> str:
    """Mermaid reads HTML, Markdown and more in a label. An underscore within a word is safe."""
    return re.sub(r"[^\w ,]|(?<![^\W_])_|_(?![^\W_])", lambda found: f"#{ord(found[0])};", text)


def _width(text: str) -> int:
    return len(text) + sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)


def _pad(text: str, width: int) -> str:
    return text + " " * (width - _width(text))
