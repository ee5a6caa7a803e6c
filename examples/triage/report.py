"""Prints a triage batch as a table. Usage: python report.py TICKETS.csv RESULTS.jsonl"""

import csv
import shlex
import sys
from pathlib import Path

import click
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from agents_stream import Result

MAX_WIDTH = 100
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("tickets_file", type=FILE)
@click.argument("results_file", type=FILE)
def report(tickets_file: Path, results_file: Path) -> None:
    """Show each ticket's topic and reply, the model calls saved, and a command to try next."""
    with tickets_file.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        tickets = {row["ticket_id"]: row["text"] for row in csv.DictReader(file)}
    results = list(map(Result.model_validate_json, results_file.read_bytes().splitlines()))

    table = Table(box=box.HORIZONTALS, show_lines=True, show_edge=False, pad_edge=False)
    table.expand = table.collapse_padding = True
    table.add_column("Ticket", ratio=4, overflow="fold")
    table.add_column("Topic")
    table.add_column("Topic from")
    table.add_column("Reply", ratio=5, overflow="fold")
    for result in results:
        ticket = f"{result.event_id or ''} {tickets.get(result.event_id) or ''}"
        table.add_row(*map(literal, (ticket, *outcome(result))))

    console = Console(highlight=False)
    console.width = min(console.width, MAX_WIDTH)
    console.print("", table, "", *summary(results), sep="\n")
    if results:
        command = Path(sys.executable).with_name("agents-stream")
        flow = Path(__file__).with_name("flow.yaml")
        console.print("\nNext, see the first ticket's run step by step:")
        # Not through rich, which would break the command across lines.
        print(" ", shlex.join([short(command), "trace", short(flow), results[0].run_id]))


def outcome(result: Result) -> tuple[str, str, str]:
    """Returns the topic, who chose it, and the reply or the reason why there is none."""
    if result.error:
        return "-", "-", f"No reply ({result.status}): {result.error.message}"
    source = "memory" if result.usage.memory_answers else "model"
    return result.output["topic"], source, result.output["reply"]


def summary(results: list[Result]) -> list[str]:
    """Counts the outcomes, and the calls saved out of all that the batch would have made."""
    replies = [result.output for result in results if not result.error]
    quoted = sum(reply["article"] is not None for reply in replies)
    made = sum(result.usage.model_calls for result in results)
    saved = sum(result.usage.memory_answers - result.usage.audits for result in results)
    return [
        f"Quoted from the help centre: {quoted}. Left for a person: {len(replies) - quoted}. "
        f"Blocked or failed: {len(results) - len(replies)}.",
        f"Memory saved {saved} of {saved + made} model calls; the model answered the other {made}.",
    ]


def literal(text: str) -> Text:
    """Returns text that is not read as markup, with its control characters escaped."""
    line = " ".join(text.split())
    return Text("".join(char if char.isprintable() else ascii(char)[1:-1] for char in line))


def short(path: Path) -> str:
    """Returns the path from the current folder if it lies in one of its subfolders."""
    here = Path.cwd()
    return str(path.relative_to(here) if here in path.parent.parents else path)


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")
    report()
