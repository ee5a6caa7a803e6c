"""The records of a flow's deploy log, their signatures, and the state that they add up to.

Each deployment names the one before it by its hash, so no old record can take effect again.
"""

import hmac
import os
from collections.abc import Mapping, Sequence
from datetime import datetime
from hashlib import sha256
from typing import Annotated, Literal, TypeAlias

from pydantic import Field, TypeAdapter

from agents_stream.core.data import Data
from agents_stream.core.errors import SetupError
from agents_stream.core.jsonio import encode
from agents_stream.core.secrets import secrets
from agents_stream.runtime.base import Outgoing, Record
from agents_stream.runtime.topics import Topics

KEY_VARIABLE = "AGENTS_STREAM_DEPLOY_KEY"
OLD_KEY_VARIABLE = "AGENTS_STREAM_OLD_DEPLOY_KEY"
SIGNATURE_HEADER = "agents-stream-signature"
WRONG_SIGNATURE = f"its signature is wrong. It was altered, or made with another {KEY_VARIABLE}"
REPLAYED = "it doesn't follow the latest deployment. It is a replay, or another was made first"


class StoredVersion(Data):
    """A version whose files are on `<flow>.versions`."""

    version: str
    digest: str
    """The SHA-256 of its manifest, which has that of each file."""
    flows: dict[str, str]
    """The version of the flow and of each that it calls, by name."""
    input: dict[str, str]
    """A hash of each key that versions must agree on to be live together."""
    labels: dict[str, list[str]]
    """By node, the outputs that are enums or booleans."""


class RollbackRule(Data):
    """Limits past which workers end a canary by themselves."""

    max_failures: float | None = None
    """The share of its finished runs that may fail."""
    max_cost: float | None = None
    """What its finished runs may cost on average."""
    min_runs: int = 20
    """The limits apply once this many have finished."""


class Canary(Data):
    version: str
    share: float
    since: datetime
    rule: RollbackRule | None = None


class Shadow(Data):
    version: str
    since: datetime
    max_runs: int
    budget: float | None = None


class Deployment(Data):
    """One signed change, with all that is live after it."""

    v: Literal[1] = 1
    kind: Literal["deployment"] = "deployment"
    flow: str
    sequence: int
    follows: str | None
    """The SHA-256 of the deployment before it."""
    at: datetime
    by: str
    """It is recorded, not verified."""
    action: Literal["deploy", "canary", "shadow", "rollback", "retire"]
    version: str
    """The version that it deploys, rolls back or retires."""
    reason: str | None = None
    """Why a rule has rolled it back."""
    stored: StoredVersion | None = None
    current: str
    earlier: list[str] = []
    """The versions that rollbacks would return to, newest first."""
    canary: Canary | None = None
    shadow: Shadow | None = None

    @property
    def serving(self) -> list[str]:
        """The versions that get new runs."""
        return [self.current, *([self.canary.version] if self.canary else [])]


class Proposal(Data):
    """Asks the workers to load a version before it gets any traffic. It is signed too."""

    v: Literal[1] = 1
    kind: Literal["proposal"] = "proposal"
    flow: str
    follows: str | None
    at: datetime
    stored: StoredVersion
    probes_models: bool
    """Whether to try the models that no live version has."""


class WorkerReport(Data):
    """A worker's state, written whenever it changes. It decides no routing, and is not signed."""

    v: Literal[1] = 1
    kind: Literal["report"] = "report"
    worker: str
    host: str
    nodes: list[str] | None
    """Those that it was told to serve, if not all."""
    applied: str | None
    """The SHA-256 of the last deployment that it has acted on."""
    serving: list[str]
    loaded: list[str]
    problems: dict[str, str]
    """By version, why it can't be loaded."""
    answers: dict[str, str | None]
    """By the SHA-256 of a recent record: why it is refused, or None for a proposal that loads."""


LogRecord: TypeAlias = Annotated[Deployment | Proposal | WorkerReport, Field(discriminator="kind")]
_LOG_RECORD = TypeAdapter[LogRecord](LogRecord, config={"defer_build": True})


def deploy_keys(environment: Mapping[str, str] = os.environ) -> list[str]:
    """Return the key that signs, and then any that it replaces. Raises SetupError."""
    keys = [environment.get(name, "").strip() for name in (KEY_VARIABLE, OLD_KEY_VARIABLE)]
    if not keys[0]:
        raise SetupError(
            f"{KEY_VARIABLE} is not set. Deploys are signed with it, so give the same secret to "
            "this command and to every worker. `openssl rand -hex 32` makes one."
        )
    for key in keys:
        secrets.add(key)
    return list(filter(None, keys))


def signed(record: Deployment | Proposal, key: str) -> Outgoing:
    value = encode(record)
    headers = [(SIGNATURE_HEADER, _signature(value, key))]
    return Outgoing(Topics(record.flow).deploys, record.kind.encode(), value, headers, 0)


def id_of(value: bytes | None) -> str:
    return sha256(value or b"").hexdigest()


class DeployLog:
    """What a flow's deploy log says. With no `keys`, signatures are not checked."""

    def __init__(self, flow: str, keys: Sequence[str] | None) -> None:
        self.flow = flow
        self.keys = keys
        self.history: list[Deployment] = []
        self.head_id: str | None = None
        self.versions: dict[str, StoredVersion] = {}
        """All that have been deployed, the latest last."""
        self.retired: set[str] = set()
        self.proposals: dict[str, Proposal] = {}
        """Those that were made since the last deployment, by ID."""
        self.reports: dict[str, WorkerReport] = {}
        self.refused: dict[str, str] = {}
        """Why, by the record's ID."""
        self.unverified: dict[str, Deployment] = {}
        """The deployments whose signatures are wrong for these keys, by ID."""
        self.accepted: set[str] = set()
        """The IDs of the deployments in `history`."""

    @property
    def head(self) -> Deployment | None:
        return self.history[-1] if self.history else None

    @property
    def has_newer_unverified(self) -> bool:
        """Whether the log goes on under another key, or someone has made it look so."""
        return any(each.follows == self.head_id for each in self.unverified.values())

    def apply(self, record: Record) -> str | None:
        """Take in the log's next record. Returns the reason if it is refused."""
        record_id = id_of(record.value)
        try:
            parsed = _LOG_RECORD.validate_json(record.value or b"")
        except ValueError:
            return self._refuse(record_id, "it is no record that this release can read")
        if isinstance(parsed, WorkerReport):
            self.reports[parsed.worker] = parsed
        elif parsed.flow != self.flow:
            return self._refuse(record_id, f"it is for the flow '{parsed.flow[:100]}'")
        elif not self._is_signed(record):
            if isinstance(parsed, Deployment):
                self.unverified[record_id] = parsed
            return self._refuse(record_id, WRONG_SIGNATURE)
        elif isinstance(parsed, Deployment):
            return self._take(record_id, parsed)
        elif parsed.follows == self.head_id or self.head is None:
            self.proposals[record_id] = parsed
        else:
            return self._refuse(record_id, REPLAYED)
        return None

    def _take(self, record_id: str, deployment: Deployment) -> str | None:
        chain, head = {record_id: deployment}, self.head
        # After a change of keys, the first record under the new one vouches for all before it.
        follows = deployment.follows
        while head is None and follows in self.unverified:
            chain = {follows: self.unverified[follows]} | chain
            follows = chain[follows].follows
        is_next = follows == self.head_id
        if head and self.keys is None:  # a forged record must not hide the true ones after it
            is_next = deployment.sequence > head.sequence or follows is None
            is_next &= record_id not in self.accepted
        if not is_next:
            return self._refuse(record_id, REPLAYED)
        for each_id, each in chain.items():
            self._accept(each_id, each)
        return None

    def _accept(self, record_id: str, deployment: Deployment) -> None:
        self.history.append(deployment)
        self.accepted.add(record_id)
        self.head_id, self.proposals = record_id, {}
        self.refused.pop(record_id, None)
        self.unverified.pop(record_id, None)
        if stored := deployment.stored:
            self.versions.pop(stored.version, None)
            self.versions[stored.version] = stored
            self.retired.discard(stored.version)
        if deployment.action == "retire":
            self.retired.add(deployment.version)

    def _refuse(self, record_id: str, reason: str) -> str:
        self.refused[record_id] = reason
        return reason

    def _is_signed(self, record: Record) -> bool:
        given = dict(record.headers).get(SIGNATURE_HEADER) or b""
        expected = (_signature(record.value or b"", key) for key in self.keys or ())
        return self.keys is None or any(hmac.compare_digest(given, each) for each in expected)


def _signature(value: bytes, key: str) -> bytes:
    return hmac.new(key.encode(errors="surrogateescape"), value, sha256).hexdigest().encode()
