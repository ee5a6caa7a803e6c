"""Every exception that agents-stream raises on purpose."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum


class AgentsStreamError(Exception):
    """The base of our errors. Its message names the place, the cause and the fix."""


@dataclass(frozen=True, order=True)
class Problem:
    """One finding in a flow file."""

    file: str
    line: int
    """0 in a flow that was given as a mapping."""
    column: int
    message: str
    warning: bool = False
    path: tuple[str | int, ...] = field(default=(), compare=False)
    """The keys that lead to it."""

    def __str__(self) -> str:
        kind = "warning" if self.warning else "error"
        place = f"{self.file}:{self.line}:{self.column}" if self.line else self.file
        return f"{place}: {kind}: {self.message}"


class FlowError(AgentsStreamError):
    """A flow file can't run as it is written."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = list(problems)


class FileError(AgentsStreamError):
    """An input or output file can't be used as a whole."""


class SetupError(AgentsStreamError):
    """Something the flow needs is missing or refuses us: Java, a model, a port."""


class BrokerError(SetupError):
    """Kafka is out of reach, denies access, or has topics that don't fit the flow."""


class DecisionError(AgentsStreamError):
    """A decision on an escalation is invalid, late or repeated. Nothing has changed."""


class DeployError(AgentsStreamError):
    """A deploy, a rollback or a replay is refused, or workers have not confirmed it."""


class ControlError(AgentsStreamError):
    """A pause, a cancel or an erasure is refused. Nothing has changed."""


class UnknownTarget(ControlError):
    """The flow has no such run, batch, key, event or node."""


class RunError(AgentsStreamError):
    """One run can't go on. Other runs are not affected."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message


class RunBlocked(RunError):
    """A policy ended the run. Retrying would not change that."""


class ToolError(RunError):
    """A tool call failed. An agent hands the message back to its model."""

    def __init__(self, message: str) -> None:
        super().__init__("tool_error", message)


class UnknownOutcome(ToolError):
    """A call with effects got no answer, so it may have taken effect. A repeat keeps its key."""


class Fault(StrEnum):
    """Why a call to a model, or to a tool's server, failed."""

    THROTTLED = "throttled"
    QUOTA = "quota"
    CREDENTIALS = "credentials"
    FORBIDDEN = "forbidden"
    NOT_FOUND = "not_found"
    UNREACHABLE = "unreachable"
    UNAVAILABLE = "unavailable"
    BROKE_OFF = "broke_off"
    SERVER = "server"
    TIMEOUT = "timeout"
    FILTERED = "filtered"
    TOO_LONG = "too_long"
    REJECTED = "rejected"
    MALFORMED = "malformed"
    UNFINISHED = "unfinished"


class ModelError(AgentsStreamError):
    """One attempt at a model call failed. The retry layer decides what that means."""

    def __init__(self, fault: Fault, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.fault = Fault(fault)  # the retry layer has no rule for any other
        self.retry_after = retry_after


class ServerError(ToolError):
    """One attempt at a tool call failed in a way that may be an outage of its server."""

    def __init__(
        self, fault: Fault, message: str, summary: str, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.fault = fault
        self.summary = summary
        """The cause without any of the run's data, for logs, `status` and `/healthz`."""
        self.retry_after = retry_after
