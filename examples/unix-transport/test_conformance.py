from txstorm.testing import TransportConformance


class TestUnix(TransportConformance):
    transport = "txstorm_unix.Context"
