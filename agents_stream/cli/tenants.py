"""Prints `status --by-tenant`."""

from agents_stream.cli.common import with_client
from agents_stream.cli.terminal import one_line, say_json, say_table, tell
from agents_stream.client.client import Client
from agents_stream.flow.outline import Outline
from agents_stream.runtime.tenant_usage import TenantUsage


def show_tenants(flow: Outline, bootstrap: str | None, *, as_json: bool) -> None:
    tenants = with_client(bootstrap, flow, Client.tenants)
    if not tenants:
        why = "No worker has read an event." if flow.has_tenants else "Add `input.tenant`."
        tell(f"'{flow.name}' has had no tenant's run. {why}")
    elif as_json:
        for each in tenants:
            say_json(each)
    else:
        rows = list(map(_columns, tenants))
        say_table([tuple(rows[0]), *(tuple(row.values()) for row in rows)])


def _columns(each: TenantUsage) -> dict[str, str | int]:
    return {
        "tenant": one_line(each.tenant),
        "received": each.received,
        "succeeded": each.succeeded,
        "blocked": each.blocked,
        "failed": each.failed,
        "queued": each.queued,
        "queued steps": each.queued_steps,
        "model calls": each.usage.model_calls,
        "tokens": each.usage.input_tokens + each.usage.output_tokens,
        "cost": f"{each.usage.cost:.4f}",
    }
