import re
import sys

import pytest

from support.processes import ROOT
from support.rig import bolt, sink, source, topology
from txstorm import BatchingBolt, Bolt, GlobalStreamId, JavaSpout, ReliableSpout, Spout, Stream
from txstorm.check.drawing import draw_mermaid, draw_tree
from txstorm.check.lint import lint
from txstorm.cli.check import Options
from txstorm.errors import TxStormError
from txstorm.topology.layout import Layout

PAGE = (ROOT / "docs/guide/checking.md").read_text(encoding="utf-8")
SOURCE, TREE, MERMAID, ERRORS = re.findall(r"^```\w+\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


def test_the_manuals_drawings(shell):
    shell.write("crawl.py", SOURCE + "print('noise')")
    runs = [shell.start("txstorm", "check", "crawl.py", *how) for how in ([], ["--mermaid"])]
    assert [(run.wait().status, run.out) for run in runs] == [(0, TREE), (0, MERMAID)]


def test_the_manuals_mistakes(shell):
    findings = {'fields("url")': 'fields("urls")', '["broken"]': '["borken"]', "100": '"100"'}
    text = SOURCE.replace(', "<p>"', "")
    for right, wrong in findings.items():
        text = text.replace(right, wrong)
    shell.write("crawl.py", text)
    check, run = (shell.start("txstorm", command, "crawl.py") for command in ("check", "run"))
    assert (check.wait().status, check.out, check.err) == (1, "", ERRORS)
    assert (run.wait().status, run.err.splitlines()[1:]) == (1, ERRORS.splitlines()[1:-1])


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("Bolt.spec(par=0)", "txstorm: job.py, line 3: Bolt.spec(): par must be"),
        ("Grouping.shuffle", "'SHUFFLE'?"),
    ],
)
def test_a_mistake_while_importing(shell, line, complaint):
    run = shell.run("txstorm", "check", shell.topology(line))
    assert run.status == 1
    assert complaint in run.err


@pytest.fixture
def check(tmp_path, monkeypatch):
    """Checks the manual's topology with another config, in this process."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    def check(config):
        file = tmp_path / "crawl.py"
        file.write_text(f"{SOURCE}    config = {config!r}\n")
        options = Options()
        options.parseOptions([str(file)])
        return options.execute()

    yield check
    del sys.modules["crawl"]


def test_authentication_needs_no_secret_yet(check):
    assert check({"storm.messaging.netty.authentication": True}) == 0


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        ({"storm.messaging.transport": "txstorm.plugins.nety.Context"}, "cannot be loaded"),
        (({"topology.debug": True},), "the config of Crawl is a tuple"),
    ],
)
def test_a_bad_config(check, config, complaint):
    with pytest.raises(TxStormError, match=complaint):
        check(config)


def test_a_batch_that_outlasts_the_timeout(shell):
    job = shell.topology("""
        from txstorm import ReliableSpout, TicklessBatchingBolt
        class Rows(ReliableSpout):
            outputs = ["n"]
            def next_tuple(self): ...
        class Store(TicklessBatchingBolt):
            def process_batch(self, key, tups): ...
        class Job(Topology):
            rows = Rows.spec()
            store = Store.spec(inputs=rows)
    """)
    run = shell.run("txstorm", "check", job, "-o", "topology.message.timeout.secs=2")
    assert run.status == 1
    assert "'store' holds a tuple for up to 2 s" in run.err


def test_java_executors_and_a_cycle_that_no_spout_feeds():
    s = JavaSpout.spec(full_class_name="a.B", outputs=["n"], config={"topology.tasks": 3})
    loop = bolt(None).spec(inputs=GlobalStreamId("loop"))
    layout = Layout(topology(s=s, z=sink([]).spec(inputs=s), loop=loop), {})
    assert draw_tree(layout, ascii_only=True).splitlines() == [
        "s         Java spout a.B, 3 tasks on 1 executor",
        "`-> z     bolt Step, 1 task                      [n] shuffle",
        "loop      bolt Step, 1 task",
        "`-> loop  back, in a cycle                       [n] shuffle",
    ]


def test_names_stay_text():
    name = '_a_ "]|<b>#9;`\n\x1b[2J'
    s = source([], outputs=[Stream([name], name)]).spec(name)
    layout = Layout(topology(s=s, z=sink([]).spec(inputs=s[name])), {})
    assert [line.isprintable() for line in draw_tree(layout).split("\n")] == [True, True]
    labels = re.findall('"(.*?)"', draw_mermaid(layout).replace("<br>", " "))
    assert len(labels) == 3
    assert all(re.fullmatch(r"([a-zA-Z\d ,]|#\d+;)+", label) for label in labels)
    assert re.sub(r"#(\d+);", lambda code: chr(int(code[1])), labels[0]).startswith(repr(name))


class Misspelt(Bolt):
    output = ["n"]
    autoack = False

    def initialise(self, conf, context): ...
    def proces(self, tup):
        self.emit([1])


class Empty(BatchingBolt):
    pass


class Careless(Spout):
    outputs = ["a", "b", Stream(["a"], "other")]

    def next_tuple(self):
        self.emit("ab")
        self.emit([1, 2], 7, "other")
        self.emit([1], stream="othre")


class Unlimited(BatchingBolt):
    auto_ack = (False,)
    max_batch_size = "100"
    max_held = None
    ticks_between_batches = -1

    def process_batch(self, key, tups): ...


class Dogged(ReliableSpout):
    exit_on_exception = "False"
    max_fails = None
    backoff_secs = -1

    def next_tuple(self): ...


@pytest.mark.parametrize(
    ("cls", "endings"),
    [
        (Unlimited, ["no comma", "size must be a number from 0, not '100'", "None", "not -1"]),
        (Dogged, ["not -1", "no comma", "Dogged.max_fails must be a number, not None"]),
        (Misspelt, ["rename proces", "auto_ack?", "initialize?", "outputs?", "outputs = [...]"]),
        (Empty, ["has no process_batch method: write one"]),
        (Careless, ["in a list", "are ['a']: give one for each", "did you mean 'other'?"]),
    ],
)
def test_lint(cls, endings):
    findings = list(lint(cls.spec()))
    assert len(findings) == len(endings), findings
    assert all(map(str.endswith, findings, endings)), findings


class Computed(Bolt):
    outputs = ["a", "b"]
    auto_acks = 3

    def initialize(self, conf, context):
        self.process = self.process_ticks

    def process_ticks(self, tup):
        self.emit([*tup.values])
        self.emit([self.auto_acks], stream=tup.stream)
        self.emit([1], **self.options)
        self.emit(tup.values)
        self.socket.emit("event")


class Narrower(Computed):
    outputs = ["a"]


class Stamping(Bolt):
    outputs = ["a", "stamp"]

    def emit(self, values):
        super().emit([*values, 0])

    def process(self, tup):
        self.emit([1])


class Adaptable(Bolt):
    def process(self, tup):
        if self.outputs:
            self.emit([1])


class Reporting(Bolt):
    def report(self, error):
        self.emit([error], stream="errors")


class Quiet(Reporting):
    def process(self, tup): ...


class Limited(ReliableSpout):
    max_files = 3

    def next_tuple(self): ...


FILES = Limited.max_files


class Configured(BatchingBolt):
    max_batch_size = None
    max_held = property(lambda self: 5)
    max_fails = secs_between_batches = "its own business"

    def initialize(self, conf, context):
        self.max_batch_size = conf["size"]

    def process_batch(self, key, tups):
        print(self.max_fails, self.secs_between_batches)


class Tireless(ReliableSpout):
    max_fails = None

    def next_tuple(self): ...

    def fail(self, tup_id):
        if self.max_fails is not None:
            super().fail(tup_id)


RIGHT = Computed, Narrower, Stamping, Adaptable, Quiet, Limited, Configured, Tireless


@pytest.mark.parametrize("cls", [*RIGHT, sink([]), source([])])
def test_code_that_may_be_right_raises_no_alarm(cls):
    assert list(lint(cls.spec())) == []
