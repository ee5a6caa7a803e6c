"""Getting tokens for Kafka. test_secured_cluster.py logs in with them."""

import asyncio
import logging
import os
import sys
import threading
from base64 import urlsafe_b64decode
from urllib.parse import parse_qsl, urlsplit

import pytest
from aiokafka.conn import OAuthAuthenticator
from aiokafka.errors import KafkaConnectionError

from agents_stream import BrokerError
from agents_stream.core.secrets import secrets
from agents_stream.runtime.kafka import cluster, tokens
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.connection import Connection
from agents_stream.runtime.kafka.tokens import Token, TokenProvider
from tests.support.gates import until
from tests.support.oauth import TokenEndpoint

MSK = {"AGENTS_STREAM_SASL_MECHANISM": "AWS_MSK_IAM", "AGENTS_STREAM_SASL_AWS_REGION": "eu-west-1"}


@pytest.fixture
def endpoint():
    with TokenEndpoint() as endpoint:
        yield endpoint


@pytest.fixture
def connect(endpoint):
    """The address is never reached: there is no token to log in with."""
    return lambda variables: Connection.to(f"127.0.0.1:{endpoint.port}", variables)


async def failure_of(connection):
    with pytest.raises(BrokerError) as raised:
        async with Cluster.open(connection):
            pass
    return str(raised.value)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"CLIENT_SECRET": ""}, "OAUTHBEARER needs AGENTS_STREAM_SASL_OAUTH_CLIENT_SECRET"),
        ({"TOKEN_URL": "issuer.invalid/token"}, "TOKEN_URL can't be used"),
        ({"EXTENSIONS": "logicalCluster"}, "EXTENSIONS must be like"),
        ({"EXTENSIONS": "auth=Bearer x"}, "EXTENSIONS must be like"),
        ({"EXTENSIONS": "a=b\x01c=d"}, "EXTENSIONS must be like"),
    ],
)
def test_bad_settings_are_named(endpoint, connect, changes, words):
    with pytest.raises(BrokerError, match=words):
        connect(endpoint.variables(**changes))


async def test_logins_share_one_token_and_carry_the_extensions(endpoint, connect):
    connection = connect(endpoint.variables(EXTENSIONS="logicalCluster=lkc-1, identityPoolId=p-2"))
    logins = [OAuthAuthenticator(sasl_oauth_token_provider=connection.tokens) for _ in range(20)]
    sent = await asyncio.gather(*(login.step(None) for login in logins))
    (token,) = endpoint.granted
    fields = f"n,,|auth=Bearer {token}|logicalCluster=lkc-1|identityPoolId=p-2||"
    assert {payload for payload, _ in sent} == {fields.replace("|", "\x01").encode()}
    assert connection.security["security_protocol"] == "SASL_SSL"
    assert secrets.hide(token) == "[secret]"


async def test_a_wrong_secret_is_an_error_at_once(endpoint, connect):
    said = await failure_of(connect(endpoint.variables(CLIENT_SECRET="wr0ng")))
    assert "refused the client 'workers' (401: invalid_client: [secret] is not" in said
    assert "AGENTS_STREAM_SASL_OAUTH_*" in said
    assert len(endpoint.seen) == 2  # with the secret in the header, and then in the form


@pytest.mark.parametrize("reply", [{}, [], {"access_token": None}, {"access_token": "a\x01b=c"}])
async def test_an_answer_with_no_token_is_an_error(endpoint, connect, reply):
    endpoint.reply_with(reply)
    assert "gave no access token" in await failure_of(connect(endpoint.variables()))


async def test_an_endpoint_that_is_down_is_asked_again(endpoint, connect, monkeypatch):
    monkeypatch.setattr(tokens, "RETRY_SECONDS", 0)
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 1)
    endpoint.is_down = True
    assert "answered 503" in await failure_of(connect(endpoint.variables()))
    assert len(endpoint.seen) > 1


async def test_the_old_token_serves_until_it_expires_while_a_renewal_hangs(monkeypatch):
    monkeypatch.setattr(tokens, "RENEW_AFTER", 0)
    monkeypatch.setattr(tokens, "PATIENCE_SECONDS", 0.01)
    left, is_over = [Token("first", 3600)], threading.Event()
    provider = TokenProvider(lambda: left.pop() if left else is_over.wait(60) / 0, {})
    assert [await provider.token(), await provider.token()] == ["first", "first"]
    is_over.set()
    await until(lambda: provider.failure)
    assert await provider.token() == "first"
    provider._expires_at = 0
    with pytest.raises(KafkaConnectionError, match="ZeroDivisionError"):
        await provider.token()


@pytest.fixture
def aws(monkeypatch):
    """No credentials, and nowhere to ask for any."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    return monkeypatch


async def test_msk_signs_off_the_event_loop(aws, connect, caplog):
    aws.setenv("AWS_ACCESS_KEY_ID", "MADEUPKEYID")
    aws.setenv("AWS_SECRET_ACCESS_KEY", "made-up-secret-key")
    caplog.set_level(logging.DEBUG)
    connection = connect(MSK)
    url = urlsplit(urlsafe_b64decode(await connection.tokens.token() + "==").decode())
    query = dict(parse_qsl(url.query))
    assert (url.hostname, query["Action"]) == (
        "kafka.eu-west-1.amazonaws.com",
        "kafka-cluster:Connect",
    )
    assert query["X-Amz-Credential"].startswith("MADEUPKEYID/")
    assert query["X-Amz-Signature"] not in caplog.text
    threads = {record.thread for record in caplog.records if record.name.startswith("botocore")}
    assert threads and threading.get_ident() not in threads
    assert connection.options()["sasl_mechanism"] == "OAUTHBEARER"
    assert connection.options()["security_protocol"] == "SASL_SSL"


async def test_msk_says_what_it_lacks(aws, connect):
    assert "found no AWS credentials" in await failure_of(connect(MSK))
    with pytest.raises(BrokerError, match="needs AGENTS_STREAM_SASL_AWS_REGION"):
        connect(MSK | {"AGENTS_STREAM_SASL_AWS_REGION": ""})
    aws.setitem(sys.modules, "aws_msk_iam_sasl_signer", None)
    with pytest.raises(BrokerError, match=r"needs the `msk` extra.*pip install '\.\[msk\]'"):
        connect(MSK)
