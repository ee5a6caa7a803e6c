"""Apache Kafka on loopback, one node or several, that can be stopped and killed."""

from agents_stream.runtime.embedded.server import (
    KafkaServer,
    free_port,
    new_cluster_id,
    single_node,
)


class Brokers:
    def __init__(self, folder, count):
        ports = {node: (free_port(), free_port()) for node in range(1, count + 1)}
        self.bootstrap = ",".join(f"127.0.0.1:{port}" for port, _ in ports.values())
        shared = {
            "controller.quorum.voters": ",".join(
                f"{n}@127.0.0.1:{p}" for n, (_, p) in ports.items()
            ),
            "default.replication.factor": count,
            "offsets.topic.replication.factor": count,
            "transaction.state.log.replication.factor": count,
            "transaction.state.log.min.isr": min(count, 2),
            "min.insync.replicas": min(count, 2),
        }
        cluster = ["--cluster-id", new_cluster_id()]
        self.servers = {
            node: KafkaServer(
                folder / f"kafka-{node}", single_node(*pair) | shared | {"node.id": node}, cluster
            )
            for node, pair in ports.items()
        }

    def __enter__(self):
        try:
            for server in self.servers.values():
                server.launch()
            for server in self.servers.values():
                server.wait_until_ready()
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

    def start(self, node):
        self.servers[node].launch()
        self.servers[node].wait_until_ready()
