"""What must be the same in every worker of a topology, and how to say where two differ.

A topology is described as facts, each a subject and a value that read as a sentence:
"'count' groups 'src'", "by ['user']". Workers compare a hash of the facts, the fingerprint, on
every message. Only if that differs do they exchange the facts, to name the difference.

Equal topologies must have equal facts on any machine and Python version, so no fact holds a path,
an address or a `repr`. The code inside a component is left out, so that a fix can be rolled out
one worker at a time.
"""

from collections.abc import Iterable, Iterator, Mapping
from hashlib import blake2b
from typing import NamedTuple

from txstorm.config import KEYS
from txstorm.topology import system
from txstorm.topology.callables import SourceReader, describe_callable
from txstorm.topology.groupings import Grouping, name_grouping
from txstorm.topology.layout import ComponentLayout, Layout
from txstorm.topology.specs import DEFAULT_STREAM
from txstorm.topology.streams import OutputStream
from txstorm.wire.native.control import WIRE_VERSION

MAX_TEXT = 500  # Characters in a subject or a value.
MAX_NAMED = 3  # Differences in one sentence.

_Facts = Iterator[tuple[str, str]]


class Description(NamedTuple):
    facts: Mapping[str, str]
    fingerprint: int


def describe(layout: Layout, read_source: SourceReader) -> Description:
    found = [*_settings(layout), *_codecs(layout, read_source), *_value_types(layout, read_source)]
    for component in layout.user_components:
        found += _component(component, read_source)
    facts = {_shorten(subject): _shorten(value) for subject, value in found}
    return Description(facts, _hash(ascii(sorted(facts.items()))))


def name_differences(
    ours: Mapping[str, str], theirs: Mapping[str, str], where: object, *, has_all: bool = True
) -> str:
    """Say on one printable line how `theirs` differ. Unless it `has_all`, some are missing."""
    changed, unmatched = [], []
    for subject, value in ours.items():
        if subject not in theirs:
            if has_all:
                unmatched.append(f"{subject} {value} here, but not at {where}")
        elif theirs[subject] != value:
            changed.append(f"{subject} {value} here, but {_shorten(theirs[subject])} at {where}")
    for subject, value in theirs.items():
        if subject not in ours:
            unmatched.append(f"{_shorten(subject)} {_shorten(value)} at {where}, but not here")
    found = changed + unmatched
    if not found:
        return f"the topology at {where} differs in a part that is too far into it to be named"
    if len(found) > MAX_NAMED:
        found[MAX_NAMED:] = [f"and {len(found) - MAX_NAMED} more"]
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in "; ".join(found))


def _settings(layout: Layout) -> _Facts:
    settings = layout.settings
    yield "txstorm's wire is", f"version {WIRE_VERSION}"
    yield f"{KEYS['storm_protocol']} is", _switch(settings.storm_protocol)
    yield f"{KEYS['always_serialize']} is", _switch(settings.always_serialize)
    # Between Python workers, all that a release decides is the streams that Storm adds.
    if layout.has_jvms:
        yield f"{KEYS['storm_version']} is", settings.storm_version
    acks = sorted(system.ack_streams(settings.storm_release)[0])
    yield f"{KEYS['storm_version']} gives each bolt", f"the streams {_list(acks)}"
    if settings.has_feedback:
        yield f"{KEYS['feedback']} is", "on"
    yield "the topology has", _count(len(layout.components[system.ACKER].tasks), "acker")
    if loggers := layout.components.get(system.EVENT_LOGGER):
        yield f"{KEYS['event_loggers']} is", str(len(loggers.tasks))
    yield f"{KEYS['message_timeout']} is", _timeout(layout.components[system.ACKER])


def _codecs(layout: Layout, read_source: SourceReader) -> _Facts:
    for codec in layout.kryo_codecs:
        subject = f"the Kryo codec of {codec.java_class}"
        number = "" if codec.id is None else f" with id {codec.id}"
        yield f"{subject} is", f"for {codec.python_type.__name__}{number}"
        yield f"{subject} writes", f"with {describe_callable(codec.write, (), read_source)}"
        yield f"{subject} reads", f"with {describe_callable(codec.read, (), read_source)}"


def _value_types(layout: Layout, read_source: SourceReader) -> _Facts:
    for each in layout.value_types:
        subject = f"the value type {_quote(each.name)}"
        if each.fields is not None:
            yield f"{subject} has", _list(each.fields)
        for role, function in each.functions.items():
            yield f"the {role} of {subject} is", describe_callable(function, (), read_source)


def _component(component: ComponentLayout, read_source: SourceReader) -> _Facts:
    """Task and stream numbers follow from the names and counts."""
    name, cls = _quote(component.name), component.component_class
    assert cls is not None
    kind = "spout" if component.is_spout else "bolt"
    class_name = cls.full_class_name if component.is_java else cls.__name__
    yield f"{name} is", f"a {'Java ' * component.is_java}{kind} of class {class_name}"
    yield f"{name} has", _count(len(component.tasks), "task")
    if component.is_spout:
        yield f"the message timeout of {name} is", _timeout(component)
    for stream in filter(_is_declared, component.streams.values()):
        on = "" if stream.name == DEFAULT_STREAM else f", on stream {_quote(stream.name)},"
        yield f"{name}{on} emits", _list(stream.fields) + (" directly" if stream.direct else "")
    for stream, grouping in component.inputs.items():
        if _is_declared(stream):
            of = "" if stream.name == DEFAULT_STREAM else f"stream {_quote(stream.name)} of "
            subject = f"{name} groups {of}{_quote(stream.component)}"
            yield subject, f"by {_grouping(grouping, stream, read_source)}"


def _grouping(grouping: Grouping, stream: OutputStream, read_source: SourceReader) -> str:
    match grouping.kind:
        case "fields":
            return _list(grouping.key_fields)
        case "partial_key":
            return f"the partial key {_list(grouping.key_fields or stream.fields[:1])}"
        case "custom":
            return describe_callable(grouping.choose, stream.fields, read_source)
    return name_grouping(grouping)


def _timeout(component: ComponentLayout) -> str:
    """Its length may differ, so that it can be changed one worker at a time."""
    if not component.settings.message_timeouts:
        return "turned off"
    return "unset" if component.settings.message_timeout is None else "set"


def _is_declared(stream: OutputStream) -> bool:
    return not stream.name.startswith("__")


def _switch(is_on: bool) -> str:
    return "on" if is_on else "off"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def _quote(name: str) -> str:
    """Which characters `repr` escapes depends on the Python version."""
    return "'" + name.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _list(names: Iterable[str]) -> str:
    return f"[{', '.join(map(_quote, names))}]"


def _shorten(text: str) -> str:
    """Long texts that differ anywhere still differ once they are cut."""
    text = text.encode(errors="backslashreplace").decode()  # A lone surrogate cannot be sent.
    return text if len(text) <= MAX_TEXT else f"{text[: MAX_TEXT - 20]}... ({_hash(text):012x})"


def _hash(text: str) -> int:
    """48 bits, which any reader of JSON keeps exactly."""
    return int.from_bytes(blake2b(text.encode(), digest_size=6).digest())
