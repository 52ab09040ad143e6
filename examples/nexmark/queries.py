"""Four questions of the Nexmark benchmark, about an auction site. Each leaves its rows in "out".

python examples/nexmark/generate.py
txstorm run examples/nexmark/queries.py:Query5 --workers 2 --fresh
"""

from txstorm import Grouping, Session, Sliding, Topology, Tumbling, WindowedBolt
from txstorm.connectors.files import FileSink, FileSource


class Events(FileSource):
    format = "jsonl"
    time = "ts"
    time_unit = "ms"
    max_delay = 1


class Bids(Events):
    path = "events/bids-*.jsonl"
    fields = ["auction", "bidder", "price", "ts"]
    par = 2


class Rows(FileSink):
    path = "out"
    format = "jsonl"


class Counting(WindowedBolt):
    time = "ts"
    par = 2

    def add(self, count, tup):
        return (count or 0) + 1

    def merge(self, one, other):
        return one + other

    def process_window(self, key, window, count):
        self.emit([key, count, window.start, window.end])


class Highest(WindowedBolt):
    """Passes on each window's tuples that have the highest value in the field `by`."""

    by = ""

    def add(self, best, tup):
        score = getattr(tup.values, self.by)
        if best is None or score > best[0]:
            return [score, [tuple(tup.values)]]
        if score == best[0]:
            best[1].append(tuple(tup.values))
        return best

    def process_window(self, key, window, best):
        self.emit_many(best[1])


class BidsPerAuction(Counting):
    outputs = ["auction", "bids", "start", "end"]
    window = Sliding(10, every=2)


class Hottest(Highest):
    outputs = BidsPerAuction.outputs
    time = "start"
    window = Tumbling(2)  # Each holds the start of one sliding window.
    by = "bids"


class Query5(Topology):
    """Which auctions had the most bids in the last ten seconds? Ask every two."""

    bids = Bids.spec()
    counts = BidsPerAuction.spec(inputs={bids: Grouping.fields("auction")})
    hottest = Hottest.spec(inputs={counts: Grouping.GLOBAL})
    out = Rows.spec(inputs=[hottest])


class HighestBids(Highest):
    outputs = Bids.fields
    time = "ts"
    window = Tumbling(10)
    by = "price"


class Query7(Topology):
    """Which were the highest bids of each ten seconds? The first step shares out the work."""

    bids = Bids.spec()
    by_auction = HighestBids.spec(inputs={bids: Grouping.fields("auction")}, par=2)
    overall = HighestBids.spec(inputs={by_auction: Grouping.GLOBAL})
    out = Rows.spec(inputs=[overall])


class NewSellers(WindowedBolt):
    """A window over two inputs joins them."""

    outputs = ["id", "name", "start"]
    time = "ts"
    window = Tumbling(10)

    def add(self, seen, tup):
        name, has_sold = seen or (None, False)
        return (tup.values.name, has_sold) if tup.component == "people" else (name, True)

    def process_window(self, key, window, seen):
        name, has_sold = seen
        if name is not None and has_sold:
            self.emit([key, name, window.start])


class Query8(Topology):
    """Who joined and opened an auction in the same ten seconds?"""

    people = Events.spec(path="events/people.jsonl", fields=["id", "name", "ts"])
    auctions = Events.spec(path="events/auctions.jsonl", fields=["seller", "ts"])
    sellers = NewSellers.spec(
        inputs={people: Grouping.fields("id"), auctions: Grouping.fields("seller")}, par=2
    )
    out = Rows.spec(inputs=[sellers])


class BidsPerSession(Counting):
    outputs = ["bidder", "bids", "start", "end"]
    window = Session(gap=2)


class Query11(Topology):
    """How many bids did each person make in each of their sessions?"""

    bids = Bids.spec()
    sessions = BidsPerSession.spec(inputs={bids: Grouping.fields("bidder")})
    out = Rows.spec(inputs=[sessions])
