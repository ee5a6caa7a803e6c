"""Predicts what the rest of a batch will take, from a sample of its rows."""

import math
import statistics
from collections.abc import Iterator, Sequence

from agents_stream.core.data import Data
from agents_stream.engine.records import Result
from agents_stream.models.quotas.claims import Amount
from agents_stream.runtime.kafka.worker.worker import Worker
from agents_stream.steps.context import Usage


class Estimate(Data):
    """The predicted usage, cost and duration of the rows that have not started."""

    rows: int
    sample: int
    """The number of rows in the sample."""
    failed: int
    """The number of the sample's rows that failed."""
    model_calls: int
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    cost: float | None
    """None unless every model has a price."""
    cost_margin: float | None
    """Half the width of the cost's 95% confidence interval."""
    seconds: float
    """The duration on one worker, if the provider does not throttle it."""
    limited_by: str


def estimate(
    sample: Sequence[Result], rows: int, worker: Worker | None, cpu_per_row: float, *, priced: bool
) -> Estimate:
    """Scales the sample's usage to `rows` rows. The tightest limit sets the duration."""
    spent, scale = sum((result.usage for result in sample), Usage()), rows / len(sample)
    costs = [result.usage.cost for result in sample]
    deviation = statistics.stdev(costs) if len(costs) > 1 else costs[0]
    if worker:
        limits = [(cpu_per_row, "the worker's CPU"), *_limits(worker, spent, len(sample))]
    else:
        span = max(r.finished_at for r in sample) - min(r.started_at for r in sample)
        limits = [
            (
                span.total_seconds() / len(sample),
                "the pace that deployed workers had for the sample",
            )
        ]
    seconds_each, limited_by = max(limits)
    quickest = min((r.finished_at - r.started_at).total_seconds() for r in sample)
    return Estimate(
        rows=rows,
        sample=len(sample),
        failed=sum(result.status == "failed" for result in sample),
        model_calls=round(spent.model_calls * scale),
        input_tokens=round(spent.input_tokens * scale),
        cached_tokens=round(spent.cached_tokens * scale),
        output_tokens=round(spent.output_tokens * scale),
        cost=spent.cost * scale if priced else None,
        cost_margin=1.96 * deviation / math.sqrt(len(costs)) * rows if priced else None,
        seconds=round(seconds_each * rows + quickest * bool(rows), 1),
        limited_by=limited_by,
    )


def _limits(worker: Worker, spent: Usage, rows: int) -> Iterator[tuple[float, str]]:
    """Yields the least seconds per row that each model or node limit allows, with its name."""
    # Other workers may have made some of the sample's calls.
    per_row = spent.model_calls / rows / max(sum(m.meter.calls for _, m in worker.models), 1)
    for _, model in worker.models:
        settings, meter, of = model.settings, model.meter, f"of model '{model.name}'"
        speed = "the speed" if settings.provider == "local" else "`max_in_flight`"
        yield meter.seconds * per_row / settings.concurrency, f"{speed} {of}"
        if quota := model.quota:
            meters = [each.meter for _, each in worker.models if each.quota is quota]
            used = Amount(sum(m.calls for m in meters), sum(m.tokens for m in meters))
            seconds_of = (used * per_row).seconds(quota.account.limits)
            of = f"of quota '{quota.name}', if nothing else uses it"
            yield seconds_of.requests, f"`requests_per_minute` {of}"
            yield seconds_of.tokens, f"`tokens_per_minute` {of}"
            continue
        if rate := settings.requests_per_minute:
            yield meter.calls * per_row * 60 / rate, f"`requests_per_minute` {of}"
        if rate := settings.tokens_per_minute:
            yield meter.tokens * per_row * 60 / rate, f"`tokens_per_minute` {of}"
    for consumer in worker.consumers:
        for node in consumer.nodes:
            seconds, handler = worker.shared.meters.seconds.get(node.key, 0), node.handler
            places = handler.capacity * max(len(consumer.processors(node)), 1)
            yield seconds / rows / places, f"the runs that node '{handler.node}' holds at once"
