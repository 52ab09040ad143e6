from pathlib import Path

from streamparse import ReliableSpout


class Orders(ReliableSpout):
    outputs = ["customer", "amount"]

    def initialize(self, storm_conf, context):
        self.rows = list(enumerate(Path("orders.txt").read_bytes().splitlines()))
        self.logger.info("%s from %s", storm_conf["greeting"], self.topology_name)

    def next_tuple(self):
        if self.rows:
            number, row = self.rows.pop()
            customer, amount = row.split()
            self.emit([customer, int(amount)], tup_id=number)

    def ack(self, tup_id):
        super().ack(tup_id)
        if not self.rows and not self.unacked_tuples:
            self.log("all orders are in")
