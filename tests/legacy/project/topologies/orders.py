from shop.bolts import Gather, Total
from shop.spouts import Orders
from streamparse import Grouping, Topology


class Shop(Topology):
    orders = Orders.spec()
    gather = Gather.spec(inputs=[orders], par=2)
    total = Total.spec(inputs={gather: Grouping.fields("customer")}, par={"dev": 4, "prod": 3})
