"""An open page hears how its run ended."""

import msgspec
import pytest
from twisted.internet.defer import CancelledError, Deferred, maybeDeferred
from twisted.internet.testing import MemoryReactorClock
from twisted.python.failure import Failure

from support.transports import elapse
from txstorm.watch.page import Page
from txstorm.watch.view import View


@pytest.fixture
def clock():
    return MemoryReactorClock()


@pytest.fixture
def view():
    return View()


@pytest.fixture
def page(clock, view, monkeypatch):
    async def close():
        pass

    page = Page(clock, 8000, lambda: view)
    monkeypatch.setattr(page._server, "close", close)
    return page


def ask(page):
    """Return the request, and a list that its headline will be put in."""
    heard, request = [], maybeDeferred(page._reply_with_next_view)
    request.addCallback(lambda reply: heard.append(msgspec.json.decode(reply.body)["headline"]))
    return request.addErrback(Failure.trap, CancelledError), heard


def close(page, view):
    view.headline = "The end"
    return Deferred.fromCoroutine(page.close())


def test_a_waiting_page_hears_at_once_and_does_not_delay_the_exit(clock, page, view):
    page._reply_with_document()
    _, heard = ask(page)
    closed = close(page, view)
    assert heard == ["The end"]
    elapse(clock, 0.25)
    assert closed.called


def test_a_busy_browser_is_waited_for_until_it_has_heard(clock, page, view):
    _, heard = ask(page)
    elapse(clock, 1.25)
    assert heard == ["Waiting for the workers"]
    closed = close(page, view)
    elapse(clock, 2)
    assert (closed.called, ask(page)[1]) == (False, ["The end"])
    elapse(clock, 0.5)
    assert closed.called


def test_a_page_that_never_asks_again_is_not_waited_for_long(clock, page, view):
    page._reply_with_document()
    closed = close(page, view)
    elapse(clock, 4)
    assert closed.called


def test_a_page_that_was_closed_leaves_nothing_to_wait_for(clock, page, view):
    ask(page)[0].cancel()
    assert clock.getDelayedCalls() == []
    assert close(page, view).called
