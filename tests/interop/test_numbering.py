"""Both sides give a topology's tasks and streams the same numbers, since no names travel."""

import random

import pytest

from interop.harness.their_topology import TheirTopology
from txstorm import Bolt, Spout, Stream, Topology
from txstorm.topology.layout import Layout

# Either side of the system's own names, and two that UTF-16 and Python sort differently.
NAMES = ["1", "10", "9", "A", "Zed", "_x", "a", "a-b", "default", "é", "\uff5e", "\U0001f600"]


def random_topology(rng):
    def component(base):
        streams = [Stream(["field"], name=name) for name in rng.sample(NAMES, rng.randint(1, 4))]
        return type(base.__name__, (base,), {"outputs": streams})

    first, *others = rng.sample(NAMES, rng.randint(2, 6))
    spout = component(Spout)
    specs = [spout.spec(name=first, par=rng.randint(1, 4))]
    source = specs[0][spout.outputs[0].name]
    for name in others:
        specs.append(component(Bolt).spec(name=name, inputs=[source], par=rng.randint(1, 4)))
    return type("Job", (Topology,), {f"spec{n}": spec for n, spec in enumerate(specs)})


@pytest.mark.parametrize("ackers", [0, 1, 3])
def test_tasks_streams_and_fields(jvm, ackers):
    rng = random.Random(ackers)
    for event_loggers in [0, 2] * 5:
        conf = {
            "txstorm.storm.version": jvm.version,
            "topology.acker.executors": ackers,
            "topology.eventlogger.executors": event_loggers,
            "topology.upstream.feedback.enable": rng.random() < 0.5,  # Only Storm 3 heeds it.
        }
        layout = Layout(random_topology(rng), conf)
        storm = TheirTopology(jvm, layout)
        ours = {name: each for name, each in layout.components.items() if each.tasks}
        assert {name: list(each.tasks) for name, each in ours.items()} == storm.tasks
        for name, component in ours.items():
            streams = component.streams.values()
            assert {each.name: each.number for each in streams} == storm.streams[name]
            assert {each.name: list(each.fields) for each in streams} == storm.fields[name]
