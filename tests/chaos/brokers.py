"""Apache Kafka on loopback, one node or several, that can be stopped and killed."""

from contextlib import suppress

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

from agents_stream.runtime.kafka.embedded.server import (
    KafkaServer,
    free_port,
    new_cluster_id,
    single_node,
)
from tests.support.kafka import eventually


class Brokers:
    """Three keep three replicas. Two keep one, so a partition has no leader while node 2 is down.

    Of two, node 1 is the controller and every coordinator.
    """

    def __init__(self, folder, count, version=None):
        ports = {node: (free_port(), free_port()) for node in range(1, count + 1)}
        self.bootstrap = ",".join(f"127.0.0.1:{port}" for port, _ in ports.values())
        self.replicas = 1 if count == 2 else count
        voters = list(ports)[: self.replicas]
        shared = {
            "controller.quorum.voters": ",".join(f"{n}@127.0.0.1:{ports[n][1]}" for n in voters),
            "default.replication.factor": self.replicas,
            "offsets.topic.replication.factor": self.replicas,
            "transaction.state.log.replication.factor": self.replicas,
            "transaction.state.log.min.isr": min(self.replicas, 2),
            "min.insync.replicas": min(self.replicas, 2),
        }
        cluster = ["--cluster-id", new_cluster_id()]
        self.servers = {}
        for node, pair in ports.items():
            properties = single_node(*pair) | shared | {"node.id": node}
            if node not in voters:
                listener = f"PLAINTEXT://127.0.0.1:{pair[0]}"
                properties |= {"process.roles": "broker", "listeners": listener}
            self.servers[node] = KafkaServer(folder / f"kafka-{node}", properties, cluster, version)

    def __enter__(self):
        voters = list(self.servers.values())[: self.replicas]
        try:
            for server in voters:
                server.launch()
            for server in voters:
                server.wait_until_ready()
            if len(self.servers) == 2:
                self._create_internal_topics()
                self.start(2)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for node, server in self.servers.items():
            if server.running:
                self.kill(node)

    def kill(self, node):
        self.servers[node].process.kill()
        self.servers[node].process.wait()

    def stop(self, node):
        """Unlike a kill, this takes its partitions' leaders away at once."""
        self.servers[node].stop()

    def start(self, node):
        self.servers[node].launch()
        self.servers[node].wait_until_ready()

    def _create_internal_topics(self):
        config = {"bootstrap.servers": self.bootstrap.split(",")[0], "log_level": 0}
        Producer(config | {"transactional.id": "first"}).init_transactions(60)
        consumer = Consumer(config | {"group.id": "first"})

        def has_coordinator():
            with suppress(KafkaException):
                return consumer.committed([TopicPartition("none", 0)], 60)

        eventually(has_coordinator)
        consumer.close()
