"""`check --live`: would this flow work here and now, and what would deploying it strand?"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from agents_stream.core.errors import Fault, ModelError, ServerError, SetupError
from agents_stream.core.resources import Resources
from agents_stream.core.wording import plural
from agents_stream.engine.version import SharedServices, open_version
from agents_stream.flow.flow import Flow
from agents_stream.flow.outline import Outline
from agents_stream.models.chat import Reply, Request
from agents_stream.models.model import PROBE, Model
from agents_stream.models.pool import Models
from agents_stream.nodes.agent_state import Agent, Agents
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.provisioning import (
    describe_plan,
    explain_missing_upstream,
    refused_retention,
    risky_settings,
    shared_partition_count,
)
from agents_stream.runtime.kafka.registry import published_agents
from agents_stream.runtime.kafka.retention import set_retention
from agents_stream.runtime.kafka.start_offsets import UpstreamStart
from agents_stream.runtime.kafka.state_reader import StateReader
from agents_stream.runtime.kafka.stranding import Stranding, pinned_versions
from agents_stream.runtime.kafka.transactions.checks import hanging_on, stuck_in, written_topics
from agents_stream.runtime.topics import plan_quota_topic, plan_topics
from agents_stream.tools.publish import PublishTool

PROBE_SECONDS = 20
NAMED_RUNS = 20


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "note", "error"]
    message: str


_Check = Callable[[Cluster, Flow], AsyncIterator[Finding]]


async def check_live(cluster: Cluster, flow: Flow) -> AsyncIterator[Finding]:
    """Changes nothing on the cluster. Each model and each agent makes a tiny call or two."""
    yield Finding("ok", f"Kafka answers at {cluster.connection.bootstrap}.")
    pinned = await pinned_versions(cluster, flow.name)
    for member in flow.family():
        upstream = [_history] if member is flow else []  # a child's `input.topic` is not read
        checks: list[_Check] = [_topics, *upstream, _transactions, _models_and_tools]
        checks.append(partial(_open_runs, pinned))
        for check in checks:
            try:
                async for finding in check(cluster, member):
                    yield finding
            except SetupError as error:
                yield Finding("error", str(error))


async def _topics(cluster: Cluster, flow: Flow) -> AsyncIterator[Finding]:
    counts = await cluster.partition_counts()
    partitions = shared_partition_count(flow, counts)
    quotas = {model.quota for model in flow.settings.models.values() if model.quota}
    plans = [*plan_topics(flow, partitions), *map(plan_quota_topic, sorted(quotas))]
    if missing := [plan for plan in plans if plan.name not in counts]:
        listed = "".join(f"\n  {describe_plan(plan)}" for plan in missing)
        yield Finding("note", f"A worker will create {plural(len(missing), 'topic')}:{listed}")
    else:
        yield Finding(
            "ok", f"All topics of '{flow.name}' exist; nodes have {partitions} partitions."
        )
    if missing_upstream := explain_missing_upstream(flow, counts):
        yield Finding("note", missing_upstream)
    if present := [plan.name for plan in plans if plan.name in counts]:
        for risk in risky_settings(plans, await cluster.configs(present)):
            yield Finding("error", risk)
    retention = await set_retention(cluster, flow, validate_only=True)
    for failure in retention.failures + await refused_retention(cluster, missing):
        yield Finding("error", failure)
    for delay in retention.delays:
        yield Finding("note", delay)
    if retention.changes:
        changes = ", ".join(map(str, retention.changes))
        yield Finding("note", f"For `retention`, a worker will set {changes}.")


async def _history(cluster: Cluster, flow: Flow) -> AsyncIterator[Finding]:
    start, topic = await UpstreamStart.of(cluster, Outline.of(flow)), flow.settings.input.topic
    if not (topic and await start.is_open()):
        return
    start.check_time()
    history = await start.history()
    if not history.records:
        yield Finding("ok", f"A worker will read only new records of {topic}.")
        return
    found = (
        f"A worker will first read up to {plural(history.records, 'record')} that {topic} "
        f"already has, back to {history.since}."
    )
    fix = "If they should start no runs, set `input.from` to `latest` or a later time first."
    yield Finding("note", f"{found} {fix}") if history.is_long else Finding("ok", found)


async def _transactions(cluster: Cluster, flow: Flow) -> AsyncIterator[Finding]:
    found = await hanging_on(cluster, written_topics(flow, await cluster.partition_counts()))
    for hanging in found or ():
        yield Finding("error", str(hanging))
    for stuck in await stuck_in(cluster, [member.name for member in flow.family()]):
        yield Finding("error", str(stuck))
    if found == []:
        yield Finding(
            "note",
            f"'{flow.name}' has no hanging transaction, but these brokers may leave one "
            "(KAFKA-20734, from Kafka 4.3 on). Workers would stop there until it is repaired.",
        )


async def _models_and_tools(cluster: Cluster, flow: Flow) -> AsyncIterator[Finding]:
    services = SharedServices(await published_agents(cluster, [flow]))
    async with open_version(flow, services) as version:
        models = version.resources[Models]
        probes = await asyncio.gather(*map(_probe, models.values()))
        for finding in probes:
            yield finding
        up = {name for name, probe in zip(models, probes, strict=True) if probe.level == "ok"}
        for name, agent in version.resources[Agents].items():
            for each in filter(None, (agent, agent.writer)):
                for model in filter(None, (each.model, each.model.fallback)):
                    if model.name in up and (each.offers or each.shape):
                        yield await _try_agent(name, each, model)
        for name, node in flow.nodes.items():
            for _, tool in node.all_tools():
                if isinstance(tool, PublishTool) and tool.subject:
                    yield await _try_subject(name, tool, version.resources)


async def _try_subject(node: str, tool: PublishTool, resources: Resources) -> Finding:
    try:
        writer = await tool.load_writer(resources)
    except ServerError as error:
        return Finding("error", f"Node '{node}' can't publish. {error.message}")
    schema = f"schema {writer.schema_id} of subject '{tool.subject}'"
    return Finding("ok", f"Node '{node}' will publish with {schema}.")


async def _probe(model: Model) -> Finding:
    reply = await _ask(model, PROBE, PROBE_SECONDS)
    return reply if isinstance(reply, Finding) else Finding("ok", f"Model '{model.name}' answers.")


async def _try_agent(name: str, agent: Agent, model: Model) -> Finding:
    """No tool is run, whatever the model replies."""
    sent = " and ".join(["tools"] * bool(agent.offers) + ["schema"] * bool(agent.shape))
    finding = Finding("ok", f"Model '{model.name}' takes the {sent} of agent '{name}'.")
    for request in agent.sample_requests():
        reply = await _ask(model, request, model.settings.timeout)
        if isinstance(reply, Finding):
            return Finding(reply.level, f"With the {sent} of agent '{name}': {reply.message}")
        if reply.warning:
            said = f"{reply.warning} It said: {reply.complaint}"
            finding = Finding("note", f"For agent '{name}', model '{model.name}' {said}")
    return finding


async def _ask(model: Model, request: Request, seconds: float) -> Reply | Finding:
    try:
        async with asyncio.timeout(seconds):
            return await model.provider.complete(request)
    except TimeoutError:
        return Finding("error", f"Model '{model.name}' gave no answer in {seconds:g} s.")
    except ModelError as error:
        return Finding("note" if error.fault is Fault.THROTTLED else "error", model.explain(error))


async def _open_runs(pinned: set[str], cluster: Cluster, flow: Flow) -> AsyncIterator[Finding]:
    reader = await StateReader.of(cluster, flow.name)
    stranding = Stranding(flow, reader.nodes)
    stranded: dict[str, dict[str, None]] = defaultdict(dict)
    at_risk: dict[str, set[str]] = defaultdict(set)
    async for step in reader.open_steps():
        if step.context.flow_version in pinned:
            continue
        if why := stranding.failure(step):
            stranded[why][step.context.run_id] = None
        elif harm := stranding.harm(step):
            at_risk[harm].add(step.context.run_id)
    for harm, run_ids in at_risk.items():
        yield Finding("note", f"{plural(len(run_ids), 'open run')} {harm}. Let them finish first.")
    for why, runs in stranded.items():
        named = "".join(f"\n  {run_id}" for run_id in list(runs)[:NAMED_RUNS])
        more = f"\n  and {len(runs) - NAMED_RUNS:,} more" if len(runs) > NAMED_RUNS else ""
        yield Finding(
            "error",
            f"{plural(len(runs), 'open run')} would fail as flow_changed, because {why}. "
            f"Let them finish first, or deploy and lose their progress:{named}{more}",
        )
    if not (stranded or at_risk):
        yield Finding("ok", f"No open run of '{flow.name}' would be stranded.")
