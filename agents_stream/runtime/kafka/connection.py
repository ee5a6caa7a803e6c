"""A cluster's address and login, and the timeouts that its clients use."""

import os
import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from typing import Any

from agents_stream.core.errors import BrokerError
from agents_stream.core.secrets import secrets
from agents_stream.core.urls import check_url
from agents_stream.core.wording import suggest
from agents_stream.runtime.kafka.tokens import TokenProvider

PREFIX = "AGENTS_STREAM_"
_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_TOKEN_MECHANISMS = ("OAUTHBEARER", "AWS_MSK_IAM")
_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", *_TOKEN_MECHANISMS)

# These must stay in rising order: we give up on a commit, then the broker aborts its transaction,
# and only then would the client's request time out.
COMMIT_SECONDS = 12
TRANSACTION_TIMEOUT_MS = 15_000
REQUEST_TIMEOUT_MS = 35_000

# A killed worker's partitions move to another after this long.
SESSION_TIMEOUT_MS = 10_000


@dataclass(frozen=True)
class Connection:
    bootstrap: str
    security: Mapping[str, Any] = field(default_factory=dict, repr=False)
    replication_factor: int | None = None

    @classmethod
    def to(cls, bootstrap: str, environment: Mapping[str, str] | None = None) -> "Connection":
        """Describe a connection to `bootstrap`. Raises BrokerError for an invalid setting.

        Credentials come from the environment, since other users can see a command line.
        """
        environment = os.environ if environment is None else environment
        given = {k.removeprefix(PREFIX): v for k, v in environment.items() if k.startswith(PREFIX)}
        for address in bootstrap.split(","):
            if not re.fullmatch(r"(\[[\w:]+\]|[\w.-]+)(:\d{1,5})?", address.strip()):
                raise BrokerError(f"'{address}' is not a broker's address. Write it as host:port.")
        factor = given.get("REPLICATION_FACTOR") or None
        if factor and not factor.isdigit():
            raise BrokerError(f"{PREFIX}REPLICATION_FACTOR must be a number, not '{factor}'.")
        return cls(bootstrap.replace(" ", ""), _security(given), int(factor) if factor else None)

    @property
    def tokens(self) -> TokenProvider | None:
        """What its clients log in with, if that is OAUTHBEARER."""
        return self.security.get("sasl_oauth_token_provider")

    def options(self, client_id: str = "agents-stream") -> dict[str, Any]:
        return {
            "bootstrap_servers": self.bootstrap,
            "client_id": client_id,
            "request_timeout_ms": REQUEST_TIMEOUT_MS,
            **self.security,
        }


def _security(given: dict[str, str]) -> dict[str, Any]:
    usual = "OAUTHBEARER" if given.get("SASL_OAUTH_TOKEN_URL") else "PLAIN"
    has_token = (given.get("SASL_MECHANISM") or usual).upper() in _TOKEN_MECHANISMS
    implied = "SASL_SSL" if given.get("SASL_USERNAME") or has_token else "PLAINTEXT"
    implied = "SSL" if implied == "PLAINTEXT" and given.get("SSL_CAFILE") else implied
    protocol = _choice(given, "SECURITY_PROTOCOL", _PROTOCOLS, implied)
    security: dict[str, Any] = {"security_protocol": protocol}
    if protocol.startswith("SASL"):
        mechanism = _choice(given, "SASL_MECHANISM", _MECHANISMS, usual)
        if has_token:
            tokens = _oauth_tokens(given) if mechanism == "OAUTHBEARER" else _aws_tokens(given)
            security |= {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_token_provider": tokens}
        else:
            username, password = _required(given, protocol, "SASL_USERNAME", "SASL_PASSWORD")
            secrets.add(password)
            security |= {
                "sasl_mechanism": mechanism,
                "sasl_plain_username": username,
                "sasl_plain_password": password,
            }
    if protocol.endswith("SSL"):
        try:
            context = ssl.create_default_context(cafile=given.get("SSL_CAFILE") or None)
            if certificate := given.get("SSL_CERTFILE"):
                key, password = given.get("SSL_KEYFILE") or None, given.get("SSL_PASSWORD", "")
                context.load_cert_chain(certificate, key, password)
        except OSError as error:
            raise BrokerError(
                f"A TLS file can't be read: {error}. {PREFIX}SSL_CAFILE, _SSL_CERTFILE and "
                "_SSL_KEYFILE must name PEM files."
            ) from None
        security["ssl_context"] = context
    return security


def _oauth_tokens(given: dict[str, str]) -> TokenProvider:
    # Only now, since the HTTP client is slow to import.
    from agents_stream.core.oauth import ClientCredentials
    from agents_stream.runtime.kafka.token_sources import from_endpoint

    names = ("SASL_OAUTH_TOKEN_URL", "SASL_OAUTH_CLIENT_ID", "SASL_OAUTH_CLIENT_SECRET")
    # A value that was read from a file often ends in a line break.
    url, client_id, secret = (each.strip() for each in _required(given, "OAUTHBEARER", *names))
    secrets.add(secret)
    secrets.add_from_url(url)
    try:
        check_url(url)
    except ValueError as error:
        raise BrokerError(f"{PREFIX}SASL_OAUTH_TOKEN_URL can't be used: {error}.") from None
    client = ClientCredentials(url, client_id, secret, given.get("SASL_OAUTH_SCOPE"))
    return TokenProvider(partial(from_endpoint, client), _extensions(given))


def _extensions(given: dict[str, str]) -> dict[str, str]:
    extensions = {}
    for pair in filter(str.strip, given.get("SASL_OAUTH_EXTENSIONS", "").split(",")):
        name, _, value = map(str.strip, pair.partition("="))
        # RFC 7628's rules, which also keep a value from adding fields to the login.
        if not re.fullmatch(r"[A-Za-z]+=[ -~]+", f"{name}={value}") or name == "auth":
            raise BrokerError(
                f"{PREFIX}SASL_OAUTH_EXTENSIONS must be like logicalCluster=lkc-1,identityPoolId="
                "pool-2. A name has only letters and is not `auth`, and a value is plain ASCII."
            )
        extensions[name] = value
    return extensions


def _aws_tokens(given: dict[str, str]) -> TokenProvider:
    from agents_stream.runtime.kafka.token_sources import from_aws

    if not find_spec("aws_msk_iam_sasl_signer"):
        raise BrokerError(
            "AWS_MSK_IAM needs the `msk` extra. In the project's folder, run: pip install '.[msk]'."
        )
    (region,) = _required(given, "AWS_MSK_IAM", "SASL_AWS_REGION")
    if not re.fullmatch(r"[a-z]+(-[a-z]+)+-\d+", region):
        raise BrokerError(f"{PREFIX}SASL_AWS_REGION is '{region}'. Write it like eu-west-1.")
    return TokenProvider(partial(from_aws, region), {})


def _required(given: dict[str, str], needed_by: str, *names: str) -> list[str]:
    if missing := [PREFIX + name for name in names if not given.get(name)]:
        raise BrokerError(f"{needed_by} needs {' and '.join(missing)}.")
    return [given[name] for name in names]


def _choice(given: dict[str, str], name: str, choices: tuple[str, ...], default: str) -> str:
    value = (given.get(name) or default).upper()
    if value not in choices:
        raise BrokerError(f"{PREFIX}{name} is '{value}'. {suggest(value, choices)}")
    return value
