"""A broker set up as real clusters are: logins, TLS, ACLs, and a busy log cleaner."""

import asyncio
import itertools
import json
import logging
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import trustme
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.errors import KafkaError
from confluent_kafka import Producer
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)
from cryptography.hazmat.primitives import serialization
from structlog.testing import capture_logs

from agents_stream import BrokerError, Client, SetupError, load_flow
from agents_stream.models.quotas.claims import limits_of
from agents_stream.monitor.store import RunStore
from agents_stream.runtime.kafka import sasl_sessions, tokens
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.connection import Connection
from agents_stream.runtime.kafka.embedded.server import (
    KafkaServer,
    free_port,
    new_cluster_id,
    single_node,
)
from agents_stream.runtime.kafka.live_check import check_live
from agents_stream.runtime.kafka.quotas import KafkaQuotas
from agents_stream.runtime.kafka.reading import is_empty_marker, read_latest
from agents_stream.runtime.kafka.retention import apply_retention
from agents_stream.runtime.kafka.transactions.repair import Repair
from agents_stream.runtime.kafka.worker.worker import serve
from agents_stream.runtime.topics import REGISTRY_PLAN, plan_quota_topic, plan_topics
from tests.support import oauth
from tests.support.gates import until
from tests.support.kafka import Kafka, eventually

ECHO = "nodes: {echo: {type: script, code: return $vars.start.output}}"
PASSWORD = "planted-broker-password"
USERS = ("admin", "limited", "caller", "agent", "on_call")
RESOURCES = {
    "topic": ResourceType.TOPIC,
    "group": ResourceType.GROUP,
    "transactional ID": ResourceType.TRANSACTIONAL_ID,
    "cluster": ResourceType.BROKER,
}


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
        for name in ("PLAINTEXT", "CONTROLLER", "SASL_PLAINTEXT", "SASL_SSL", "SSL", "OAUTH")
    }
    protocols = {"CONTROLLER": "PLAINTEXT", "OAUTH": "SASL_SSL"}
    (jwks := folder / "jwks.json").write_text(json.dumps(oauth.key_set()))
    security = "org.apache.kafka.common.security"
    properties = single_node(ports["PLAINTEXT"], ports["CONTROLLER"]) | {
        "listeners": ",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items()),
        "listener.security.protocol.map": ",".join(
            f"{name}:{protocols.get(name, name)}" for name in ports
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
        "log.initial.task.delay.ms": 0,
        "log.retention.check.interval.ms": 500,
        "sasl.oauthbearer.jwks.endpoint.url": jwks.as_uri(),
        "sasl.oauthbearer.expected.audience": oauth.AUDIENCE,
        "sasl.oauthbearer.expected.issuer": oauth.ISSUER,
        "sasl.oauthbearer.clock.skew.seconds": 0,
        "listener.name.oauth.sasl.enabled.mechanisms": "OAUTHBEARER",
        "listener.name.oauth.oauthbearer.connections.max.reauth.ms": 3_600_000,
        "listener.name.oauth.oauthbearer.sasl.jaas.config": (
            f"{security}.oauthbearer.OAuthBearerLoginModule required;"
        ),
        "listener.name.oauth.oauthbearer.sasl.server.callback.handler.class": (
            f"{security}.oauthbearer.OAuthBearerValidatorCallbackHandler"
        ),
    }
    for listener in ("sasl_plaintext", "sasl_ssl"):
        users = " ".join(f'user_{user}="{PASSWORD}"' for user in USERS)
        login = f"listener.name.{listener}.%s.sasl.jaas.config"
        properties[login % "plain"] = f"{security}.plain.PlainLoginModule required {users};"
        for bits in (256, 512):
            properties[login % f"scram-sha-{bits}"] = f"{security}.scram.ScramLoginModule required;"
    scram = [
        f"--add-scram=SCRAM-SHA-{bits}=[name=admin,password={PASSWORD}]" for bits in (256, 512)
    ]
    options = ["--cluster-id", new_cluster_id(), *scram]
    server = KafkaServer(folder / "kafka", properties, options, "4.3.1")  # so that the guard is on
    with pytest.MonkeyPatch.context() as patch:
        allowed = f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={jwks.as_uri()}"
        patch.setenv("JDK_JAVA_OPTIONS", allowed)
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
    store = RunStore(tmp_path / ".agents-stream" / "monitor" / f"{name}.sqlite")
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


def allow(secured, user, resource, name, operations):
    pattern = ResourcePatternType.PREFIXED if name.endswith("*") else ResourcePatternType.LITERAL
    on = RESOURCES[resource], name.rstrip("*"), pattern, f"User:{user}", "*"
    acls = [
        AclBinding(
            *on, AclOperation[each.replace("Configs", "_Configs").upper()], AclPermissionType.ALLOW
        )
        for each in operations.split(", ")
    ]
    for created in secured.kafka.admin.create_acls(acls).values():
        created.result()


def allow_as_documented(secured, user, roles, names):
    """Grants the rows of the docs' table that are for these roles, and nothing else."""
    page = (Path(__file__).parents[2] / "docs" / "operations.md").read_text().replace("`", "")
    rows = [line.strip("| ").split(" | ") for line in page.splitlines()]
    assert set(roles) <= {row[0] for row in rows}
    for _, resource, name, operations in (row for row in rows if row[0] in roles):
        for placeholder, value in names.items():
            name = name.replace(f"<{placeholder}>", value)
        allow(secured, user, resource, name, operations)
    return login(secured, "SASL_PLAINTEXT", SASL_USERNAME=user)


def test_topics_created_by_an_admin_need_no_admin_rights(secured, offline, flow_file, write, name):
    command = ("run", flow_file(ECHO), "--input", write("in.jsonl", [{"n": 1}]))
    limited = login(secured, "SASL_PLAINTEXT", SASL_USERNAME="limited")
    allow(secured, "limited", "topic", f"{name}.*", "Read, Write")
    assert "Read on the groups" in offline(*command, expect=2, **limited).stderr
    allow(secured, "limited", "group", f"{name}.*", "Read")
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
    allow(secured, "limited", "transactional ID", f"{name}.*", "Write")
    assert offline.json(*command, **limited)[0]["status"] == "succeeded"


async def test_a_quota_needs_its_documented_acl(secured, name):
    async def join():
        given = login(secured, "SASL_PLAINTEXT", SASL_USERNAME="limited")
        async with (
            Cluster.open(Connection.to(given["AGENTS_STREAM_BOOTSTRAP"], given)) as cluster,
            KafkaQuotas(cluster).join(name, limits_of(60, None)) as quota,
        ):
            return await quota.spend(1)

    plan = plan_quota_topic(name)
    secured.kafka.create(plan.name, **plan.needs)
    with pytest.raises(SetupError, match=rf"(?s)quota '{name}'.*hidden.*{plan.name}"):
        await join()
    allow(secured, "limited", "topic", plan.name, "Read")
    with pytest.raises(SetupError, match=f"quota '{name}'.*{plan.name}"):
        await join()
    allow_as_documented(secured, "limited", ["a flow with a model's quota"], {"quota": name})
    assert (await join()).amount.requests == 1


def test_the_documented_acls_serve_two_teams_flows(secured, offline, flow_file, name, tmp_path):
    kafka, helper = secured.kafka, f"helper_{name}"
    agent = flow_file(
        """
        version: 1
        nodes: {ask: {type: escalation, args: {question: ok}, timeout: 20s, on_timeout: reject}}
        """,
        "agent.yaml",
        flow=helper,
    )
    caller = flow_file(f"""
        input: {{topic: upstream-{name}, id: n}}
        nodes:
          tell: {{type: connector, topic: told-{name}, args: {{n: 1}}, next: call}}
          call: {{type: agent, name: {helper}, version: 1}}
        """)
    plans = [plan for file in (agent, caller) for plan in plan_topics(load_flow(file), 1)]
    kafka.create(f"{name}.alerts")
    for plan in [REGISTRY_PLAN, *plans]:
        kafka.create(plan.name, **plan.needs)
    as_agent = allow_as_documented(
        secured,
        "agent",
        [
            "every command",
            "publish",
            "a published agent's workers",
            "a published agent that escalates",
        ],
        {"flow": f"{helper}.v1", "caller": name},
    )
    as_caller = allow_as_documented(
        secured,
        "caller",
        [
            "every command",
            "a flow with input.topic",
            "a flow with a connector's topic",
            "a flow that calls a published agent",
        ],
        {
            "flow": name,
            "input.topic": f"upstream-{name}",
            "topic": f"told-{name}",
            "agent": f"{helper}.v1",
        },
    )
    offline("publish", agent, **as_agent)
    workers = [
        offline.start("worker", agent, **as_agent),
        offline.start("worker", caller, **as_caller),
    ]
    monitor = offline.start("monitor", caller, **as_caller)

    def logs():
        return "".join(process.output for process in (*workers, monitor))

    kafka.produce(f"upstream-{name}", [{"n": 1}, {"n": 2}, b"no JSON"])
    asked = eventually(lambda: kafka.records(f"{name}.escalations"), 90, logs)
    kafka.produce(f"{name}.decisions", [{"id": asked[0]["id"], "outcome": "approve"}] * 2)
    eventually(lambda: len(kafka.records(f"{name}.results")) == 3, 90, logs)
    closed = {each["status"] for each in kafka.records(f"{name}.escalations")}
    assert closed == {"open", "decided", "timed_out"}
    assert len(kafka.records(f"{name}.refusals")) == 1
    assert len(kafka.records(f"told-{name}")) == 2

    for command in ("status", "check --live", "review list", "dead retry --cause undecodable"):
        assert "denied" not in offline(*command.split(), caller, **as_caller).stderr
    kafka.wait_for(f"{name}.results", 4)
    store = RunStore(tmp_path / ".agents-stream" / "monitor" / f"{name}.sqlite")
    eventually(lambda: store.totals().flow.failed == 2, 90, logs)
    assert [worker.health() for worker in workers] == ["ok", "ok"]
    assert "can't look for hanging transactions" not in logs()


async def test_a_repair_needs_alter_on_the_cluster(secured, name):
    kafka, topic = secured.kafka, f"{name}.results"
    kafka.create(topic)
    writer = Producer(kafka.config | {"transactional.id": f"{name}.a.0"})
    writer.init_transactions(30)
    writer.begin_transaction()
    writer.produce(topic, b"1")
    writer.flush()
    variables = allow_as_documented(secured, "on_call", ["every command"], {"flow": name})
    async with Cluster.open(connection_of(variables)) as cluster:
        admin = cluster.transactions
        (part,) = await admin.producers(await admin.partitions([topic]))
        assert await admin.transactional_ids([part.id]) == {part.id: f"{name}.a.0"}
        with pytest.raises(SetupError, match="Alter on the cluster"):
            await Repair(cluster).end(part, commit=True)
        allow_as_documented(secured, "on_call", ["repair"], {})

        async def is_repaired():  # the broker applies an ACL after the controller has taken it
            try:
                await Repair(cluster).end(part, commit=True)
            except SetupError:
                return False
            return True

        await until(is_repaired)
    assert kafka.records(topic) == [1]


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
        spans = await cluster.offset_ranges(await cluster.partitions(name))
        assert await read_latest(cluster, spans) == {"before": b"1", "after": b"%d" % count}


def connection_of(variables):
    return Connection.to(variables["AGENTS_STREAM_BOOTSTRAP"], variables)


@pytest.fixture
def endpoint():
    with oauth.TokenEndpoint() as endpoint:
        yield endpoint


def over_oauth(secured, endpoint, **changes):
    return endpoint.variables(**changes) | {
        "AGENTS_STREAM_BOOTSTRAP": f"127.0.0.1:{secured.ports['OAUTH']}",
        "AGENTS_STREAM_SSL_CAFILE": str(secured.ca),
    }


async def test_a_worker_and_a_monitor_outlive_their_tokens_and_an_outage(
    secured, endpoint, offline, flow_file, name, tmp_path, monkeypatch, caplog
):
    caplog.set_level(logging.DEBUG, "aiokafka.conn")
    endpoint.seconds, flow = 4, load_flow(file := flow_file(ECHO))
    # Earlier than usual, or sessions this short would leave a busy machine no time.
    monkeypatch.setattr(tokens, "RENEW_AFTER", 0.3)
    monkeypatch.setattr(sasl_sessions, "REPLACE_AFTER", 0.4)
    variables = over_oauth(secured, endpoint, SCOPE="kafka", EXTENSIONS="logicalCluster=lkc-1")
    connection, monitor = (
        connection_of(variables),
        offline.start("monitor", file, "-v", **variables),
    )
    store = RunStore(tmp_path / ".agents-stream" / "monitor" / f"{name}.sqlite")
    kafka, events, results = secured.kafka, f"{name}.input", f"{name}.results"
    async with (
        Cluster.open(connection) as cluster,
        serve(cluster, flow) as worker,
        Cluster.open(connection) as idle,
    ):
        kafka.produce(events, [{"n": 0}])
        await until(lambda: store.totals().flow.succeeded == 1)
        await idle.partition_counts()
        endpoint.is_down = True
        await asyncio.sleep(endpoint.seconds + 1)
        with pytest.raises(BrokerError, match=f"{endpoint.url}/token answered 503"):
            await cluster.partition_counts()
        kafka.produce(events, [{"n": 1}])
        endpoint.is_down, endpoint.seconds = False, 3600
        await until(lambda: store.totals().flow.succeeded == 2)
        # This is not retried, so it would fail on a connection whose session has ended.
        assert results in await idle.partition_counts()
        worker.raise_if_failed()
    assert [result["output"] for result in kafka.wait_for(results, 2)] == [{"n": 0}, {"n": 1}]
    assert b"scope=kafka" in endpoint.seen[0].body
    assert "SaslHandShakeRequest" in caplog.text
    # aiokafka logs the first 100 bytes of a field.
    logs = caplog.text + monitor.output
    assert not any(hidden[:30] in logs for hidden in (oauth.SECRET, *endpoint.granted))


async def test_a_login_that_ends_after_its_client_leaves_no_connection(secured, endpoint):
    async with Cluster.open(connection_of(over_oauth(secured, endpoint))) as cluster:
        client = cluster.admin._client
        node = client.get_random_node()
    assert not await client.ready(node)
    assert not any(each.connected() for each in client._conns.values())


async def test_a_token_with_another_signature_is_refused_and_replaced(secured, endpoint):
    endpoint.key_name, connection = "untrusted", connection_of(over_oauth(secured, endpoint))
    with pytest.raises(BrokerError, match=r"the broker refused the token.*invalid_token"):
        async with Cluster.open(connection):
            pass
    endpoint.key_name = "trusted"
    await asyncio.sleep(tokens.RETRY_SECONDS + 0.05)
    async with Cluster.open(connection) as cluster:
        await cluster.partition_counts()
    assert len(endpoint.granted) == 2


async def test_retention_and_deletion_need_their_rights(secured, flow_file, name):
    kafka, flow = secured.kafka, load_flow(flow_file(f"retention: {{results: 1h}}\n{ECHO}"))
    for plan in plan_topics(flow, 1):
        kafka.create(plan.name, **plan.needs)
    kafka.commit(f"{name}.all-nodes", f"{name}.input")
    variables = allow_as_documented(secured, "limited", ["every command"], {"flow": name})
    allow(secured, "limited", "topic", f"{name}.node.*", "Delete")
    async with Cluster.open(connection_of(variables)) as cluster:

        async def errors():
            return [
                each.message async for each in check_live(cluster, flow) if each.level == "error"
            ]

        (error,) = await errors()
        assert f"retention.ms=3600000 on {name}.results" in error
        assert "needs AlterConfigs" in error
        with capture_logs() as logs:
            await apply_retention(cluster, flow)
        assert [(each["log_level"], each["reason"]) for each in logs] == [("warning", error)]
        async with Client(flow, cluster) as client:
            with pytest.raises(BrokerError, match=f"the group {name}.all-nodes.* needs Delete"):
                await client.delete()
        assert f"{name}.node.echo" in kafka.topics()

        allow_as_documented(secured, "limited", ["a flow with retention", "delete"], {"flow": name})
        await until(lambda: cluster.configs([f"{name}.results"]))
        assert await errors() == []
        await apply_retention(cluster, flow)
        await until(lambda: "segment.ms" in kafka.settings(f"{name}.results"))
        # In one segment, the new record would keep the old one.
        for age in (7200, 0):
            kafka.produce(f"{name}.results", [age], timestamp=int((time.time() - age) * 1000))
        await until(lambda: kafka.records(f"{name}.results") == [0])
        async with Client(flow, cluster) as client:
            await client.delete()
    assert not any(topic.startswith(name) for topic in kafka.topics())


async def test_growing_needs_only_its_documented_acl(secured, flow_file, name):
    flow = load_flow(flow_file(ECHO))
    for plan in plan_topics(flow, 1):
        secured.kafka.create(plan.name)
    given = allow_as_documented(secured, "on_call", ["every command"], {"flow": name})
    async with Cluster.open(connection_of(given)) as cluster, Client(flow, cluster) as client:
        with pytest.raises(SetupError, match="needs Alter on the topics"):
            await client.grow(2)
        assert secured.kafka.records(f"{name}.meta") == []
        allow_as_documented(secured, "on_call", ["grow"], {"flow": name})
        await client.grow(2)
    assert secured.kafka.partitions(f"{name}.node.echo") == {0, 1}
