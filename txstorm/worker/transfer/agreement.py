"""Finds a peer whose topology differs from this worker's, and decides which of the two must go.

Every segment and envelope carries its sender's fingerprint, and is ignored if that differs, so no
tuple passes. That alone would look like a hung peer. So a worker sends a greeting to a peer that
differs or does not answer, and they exchange facts until each knows that the other has them:

    A -> B  my fingerprint
    B -> A  my fingerprint, my facts
    A -> B  my facts, and I have heard yours
    B -> A  I have heard yours

A worker that has run with all its peers logs the difference, and waits for a peer that matches.
A worker that has not may be the bad deployment, so it fails, once its peers have been told.

A JVM exits at a message that is not a tuple. So under Storm's protocol a worker only answers.
"""

import linecache
from collections import deque
from collections.abc import Mapping
from math import inf
from types import FunctionType
from weakref import WeakKeyDictionary

from txstorm.topology.fingerprint import Description, describe, name_differences
from txstorm.topology.layout import Layout
from txstorm.wire.native import greeting
from txstorm.wire.native.greeting import Greeting
from txstorm.worker.assignment import Address
from txstorm.worker.monitoring.stats import log
from txstorm.worker.runtime import Runtime

ADVICE = "give every worker the same topology and configuration"
GREETING_DELAY = 1.0  # More than a linked peer waits for an answer before it sends a greeting.

_descriptions: WeakKeyDictionary[Layout, Description] = WeakKeyDictionary()


def _description_of(layout: Layout) -> Description:
    """Describe each layout only once, since source files and a grouping's state may change."""
    if layout not in _descriptions:
        _descriptions[layout] = describe(layout, _read_source)
    return _descriptions[layout]


def _read_source(function: FunctionType) -> list[str]:
    return linecache.getlines(function.__code__.co_filename, function.__globals__)


class Agreement:
    """Whether this worker has run with its topology, and its failure if it meets another first."""

    def __init__(self, runtime: Runtime, address: Address) -> None:
        self.runtime = runtime
        self.address = address
        self.ours = _description_of(runtime.layout)
        self.has_run = False
        """Whether every peer has, at some time, been seen to match."""
        self.attempt: int | None = None if runtime.layout.is_checkpointed else 0
        """Only workers of the same attempt trade tuples. It is None until this one has joined."""
        self.overheard: deque[int] = deque(maxlen=greeting.MAX_OVERHEARD)
        settings = runtime.layout.settings
        longest_wait = settings.max_wait_ms / 1000
        self.patience = longest_wait + settings.handshake_timeout
        """How many seconds a running peer may need to link to this worker, and so to answer."""
        self._time_to_object = longest_wait + GREETING_DELAY
        self._all_linked_since = inf

    def review(self, linked: Mapping["TopologyCheck", bool]) -> None:
        """Call this at every turn until `has_run`, with whether each peer is `linked`."""
        if self.runtime.errors.fatal:
            return  # Ending the worker again would ask for another turn, for ever.
        differing = [check for check in linked if check.differs]
        if not differing:
            self.has_run = all(check.matches for check in linked) or self._none_objects(linked)
        elif named := [check for check in differing if check.difference]:
            # A peer that has no link, and has never been heard, may not have been started.
            present = [check for check in linked if linked[check] or check.differs]
            all_told = all(check.matches or check.was_told for check in present)
            if all_told or any(check.is_overdue for check in named):
                clearest = max(named, key=lambda check: check.has_facts)
                self.runtime.errors.end_worker(f"{clearest.difference}: {ADVICE}")

    def _none_objects(self, linked: Mapping["TopologyCheck", bool]) -> bool:
        """Under Storm's protocol no peer says that it matches, so silence counts as a match."""
        now = self.runtime.now()
        if self.runtime.layout.has_jvms and all(linked.values()):
            self._all_linked_since = min(self._all_linked_since, now)
        else:
            self._all_linked_since = inf
        return now >= self._all_linked_since + self._time_to_object


class TopologyCheck:
    """What is known of the topology at one address, and the greetings that go there."""

    def __init__(self, agreement: Agreement, address: Address) -> None:
        self.difference: str | None = None
        self.has_facts = False
        """Whether `difference` comes from the peer's facts, and so names what differs."""
        self.was_told = False
        """Whether a process there has ever said that it knows how we differ."""
        self.is_refused = False
        """Whether the process that is now linked has been heard to differ."""
        self.greeting_is_due = False
        self.heard_at = inf
        """When the fingerprint there was first heard."""
        self._agreement = agreement
        self._ours = agreement.ours
        self._address = address
        self._theirs: int | None = None
        self._is_told = False  # As `was_told`, but of the process that is now linked.
        self._wants_answer = False
        self._asked_at = -inf

    @property
    def matches(self) -> bool:
        return self._theirs == self._ours.fingerprint

    @property
    def differs(self) -> bool:
        return self._theirs is not None and not self.matches

    @property
    def is_settled(self) -> bool:
        """Whether both ends know how they differ, and the peer has stopped asking."""
        now = self._agreement.runtime.now()
        return self._both_know and now >= self._asked_at + GREETING_DELAY

    @property
    def _both_know(self) -> bool:
        return self.is_refused and self._is_told and self.has_facts

    @property
    def is_overdue(self) -> bool:
        return self._agreement.runtime.now() >= self.heard_at + self._agreement.patience

    def admits(self, fingerprint: int) -> bool:
        """Note the fingerprint on a message from there, and say whether it is ours."""
        if fingerprint != self._theirs:
            if self.difference and fingerprint == self._ours.fingerprint:
                log.info("The topology at {peer} now matches", peer=self._address)
            self._theirs, self.heard_at = fingerprint, self._agreement.runtime.now()
            self.difference = None
            self.has_facts = self.was_told = self._is_told = False
        self.is_refused = not self.matches
        return not self.is_refused

    def hear(self, heard: Greeting) -> None:
        if heard.wants_answer:
            self.greeting_is_due, self._asked_at = True, self._agreement.runtime.now()
        is_news = heard.fingerprint != self._theirs
        if self.admits(heard.fingerprint):
            return
        self._is_told = heard.heard == self._ours.fingerprint
        self.was_told |= self._is_told
        self.greeting_is_due |= is_news
        if heard.facts and not self.has_facts:
            self.has_facts = self.greeting_is_due = True
            ours, has_all = self._ours.facts, heard.has_all_facts
            self._name(name_differences(ours, heard.facts, self._address, has_all=has_all))

    def note_no_link(self) -> None:
        """The next link may be to another process."""
        self.is_refused = self._is_told = False

    def beat(self, *, unanswered: bool) -> None:
        """Ask again if anything is unsettled. Only for a peer that cannot be a JVM."""
        if self.is_refused and self.difference is None and self.is_overdue:
            self._name(
                f"the topology at {self._address} differs, and that worker does not say how "
                "(its txstorm may be older)"
            )
        self._wants_answer = (unanswered or self.is_refused) and not self._both_know
        self.greeting_is_due |= self._wants_answer

    def take_greeting(self) -> bytes:
        payload = self.make_greeting()
        self.greeting_is_due = self._wants_answer = False
        return payload

    def make_greeting(self) -> bytes:
        ours = self._ours
        facts = greeting.fit(ours.facts) if self.is_refused and not self._is_told else {}
        return greeting.encode(
            Greeting(
                address=str(self._agreement.address),
                fingerprint=ours.fingerprint,
                heard=self._theirs if self.matches or self.has_facts else None,
                wants_answer=self._wants_answer,
                facts=facts,
                has_all_facts=len(facts) == len(ours.facts),
                overheard=list(self._agreement.overheard),
            )
        )

    def _name(self, difference: str) -> None:
        self.difference = difference
        if self._agreement.has_run:  # Otherwise the worker's failure will name it.
            log.error(
                "Refusing {peer}, and waiting for a worker that matches: {difference}: {advice}",
                peer=self._address,
                difference=difference,
                advice=ADVICE,
            )
