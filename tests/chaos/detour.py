"""The netty transport, with each connection sent through its path's proxy."""

from txstorm.plugins import netty


class Context(netty.Context):
    def prepare(self, conf):
        super().prepare(conf)
        self._proxy_ports = conf["chaos.detours"]

    def connect(self, topology_id, host, port):
        return super().connect(topology_id, host, self._proxy_ports[port])
