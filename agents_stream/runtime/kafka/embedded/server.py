"""Starts and stops one Apache Kafka process, as a KRaft node on 127.0.0.1."""

import base64
import ctypes
import signal
import socket
import struct
import subprocess
import sys
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from agents_stream.core.errors import SetupError
from agents_stream.runtime.kafka.embedded.java import KAFKA_VERSION, find_java, kafka_jars

HOST = "127.0.0.1"
START_SECONDS = 120
STOP_SECONDS = 20
# The Kafka release that formatted any folder without a `version` file. No older one can open it.
FORMAT_1_KAFKA = "4.3.1"
_READY = b"Kafka Server started"
# Size, API key, API version, correlation ID, and no client ID.
_API_VERSIONS_REQUEST = struct.pack(">ihhih", 10, 18, 0, 0, -1)
_PR_SET_PDEATHSIG = 1
_JVM_OPTIONS = (
    "-Xms128m",
    "-Xmx1g",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",  # the optimising compiler would compete with the workers for cores
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
)


def single_node(port: int, controller_port: int) -> dict[str, object]:
    """Return the `server.properties` of a cluster with one node."""
    return {
        "process.roles": "broker,controller",
        "node.id": 1,
        "listeners": f"PLAINTEXT://{HOST}:{port},CONTROLLER://{HOST}:{controller_port}",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": f"1@{HOST}:{controller_port}",
        "offsets.topic.replication.factor": 1,
        "offsets.topic.num.partitions": 2,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.min.isr": 1,
        "transaction.state.log.num.partitions": 2,
        # No lower: an abort begun while the broker is still starting has left a marker unwritten.
        "transaction.abort.timed.out.transaction.cleanup.interval.ms": 10_000,
        "group.initial.rebalance.delay.ms": 0,
        "broker.heartbeat.interval.ms": 500,
        "log.retention.ms": -1,
        "log.cleaner.dedupe.buffer.size": 32 * 1024 * 1024,
        "log.index.size.max.bytes": 1024 * 1024,
    }


class KafkaServer:
    """A Kafka JVM, which keeps its settings, data and log in `folder`."""

    def __init__(
        self,
        folder: Path,
        properties: Mapping[str, object],
        format_options: Sequence[str] = (),
        version: str | None = None,
    ) -> None:
        self.version = version or kafka_version_for(folder)
        self.folder = folder
        self.log_file = folder / "kafka.log"
        self.process: subprocess.Popen[bytes] | None = None
        self._properties = {**properties, "log.dirs": "data"}
        self._format_options = format_options or ["--cluster-id", new_cluster_id()]

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def launch(self) -> None:
        java = [str(find_java()), *_JVM_OPTIONS, "-cp", str(kafka_jars(self.version) / "*")]
        self.folder.mkdir(parents=True, exist_ok=True)
        lines = [f"{key}={value}\n" for key, value in self._properties.items()]
        (self.folder / "server.properties").write_text("".join(lines))
        with self.log_file.open("wb") as log:
            if not _is_formatted(self.folder):
                (self.folder / "version").write_text(self.version)
                tool = ["kafka.tools.StorageTool", "format", "--config", "server.properties"]
                command = [*java, *tool, *self._format_options]
                if subprocess.run(command, cwd=self.folder, stdout=log, stderr=log).returncode:
                    raise self._failure("could not format its folder")
            self.process = subprocess.Popen(
                [*java, "kafka.Kafka", "server.properties"],
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                preexec_fn=_die_with_parent if sys.platform == "linux" else None,
            )

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while _READY not in self.log_file.read_bytes():
            if not self.running:
                raise self._failure("stopped as it started")
            if time.monotonic() > deadline:
                self.stop()
                raise self._failure(f"was not ready after {START_SECONDS} s")
            time.sleep(0.05)

    def stop(self) -> None:
        if self.process:
            self.process.terminate()
            try:
                self.process.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                self.process.kill()
                self.process.wait()

    def _failure(self, what: str) -> SetupError:
        lines = self.log_file.read_text(errors="replace").splitlines()
        causes = [line for line in lines if "Exception" in line and not line.startswith("\t")]
        cause = (causes or lines or ["it wrote nothing"])[-1].strip()
        return SetupError(f"The embedded Kafka {what}: {cause[:300]}. See {self.log_file}.")


def answers(port: int) -> bool:
    """Tell whether Kafka answers a request. An open port is not enough: a dying JVM has one."""
    try:
        with socket.create_connection((HOST, port), timeout=5) as connection:
            connection.sendall(_API_VERSIONS_REQUEST)
            return bool(connection.recv(4096))
    except OSError:
        return False


def kafka_version_for(folder: Path) -> str:
    """Return the Kafka release that formatted a folder, or the current one for a new folder."""
    if not _is_formatted(folder):
        return KAFKA_VERSION
    file = folder / "version"
    return file.read_text().strip() if file.exists() else FORMAT_1_KAFKA


def _is_formatted(folder: Path) -> bool:
    return (folder / "data" / "meta.properties").exists()


def new_cluster_id() -> str:
    # Kafka's tool would take an ID that starts with "-" for an option.
    return base64.urlsafe_b64encode(b"\x01" + uuid.uuid4().bytes[1:]).decode().rstrip("=")


_handed_out: set[int] = set()


def free_port(preferred: int = 0, *, besides: int = 0) -> int:
    """Return `preferred` if that is free, or else a port that no earlier call has returned."""
    while True:
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                probe.bind((HOST, preferred))
            except OSError:
                probe.bind((HOST, 0))
            port = int(probe.getsockname()[1])
        # The system may offer a port again before the server that it is meant for has bound it.
        if port == preferred or (port not in _handed_out and port != besides):
            _handed_out.add(port)
            return port


def _die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
