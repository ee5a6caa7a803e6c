"""A broker set up as real clusters are: logins, TLS, ACLs, and a busy log cleaner."""

import asyncio
import itertools
from types import SimpleNamespace

import pytest
import trustme
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.errors import KafkaError
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)
from cryptography.hazmat.primitives import serialization

from agents_stream.monitor.store import Store
from agents_stream.runtime.embedded.server import (
    KafkaServer,
    free_port,
    new_cluster_id,
    single_node,
)
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.connection import Connection
from agents_stream.runtime.kafka.reading import is_empty_marker, read_latest
from tests.support.kafka import Kafka, eventually

ECHO = "nodes: {echo: {type: script, code: return $vars.start.output}}"
PASSWORD = "planted-broker-password"


def pem_store(path, certificate):
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    pkcs8 = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.write_bytes(pkcs8 + certificate.cert_chain_pems[0].bytes())
    return path


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("secured"), trustme.CA()
    authority.cert_pem.write_to_path(str(ca := folder / "ca.pem"))
    ports = {
        name: free_port()
        for name in ("PLAINTEXT", "CONTROLLER", "SASL_PLAINTEXT", "SASL_SSL", "SSL")
    }
    security = "org.apache.kafka.common.security"
    properties = single_node(ports["PLAINTEXT"], ports["CONTROLLER"]) | {
        "listeners": ",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items()),
        "listener.security.protocol.map": ",".join(
            f"{n}:{n.replace('CONTROLLER', 'PLAINTEXT')}" for n in ports
        ),
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": pem_store(
            folder / "broker.pem", authority.issue_cert("127.0.0.1")
        ),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": ca,
        "ssl.client.auth": "required",
        "ssl.principal.mapping.rules": "RULE:^.*$/admin/",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:admin",
        "log.cleaner.backoff.ms": 100,
    }
    for listener in ("sasl_plaintext", "sasl_ssl"):
        users = f'user_admin="{PASSWORD}" user_limited="{PASSWORD}"'
        login = f"listener.name.{listener}.%s.sasl.jaas.config"
        properties[login % "plain"] = f"{security}.plain.PlainLoginModule required {users};"
        for bits in (256, 512):
            properties[login % f"scram-sha-{bits}"] = f"{security}.scram.ScramLoginModule required;"
    scram = [
        f"--add-scram=SCRAM-SHA-{bits}=[name=admin,password={PASSWORD}]" for bits in (256, 512)
    ]
    server = KafkaServer(folder / "kafka", properties, ["--cluster-id", new_cluster_id(), *scram])
    server.launch()
    try:
        server.wait_until_ready()
        client = pem_store(folder / "client.pem", authority.issue_cert("client"))
        yield SimpleNamespace(
            ports=ports, ca=ca, client=client, kafka=Kafka(f"127.0.0.1:{ports['PLAINTEXT']}")
        )
    finally:
        server.stop()


def login(secured, protocol, **settings):
    given = {
        "BOOTSTRAP": f"127.0.0.1:{secured.ports[protocol]}",
        "SECURITY_PROTOCOL": protocol,
        "SASL_USERNAME": "admin",
        "SASL_PASSWORD": PASSWORD,
        "SSL_CAFILE": secured.ca,
        "SSL_CERTFILE": secured.client if protocol == "SSL" else "",
    }
    return {f"AGENTS_STREAM_{key}": str(value) for key, value in (given | settings).items()}


@pytest.mark.parametrize(
    ("protocol", "mechanism"),
    [
        ("SASL_PLAINTEXT", "SCRAM-SHA-256"),
        ("SASL_SSL", "PLAIN"),
        ("SASL_SSL", "SCRAM-SHA-512"),
        ("SSL", ""),
    ],
)
def test_a_flow_runs_over_sasl_and_tls(
    secured, offline, flow_file, write, name, tmp_path, protocol, mechanism
):
    variables = login(secured, protocol, SASL_MECHANISM=mechanism)
    done = offline(
        "run", flow_file(ECHO), "--input", write("in.jsonl", [{"n": 1}]), "-v", **variables
    )
    assert '"output":{"n":1}' in done.stdout
    assert PASSWORD not in done.stderr
    monitor = offline.start("monitor", flow_file(ECHO), **variables)  # Faust logs in by itself
    store = Store(tmp_path / ".agents-stream" / "monitor" / f"{name}.sqlite")
    eventually(lambda: store.totals().flow.succeeded, 90, lambda: monitor.output)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"SASL_PASSWORD": "wrong"}, "Authentication failed"),
        ({"SSL_CAFILE": ""}, "certificate verify failed"),
    ],
)
def test_a_refused_login_is_explained(secured, offline, flow_file, settings, words):
    said = offline(
        "status", flow_file(ECHO), expect=2, **login(secured, "SASL_SSL", **settings)
    ).stderr
    assert words in said
    assert "AGENTS_STREAM_SASL_*" in said


def test_topics_created_by_an_admin_need_no_admin_rights(secured, offline, flow_file, write, name):
    def allow(kind, *operations):
        acls = [
            AclBinding(
                kind,
                name,
                ResourcePatternType.PREFIXED,
                "User:limited",
                "*",
                each,
                AclPermissionType.ALLOW,
            )
            for each in operations
        ]
        for created in secured.kafka.admin.create_acls(acls).values():
            created.result()

    command = ("run", flow_file(ECHO), "--input", write("in.jsonl", [{"n": 1}]))
    limited = login(secured, "SASL_PLAINTEXT", SASL_USERNAME="limited")
    allow(ResourceType.TOPIC, AclOperation.READ, AclOperation.WRITE)
    allow(ResourceType.GROUP, AclOperation.READ)
    asked_for = offline(*command, expect=2, **limited).stderr.splitlines()[1:]
    for line in asked_for:
        topic, settings = line.strip(" )").split(" (")
        secured.kafka.create(
            topic,
            **{
                k: int(v) if k == "partitions" else v
                for k, v in (s.split("=") for s in settings.split(", "))
            },
        )
    assert "Write on the transactional IDs" in offline(*command, expect=2, **limited).stderr
    allow(ResourceType.TRANSACTIONAL_ID, AclOperation.WRITE)
    assert offline.json(*command, **limited)[0]["status"] == "succeeded"


async def test_a_restore_steps_over_a_marker_that_compaction_has_emptied(secured, name):
    kafka = secured.kafka
    eager = {"segment_ms": 50, "delete_retention_ms": 0, "min_cleanable_dirty_ratio": 0}
    kafka.create(name, cleanup_policy="compact", **eager)
    kafka.produce(name, [b"1"], key="before")
    options = {"bootstrap_servers": kafka.bootstrap, "transactional_id": name}
    async with AIOKafkaProducer(**options) as fenced:
        await fenced.begin_transaction()
        await fenced.send_and_wait(name, b"aborted", key=b"after")
        async with AIOKafkaProducer(**options):
            pass

    async def trips_aiokafka():
        options = {"isolation_level": "read_committed", "auto_offset_reset": "earliest"}
        async with AIOKafkaConsumer(name, bootstrap_servers=kafka.bootstrap, **options) as plain:
            try:
                await plain.getmany(timeout_ms=500)
            except KafkaError as error:
                return is_empty_marker(error)

    async with asyncio.timeout(60):
        for count in itertools.count():
            kafka.produce(name, [b"%d" % count], key="after")
            await asyncio.sleep(0.2)
            if await trips_aiokafka():
                break
    async with Cluster.open(Connection(kafka.bootstrap)) as cluster:
        spans = await cluster.spans(await cluster.partitions(name))
        assert await read_latest(cluster, spans) == {"before": b"1", "after": b"%d" % count}
