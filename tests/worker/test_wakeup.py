from threading import Thread, get_ident

from twisted.internet import reactor
from twisted.internet.defer import DeferredQueue
from twisted.trial.unittest import TestCase

from txstorm.worker.wakeup import open_wakeup


class WakeupTests(TestCase):
    async def test_another_thread_has_the_reactor_call_back(self):
        calls = DeferredQueue()
        with open_wakeup(reactor, lambda: calls.put(get_ident())) as wake:
            for _ in range(2):
                Thread(target=wake).start()
                self.assertEqual(await calls.get(), get_ident())

    def test_a_full_or_closed_pipe_holds_no_thread_up(self):
        readers = reactor.getReaders()
        with open_wakeup(reactor, self.fail) as wake:
            for _ in range(70_000):
                wake()
        wake()
        self.assertEqual(reactor.getReaders(), readers)
