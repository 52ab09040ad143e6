import pytest

from txstorm.config import Settings
from txstorm.errors import ConfigError


@pytest.mark.parametrize(
    ("key", "meant"),
    [
        ("storm.messaging.netty.min_sleep_ms", "storm.messaging.netty.min_wait_ms"),
        ("topology.max.spout.pendng", "topology.max.spout.pending"),
        ("opology.worker", "topology.workers"),
        ("TOPOLOGY_WORKERS", "topology.workers"),
        ("storm.messaging.netty.tls", "storm.messaging.netty.tls.enable"),
        ("storm.messaging.tls.enabled", "storm.messaging.netty.tls.enable"),
        ("storm.messaging.netty.auth", "storm.messaging.netty.authentication"),
        ("storm.messaging.authentication", "storm.messaging.netty.authentication"),
        ("txstorm.insecure", "txstorm.messaging.insecure"),
    ],
)
def test_a_near_miss_names_the_real_key(key, meant):
    with pytest.raises(ConfigError, match=f"did you mean {meant}\\?"):
        Settings.from_conf({key: 1})


def test_other_keys_pass():
    others = ["input", "topology.transfer.batch.size", "topology.disruptor.batch.timeout.millis"]
    assert Settings.from_conf(dict.fromkeys(others, 1)) == Settings()


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("topology.debug", "false"),
        ("topology.workers", 0),
        ("topology.workers", 1.5),
        ("topology.workers", True),
        ("topology.stats.sample.rate", 2),
        ("topology.message.timeout.secs", float("nan")),
        ("topology.disruptor.wait.strategy", "nap"),
        ("storm.messaging.netty.min_wait_ms", 5000),
        ("storm.messaging.netty.authentication", True),
    ],
)
def test_a_bad_value_names_its_key(key, value):
    with pytest.raises(ConfigError, match=key):
        Settings.from_conf({key: value})


@pytest.mark.parametrize(
    ("key", "value", "advice"),
    [
        ("topology.debug", "false", "did you mean false, without quotes?"),
        ("topology.debug", "maybe", "use true or false"),
        ("topology.workers", 2.0, "did you mean 2?"),
        ("topology.tasks", 0, "use a whole number from 1 to 2147483647"),
        ("topology.worker.receiver.thread.count", 0, "use a whole number from 1 to 256"),
        ("topology.stats.sample.rate", 2, "use a number from 0 to 1"),
        ("topology.message.timeout.secs", "30s", "use a number above 0 and below 2147483648"),
        ("storm.messaging.netty.tls.ciphers", [1], "use text, in quotes or a list of texts"),
        ("topology.disruptor.wait.strategy", "yeild", "did you mean yield?"),
    ],
)
def test_a_bad_value_gets_advice(key, value, advice):
    with pytest.raises(ConfigError) as raised:
        Settings.from_conf({key: value})
    assert str(raised.value) == f"{key} is {value!r}: {advice}"


def test_null_means_the_default():
    assert Settings.from_conf({"txstorm.hang.secs": None}).hang_timeout == 30


def test_the_secret_is_never_shown():
    key = "storm.zookeeper.topology.auth.payload"
    with pytest.raises(ConfigError) as raised:
        Settings.from_conf({key: 987654})
    assert "987654" not in str(raised.value) + repr(Settings.from_conf({key: "987654"}))
