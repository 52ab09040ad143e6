import pytest

from support.rig import UNPACED, sink, source, topology
from txstorm.worker.transfer.native.linger import THICK


class Burst:
    """A spout's worker seems busy, and sends to a sink in another. The rest are bystanders."""

    def __init__(self, rig, peers):
        self.rig, self.seen, self.is_busy, self._rows = rig, [], True, []

        def next_tuple(spout):
            while self._rows:
                spout.emit([self._rows.pop()])

        s = source([], next_tuple=next_tuple).spec()
        parts = topology(s=s, z=sink(self.seen).spec(inputs=s))
        rig.start(parts, ["s", "__acker"], ["z"], *[[]] * (peers - 1), conf=UNPACED)
        rig.workers[0]._coordinator._linger._is_busy = lambda: self.is_busy
        rig.advance(1.05, 0.05)

    def send(self, count):
        self._rows += range(count)
        self.rig.settle()


@pytest.mark.parametrize(
    ("peers", "count", "arrived"),
    [(3, THICK, 0), (3, 499, 0), (3, 500, 500), (3, THICK - 1, THICK - 1), (1, THICK, THICK)],
)
def test_only_small_segments_of_a_thick_stream_among_several_peers_wait(rig, peers, count, arrived):
    burst = Burst(rig, peers)
    burst.send(count)
    assert len(burst.seen) == arrived


@pytest.mark.parametrize(("is_busy", "seconds"), [(True, 0.008), (False, 0.002)])
def test_they_leave_when_time_is_up_or_the_executors_rest(rig, is_busy, seconds):
    burst = Burst(rig, peers=5)
    burst.send(THICK)
    burst.is_busy = is_busy
    rig.advance(seconds - 0.001, 0.001)
    assert burst.seen == []
    rig.advance(0.003, 0.001)
    assert len(burst.seen) == THICK
