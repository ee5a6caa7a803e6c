from pathlib import Path

import click

from agents_stream.cli.common import with_client
from agents_stream.cli.options import broker_options, flow_argument, json_option
from agents_stream.cli.tenants import show_tenants
from agents_stream.cli.terminal import duration, memory_summary, say, say_json, say_table
from agents_stream.client.client import Client
from agents_stream.flow.outline import load_outline

_LINES = ("received", "succeeded", "blocked", "failed", "waiting", "running", "backlog")
_IF_ANY = ("skipped", "duplicates", "merged", "delivered", "queued", "expired")


@click.command()
@flow_argument
@click.option("--by-tenant", is_flag=True, help="Show each tenant's runs, spending and queues.")
@json_option
@broker_options
def status(flow_file: Path, by_tenant: bool, as_json: bool, bootstrap: str | None) -> None:
    """Show the ledger: received = succeeded + blocked + failed + waiting + running.

    Input that no worker has read yet is the backlog. Events that started no run of their own are
    skipped, duplicates, merged, delivered or queued.
    """
    flow = load_outline(flow_file)
    if by_tenant:
        return show_tenants(flow, bootstrap, as_json=as_json)
    ledger = with_client(bootstrap, flow, Client.ledger)
    if as_json:
        return say_json(ledger)
    shown = [*_LINES, *(name for name in _IF_ANY if getattr(ledger, name))]
    say_table([(name, getattr(ledger, name)) for name in shown])
    say()
    nodes = ledger.nodes.items()
    say_table([("node", "lag", "waits"), *((name, node.lag, node.waits) for name, node in nodes)])
    if queued := sum(node.queued for _, node in nodes):
        say(f"\nOf that lag, {queued:,} wait for their tenant's turn. --by-tenant says whose.")
    if ledger.memory_answers:
        say(f"\n{memory_summary(ledger.memory_answers, ledger.audits, ledger.audits_agreed)}")
    if ledger.oldest_unfinished_seconds is not None:
        say(f"\nThe oldest unfinished run began {duration(ledger.oldest_unfinished_seconds)} ago.")
    whole = next((str(pause) for pause in ledger.pauses if not pause.node), None)
    if whole:
        say(f"The flow is paused. {whole} `resume` ends that.", "yellow")
    for name, node in nodes:
        if node.paused and node.paused != whole:
            say(f"'{name}' is paused. {node.paused}", "yellow")
        elif node.degraded:
            say(f"'{name}' is degraded. {node.degraded}", "yellow")
    if ledger.expired:
        say("Input expired before it was read. Raise its topic's retention.", "red")
    return None
