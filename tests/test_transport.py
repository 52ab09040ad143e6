import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from twisted.internet.task import Clock

from txstorm.errors import ConfigError
from txstorm.plugins import local, netty, zeromq
from txstorm.transport import TransportFactory

KEY = "storm.messaging.transport"
MANUAL = Path(__file__).parent.parent / "docs/guide/transports.md"


class Undeclared:
    """Has the form of a context, without naming the interface."""

    def __init__(self):
        self.prepared = []

    def prepare(self, conf):
        self.prepared.append(conf)

    def bind(self, topology_id, port): ...
    def connect(self, topology_id, host, port): ...
    def term(self): ...


class Maker:
    def make_context(self, conf):
        context = Undeclared()
        context.prepare(conf)
        return context


class Endless:
    prepare, bind, connect = Undeclared.prepare, Undeclared.bind, Undeclared.connect


class Hostless(Undeclared):
    def connect(self, port): ...


class Demanding(Undeclared):
    def __init__(self, licence): ...


@pytest.fixture(autouse=True)
def plugins(monkeypatch):
    module = SimpleNamespace(
        **{each.__name__: each for each in (Undeclared, Maker, Endless, Hostless, Demanding)},
        maker=Maker(),
        make_context=Maker().make_context,
        bad_maker=SimpleNamespace(make_context=lambda conf: Endless()),
        __spec__=None,
    )
    monkeypatch.setitem(sys.modules, "acme", module)


def run_python(code, folder):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)


def test_the_default_is_netty():
    assert isinstance(TransportFactory.make_context({}), netty.Context)


@pytest.mark.parametrize("package", ["org.apache.storm.messaging", "backtype.storm.messaging"])
@pytest.mark.parametrize(("name", "plugin"), [("netty", netty), ("local", local)])
def test_storms_class_names_select_ours(package, name, plugin):
    context = TransportFactory.make_context({KEY: f"{package}.{name}.Context"})
    assert isinstance(context, plugin.Context)


def test_storms_name_for_its_zeromq_transport_selects_ours():
    context = TransportFactory.make_context({KEY: "backtype.storm.messaging.zmq"})
    assert isinstance(context, zeromq.Context)


@pytest.mark.parametrize("name", ["acme.Undeclared", "acme.Maker", "acme.maker", "acme"])
def test_either_form_gives_a_context_prepared_once(name):
    conf = {KEY: name, "acme.colour": "red"}
    assert TransportFactory.make_context(conf).prepared == [conf]


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("no_such_package.Context", "does not name an object"),
        ("txstorm.plugins.netty.Contest", "no attribute 'Contest'"),
        ("not a name", "cannot be loaded"),
        ("acme.Demanding", "cannot be loaded.*licence"),
        ("acme.Endless", r"IContext\.term\(\) attribute was not provided"),
        ("acme.Hostless", r"IContext\.connect.*too many arguments|allow enough arguments"),
        ("acme.bad_maker", r"make_context did not return an IContext.*term"),
        ("txstorm.plugins.netty", "has no make_context and is not an IContext"),
    ],
)
def test_a_wrong_plugin_is_named(name, complaint):
    with pytest.raises(ConfigError, match=complaint) as raised:
        TransportFactory.make_context({KEY: name})
    assert f"{KEY} is {name!r}" in str(raised.value)


def test_a_bad_setting_is_refused_by_prepare():
    with pytest.raises(ConfigError, match="min_wait_ms"):
        netty.Context(Clock()).prepare({"storm.messaging.netty.min_wait_ms": "soon"})


def test_no_reactor_is_installed_until_one_is_needed(tmp_path):
    code = """
import sys
from twisted.internet.task import Clock
from txstorm.plugins import local, netty
local.Context(Clock()), netty.Context(Clock())
print("twisted.internet.reactor" in sys.modules)
"""
    assert run_python(code, tmp_path).stdout == "False\n"


def test_the_manuals_example_prints_what_it_says(tmp_path):
    code, output = re.search(
        r"```python\n(.*?)```.*?```text\n(.*?)```", MANUAL.read_text(), re.S
    ).groups()
    result = run_python(code, tmp_path)
    assert (result.returncode, result.stdout, result.stderr) == (0, output, "")


def test_a_plugin_that_lacks_a_dependency_names_it(tmp_path, monkeypatch):
    (tmp_path / "needy").mkdir()
    (tmp_path / "needy" / "plugin.py").write_text("import its_dependency")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ConfigError, match="No module named 'its_dependency'"):
        TransportFactory.make_context({KEY: "needy.plugin.Context"})
