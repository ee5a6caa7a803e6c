"""The `memory` commands, which list, add and delete examples, and show what memory saves."""

from pathlib import Path
from typing import Any

import click

from agents_stream.cli.check import load_and_warn
from agents_stream.cli.common import on_cluster, run_until_signal
from agents_stream.cli.options import (
    Command,
    broker_options,
    explained,
    flow_argument,
    json_option,
    parse_moment,
    read_options,
    verbose_option,
)
from agents_stream.cli.terminal import one_line, say_json, say_table, tell
from agents_stream.client.arguments import as_tenant
from agents_stream.core.errors import AgentsStreamError
from agents_stream.core.resources import Resources
from agents_stream.core.wording import plural, suggest
from agents_stream.flow.flow import Flow
from agents_stream.flow.outline import load_outline
from agents_stream.nodes.agent import AgentNode
from agents_stream.nodes.agent_memory import AgentMemory, Memories
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.memory import read_examples, write_examples
from agents_stream.runtime.kafka.provisioning import provision
from agents_stream.steps.examples import Example

_node_option = click.option("--node", metavar="ID", help="The agent, if several have a memory.")


def _filters(command: Command) -> Command:
    options = (
        click.option("--node", metavar="ID", help="Only this agent's examples."),
        click.option(
            "--source", type=click.Choice(["person", "model"]), help="Only this source's."
        ),
        click.option("--run", "run_id", metavar="RUN_ID", help="Only examples learnt in this run."),
        click.option("--tenant", metavar="NAME", help="Only this tenant's own examples."),
        click.option(
            "--since",
            type=explained(parse_moment),
            metavar="TIME",
            help="Only examples learnt since this time, or within this duration.",
        ),
    )
    for option in reversed(options):
        command = option(command)
    return command


@click.group()
def memory() -> None:
    """List, add or delete the examples that agents have learnt."""


@memory.command("list")
@flow_argument
@_filters
@json_option
@broker_options
def list_examples(flow_file: Path, as_json: bool, bootstrap: str | None, **filters: Any) -> None:
    """Show what FLOW's agents have learnt. The rows of their files are not listed."""
    flow = load_outline(flow_file).name
    found = _chosen(on_cluster(bootstrap, lambda cluster: read_examples(cluster, flow)), filters)
    if as_json:
        for example in found:
            say_json(example)
    elif found:
        rows = [("id", "node", "source", "outputs", "text")]
        rows += [(e.id, e.node, e.source, one_line(e.outputs), one_line(e.text, 80)) for e in found]
        tenants = ["tenant", *(one_line(e.tenant or "(all)") for e in found)]
        has_tenants = any(example.tenant for example in found)
        say_table([(t, *row) if has_tenants else row for t, row in zip(tenants, rows, strict=True)])
    else:
        tell("No learnt examples.")


@memory.command()
@flow_argument
@click.argument("ids", nargs=-1)
@_filters
@click.option("--all", "every", is_flag=True, help="Every learnt example.")
@broker_options
def delete(
    flow_file: Path, ids: tuple[str, ...], every: bool, bootstrap: str | None, **filters: Any
) -> None:
    """Delete learnt examples, by IDS or by a filter. Running workers forget them too."""
    if not (ids or every or any(filters.values())):
        raise click.UsageError("Name the examples by ID, by a filter, or with --all.")
    flow = load_outline(flow_file).name

    async def work(cluster: Cluster) -> int:
        found = _chosen(await read_examples(cluster, flow), filters)
        if unknown := sorted(set(ids) - {example.id for example in found}):
            raise AgentsStreamError(
                f"'{flow}' has no learnt example {unknown[0]}, so nothing was deleted. "
                "`memory list` shows the IDs; a row of the examples file is deleted there."
            )
        keys = [example.key for example in found if not ids or example.id in ids]
        await write_examples(cluster, flow, dict.fromkeys(keys))
        return len(keys)

    tell(f"Deleted {plural(on_cluster(bootstrap, work), 'example')}.")


@memory.command()
@flow_argument
@_node_option
@click.option(
    "--input",
    "input_file",
    required=True,
    type=click.Path(path_type=Path, allow_dash=True),
    help="A file with the columns of the agent's examples file, or - for stdin.",
)
@click.option("--tenant", metavar="NAME", help="With `input.tenant`: teach only this tenant.")
@click.option("--all-tenants", is_flag=True, help="With `input.tenant`: every tenant may see them.")
@read_options
@broker_options
def add(
    flow_file: Path,
    node: str | None,
    input_file: Path,
    tenant: str | None,
    all_tenants: bool,
    bootstrap: str | None,
    **reading: str | None,
) -> None:
    """Teach an agent people's answers, such as corrections from a spot check."""
    flow = load_and_warn(flow_file)
    name, agent = _agent(flow, node)
    assert agent.memory
    tenant = as_tenant(tenant)
    if flow.has_tenants and bool(tenant) == all_tenants:
        raise click.UsageError(
            "The flow has `input.tenant`, so say whose the whole file is: with --tenant NAME, or "
            "--all-tenants if its rows may be in any tenant's prompts."
        )
    # The flow's `format`, `encoding` and so on describe its own file, so the flags replace them.
    agent = agent.model_copy(update={"memory": agent.memory.model_copy(update=reading)})

    async def work(cluster: Cluster) -> int:
        examples = await (await _open(flow, name, agent)).lessons_in(input_file, tenant)
        await provision(cluster, flow)
        await write_examples(cluster, flow.name, {example.key: example for example in examples})
        return len(examples)

    whose = f" for tenant '{tenant}'" if tenant else " for all tenants" * flow.has_tenants
    tell(f"Added {plural(on_cluster(bootstrap, work), 'example')} to '{name}'{whose}.")


@memory.command()
@flow_argument
@_node_option
@click.option(
    "--only",
    type=click.Choice(["curve", "confusions", "mislabelled"]),
    help="Show one part, in full. With --json the default is the curve.",
)
@json_option
@verbose_option
def curve(flow_file: Path, node: str | None, only: str | None, as_json: bool) -> None:
    """Show the share of model calls that an agent's file would save at each precision.

    Also list the labels that memory confuses, and the examples that look mislabelled.
    """
    from agents_stream.cli.memory_curve import print_confusions, print_curve, print_mislabelled

    flow = load_and_warn(flow_file)
    name, agent = _agent(flow, node)
    only = only or ("curve" if as_json else None)

    async def work() -> None:
        opened = await _open(flow, name, agent)
        await opened.load_file()
        fit = (await opened.memory.refit()).collection.fit
        if only in (None, "curve"):
            print_curve(fit, opened.memory.settings.precision, as_json=as_json)
        if only in (None, "confusions"):
            print_confusions(fit, as_json=as_json, every=bool(only))
        if only in (None, "mislabelled"):
            await print_mislabelled(fit, opened, as_json=as_json, every=bool(only))

    run_until_signal(work())


def _chosen(examples: list[Example], filters: dict[str, Any]) -> list[Example]:
    wanted = {field: value for field, value in filters.items() if value}
    if since := wanted.pop("since", None):
        examples = [each for each in examples if each.learned_at and each.learned_at >= since]
    as_tenant(filters["tenant"])  # an empty one must not stand for all
    return [e for e in examples if all(getattr(e, f) == value for f, value in wanted.items())]


def _agent(flow: Flow, node: str | None) -> tuple[str, AgentNode]:
    agents = {name: n for name, n in flow.nodes.items() if isinstance(n, AgentNode) and n.memory}
    if not agents:
        raise AgentsStreamError(f"No agent in {flow.path} has a memory. Add `memory:` to one.")
    if node is None and len(agents) > 1:
        raise click.UsageError(f"Add --node, with one of: {', '.join(agents)}.")
    node = node or next(iter(agents))
    if node not in agents:
        raise AgentsStreamError(f"'{node}' is not an agent with a memory. {suggest(node, agents)}")
    return node, agents[node]


async def _open(flow: Flow, name: str, agent: AgentNode) -> AgentMemory:
    resources = Resources(flow.path.parent.resolve())
    resources.add(Memories())
    return await agent.open_memory(name, resources)
