"""Creates a flow's missing topics, and checks the settings of those that exist."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from aiokafka import errors
from aiokafka.admin import NewTopic

from agents_stream.core.errors import BrokerError
from agents_stream.core.log import log
from agents_stream.core.wording import closest
from agents_stream.flow.flow import Flow
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.growth.guard import read_growth
from agents_stream.runtime.topics import TopicPlan, Topics, plan_topics

_DENIED = (errors.TopicAuthorizationFailedError, errors.ClusterAuthorizationFailedError)
_SETTING_REFUSED = (errors.PolicyViolationError, errors.InvalidConfigurationError)
_DURABLE = {"min.insync.replicas": "2"}
# Confluent Cloud takes no smaller segments.
_FALLBACK_VALUES = {"segment.bytes": str(50 * 1024 * 1024)}

Settings = dict[str, str]


class _CreateFailure(NamedTuple):
    plan: TopicPlan
    error: type
    message: str


async def provision(cluster: Cluster, flow: Flow) -> int:
    """Create the flow's missing topics, and return its node and state topics' partition count."""
    counts = await cluster.partition_counts()
    if missing := explain_missing_upstream(flow, counts):
        log.warning("upstream's topic is missing", reason=missing)
    await create_missing(cluster, plan_topics(flow, await partition_count(cluster, flow, counts)))
    # Checked again, in case another worker was creating them with another count.
    return await partition_count(cluster, flow)


async def partition_count(
    cluster: Cluster, flow: Flow, counts: dict[str, int] | None = None
) -> int:
    """Like `shared_partition_count`, but a half-grown flow has the count that it is to get."""
    try:
        return shared_partition_count(flow, counts or await cluster.partition_counts())
    except BrokerError:
        if (growth := await read_growth(cluster, flow.name)) and not growth.is_finished:
            return growth.partitions
        # A `grow` may have ended since the topics were listed.
        return shared_partition_count(flow, await cluster.partition_counts())


def explain_missing_upstream(flow: Flow, counts: Mapping[str, int]) -> str | None:
    """A misspelt `input.topic` is created like any other, and the flow then gets no events."""
    topic = flow.settings.input.topic
    if not topic or topic in counts or topic == Topics(flow.name).input:
        return None
    meant = closest(topic, [name for name in counts if not name.startswith(f"{flow.name}.")], 0.8)
    fix = f"Did you mean '{meant}'?" if meant else "Check its name."
    return f"`input.topic` is {topic}, which does not exist yet, and is created empty. {fix}"


def shared_partition_count(flow: Flow, counts: dict[str, int]) -> int:
    """Return the node and state topics' partition count. Raises BrokerError if they differ."""
    topics = Topics(flow.name)
    ours = {t: n for t, n in counts.items() if t.startswith((topics.node(""), topics.state("")))}
    sizes = list(ours.values())
    usual = max(sizes, key=sizes.count, default=flow.settings.partitions)
    if odd := [f"{topic} has {count}" for topic, count in sorted(ours.items()) if count != usual]:
        raise BrokerError(
            f"The node and state topics of '{flow.name}' must share one partition count. Most have "
            f"{usual}, but {', '.join(odd)}. Stop its workers, and run `agents-stream grow FLOW "
            f"--partitions {max(sizes)}`, which gives them all that count."
        )
    return usual


async def create_missing(cluster: Cluster, plans: Sequence[TopicPlan]) -> None:
    """Create the topics that don't exist. Raises BrokerError.

    An optional setting that the cluster refuses is left out, with a warning.
    """
    existing = await cluster.partition_counts()
    if not (missing := [plan for plan in plans if plan.name not in existing]):
        return
    replicas, durable = await _replication(cluster)
    wanted = {p.name: p.needs | durable | p.retention | p.defaults | p.tuning for p in missing}
    given = dict(wanted)
    refused = await _create(cluster, missing, given, replicas)
    if misconfigured := [plan for plan, error, _ in refused if error in _SETTING_REFUSED]:
        given |= await _accepted_settings(cluster, misconfigured, wanted, replicas)
        refused = await _create(cluster, [each.plan for each in refused], given, replicas)
    if any(each.error in _SETTING_REFUSED for each in refused):  # though they passed validation
        given |= {each.plan.name: each.plan.needs for each in refused}
        refused = await _create(cluster, [each.plan for each in refused], given, replicas)
    if refused:
        raise _explain(refused)
    async with cluster.deadline():
        while wanted.keys() - (await cluster.partition_counts(wanted)).keys():
            await asyncio.sleep(0.05)
    log.debug("created topics", count=len(missing), replicas=replicas)
    if given != wanted:
        await _warn_of_refused_settings(cluster, wanted, given)


async def refused_retention(cluster: Cluster, missing: Sequence[TopicPlan]) -> list[str]:
    """Return why the cluster would not create these topics with the flow's `retention`."""
    if not (plans := [plan for plan in missing if plan.retention]):
        return []
    replicas, durable = await _replication(cluster)
    settings = {plan.name: plan.needs | durable | plan.retention for plan in plans}
    return [
        f"Kafka would refuse the `retention` of {plan.name}: {message or error.__name__}"
        for plan, error, message in await _create(
            cluster, plans, settings, replicas, validate_only=True
        )
        if error in _SETTING_REFUSED
    ]


def risky_settings(plans: Sequence[TopicPlan], configs: dict[str, dict[str, str]]) -> list[str]:
    """Return a warning for each setting of an existing topic that can lose data."""
    return [
        f"{plan.name} has {key}={configs[plan.name][key]}, so it can lose data. Set {key}={value}."
        for plan in plans
        for key, value in (plan.needs | plan.defaults).items()
        if key not in plan.retention and configs.get(plan.name, {}).get(key, value) != value
    ]


def describe_plan(plan: TopicPlan) -> str:
    settings = {"partitions": plan.partitions} | plan.needs | plan.retention
    return f"{plan.name} ({', '.join(f'{key}={value}' for key, value in settings.items())})"


async def _replication(cluster: Cluster) -> tuple[int, Settings]:
    """Return the replication factor for new topics, and the settings that go with it."""
    async with cluster.deadline():
        brokers = len((await cluster.admin.describe_cluster())["brokers"])
    replicas = cluster.connection.replication_factor or min(3, brokers)
    return replicas, _DURABLE if replicas >= 3 else {}


async def _accepted_settings(
    cluster: Cluster, plans: Sequence[TopicPlan], wanted: Mapping[str, Settings], replicas: int
) -> dict[str, Settings]:
    """Return the wanted settings that the cluster accepts, for each topic.

    Its error need not name the setting at fault, so they are added and validated one at a time.
    """
    accepted = {plan.name: plan.needs for plan in plans}
    # In the order wanted, where durability comes first, since a policy may insist on that.
    for key in dict.fromkeys(
        key for plan in plans for key in wanted[plan.name] if key not in plan.needs
    ):
        asking = [plan for plan in plans if key in wanted[plan.name] and key not in plan.needs]
        for fallback in dict.fromkeys([None, _FALLBACK_VALUES.get(key)]):
            tried = {
                plan.name: accepted[plan.name] | {key: fallback or wanted[plan.name][key]}
                for plan in asking
            }
            refused = await _create(cluster, asking, tried, replicas, validate_only=True)
            accepted |= {
                name: tried[name] for name in tried.keys() - {r.plan.name for r in refused}
            }
            asking = [each.plan for each in refused]
    return accepted


async def _create(
    cluster: Cluster,
    plans: Sequence[TopicPlan],
    settings: Mapping[str, Settings],
    replicas: int,
    *,
    validate_only: bool = False,
) -> list[_CreateFailure]:
    if not plans:
        return []
    topics = [
        NewTopic(p.name, p.partitions, replicas, topic_configs=settings[p.name]) for p in plans
    ]
    async with cluster.deadline():
        response = await cluster.admin.create_topics(topics, validate_only=validate_only)
    by_name = {plan.name: plan for plan in plans}
    return [
        _CreateFailure(by_name[name], errors.for_code(code), message)
        for name, code, message in response.topic_errors
        if code and errors.for_code(code) is not errors.TopicAlreadyExistsError
    ]


async def _warn_of_refused_settings(
    cluster: Cluster, wanted: Mapping[str, Settings], given: Mapping[str, Settings]
) -> None:
    """Log each refused setting, unless the cluster's default is the wanted value anyway."""
    configs = await cluster.configs(wanted)
    topics: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name, settings in wanted.items():
        for key, value in settings.items():
            if (actual := (configs.get(name, {}) | given[name]).get(key)) != value:
                topics[f"{key}={value}", actual or "the cluster's default"].append(name)
    for (setting, actual), names in topics.items():
        log.warning(
            "the cluster refused a topic setting",
            setting=setting,
            instead=actual,
            topics=", ".join(names),
            fix="Ask the cluster's admin to allow it, and set it on these topics.",
        )


def _explain(refused: list[_CreateFailure]) -> BrokerError:
    plan, error, message = refused[0]
    if error not in _DENIED:
        return BrokerError(
            f"Kafka refused to create the topic {plan.name}: {message or error.__name__}"
        )
    listed = "".join(f"\n  {describe_plan(plan)}" for plan, *_ in refused)
    return BrokerError(
        f"These topics are missing or hidden, and this user may not create them. "
        f"Ask the cluster's admin for:{listed}"
    )
