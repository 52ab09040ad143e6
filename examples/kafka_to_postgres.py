"""Keeps each user's total in PostgreSQL, exactly, from sales such as {"user": "ann", "amount": 3}.

txstorm run examples/kafka_to_postgres.py -o kafka=localhost:9092 -o database=postgresql:///shop
"""

from typing import NamedTuple

from txstorm import Grouping, StatefulBolt, Topology
from txstorm.connectors import Setting
from txstorm.connectors.kafka import KafkaSource
from txstorm.connectors.sql import SqlSink


class Sale(NamedTuple):
    user: str
    amount: int


class Total(StatefulBolt):
    outputs = ["user", "total"]

    def process(self, tup):
        user, amount = tup.values
        self.state[user] = self.state.get(user, 0) + amount
        self.emit([user, self.state[user]])


class Totals(Topology):
    sales = KafkaSource.spec(servers=Setting("kafka"), topic="sales", format="json", fields=Sale)
    total = Total.spec(inputs={sales: Grouping.fields("user")}, par=2)
    out = SqlSink.spec(
        inputs=[total],
        url=Setting("database"),
        table="totals",
        key="user",
        columns={"user": str, "total": int},
    )
