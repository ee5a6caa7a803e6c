"""The `repair` command, which ends hanging Kafka transactions."""

import click

from agents_stream.cli.common import on_cluster
from agents_stream.cli.options import broker_options
from agents_stream.cli.terminal import say, tell
from agents_stream.core.errors import SetupError
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.transactions.checks import stuck_in
from agents_stream.runtime.kafka.transactions.repair import Repair


@click.command()
@click.option("--dry-run", is_flag=True, help="Show what would be done, and change nothing.")
@click.option(
    "--if-unknown",
    type=click.Choice(["commit", "abort"]),
    help="How to end a transaction whose outcome the cluster no longer shows.",
)
@broker_options
def repair(dry_run: bool, if_unknown: str | None, bootstrap: str | None) -> None:
    """End the transactions of flows that Kafka has left hanging. Workers then go on by themselves.

    Each is committed if Kafka committed it anywhere, and otherwise aborted.
    """

    async def work(cluster: Cluster) -> None:
        repair, unknown = Repair(cluster), []
        found, stuck = await repair.find(), await stuck_in(cluster, await repair.flows())
        if not (found or stuck):
            tell("No flow has a hanging transaction.")
        for hanging in found:
            verdicts = {part: await repair.judge(hanging, part) for part in hanging.parts}
            doubts = [each.reason for each in verdicts.values() if each.commit is None]
            if doubts and not if_unknown:
                unknown.append(f"The outcome of {hanging.name} is unknown: {doubts[0]}.")
                continue
            for part, verdict in verdicts.items():
                commit = if_unknown == "commit" if verdict.commit is None else verdict.commit
                if not dry_run:
                    await repair.end(part, commit=commit)
                done = ("Aborted", "Committed", "Would abort", "Would commit")[commit + 2 * dry_run]
                reason = "as asked" if verdict.commit is None else verdict.reason
                topic, index = part.partition
                say(f"{done} {hanging.name} on {topic}, partition {index}, {reason}.")
        if unknown:
            raise SetupError(
                f"{' '.join(unknown)} Add `--if-unknown commit` or `--if-unknown abort`."
            )
        if stuck:
            raise SetupError("\n".join(map(str, stuck)))

    on_cluster(bootstrap, work)
