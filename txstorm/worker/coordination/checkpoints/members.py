"""Gathers the workers of an attempt, and notices when one of them is gone.

A worker draws a new incarnation for each attempt, as it does for each process. So a member is a
peer together with its incarnation, and an invitation is good for only that one.
"""

import zlib

from txstorm.state.format import Manifest
from txstorm.wire.native.control import Answer, Begin, Phase
from txstorm.worker.assignment import Assignment
from txstorm.worker.transfer.native.native_peer import NativePeer, Peers

WAITING = Answer(0)
"""What a worker says until it has carried out an order."""


def are_waiting(peers: Peers) -> bool:
    """Whether every peer is free to join an attempt."""
    return all(
        peer.is_answering
        and peer.latest(Answer) == WAITING
        and peer.last_status.phase is Phase.STARTING
        and not peer.last_status.attempt
        for peer in peers
    )


def find_invitation(peers: Peers, assignment: Assignment) -> tuple[NativePeer, Begin] | None:
    """Each worker must have the same idea of which tasks are another's to store."""
    for peer in peers:
        begin = peer.latest(Begin)
        is_for_us = begin and begin.incarnation == peer.session.us.incarnation
        if begin and is_for_us and begin.placement == _placement(assignment):
            return peer, begin
    return None


class Members:
    """The leader knows them all from the start. A follower knows the leader, and hears the rest."""

    def __init__(self, peers: Peers, known: Peers) -> None:
        self._peers = peers
        self._incarnations = {peer: _incarnation(peer) for peer in known}

    def invite(self, manifest: Manifest, assignment: Assignment) -> None:
        for peer, incarnation in self._incarnations.items():
            peer.tell(Begin(manifest.attempt, manifest.run_id, incarnation, _placement(assignment)))

    def find_departure(self) -> str | None:
        """What has become of a member, if that ends the attempt."""
        for peer in self._peers:
            if peer.status.phase is Phase.FINISHED:
                return None
            if peer.status.phase is not Phase.STARTING:
                self._incarnations.setdefault(peer, _incarnation(peer))
        for peer, incarnation in self._incarnations.items():
            if _incarnation(peer) != incarnation:
                return f"the worker at {peer.address} was restarted"
            if peer.status.phase is Phase.STOPPED:
                return f"the worker at {peer.address} has left the attempt"
        return None


def _incarnation(peer: NativePeer) -> int:
    return peer.session.receipt.incarnation


def _placement(assignment: Assignment) -> int:
    hands = [
        sorted(task for tasks in hand for task in tasks) for hand in assignment.executors.values()
    ]
    return zlib.crc32(ascii(sorted(hands)).encode())
