"""Topologies that would route differently have other fingerprints, and equal ones never do."""

import pytest

from support.rig import bolt, source, topology
from txstorm import Grouping, Stream
from txstorm.topology.callables import describe_callable
from txstorm.topology.fingerprint import describe, name_differences
from txstorm.topology.layout import Layout
from txstorm.wire.kryo import Codec

FIELDS = "user", "page"
BY_USER = Grouping.fields("user")
TIMEOUT = "topology.message.timeout.secs"


def described(how=BY_USER, outputs=FIELDS, par=2, conf=(), own=None, more=None, codecs=(), **named):
    src = source([], outputs=outputs).spec(config=own)
    cls = type(named.get("cls", "Count"), (bolt(None, ()),), {})
    count = cls.spec(inputs={src[named.get("stream", "default")]: how}, par=par)
    others = {more: cls.spec(inputs=src)} if more else {}
    parts = topology(src=src, count=count, kryo_codecs=codecs, **others)
    return describe(Layout(parts, dict(conf)), lambda _: [])


def difference(ours, theirs):
    assert ours.fingerprint != theirs.fingerprint
    return name_differences(ours.facts, theirs.facts, "B")


def choose(values, tasks):
    return tasks[0]


@pytest.mark.parametrize(
    ("change", "sentence"),
    [
        (
            {"how": Grouping.fields("page")},
            "'count' groups 'src' by ['user'] here, but by ['page'] at B",
        ),
        ({"how": Grouping.fields(FIELDS)}, "but by ['user', 'page'] at B"),
        ({"how": Grouping.partial_key()}, "but by the partial key ['user'] at B"),
        ({"how": Grouping.ALL}, "but by Grouping.ALL at B"),
        ({"how": Grouping.custom(choose)}, "but by choose at B"),
        ({"outputs": FIELDS[::-1]}, "'src' emits ['user', 'page'] here, but ['page', 'user'] at B"),
        (
            {"outputs": [Stream(FIELDS, direct=True)], "how": Grouping.DIRECT},
            "but ['user', 'page'] directly at B",
        ),
        (
            {"outputs": [*FIELDS, Stream(["n"], "odd")]},
            "'src', on stream 'odd', emits ['n'] at B, but not here",
        ),
        (
            {"outputs": [*FIELDS, Stream(FIELDS, "odd")], "stream": "odd"},
            "'count' groups 'src' by ['user'] here, but not at B",
        ),
        ({"par": 3}, "'count' has 2 tasks here, but 3 tasks at B"),
        ({"more": "audit"}, "'audit' is a bolt of class Count at B, but not here"),
        ({"cls": "Sum"}, "'count' is a bolt of class Count here, but a bolt of class Sum at B"),
        ({"conf": {"topology.acker.executors": 0}}, "has 1 acker here, but 0 ackers at B"),
        ({"conf": {"topology.eventlogger.executors": 1}}, "executors is 1 at B, but not here"),
        ({"conf": {"txstorm.storm.protocol": True}}, "protocol is off here, but on at B"),
        ({"conf": {"topology.testing.always.try.serialize": True}}, "serialize is off here"),
        ({"conf": {"txstorm.storm.version": "0.10"}}, "txstorm.storm.version gives each bolt"),
        ({"conf": {TIMEOUT: 30}}, f"{TIMEOUT} is unset here, but set at B"),
        ({"own": {TIMEOUT: 30}}, "the message timeout of 'src' is unset here, but set at B"),
        ({"conf": {"topology.enable.message.timeouts": False}}, "but turned off at B"),
        (
            {"codecs": [Codec("a.B", complex, choose, choose, 99)]},
            "the Kryo codec of a.B is for complex with id 99 at B, but not here",
        ),
    ],
)
def test_each_difference_is_named(change, sentence):
    assert sentence in difference(described(), described(**change))


def test_the_wires_version_is_named(monkeypatch):
    monkeypatch.setattr("txstorm.topology.fingerprint.WIRE_VERSION", 7)
    ours = described()
    monkeypatch.setattr("txstorm.topology.fingerprint.WIRE_VERSION", 8)
    assert difference(ours, described()) == "txstorm's wire is version 7 here, but version 8 at B"


def test_what_changes_no_result_may_differ():
    tuned = {
        TIMEOUT: 60,
        "txstorm.storm.version": "2.4.0",
        "topology.max.spout.pending": 5,
        "txstorm.messaging.bind.host": "127.0.0.2",
        "input": "/mnt/other",
    }
    assert described(conf=tuned) == described(conf={TIMEOUT: 30})


def test_a_difference_at_the_end_of_a_long_list_counts():
    wide = [*FIELDS, *(f"field{n}" for n in range(1000))]
    sentence = difference(described(outputs=wide), described(outputs=[*wide, "\ud800"]))
    assert sentence.startswith("'src' emits ['user', 'page', 'field0'")
    assert len(sentence) < 1100


def test_a_peers_facts_are_shown_as_one_short_printable_line():
    theirs = {f"{{x}}\n\x1b[2J{n}": "y" * 10_000 for n in range(100)}
    sentence = name_differences({}, theirs, "B")
    assert sentence.startswith("{x}\\n\\x1b[2J0 yyy")
    assert sentence.endswith("; and 97 more")
    assert len(sentence) < 2000


def test_facts_that_did_not_fit_are_not_called_missing():
    sentence = name_differences({"a": "1", "b": "2"}, {"a": "1"}, "B", has_all=False)
    assert sentence == "the topology at B differs in a part that is too far into it to be named"


def describe_source(text, filename="job.py", **names):
    scope = {"__name__": filename, **names}
    exec(compile(text, filename, "exec"), scope)
    return describe_callable(scope["choose"], FIELDS, lambda _: text.splitlines(keepends=True))


INDEX = "def by(values, tasks, key='user', n=2): return tasks[len(getattr(values, key)) % n]\n"
CLASS = "class By:\n def __init__(s, key): s.key = key\n def __call__(s, v, t): return t[0]\n"


@pytest.mark.parametrize(
    ("text", "one", "other"),
    [
        ("choose = lambda v, t: t[len(v.?) % 2]", "user", "page"),
        ("def choose(v, t):\n return t[v.user % ?]", "2", "3"),
        ("choose = (lambda v, t: t[0]) if ? else (lambda v, t: t[1])", "True", "False"),
        ("choose = (lambda key: lambda v, t: t[getattr(v, key)])('?')", "user", "page"),
        ("KEY = '?'\nchoose = lambda v, t: t[getattr(v, KEY)]", "user", "page"),
        (INDEX + "import functools\nchoose = functools.partial(by, key='?')", "user", "page"),
        (INDEX + "import functools\nchoose = functools.partial(by, n=?)", "2", "3"),
        (CLASS + "choose = By(['?'])", "user", "page"),
        (CLASS + " __slots__ = 'key', 'empty'\nchoose = By('?').__call__", "user", "page"),
        (CLASS.replace("t[0]", "t[?]") + "choose = By(0)", "0", "1"),
        ("import functools\n@functools.cache\ndef choose(v, t): return t[?]", "0", "1"),
    ],
)
def test_custom_groupings_are_told_apart(text, one, other):
    assert describe_source(text.replace("?", one)) != describe_source(text.replace("?", other))


def test_a_custom_groupings_place_comments_and_state_do_not_count():
    plain = CLASS + "choose = By(STATE)"
    noted = "\n# Why.\n" + plain.replace("return t[0]", '\n  "What."\n  return (t[0])  # How.')
    assert describe_source(plain, "/a/job.py", STATE=[17, "/a", object()]) == describe_source(
        noted, "/b/main.py", STATE=[18, "/b", object()]
    )


def test_a_custom_grouping_is_described_alike_by_every_python():
    """The value is what Python 3.11 to 3.14 give."""
    text = """
k = "page"
def by(key):
    def choose(values, tasks, *, n: int = -1):
        names = [f"{k!r:>{n}} {'é'}" "." for k in values[1:] if k not in {1, 2.5, b"x"}]
        return (lambda: tasks[len(getattr(values, key)) + len(names)])()
    return choose
choose = by("user")
"""
    assert describe_source(text) == "choose (code 44534a07, given key=user)"
