"""Prints how runs compare with their shadows or replays."""

from collections import Counter
from collections.abc import Sequence

from agents_stream.cli.terminal import money, one_line, say
from agents_stream.core.wording import plural
from agents_stream.rollouts.differences import Ending, RunComparison, without_echo

_WIDTH = 400
_REASONS = 5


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
    verdicts = Counter(each.verdict for each in comparisons)
    say(
        f"{plural(len(comparisons), 'run')}: {verdicts['changed']:,} changed, {verdicts['same']:,} "
        f"the same, {verdicts['not_comparable']:,} not comparable."
    )
    for note, count in Counter(
        c.note for c in comparisons if c.verdict == "same" and c.note
    ).items():
        say(f"  {count:,} of the same: {note}")
    apart = [each for each in comparisons if each.verdict == "not_comparable"]
    # What follows a colon is the run's own data.
    reasons = Counter((each.note or "").partition(": ")[0].rstrip(".") for each in apart)
    for reason, count in reasons.most_common(_REASONS):
        example = next(each for each in apart if (each.note or "").startswith(reason))
        say(f"  {count:,} such as {example.run_id}: {one_line(example.note, _WIDTH)}")
    if not (both := [each for each in comparisons if each.verdict != "not_comparable"]):
        return
    usages = [each.old.usage for each in both], [each.new.usage for each in both]
    old, new = (sum(u.input_tokens + u.output_tokens for u in side) for side in usages)
    say(f"Tokens of the comparable runs: {old:,} -> {new:,}{_change(old, new)}.")
    old_cost, new_cost = (sum(usage.cost for usage in side) for side in usages)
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
