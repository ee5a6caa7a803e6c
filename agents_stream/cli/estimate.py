"""`run --estimate`: tries a sample of the batch, and says what the rest would take."""

import random
import time

from agents_stream.batch.estimate import Estimate, estimate
from agents_stream.batch.runner import BatchRunner
from agents_stream.cli.batch_progress import run_with_progress
from agents_stream.cli.terminal import duration, money, say, say_json, say_table, tell
from agents_stream.core.errors import AgentsStreamError
from agents_stream.core.wording import plural
from agents_stream.flow.prices import unpriced_models

SAMPLE_ROWS = 100
# A model that takes few calls at once gets a smaller sample, so that the answer comes soon.
SAMPLE_TURNS = 20


async def try_sample(runner: BatchRunner, size: int | None) -> Estimate:
    """Runs a random sample of the unsent rows, and returns an estimate for the rest.

    The sample's rows are part of the batch, so none is run or paid for twice.
    """
    spool = runner.spool
    size = size or min(SAMPLE_ROWS, SAMPLE_TURNS * (runner.calls or SAMPLE_ROWS))
    unsent = range(runner.progress.rows_sent + 1, spool.last + 1)
    skipped = {*runner.progress.sampled, *spool.left_out}
    count = min(len(unsent), size + len(skipped))
    # A conversation's rows must keep their order, so its sample is the next rows.
    drawn = unsent[:count] if runner.flow.key_source else random.sample(unsent, count)
    numbers = [number for number in drawn if number not in skipped][:size]
    # The first rows bear the cost of starting up, so only the others' CPU is counted.
    first, others = numbers[: len(numbers) // 5], numbers[len(numbers) // 5 :]
    await run_with_progress(runner, first)
    began = time.process_time()
    await run_with_progress(runner, others)
    cpu_per_row = (time.process_time() - began) / max(len(others), 1)
    if not (results := spool.results_of(numbers)):
        why = "Every row of the sample is waiting" if numbers else "Every row has been started"
        raise AgentsStreamError(f"{why}, so there is nothing to go by. Leave out --estimate.")
    rest, priced = spool.total - runner.started, not unpriced_models(runner.flow)
    return estimate(results, rest, runner.worker, cpu_per_row, priced=priced)


def show_estimate(found: Estimate, *, as_json: bool) -> None:
    if as_json:
        return say_json(found)
    cost = "unknown: give each model a `price`"
    if found.cost is not None:
        cost = f"{money(found.cost)} ± {money(found.cost_margin or 0)}"
    where = "" if "deployed" in found.limited_by else " on one worker"
    say(f"From a sample of {found.sample:,}, for the other {plural(found.rows, 'row')}:")
    say_table(
        [
            ("model calls", found.model_calls),
            ("input tokens", f"{found.input_tokens:,} ({found.cached_tokens:,} cached)"),
            ("output tokens", found.output_tokens),
            ("cost", cost),
            ("duration", f"{duration(found.seconds)}{where}, limited by {found.limited_by}"),
        ]
    )
    return tell("The sample's results are kept. Leave out --estimate to run the rest.")
