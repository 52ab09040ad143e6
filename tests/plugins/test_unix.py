"""The tutorial's transport is safe, and the parts that it stands on hold."""

import os
import socket
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from twisted.internet import reactor
from twisted.internet.endpoints import UNIXClientEndpoint, connectProtocol

from support import transports
from support.transports import HOST, RawPeer, numbered, receive
from txstorm.errors import BindError, ConfigError

KEY = "txstorm.transport.unix.folder"


class UnixTests(transports.TransportTestCase):
    transport = "txstorm_unix.Context"

    def setUp(self):
        super().setUp()
        self.parent = Path(self.enterContext(TemporaryDirectory()))
        self.folder = self.parent / "sockets"
        self.conf = {KEY: str(self.folder)}

    def refusal(self, conf=()):
        with pytest.raises(ConfigError) as raised:
            self.context(conf)
        return str(raised.value)

    def test_the_default_folder_is_private_and_in_the_users_home(self):
        self.enterContext(pytest.MonkeyPatch.context()).setenv("HOME", str(self.parent))
        self.context({KEY: None})
        assert (self.parent / ".txstorm-unix").stat().st_mode & 0o777 == 0o700

    def test_a_folder_that_others_can_enter_or_replace_is_refused(self):
        self.folder.mkdir()
        self.folder.chmod(0o710)
        assert "must be yours, with mode 700" in self.refusal()
        self.folder.chmod(0o700)
        self.parent.chmod(0o777)
        assert "another user could replace" in self.refusal()

    def test_another_users_folder_is_refused(self):
        self.patch(os, "geteuid", lambda: 12345)
        assert "must be yours" in self.refusal()

    def test_bad_settings_are_named(self):
        assert "over 103 bytes" in self.refusal({KEY: str(self.parent / ("x" * 100))})
        assert KEY in self.refusal({KEY: 7})
        assert "use 127.0.0.1" in self.refusal({"txstorm.messaging.bind.host": "192.0.2.1"})

    async def test_the_socket_of_a_killed_server_is_replaced_but_no_other_file(self):
        context = self.context()
        with socket.socket(socket.AF_UNIX) as killed:
            killed.bind(str(self.folder / "6700"))
        server = await context.bind("test", 6700)
        context.connect("test", HOST, 6700).send_batch(numbered(1))
        assert await receive(server, 1) == numbered(1)
        (self.folder / "6701").write_text("mine")
        with pytest.raises(BindError):
            await context.bind("test", 6701)
        await context.term()
        assert [path.name for path in self.folder.iterdir()] == ["6701"]

    async def test_what_is_not_a_task_message_ends_only_its_own_link(self):
        client, server = await self.pair()
        for garbage in b"GET / HTTP/1.1\r\n", b"\xff\x36":
            endpoint = UNIXClientEndpoint(reactor, str(self.folder / str(server.port)))
            peer = await connectProtocol(endpoint, RawPeer())
            peer.transport.write(garbage)
            await peer.lost
        client.send_batch(numbered(1))
        assert await receive(server, 1) == numbered(1)
        assert len(self.logs.warnings) == 1
