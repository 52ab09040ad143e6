"""An open page hears how its run ended."""

import msgspec
import pytest
from twisted.internet.defer import Deferred
from twisted.internet.testing import MemoryReactorClock

from support.transports import elapse
from txstorm.watch.page import Page
from txstorm.watch.view import View


@pytest.fixture
def clock():
    return MemoryReactorClock()


@pytest.fixture
def page(clock, monkeypatch):
    async def close():
        pass

    page = Page(clock, 8000, View)
    monkeypatch.setattr(page._server, "close", close)
    return page


def ask(page):
    return msgspec.json.decode(page._reply_with_view().body, type=View).headline


def test_a_busy_browser_is_waited_for_until_it_has_heard(clock, page):
    ask(page)
    elapse(clock, 2)
    closed = Deferred.fromCoroutine(page.close("The end"))
    elapse(clock, 2)
    assert (closed.called, ask(page)) == (False, "The end")
    elapse(clock, 0.25)
    assert closed.called


def test_a_page_that_was_closed_is_not_waited_for_long(clock, page):
    ask(page)
    closed = Deferred.fromCoroutine(page.close("The end"))
    elapse(clock, 5.25)
    assert closed.called


def test_a_page_that_was_never_opened_is_not_waited_for(page):
    assert Deferred.fromCoroutine(page.close("The end")).called
