"""Names that are unique only within a tenant, and the tenant whose step is running."""

import re
from contextvars import ContextVar

# No tenant has one in its name.
CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_SEPARATOR = "\x1f"

current_tenant: ContextVar[str | None] = ContextVar("current_tenant", default=None)


def scoped(tenant: str | None, name: str) -> str:
    """Return a conversation's key or an event's ID as it is stored: apart from other tenants'."""
    return name if tenant is None else f"{tenant}{_SEPARATOR}{name}"


def unscoped(tenant: str | None, name: str) -> str:
    return name.removeprefix(scoped(tenant, ""))


def split_scoped(name: str) -> tuple[str | None, str]:
    """Return the tenant and the name that `scoped` has joined."""
    tenant, separator, rest = name.partition(_SEPARATOR)
    return (tenant, rest) if separator else (None, name)
