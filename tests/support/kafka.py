"""A real Kafka broker on loopback, from Maven's jars. It needs Java and Maven."""

import base64
import os
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
)

from support.processes import PATIENCE, ROOT, free_ports, until

USER, PASSWORD = "ada", "correct-horse"

_POM = Path(__file__).with_name("kafka-pom.xml")
_CLASSPATH = ROOT / "build" / "kafka" / "classpath"
_JAVA = ["java", "-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]
_PROPERTIES = """
process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://127.0.0.1:{0},SASL_PLAINTEXT://127.0.0.1:{1},CONTROLLER://127.0.0.1:{2}
advertised.listeners=PLAINTEXT://127.0.0.1:{0},SASL_PLAINTEXT://127.0.0.1:{1}
controller.listener.names=CONTROLLER
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT
controller.quorum.voters=1@127.0.0.1:{2}
sasl.enabled.mechanisms=PLAIN
listener.name.sasl_plaintext.plain.sasl.jaas.config=\
org.apache.kafka.common.security.plain.PlainLoginModule required user_{user}="{password}";
log.dirs={folder}/data
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
auto.create.topics.enable=false
group.initial.rebalance.delay.ms=0
log.cleaner.dedupe.buffer.size=4194304
log.cleaner.backoff.ms=200
log.initial.task.delay.ms=0
log.index.size.max.bytes=65536
"""


class Broker:
    def __init__(self, port, sasl_port, process):
        self.process = process
        self.servers = f"127.0.0.1:{port}"
        self.sasl_servers = f"127.0.0.1:{sasl_port}"
        """It wants SASL's PLAIN mechanism, with `USER` and `PASSWORD`."""
        self.settings = {"bootstrap.servers": self.servers, "log_level": 0}
        self.admin = AdminClient(self.settings)

    def create(self, topic=None, partitions=1, **config):
        """Make a topic, and return its name. In `config`, an underscore stands for a dot."""
        topic = topic or f"topic-{uuid.uuid4().hex[:8]}"
        config = {key.replace("_", "."): str(value) for key, value in config.items()}
        self.admin.create_topics([NewTopic(topic, partitions, config=config)])[topic].result()
        until(lambda: len(self.partitions(topic)) == partitions)
        return topic

    def configure(self, topic, key, value):
        entry = ConfigEntry(key, str(value), incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", topic, incremental_configs=[entry])
        self.admin.incremental_alter_configs([resource])[resource].result()
        until(
            lambda: (
                self.admin.describe_configs([resource])[resource].result()[key].value == entry.value
            )
        )

    def grow(self, topic, partitions):
        self.admin.create_partitions([NewPartitions(topic, partitions)])[topic].result()
        until(lambda: len(self.partitions(topic)) == partitions)

    def delete(self, topic):
        self.admin.delete_topics([topic])[topic].result()
        until(lambda: topic not in self.admin.list_topics(timeout=PATIENCE).topics)

    def partitions(self, topic):
        return sorted(self.admin.list_topics(topic, timeout=PATIENCE).topics[topic].partitions)

    def delete_before(self, offset):
        """As retention would. `offset` is a `TopicPartition`."""
        [deleting] = self.admin.delete_records([offset]).values()
        deleting.result()

    def transactional_producer(self):
        producer = Producer({**self.settings, "transactional.id": uuid.uuid4().hex})
        producer.init_transactions(PATIENCE)
        return producer

    def send(self, topic, values, **options):
        """Deal `values` out to the partitions, unless `options` name one."""
        producer = Producer({**self.settings, "max.in.flight": 1})  # This keeps them in order.
        count = len(self.partitions(topic))
        for index, value in enumerate(values):
            producer.produce(topic, value, **{"partition": index % count, **options})
            if index % 50_000 == 49_999:
                producer.flush(PATIENCE)
        assert producer.flush(PATIENCE) == 0

    @contextmanager
    def consumer(self, group="tests"):
        extra = {"group.id": group, "enable.auto.commit": False, "enable.partition.eof": True}
        consumer = Consumer(
            {**self.settings, **extra, "fetch.wait.max.ms": 10, "auto.offset.reset": "earliest"}
        )
        try:
            yield consumer
        finally:
            consumer.close()

    def read(self, topic):
        """The topic's committed messages, up to any transaction that is still open."""
        messages, unread = [], set(self.partitions(topic))
        with self.consumer() as consumer:
            consumer.assign([TopicPartition(topic, number, 0) for number in unread])
            while unread:
                for message in consumer.consume(10_000, 0.02):
                    if not (error := message.error()):
                        messages.append(message)
                    elif error.code() == KafkaError._PARTITION_EOF:
                        unread.discard(message.partition())
                    else:
                        raise KafkaException(error)
        return messages

    def lag(self, group, topic):
        """As Kafka's own tools count it."""
        with self.consumer(group) as consumer:
            partitions = [TopicPartition(topic, number) for number in self.partitions(topic)]
            return sum(
                consumer.get_watermark_offsets(each, PATIENCE)[1] - max(each.offset, 0)
                for each in consumer.committed(partitions, PATIENCE)
            )


def refusing(cls, method, code, times):
    """A client whose `method` fails at first. A real broker does that only now and then."""
    refusals = iter(range(times))

    def ask(self, *arguments, **options):
        if next(refusals, None) is not None:
            raise KafkaException(KafkaError(code))
        return getattr(cls, method)(self, *arguments, **options)

    return type(cls.__name__, (cls,), {method: ask})


def classpath():
    if not _CLASSPATH.exists() or _CLASSPATH.stat().st_mtime < _POM.stat().st_mtime:
        goal = ["dependency:build-classpath", f"-Dmdep.outputFile={_CLASSPATH}"]
        subprocess.run(["mvn", "--batch-mode", "--quiet", "--file", _POM, *goal], check=True)
        _CLASSPATH.touch()
    return _CLASSPATH.read_text()


@contextmanager
def kafka():
    """Gives a `Broker`."""
    environment = {**os.environ, "CLASSPATH": classpath()}
    with tempfile.TemporaryDirectory(prefix="kafka") as folder:
        ports, log, properties = free_ports(3), Path(folder, "log"), Path(folder, "properties")
        text = _PROPERTIES.format(*ports, folder=folder, user=USER, password=PASSWORD)
        properties.write_text(text)
        cluster = base64.urlsafe_b64encode(b"\0" + os.urandom(15)).rstrip(b"=").decode()
        with log.open("wb") as out:
            options = {"env": environment, "stdout": out, "stderr": out}
            formatting = ["kafka.tools.StorageTool", "format", "-t", cluster, "-c", properties]
            assert subprocess.run([*_JAVA, *formatting], **options).returncode == 0, (
                log.read_text()[-3000:]
            )
            server = subprocess.Popen([*_JAVA, "kafka.Kafka", properties], **options)
        try:
            until(lambda: server.poll() is not None or "Kafka Server started" in log.read_text())
            assert server.poll() is None, log.read_text()[-3000:]
            yield Broker(*ports[:2], server)
        finally:
            server.kill()
            server.wait()
