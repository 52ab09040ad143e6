"""Finds bolts that hold healthy tuples until the message timeout, which would replay them.

It reads the source, and says nothing where the code could be right.
"""

import ast
from collections.abc import Iterator
from math import floor, inf
from typing import NamedTuple

from txstorm.check.source import Code, Function, attributes, written_class
from txstorm.config import KEYS
from txstorm.topology import TicklessBatchingBolt
from txstorm.topology.layout import ComponentLayout, Layout
from txstorm.topology.system import ACKER


class _Hold(NamedTuple):
    """How long a bolt may keep a tuple unacked."""

    seconds: float
    until: str
    remedy: str


def find_timeouts(layout: Layout) -> Iterator[str]:
    if not layout.components[ACKER].tasks:
        return
    classes = {part: part.component_class for part in layout.user_components if not part.is_java}
    codes = {part: Code(written_class(cls)) for part, cls in classes.items() if cls}
    codes = {part: code for part, code in codes.items() if code.is_readable}
    for bolt, code in codes.items():
        if not bolt.is_bolt or "reset_timeout" in code.mentioned:
            continue
        hold = _batch_hold(bolt, code) if bolt.is_batching else _tick_hold(bolt, code)
        spouts = _tracking_spouts(bolt, layout, codes)
        spout = min(spouts, key=lambda spout: spout.settings.tuple_timeout, default=None)
        if hold and spout and hold.seconds >= spout.settings.tuple_timeout:
            remedies = [hold.remedy, f"raise {KEYS['message_timeout']}"]
            if code.cls is bolt.component_class:  # streamparse has no such method.
                remedies.append("call self.reset_timeout(tup) while it waits")
            yield (
                f"{bolt.name!r} holds a tuple for up to {hold.seconds:g} s, until {hold.until}, "
                f"but those of {spout.name!r} time out after {spout.settings.tuple_timeout:g} s: "
                f"{', '.join(remedies[:-1])} or {remedies[-1]}"
            )


def _batch_hold(bolt: ComponentLayout, code: Code) -> _Hold | None:
    on_arrival = attributes(code.reached_from("process", "group_key"))
    if "ack" in on_arrival or ("process" in code.defined and "process" not in on_arrival):
        return None  # It acks a tuple at once, or never hands one to a batch.
    is_native = code.cls is bolt.component_class
    for name in ("max_batch_size", "max_held") if is_native else ("max_held",):
        if name in code.defined and (_number(code, name) or 0) <= 1:
            return None  # Each tuple may fill a batch.
    on_tick = code.reached_from("process_tick")
    if "process_batches" in attributes([node for node in code.nodes if node not in on_tick]):
        return None  # It processes batches at times of its own.
    tick, until = bolt.settings.tick_interval, "its batch is processed"
    assert bolt.component_class is not None
    if issubclass(bolt.component_class, TicklessBatchingBolt):
        seconds = _number(code, "secs_between_batches")
        if seconds and "process_batches" in attributes(on_tick):
            seconds = min(seconds, tick or inf)
        return _Hold(seconds, until, "lower secs_between_batches") if seconds else None
    ticks = _number(code, "ticks_between_batches")
    if tick and "process_tick" in code.defined:
        ticks = 0  # Its own `process_tick` may process batches every time.
    if ticks is None:
        return None
    key = KEYS["tick_interval"] if tick and not ticks else "ticks_between_batches"
    return _Hold((floor(ticks) + 1) * (tick or 1), until, f"lower {key}")


def _tick_hold(bolt: ComponentLayout, code: Code) -> _Hold | None:
    tick = bolt.settings.tick_interval
    if not tick or code.final_value("auto_ack") not in (False, 0):
        return None
    if not _acks_held_tuples_on_tick(code) or _may_ack_in_the_background(code):
        return None
    return _Hold(tick, "its tick", f"lower {KEYS['tick_interval']}")


def _acks_held_tuples_on_tick(code: Code) -> bool:
    """Whether `process_tick` acks something other than the tick, which it may also hand on."""
    methods = [node for node in code.reached_from("process_tick") if isinstance(node, Function)]
    ack_their_argument = ["ack"]
    for name in ack_their_argument:
        for method in methods:
            for call in _calls(list(ast.walk(method)), name):
                if not _parameters(method).issuperset(map(ast.unparse, call.args)):
                    return True
                if method.name not in ack_their_argument:
                    ack_their_argument.append(method.name)
    return False


def _parameters(method: Function) -> set[str]:
    """Those that keep the value that the caller gave."""
    names = [node for node in ast.walk(method) if isinstance(node, ast.Name)]
    assigned = {name.id for name in names if type(name.ctx) is ast.Store}
    return {parameter.arg for parameter in method.args.args} - assigned


def _may_ack_in_the_background(code: Code) -> bool:
    """Whether `initialize` starts something that acks, or such a method is given to a timer."""
    called = {node.func for node in code.nodes if isinstance(node, ast.Call)}
    passed = attributes([node for node in code.nodes if node not in called])
    return "ack" in passed | attributes(code.reached_from("__init__", "initialize", *passed))


def _tracking_spouts(
    bolt: ComponentLayout, layout: Layout, codes: dict[ComponentLayout, Code]
) -> Iterator[ComponentLayout]:
    """The spouts that wait for `bolt` to ack: no bolt on the way leaves its emits unanchored."""
    found = [bolt]
    for reader in found:
        for stream in reader.inputs:
            source = layout.components[stream.component]
            code = codes.get(source)
            if source.is_spout and not (source.role or (code and _never_tracks(code))):
                yield source
            elif source.is_bolt and source not in found and not (code and _never_anchors(code)):
                found.append(source)


def _never_tracks(spout: Code) -> bool:
    emits = _calls(spout.nodes, "emit")
    is_reliable = "max_fails" in spout.inherited
    return bool(emits) and not is_reliable and not any(_may_pass(one, "tup_id", 1) for one in emits)


def _never_anchors(bolt: Code) -> bool:
    emits = _calls(bolt.nodes, "emit")
    is_manual = bolt.final_value("auto_anchor") in (False, 0)
    return is_manual and not any(_may_pass(one, "anchors", 2) for one in emits)


def _may_pass(call: ast.Call, keyword: str, position: int) -> bool:
    return (
        len(call.args) > position
        or any(isinstance(argument, ast.Starred) for argument in call.args)
        or any(word.arg in (keyword, None) for word in call.keywords)
    )


def _calls(nodes: list[ast.AST], method: str) -> list[ast.Call]:
    names = f"self.{method}", f"super().{method}"
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    return [call for call in calls if ast.unparse(call.func) in names]


def _number(code: Code, name: str) -> float | None:
    value = code.final_value(name)
    return value if isinstance(value, int | float) and 0 <= value < inf else None
