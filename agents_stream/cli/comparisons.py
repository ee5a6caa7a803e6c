"""Prints how runs compare with their shadows or replays."""

from collections.abc import Sequence

from agents_stream.cli.terminal import money, one_line, say
from agents_stream.core.wording import plural
from agents_stream.rollouts.differences import Ending, RunComparison, without_echo
from agents_stream.rollouts.tables import summarize

_WIDTH = 400


def say_change(each: RunComparison) -> None:
    event = "" if each.event_id is None else f" (event {one_line(each.event_id, 80)})"
    replay = f", replayed as {each.new_run_id}" if each.new_run_id else ""
    say(f"{each.run_id}{event}{replay}")
    say(f"  input  {one_line(each.input, _WIDTH)}")
    say(f"  old    {_ending(each.old)}")
    say(f"  new    {_ending(each.new)}")
    for found in each.differences:
        if found.what not in ("status", "output"):
            old, new = (
                "none" if v is None else one_line(v, _WIDTH // 2) for v in (found.old, found.new)
            )
            say(f"  {found.what}: {old} -> {new}")
    if each.note:
        say(f"  {each.note}", "yellow")
    say()


def say_summary(comparisons: Sequence[RunComparison]) -> None:
    found = summarize(comparisons)
    say(
        f"{plural(len(comparisons), 'run')}: {found.changed:,} changed, {found.same:,} "
        f"the same, {found.not_comparable:,} not comparable."
    )
    for note in found.doubts:
        say(f"  {note.runs:,} of the same: {note.text}")
    for note in found.obstacles:
        say(f"  {note.runs:,} such as {note.example}: {one_line(note.text, _WIDTH)}")
    if not (found.changed or found.same):
        return
    (old, new), (old_cost, new_cost) = found.tokens, found.cost
    say(f"Tokens of the comparable runs: {old:,} -> {new:,}{_change(old, new)}.")
    if old_cost or new_cost:
        say(f"Their cost: {money(old_cost)} -> {money(new_cost)}{_change(old_cost, new_cost)}.")
    elif old or new:
        say("Their cost is unknown: give each model a `price`.")


def _ending(ending: Ending) -> str:
    if error := ending.error:
        return (
            f"{ending.status} at '{error.node}' ({error.code}): {one_line(error.message, _WIDTH)}"
        )
    return (
        one_line(without_echo(ending.output), _WIDTH)
        if ending.status == "succeeded"
        else ending.status
    )


def _change(old: float, new: float) -> str:
    return f" ({new / old - 1:+.1%})" if old else ""
