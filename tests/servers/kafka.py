"""A single-node Kafka cluster, tuned to start, rebalance and abort transactions quickly."""

import socket
import tempfile
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Self

from confluent_kafka.admin import AdminClient

from tests.servers import backend, java, process, program
from tests.servers.errors import ServerError
from tests.servers.ports import LOOPBACK, connect, free_ports

VERSION = "4.1.1"
IMAGE = f"apache/kafka:{VERSION}"
# Kafka's own dependencies include no logging backend.
ARTIFACTS = [f"org.apache.kafka:kafka_2.13:{VERSION}", "org.slf4j:slf4j-simple:1.7.36"]
CLUSTER_ID = "podwire-test-cluster-A"  # any 16 bytes in URL-safe base64
HEAP = "-Xmx512m"
QUICK_START = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]

SETTINGS = {
    "node.id": "1",
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": "1",
    "offsets.topic.num.partitions": "2",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "transaction.state.log.num.partitions": "2",
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": "1000",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "500",
    "log.cleaner.dedupe.buffer.size": str(16 << 20),  # the default takes a quarter of the heap
}


class Kafka:
    """A running broker at `bootstrap`. Every start gives an empty cluster."""

    bootstrap: str

    def __init__(
        self,
        *,
        host: str = LOOPBACK,
        port: int | None = None,
        native: bool = False,
        jvm_flags: Sequence[str] = QUICK_START,
    ) -> None:
        self._host = host
        self._requested_port = port
        self._jvm_flags = jvm_flags
        self._native = native or host != LOOPBACK  # containers are published on loopback only

    def __enter__(self) -> Self:
        in_docker = not self._native and backend.use_docker()
        with ExitStack() as stack:
            self._broker = self._start_container(stack) if in_docker else self._start_native(stack)
            program.await_ready("Kafka", self._broker, self._probe)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def is_running(self) -> bool:
        return self._broker.is_running()

    def frozen(self) -> AbstractContextManager[None]:
        assert isinstance(self._broker, process.Process), "only a native broker can be frozen"
        return self._broker.frozen()

    def output(self) -> str:
        return self._broker.output()

    def _configure(self, bind_host: str) -> dict[str, str]:
        spare_port, controller_port = free_ports(2)
        self._port = self._requested_port or spare_port
        self.bootstrap = f"{self._host}:{self._port}"
        controller = f"{LOOPBACK}:{controller_port}"
        return SETTINGS | {
            "listeners": f"PLAINTEXT://{bind_host}:{self._port},CONTROLLER://{controller}",
            "advertised.listeners": f"PLAINTEXT://{self.bootstrap}",
            "controller.quorum.voters": f"1@{controller}",
        }

    def _start_native(self, stack: ExitStack) -> program.Program:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="podwire-kafka-")))
        settings = self._configure(self._host)
        self._require_free_address()
        return stack.enter_context(native_broker(directory, settings, flags=self._jvm_flags))

    def _start_container(self, stack: ExitStack) -> program.Program:
        from tests.servers.container import Container  # slow to import

        # The port is the same inside and out, so the broker too can use the address it advertises.
        settings = self._configure("0.0.0.0")
        env = {"KAFKA_" + key.upper().replace(".", "_"): value for key, value in settings.items()}
        env |= {"CLUSTER_ID": CLUSTER_ID, "KAFKA_HEAP_OPTS": HEAP}
        return stack.enter_context(Container(IMAGE, port=self._port, env=env))

    def _require_free_address(self) -> None:
        # Otherwise another broker on a requested port would pass for this one.
        try:
            socket.create_server((self._host, self._port)).close()
        except OSError as error:
            raise ServerError(f"Kafka cannot listen on {self.bootstrap}: {error}") from error

    def _probe(self) -> None:
        connect(self._host, self._port)
        admin = AdminClient({"bootstrap.servers": self.bootstrap, "log_level": 0})
        if not admin.list_topics(timeout=2).brokers:
            raise ServerError("the broker has not registered")


def native_broker(
    directory: Path, settings: dict[str, str], heap: str = HEAP, flags: Sequence[str] = QUICK_START
) -> process.Process:
    """Formats a broker's storage in `directory`. The broker starts when it is entered."""
    jars = java.jars(f"kafka-{VERSION}", ARTIFACTS)
    jvm = [java.home() / "bin" / "java", heap, *flags, "-cp", jars / "*"]
    settings = settings | {"log.dirs": str(directory / "data")}
    properties = directory / "server.properties"
    properties.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    process.run(
        "formatting Kafka's storage",
        [*jvm, "kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", properties],
    )
    return process.Process([*jvm, "kafka.Kafka", properties])
