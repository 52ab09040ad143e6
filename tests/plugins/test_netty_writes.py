"""How the netty client shares its writing between the socket and Twisted."""

from support.transports import NETTY, FakeReactorTestCase, attach, messages_in, numbered


class WriteTests(FakeReactorTestCase):
    def link(self, conf=()):
        """The socket takes `self.room` bytes, and `self.stream` gets all that is written."""
        client = self.connect(conf)
        transport = attach(self.attempt())
        self.room, self.stream = 2**30, bytearray()

        def sendmsg(pieces):
            if not self.room:
                raise BlockingIOError
            taken = b"".join(pieces)[: self.room]
            self.room -= len(taken)
            self.stream += taken
            return len(taken)

        transport.getHandle().sendmsg.side_effect = sendmsg
        transport.write.side_effect = self.stream.extend
        return client, transport

    def test_a_lone_message_is_in_the_socket_before_the_reactor_turns(self):
        client, transport = self.link()
        for message in numbered(3):
            client.send_batch([message])
            assert messages_in(self.stream)[-1] == message
            self.reactor.advance(0.001)
        transport.write.assert_not_called()

    def test_a_burst_of_small_sends_shares_a_few_writes(self):
        client, transport = self.link()
        for message in numbered(500):
            client.send_batch([message])
        client.link.resumeProducing()
        assert messages_in(self.stream) == numbered(500)
        assert transport.write.call_count + transport.getHandle().sendmsg.call_count == 3

    def test_the_socket_may_fill_at_any_byte(self):
        sent = numbered(11)
        for room in range(170):
            client, _ = self.link({NETTY + "transfer.batch.size": 30})
            self.room = room
            client.send_batch(sent)
            # Twisted gets no more than the rest of one batch, so the others outlive a break.
            assert len(self.stream) <= room + 30
            assert messages_in(self.stream) == sent[: len(sent) - client.pending]
            self.room = 2**30
            self.reactor.advance(0.001)
            client.link.resumeProducing()
            assert (messages_in(self.stream), client.pending) == (sent, 0)

    def test_what_a_broken_link_had_not_written_is_counted(self):
        client, transport = self.link({NETTY + "transfer.batch.size": 30})
        self.room = 60
        client.send_batch(numbered(11))
        closed = client.close()
        transport.abortConnection()
        assert self.successResultOf(closed) == 11 - 4
