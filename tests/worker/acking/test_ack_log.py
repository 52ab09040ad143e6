from functools import reduce
from operator import xor

from txstorm.topology.streams import OutputStream
from txstorm.topology.tuples import new_tuple
from txstorm.wire.native.segments import pack_roots
from txstorm.worker.acking.ack_log import AckLog
from txstorm.worker.acking.ack_route import AckRoute
from txstorm.worker.channels.channel import AckChannel
from txstorm.worker.waker import Waker

ACKS = OutputStream("bolt", "__ack_ack", 1, ("id", "value"), False)


def sent(acks, room=100):
    """What the acker gets, if the reactor runs only after all of `acks`."""
    drops = []
    channel = AckChannel(2, room, Waker(lambda: None), lambda: drops.append(1))
    log = AckLog(AckRoute(ACKS, 1, {2: channel}))
    for root, more_roots, edge in acks:
        tup = new_tuple(ACKS, 1, (), 0)
        tup.join_tree(root, edge, more_roots)
        log.ack(tup)
    log.flush()
    log.flush()
    assert not drops
    return [(tup.root, tup.edge) for tup in [channel.take() for _ in range(channel.waiting())]]


def test_neighbouring_acks_for_one_tree_are_folded():
    acks = [(1, None, 0b011), (1, None, 0b110), (-(2**63), None, 2**63 - 1), (1, None, 8)]
    assert sent(acks) == [(1, 0b101), (-(2**63), 2**63 - 1), (1, 8)]


def test_acks_for_several_trees_become_one_for_each_root():
    some, others = pack_roots([7, 8]), pack_roots([8])
    acks = [(1, some, 1), (1, some, 2), (7, others, 4), (1, some, 8)]
    assert dict(sent(acks)) == {1: 0b1011, 7: 0b1111, 8: 0b1111}


def test_acks_that_pile_up_are_folded_and_not_dropped():
    acks = [(1 + number % 2, None, number) for number in range(20_000)]
    found = sent(acks, room=17_000)
    for root in 1, 2:
        values = [value for each, value in found if each == root]
        assert reduce(xor, values) == reduce(xor, [ack[2] for ack in acks if ack[0] == root])
