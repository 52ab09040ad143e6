"""Secrets from files and variables, keys in files of their own, and the renewal of both."""

import os
import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from twisted.internet.task import Clock

from support import transports
from support.certificates import AUTHORITY, STRANGER, TLS, pem_conf, pkcs12_conf
from support.transports import HOST, NETTY, numbered, receive, secret
from txstorm.config import KEYS, Settings
from txstorm.errors import ConfigError
from txstorm.plugins.netty import Context, credentials
from txstorm.transport import TransportFactory

SECRET, KEY_PATH = KEYS["secret"], KEYS["keystore_key"]
AUTHENTICATED = {NETTY + "authentication": True}
PAST = datetime(2001, 1, 1, tzinfo=UTC)


def days(count):
    return datetime.now(UTC).replace(microsecond=0) + timedelta(count)


def complaint(conf):
    with pytest.raises(ConfigError) as caught:
        TransportFactory.make_context(conf)
    return str(caught.value)


def two_files(folder, issuer=AUTHORITY, **dates):
    issued = issuer.issue_cert("worker.example", **dates)
    (folder / "tls.crt").write_bytes(b"".join(pem.bytes() for pem in issued.cert_chain_pems))
    issued.private_key_pem.write_to_path(folder / "tls.key")
    paths = {TLS + "keystore.path": str(folder / "tls.crt"), KEY_PATH: str(folder / "tls.key")}
    return pem_conf(folder, trusted=issuer) | paths


@pytest.mark.parametrize("saved", ["é 1", "é 1\n", "é 1\r\n\r\n", "\ufeffé 1\r\n", "\né 1"])
def test_a_secret_as_people_save_it(tmp_path, monkeypatch, saved):
    (tmp_path / "secret").write_bytes(saved.encode())
    monkeypatch.setenv("SAVED", saved)
    for source in {f"{SECRET}.file": str(tmp_path / "secret")}, {f"{SECRET}.env": "SAVED"}:
        conf = AUTHENTICATED | source | {SECRET: "loses"}
        assert TransportFactory.make_context(conf).settings.secret == "é 1"


@pytest.mark.parametrize(("held", "problem"), [("", "empty"), (" ", "empty"), ("\udcff", "UTF-8")])
def test_a_bad_variable(monkeypatch, held, problem):
    monkeypatch.setenv("HELD", held)
    assert problem in complaint(AUTHENTICATED | {f"{SECRET}.env": "HELD"})


@pytest.mark.parametrize("expanded", ["hunter2", "9f86d081884c7d65", "AB12" * 8])
def test_a_secret_given_in_place_of_its_variables_name_is_not_shown(expanded):
    assert expanded not in complaint(AUTHENTICATED | {f"{SECRET}.env": expanded})


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: None, "cannot be read: No such file"),
        (lambda path: path.write_text(" \n"), "is empty"),
        (lambda path: path.write_text("hunter2", "utf-16"), "is not UTF-8"),
        (lambda path: path.write_text("hunter2" * 10_000), "has over 65536 bytes"),
        (os.mkfifo, "is not a plain file"),
    ],
)
def test_a_bad_file_is_named_and_not_quoted(tmp_path, make, message):
    make(tmp_path / "secret")
    conf = AUTHENTICATED | {f"{SECRET}.file": str(tmp_path / "secret")}
    Settings.from_conf(conf)  # Only a transport reads it.
    assert f"{SECRET}.file is '{tmp_path}/secret', which {message}" in complaint(conf)
    assert "hunter2" not in complaint(conf)


@pytest.mark.parametrize(
    ("conf", "message"),
    [
        ({f"{SECRET}.env": "TXSTORM_UNSET"}, "is 'TXSTORM_UNSET', which is unset"),
        ({f"{SECRET}.env": "A", f"{SECRET}.file": "b"}, "are both set"),
        ({f"{SECRET}.file": 7}, "must be the name of a file"),
        ({f"{SECRET}.flie": "a"}, f"did you mean {SECRET}.file"),
    ],
)
def test_a_bad_source(conf, message):
    assert message in complaint(AUTHENTICATED | conf)


def test_secrets_and_passwords_from_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("HIDDEN", "hunter2")
    conf = pkcs12_conf(tmp_path, "hunter2") | AUTHENTICATED
    for key in TLS + "keystore.password", TLS + "truststore.password", SECRET:
        conf |= {key: None, f"{key}.env": "HIDDEN"}
    assert TransportFactory.make_context(conf).settings.secret == "hunter2"


def test_a_key_that_is_not_the_certificates(tmp_path):
    conf = two_files(tmp_path)
    assert f"name its file in {KEY_PATH}" in complaint(conf | {KEY_PATH: None})
    assert "has no private key" in complaint(conf | {KEY_PATH: str(tmp_path / "tls.crt")})
    assert "no certificate for the key in" in complaint(
        conf | {KEY_PATH: str(tmp_path / "worker.pem")}
    )


@pytest.mark.parametrize(("name", "end"), [("tls.crt", 200), ("trusted", -8)])
def test_a_store_cut_short_after_its_first_certificate_is_refused(tmp_path, name, end):
    conf = two_files(tmp_path) | {TLS + "truststore.path": str(tmp_path / "trusted")}
    AUTHORITY.cert_pem.write_to_path(tmp_path / "trusted")
    with open(tmp_path / name, "ab") as store:
        store.write(STRANGER.cert_pem.bytes()[:end])
    assert f"{name}', which is cut short" in complaint(conf)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("key", ["keystore.path", "truststore.path"])
def test_no_damage_to_a_certificate_raises_anything_but_a_config_error(tmp_path, key):
    conf = two_files(tmp_path)
    path = Path(conf[TLS + key])
    whole, refused = ssl.PEM_cert_to_DER_cert(path.read_text()), 0
    for at in range(0, len(whole), 5):
        path.write_text(ssl.DER_cert_to_PEM_cert(whole[:at] + b"\xff" + whole[at + 1 :]))
        try:
            credentials.Credentials.read(conf)
        except ConfigError:
            refused += 1
    assert refused


def test_renewal_outlasts_a_change_of_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("secret").write_text("old")
    conf = AUTHENTICATED | {f"{SECRET}.file": "secret"}
    source = credentials.CredentialSource(conf, clock := Clock())
    Path("secret").write_text("renewed")
    monkeypatch.chdir(tmp_path.parent)
    clock.advance(credentials.CHECK_INTERVAL)
    assert source.current().secret == "renewed"


def test_a_certificate_out_of_its_time_is_refused_at_the_start(tmp_path):
    expired = two_files(tmp_path, not_after=PAST)
    assert "expired at 2001-01-01 00:00:00 UTC: renew it" in complaint(expired)
    trusting = pem_conf(tmp_path) | {TLS + "truststore.path": str(tmp_path / "tls.crt")}
    assert "truststore.path is" in complaint(trusting)
    with open(tmp_path / "tls.crt", "ab") as store:
        store.write(AUTHORITY.cert_pem.bytes())
    TransportFactory.make_context(trusting)  # One valid authority is enough.
    assert "is not valid until" in complaint(two_files(tmp_path, not_before=days(1)))


class RenewalTests(transports.TransportTestCase):
    def setUp(self):
        super().setUp()
        self.folder = Path(self.enterContext(TemporaryDirectory()))

    async def check_renewal(self, conf, renew):
        """`renew` changes the files, and returns the settings of a peer that knows only the new."""
        self.patch(credentials, "CHECK_INTERVAL", 0)
        ours = self.context(conf)
        server = await ours.bind("test", 0)
        earlier = ours.connect("test", HOST, server.port)
        await earlier.when_ready()
        link = earlier.link

        theirs = self.context(renew())
        their_server = await theirs.bind("test", 0)
        ours.connect("test", HOST, their_server.port).send_batch(numbered(1))
        assert await receive(their_server, 1) == numbered(1)
        for client in theirs.connect("test", HOST, server.port), earlier:
            client.send_batch(numbered(1))
            assert await receive(server, 1) == numbered(1)
        assert (earlier.link, self.logs.warnings) == (link, [])

    async def test_a_new_authority_and_certificate(self):
        def renew():
            two_files(self.folder, STRANGER)
            return pem_conf(self.folder, "peer", STRANGER, STRANGER)

        await self.check_renewal(two_files(self.folder), renew)

    async def test_a_new_secret_behind_a_link_as_kubernetes_mounts_it(self):
        def mount(text):
            (self.folder / text).write_text(text)
            (self.folder / "next").symlink_to(text)
            (self.folder / "next").replace(self.folder / "secret")
            return secret(text)

        mount("old")
        conf = AUTHENTICATED | {f"{SECRET}.file": str(self.folder / "secret")}
        await self.check_renewal(conf, lambda: mount("new"))

    def test_a_renewal_that_is_half_done_or_expired_is_passed_over(self):
        first, second = days(1), days(30)
        context = Context(clock := Clock())
        context.prepare(two_files(self.folder, not_after=first))

        def expiry(later=credentials.CHECK_INTERVAL):
            clock.advance(later)
            return context.certificate_expiries()[str(self.folder / "tls.crt")]

        two_files(self.folder, not_after=PAST)
        assert expiry() == expiry() == first.timestamp()
        two_files(self.folder, not_after=second)
        (self.folder / "tls.key").rename(self.folder / "late")
        assert expiry() == first.timestamp()
        (self.folder / "late").rename(self.folder / "tls.key")
        assert expiry(later=0) == first.timestamp()
        assert expiry() == second.timestamp()
        expired, missing = self.logs.warnings
        assert "expired at" in expired
        assert "cannot be read" in missing
