"""A job of dicts: it parses JSON events, adds to each, and counts them by a key that it derives."""

import json
from urllib.parse import parse_qsl

from laps import TimedLaps
from on_txstorm import Count

from txstorm import Bolt, Grouping, ReliableSpout, Topology


class Lines(TimedLaps, ReliableSpout):
    outputs = ["line"]


class Parse(Bolt):
    outputs = ["event"]

    def process(self, tup):
        self.emit([json.loads(tup.values.line)])


class Enrich(Bolt):
    outputs = ["word", "event"]

    def process(self, tup):
        event = tup.values.event
        event["path"], _, query = event.pop("url").partition("?")
        event["query"] = dict(parse_qsl(query))
        event["is_error"] = event["status"] >= 500
        self.emit([event["query"]["q"], event])


class Events(Topology):
    lines = Lines.spec()
    parse = Parse.spec(inputs=[lines], par=2)
    enrich = Enrich.spec(inputs=[parse], par=2)
    count = Count.spec(inputs={enrich: Grouping.fields("word")}, par=2)
