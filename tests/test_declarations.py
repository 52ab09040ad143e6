"""What a transport declares: its name, its security and its keys."""

import subprocess
import sys
from types import SimpleNamespace
from typing import Annotated, Literal

import pytest
from msgspec import Meta

from support.transports import NETTY, secret
from txstorm import Spout, Topology
from txstorm.cli import transports as listing
from txstorm.cli.wire.streams import why_unreadable
from txstorm.cluster.files import merge_conf, quick_redial
from txstorm.config import SPELLINGS, Settings
from txstorm.errors import ConfigError
from txstorm.interfaces import Security
from txstorm.plugins import local, netty, zeromq
from txstorm.topology.layout import Layout
from txstorm.transport import TransportFactory, TransportOptions
from txstorm.transport.factory import make_trial_context

KEY = "storm.messaging.transport"
OWN = "txstorm.transport.acme."
TLS = {NETTY + "tls.enable": True}


class Bare:
    """Has no base class, and declares nothing."""

    def prepare(self, conf):
        self.conf = conf

    def bind(self, topology_id, port): ...
    def connect(self, topology_id, host, port): ...
    def term(self): ...


class Authenticating(Bare):
    provides = Security.AUTHENTICATION


class Boastful(Bare):
    provides = {"tls"}


class Static:
    def __init__(self, never_called): ...

    @staticmethod
    def makeContext(conf):
        context = Bare()
        context.prepare(conf)
        return context


class Options(TransportOptions):
    transport = "acme"
    broker_url: str
    lanes: Annotated[int, Meta(ge=1)] = 4
    mode: Literal["fast", "safe"] = "safe"
    broker_password: str = "hunter2"


class Keyed(local.Context):
    options_type = Options


class BareKeyed(Bare):
    options_type = Options


@pytest.fixture(autouse=True)
def acme(monkeypatch):
    classes = Bare, Authenticating, Boastful, Static, Keyed, BareKeyed
    module = SimpleNamespace(**{each.__name__: each for each in classes}, __spec__=None)
    module.makeContext = Static.makeContext
    monkeypatch.setitem(sys.modules, "acme", module)


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(package, *entry_points):
        folder = tmp_path / package / f"{package}-1.0.dist-info"
        folder.mkdir(parents=True)
        (folder / "METADATA").write_text(f"Name: {package}\nVersion: 1.0\n")
        (folder / "entry_points.txt").write_text("\n".join(["[txstorm.transports]", *entry_points]))
        monkeypatch.syspath_prepend(folder.parent)

    return install


def make(name, conf=()):
    return TransportFactory.make_context({KEY: name} | dict(conf))


def refusal(name, conf=()):
    with pytest.raises(ConfigError) as raised:
        make(name, conf)
    return str(raised.value)


@pytest.mark.parametrize("name", ["acme.Bare", "acme.Static", "acme", "local"])
@pytest.mark.parametrize(("conf", "needed"), [(secret("s"), "AUTHENTICATION"), (TLS, "TLS")])
def test_security_that_is_not_declared_is_refused(name, conf, needed):
    assert f"{name} does not declare that it provides Security.{needed}" in refusal(name, conf)


def test_only_what_is_declared_is_accepted():
    assert isinstance(make("acme.Authenticating", secret("s")), Authenticating)
    assert "Security.TLS" in refusal("acme.Authenticating", secret("s") | TLS)
    assert "use flags of txstorm.interfaces.Security" in refusal("acme.Boastful", TLS)


@pytest.mark.parametrize(
    ("name", "plugin"), [("netty", netty), ("local", local), ("zeromq", zeromq)]
)
def test_ours_have_short_names(name, plugin):
    assert type(make(name)) is plugin.Context


def test_a_package_adds_a_name_but_cannot_take_another(install):
    install("acme", "pigeon = acme:Bare", "netty = acme:Bare", "zeromq = acme:Bare")
    assert isinstance(make("pigeon"), Bare)
    assert isinstance(make("netty"), netty.Context)
    assert "write acme.Bare or txstorm.plugins.zeromq.Context" in refusal("zeromq")
    assert refusal("pidgeon").endswith("did you mean 'pigeon'?")


@pytest.mark.parametrize("conf", [{}, {KEY: "netty"}])
def test_netty_alone_loads_no_metadata_and_nothing_of_the_worker(conf):
    script = f"""
import sys
import txstorm.plugins.netty, twisted.internet.reactor
sys.modules["importlib.metadata"] = None  # Twisted may have imported it, but we must not.
txstorm.transport.TransportFactory.make_context({conf})
print(*sys.modules)
"""
    modules = subprocess.check_output([sys.executable, "-P", "-c", script], text=True).split()
    assert not [name for name in modules if name.startswith(("txstorm.worker", "txstorm.service"))]


def test_the_list_has_each_transports_declarations_and_survives_a_broken_one(install, capsys):
    install("acme", "acme = acme:Keyed", "broken = acme:Gone", "made = acme:Static")
    assert listing.Options().execute() == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[:6] == [
        "acme: acme.Keyed, from acme 1.0",
        "  provides isolation",
        f"  {OWN}broker.url (required)",
        f"  {OWN}lanes (default 4)",
        f'  {OWN}mode (default "safe")',
        f"  {OWN}broker.password (secret)",
    ]
    assert "'broken', which cannot be loaded: AttributeError" in lines[7]
    assert {"  provides authentication, tls", "made: acme.Static, from acme 1.0"} < set(lines)


def test_the_list_offers_no_name_that_would_not_work(install, capsys, tmp_path):
    install("acme", "exits = acme_exits:Context", "netty = acme:Bare", "zeromq = acme:Bare")
    (tmp_path / "acme/acme_exits.py").write_text("raise SystemExit('install libacme')")
    assert listing.Options().execute() == 0
    listed = capsys.readouterr().out
    assert "cannot be loaded: SystemExit: install libacme" in listed
    assert "netty: acme" not in listed
    assert listed.count("'zeromq', which several packages claim") == 2


def test_a_name_that_finds_no_transport_gets_advice():
    assert refusal("zmq").endswith("did you mean 'zeromq'?")
    assert refusal("no_such.Context").endswith("put its folder on PYTHONPATH")
    assert "is a function: name the class or module" in refusal("acme.makeContext")


def test_a_trial_needs_no_secret_but_checks_the_keys():
    conf = {KEY: "acme.Keyed", OWN + "broker.url": "x", OWN + "broker.password.file": "absent"}
    assert isinstance(make_trial_context(conf), Keyed)
    for mistake in OWN + "broker.password.env", OWN + "brokr.password.file":
        with pytest.raises(ConfigError, match=mistake):
            make_trial_context(conf | {mistake: "A"})


def test_the_wire_commands_need_none_of_a_transports_keys_to_tell_that_it_is_not_netty():
    assert "only netty's frames" in why_unreadable(Settings(transport="acme.Keyed"))


def test_declared_keys_are_read_and_null_means_the_default():
    options = make("acme.Keyed", {OWN + "broker.url": "x", OWN + "lanes": None}).options
    assert (options.broker_url, options.lanes) == ("x", 4)
    assert "hunter2" not in repr(options)


@pytest.mark.parametrize("name", ["acme.Keyed", "acme.BareKeyed"])
@pytest.mark.parametrize(
    ("conf", "complaint"),
    [
        ({OWN + "broker.url": None}, f"{OWN}broker.url is not set"),
        ({OWN + "lane": 2}, f"did you mean {OWN}lanes?"),
        ({"txstorm.transport.acne.lanes": 2}, f"did you mean {OWN}lanes?"),
        ({OWN[:-1]: {"lanes": 2}}, "is not a setting"),
        ({OWN + "lanes": "2"}, "did you mean 2, without quotes?"),
        ({OWN + "lanes": 0}, f"{OWN}lanes is 0: Expected `int` >= 1"),
        ({OWN + "mode": "quick"}, "use one of fast, safe"),
        ({OWN + "broker.password": 1234}, f"{OWN}broker.password must be quoted text"),
    ],
)
def test_declared_keys_are_checked_like_ours(name, conf, complaint):
    assert complaint in refusal(name, {OWN + "broker.url": "x"} | conf)


def test_a_declared_password_can_come_from_a_file_or_the_environment(tmp_path, monkeypatch):
    conf, key = {OWN + "broker.url": "x"}, OWN + "broker.password"
    (tmp_path / "secret").write_text("filed\n")
    monkeypatch.setenv("ACME", "exported")
    file, env = {f"{key}.file": str(tmp_path / "secret")}, {f"{key}.env": "ACME"}
    assert make("acme.Keyed", conf | file).options.broker_password == "filed"
    assert make("acme.Keyed", conf | env).options.broker_password == "exported"
    assert "are both set" in refusal("acme.Keyed", conf | file | env)


def test_keys_pass_only_if_another_installed_transport_could_own_them(install):
    assert "declares no keys" in refusal("netty", {OWN + "lanes": 2})
    assert "declares no keys" in refusal("netty", {"txstorm.transport.netty.lanes": 2})
    install("acme", "acme = acme:Keyed")
    assert isinstance(make("netty", {OWN + "lanes": 2}), netty.Context)


def test_transports_are_told_apart_by_name_and_not_by_module(install):
    install("acme", "acme = acme:Keyed", "bare = acme:Bare", "made = acme:Static")
    assert isinstance(make("bare", {OWN + "lanes": 2}), Bare)
    for name in "made", "acme.Static":
        assert "declares no keys" in refusal(name, {"txstorm.transport.made.lanes": 2})


@pytest.mark.parametrize("name", ["acme.Static", "acme"])
def test_storms_spelling_of_make_context_works(name):
    assert TransportFactory.makeContext({KEY: name}).conf == {KEY: name}


@pytest.mark.parametrize(("other", "key"), SPELLINGS.items())
def test_two_spellings_are_one_key(other, key):
    assert Settings.from_conf({other: 200}) == Settings.from_conf({key: 200}) != Settings()
    assert Settings.from_conf({other: 200, key: 200}) == Settings.from_conf({other: None, key: 200})
    assert make("acme.Bare", {other: 200}).conf[key] == 200
    assert f"{other} is 200 and {key} is 300" in refusal("netty", {other: 200, key: 300})
    assert refusal("netty", {other: "soon"}).startswith(f"{other} is 'soon'")


def test_either_spelling_outweighs_a_clusters_default_and_our_own():
    own = merge_conf({NETTY + "min.sleep.ms": 70}, {NETTY + "min.sleep.ms": 80})
    assert Settings.from_conf({NETTY + "min_wait_ms": 100} | own).min_wait_ms == 80
    assert not quick_redial(own)


@pytest.mark.parametrize("key", [NETTY + "max.retries", OWN + "lanes"])
def test_a_component_cannot_set_a_transports_key(key):
    class Idle(Spout):
        def next_tuple(self): ...

    class Job(Topology):
        idle = Idle.spec(config={key: 1})

    with pytest.raises(ConfigError, match=f"{key} applies to the whole topology"):
        Layout(Job, {})
