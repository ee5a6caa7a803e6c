"""Creates a flow's missing topics, and checks that those it has will do."""

import asyncio
from collections.abc import Sequence

from aiokafka import errors
from aiokafka.admin import NewTopic

from agents_stream.core.errors import BrokerError
from agents_stream.core.log import log
from agents_stream.flow.flow import Flow
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.topics import TopicPlan, Topics, plan_topics

_DENIED = (errors.TopicAuthorizationFailedError, errors.ClusterAuthorizationFailedError)
_DISLIKED = (errors.PolicyViolationError, errors.InvalidConfigurationError)


async def provision(cluster: Cluster, flow: Flow) -> int:
    """Returns the partition count of the flow's node and state topics."""
    counts = await cluster.partition_counts()
    await create_missing(cluster, plan_topics(flow, shared_partition_count(flow, counts)))
    # Again, in case another worker was creating them with another count.
    return shared_partition_count(flow, await cluster.partition_counts())


def shared_partition_count(flow: Flow, counts: dict[str, int]) -> int:
    topics = Topics(flow.name)
    ours = {t: n for t, n in counts.items() if t.startswith((topics.node(""), topics.state("")))}
    sizes = list(ours.values())
    usual = max(sizes, key=sizes.count, default=flow.settings.partitions)
    if odd := [f"{topic} has {count}" for topic, count in sorted(ours.items()) if count != usual]:
        raise BrokerError(
            f"The node and state topics of '{flow.name}' must share one partition count. Most have "
            f"{usual}, but {', '.join(odd)}. Recreate that if it is unused, or give the flow a "
            "new name."
        )
    return usual


async def create_missing(cluster: Cluster, plans: Sequence[TopicPlan]) -> None:
    existing = await cluster.partition_counts()
    if not (missing := [plan for plan in plans if plan.name not in existing]):
        return
    async with cluster.answering():
        brokers = len((await cluster.admin.describe_cluster())["brokers"])
        replicas = cluster.connection.replication_factor or min(3, brokers)
        refused = await _create(cluster, missing, replicas, tuned=True)
        if any(error in _DISLIKED for _, error, _ in refused):
            refused = await _create(cluster, [plan for plan, *_ in refused], replicas, tuned=False)
        if refused:
            raise _explain(refused)
        while {plan.name for plan in missing} - (await cluster.partition_counts()).keys():
            await asyncio.sleep(0.05)
    log.debug("created topics", count=len(missing), replicas=replicas)


def risky_settings(plans: Sequence[TopicPlan], configs: dict[str, dict[str, str]]) -> list[str]:
    """Of topics that someone else created."""
    return [
        f"{plan.name} has {key}={configs[plan.name][key]}, so it can lose data. Set {key}={value}."
        for plan in plans
        for key, value in plan.needs.items()
        if configs.get(plan.name, {}).get(key, value) != value
    ]


def describe_plan(plan: TopicPlan) -> str:
    settings = [f"partitions={plan.partitions}", *(f"{k}={v}" for k, v in plan.needs.items())]
    return f"{plan.name} ({', '.join(settings)})"


async def _create(
    cluster: Cluster, plans: Sequence[TopicPlan], replicas: int, *, tuned: bool
) -> list[tuple[TopicPlan, type, str]]:
    durable = {"min.insync.replicas": "2"} if replicas >= 3 else {}
    wanted = [
        NewTopic(
            plan.name,
            plan.partitions,
            replicas,
            topic_configs=plan.needs | (plan.tuning | durable if tuned else {}),
        )
        for plan in plans
    ]
    response = await cluster.admin.create_topics(wanted)
    by_name = {plan.name: plan for plan in plans}
    return [
        (by_name[name], errors.for_code(code), said)
        for name, code, said in response.topic_errors
        if code and errors.for_code(code) is not errors.TopicAlreadyExistsError
    ]


def _explain(refused: list[tuple[TopicPlan, type, str]]) -> BrokerError:
    plan, error, said = refused[0]
    if error not in _DENIED:
        return BrokerError(
            f"Kafka refused to create the topic {plan.name}: {said or error.__name__}"
        )
    listed = "".join(f"\n  {describe_plan(plan)}" for plan, *_ in refused)
    return BrokerError(
        f"These topics are missing or hidden, and this user may not create them. "
        f"Ask the cluster's admin for:{listed}"
    )
