"""A cluster's address and login, and the timeouts that its clients use."""

import os
import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from agents_stream.core.errors import BrokerError
from agents_stream.core.secrets import secrets
from agents_stream.core.wording import suggest

PREFIX = "AGENTS_STREAM_"
_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")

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

    def options(self, client_id: str = "agents-stream") -> dict[str, Any]:
        return {
            "bootstrap_servers": self.bootstrap,
            "client_id": client_id,
            "request_timeout_ms": REQUEST_TIMEOUT_MS,
            **self.security,
        }


def _security(given: dict[str, str]) -> dict[str, Any]:
    implied = "SASL_SSL" if given.get("SASL_USERNAME") else "PLAINTEXT"
    implied = "SSL" if implied == "PLAINTEXT" and given.get("SSL_CAFILE") else implied
    protocol = _choice(given, "SECURITY_PROTOCOL", _PROTOCOLS, implied)
    security: dict[str, Any] = {"security_protocol": protocol}
    if protocol.startswith("SASL"):
        username, password = given.get("SASL_USERNAME"), given.get("SASL_PASSWORD")
        if not (username and password):
            raise BrokerError(f"{protocol} needs {PREFIX}SASL_USERNAME and {PREFIX}SASL_PASSWORD.")
        secrets.add(password)
        security |= {
            "sasl_mechanism": _choice(given, "SASL_MECHANISM", _MECHANISMS, "PLAIN"),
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


def _choice(given: dict[str, str], name: str, choices: tuple[str, ...], default: str) -> str:
    value = (given.get(name) or default).upper()
    if value not in choices:
        raise BrokerError(f"{PREFIX}{name} is '{value}'. {suggest(value, choices)}")
    return value
