"""Evaluates each type of alert rule against what the monitor has measured."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from agents_stream.core.wording import plural
from agents_stream.flow.monitoring import (
    BacklogAge,
    DeadLetters,
    ErrorRate,
    EscalationDeadline,
    LabelShift,
    Latency,
    OverdueEscalation,
    Rule,
    Spending,
    Stalled,
)
from agents_stream.monitor.backlog import NodeBacklog
from agents_stream.monitor.escalations import Opened
from agents_stream.monitor.tally import FLOW, Tally, finished, label_mix, percentile
from agents_stream.monitor.windows import RecentTallies

NODES_NAMED = 3


class Breach(NamedTuple):
    """A rule's measured value and its limit, with the message for the alert."""

    value: float
    threshold: float
    message: str


def breach_of(
    rule: Rule, recent: RecentTallies, opened: Iterable[Opened], now: float
) -> Breach | None:
    """Return the breach if the rule's limit is exceeded, or else None."""
    match rule:
        case OverdueEscalation():
            return _overdue(rule, opened, now)
        case EscalationDeadline():
            return _near_deadline(rule, opened, now)
    found = _in_window(rule, recent, now)
    return found if found and found.value > found.threshold else None


def value_of(
    rule: Rule, recent: RecentTallies, opened: Iterable[Opened], now: float
) -> float | None:
    """Return what such a rule measures, within its limit or not, if there is enough to measure."""
    match rule:
        case OverdueEscalation():
            return max(_ages(rule, opened, now), default=None)
        case EscalationDeadline():
            return min(_times_left(rule, opened, now), default=None)
    return found.value if (found := _in_window(rule, recent, now)) else None


def backlog_times(rule: Stalled | BacklogAge, nodes: Mapping[str, NodeBacklog]) -> dict[str, float]:
    """Return the time that the rule measures at each node that it watches."""
    return {
        name: each.stalled if isinstance(rule, Stalled) else each.age
        for name, each in nodes.items()
        if rule.node in (None, name)
    }


def dead_letter_count(rule: DeadLetters, by_node: Mapping[str | None, int]) -> int:
    return sum(count for node, count in by_node.items() if rule.node in (None, node))


def backlog_breach(rule: Stalled | BacklogAge, nodes: Mapping[str, NodeBacklog]) -> Breach | None:
    """Return the breach, which names the worst nodes and what holds them up, or else None."""
    is_stall, times = isinstance(rule, Stalled), backlog_times(rule, nodes)
    late = [name for name in times if times[name] > rule.above]
    if not late:
        return None
    late.sort(key=times.__getitem__, reverse=True)
    what = "Work at '{}' has stood still" if is_stall else "The oldest record at '{}' has waited"
    said = [
        f"{what.format(name)} for {_time(times[name])}, over {_time(rule.above)}. "
        f"{nodes[name].reason or ''}".strip()
        for name in late[:NODES_NAMED]
    ]
    if rest := late[NODES_NAMED:]:
        said.append(f"The same holds at {plural(len(rest), 'more node')}.")
    return Breach(round(times[late[0]], 1), rule.above, " ".join(said))


def dead_letter_breach(rule: DeadLetters, by_node: Mapping[str | None, int]) -> Breach | None:
    """Return the breach if too many dead letters are open, or else None."""
    if (count := dead_letter_count(rule, by_node)) <= rule.above:
        return None
    said = f"{plural(count, 'open dead letter')}{_at(rule)}, over {rule.above:,}"
    return Breach(count, rule.above, f"{said}. `agents-stream dead list` shows the causes.")


def _in_window(rule: Rule, recent: RecentTallies, now: float) -> Breach | None:
    """Windows end at `now`, not at the latest trace, so they empty when traffic stops."""
    node = rule.node or FLOW
    match rule:
        case ErrorRate():
            return _error_rate(rule, recent.last(node, rule.window, now))
        case Latency():
            return _latency(rule, recent.last(node, rule.window, now))
        case Spending():
            return _spending(rule, recent.last(node, rule.window, now))
        case LabelShift():
            before = recent.before(node, rule.baseline, rule.window, now)
            return _label_shift(rule, recent.last(node, rule.window, now), before)
    return None


def _error_rate(rule: ErrorRate, tally: Tally) -> Breach | None:
    if (count := finished(tally)) < rule.min_count:
        return None
    share = (failed := tally.get("failed", 0)) / count
    said = f"{failed:,.0f} of {_counted(rule, count)} failed in the last {_time(rule.window)}"
    return Breach(share, rule.above, f"{said}: {share:.1%}, over {rule.above:.1%}.")


def _latency(rule: Latency, tally: Tally) -> Breach | None:
    if (count := finished(tally)) < rule.min_count:
        return None
    seconds = (percentile(tally, rule.percentile) or 0) / 1000
    said = f"The p{rule.percentile:g} of {_counted(rule, count)} in the last {_time(rule.window)}"
    return Breach(seconds, rule.above, f"{said} is {_time(seconds)}, over {_time(rule.above)}.")


def _spending(rule: Spending, tally: Tally) -> Breach:
    keys = ["cost"] if rule.unit == "cost" else ["input_tokens", "output_tokens"]
    amount = round(sum(tally.get(key, 0) for key in keys), 9)
    used = f"cost {amount:,.10g}" if rule.unit == "cost" else f"used {amount:,.0f} tokens"
    said = f"Model calls{_at(rule)} {used} in the last {_time(rule.window)}"
    return Breach(amount, rule.above, f"{said}, over {rule.above:,.10g}.")


def _label_shift(rule: LabelShift, last: Tally, before: Tally) -> Breach | None:
    mixes = [label_mix(tally).get(rule.output, {}) for tally in (last, before)]
    if any(sum(mix.values()) < rule.min_count for mix in mixes):
        return None
    new, old = ({value: n / sum(mix.values()) for value, n in mix.items()} for mix in mixes)
    moves = {value: new.get(value, 0) - old.get(value, 0) for value in sorted(new | old)}
    # The total variation distance.
    shift, most = sum(map(abs, moves.values())) / 2, max(moves, key=moves.__getitem__)
    return Breach(
        round(shift, 9),
        rule.above,
        f"The mix of '{rule.output}'{_at(rule)} has moved by {shift:.0%} in the last "
        f"{_time(rule.window)}, over {rule.above:.0%}. '{most}' went from "
        f"{old.get(most, 0):.0%} to {new.get(most, 0):.0%}.",
    )


def _overdue(rule: OverdueEscalation, opened: Iterable[Opened], now: float) -> Breach | None:
    if not (late := [age for age in _ages(rule, opened, now) if age > rule.above]):
        return None
    said = f"{plural(len(late), 'escalation')}{_at(rule)} open for over {_time(rule.above)}"
    return Breach(max(late), rule.above, f"{said}; the oldest for {_time(max(late))}.")


def _near_deadline(rule: EscalationDeadline, opened: Iterable[Opened], now: float) -> Breach | None:
    left = _times_left(rule, opened, now)
    if not (near := [seconds for seconds in left if seconds < rule.within]):
        return None
    said = f"{plural(len(near), 'escalation')}{_at(rule)} due within {_time(rule.within)}"
    first = f"in {_time(min(near))}" if min(near) > 0 else f"{_time(-min(near))} ago"
    return Breach(round(min(near), 1), rule.within, f"{said}; the first {first}.")


def _ages(rule: Rule, opened: Iterable[Opened], now: float) -> list[float]:
    return [now - each.at for each in opened if rule.node in (None, each.node)]


def _times_left(rule: Rule, opened: Iterable[Opened], now: float) -> list[float]:
    return [e.deadline - now for e in opened if e.deadline and rule.node in (None, e.node)]


def _counted(rule: Rule, count: int) -> str:
    return plural(count, "step" if rule.node else "run") + _at(rule)


def _at(rule: Rule) -> str:
    return f" at '{rule.node}'" if rule.node else ""


def _time(seconds: float) -> str:
    units = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1), ("ms", 0.001))
    name, size = next((unit for unit in units if seconds >= unit[1]), units[-1])
    return f"{seconds / size:.3g} {name}"
