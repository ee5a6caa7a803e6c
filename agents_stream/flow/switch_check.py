"""Warns of a switch that ends every run, and of cases that no run can reach."""

from collections.abc import Iterator
from contextlib import suppress

from agents_stream.expressions.conditions import fixed_truth, tested_by
from agents_stream.expressions.expression import Condition
from agents_stream.expressions.syntax import Syntax
from agents_stream.nodes.base import KeyPath, Node
from agents_stream.nodes.switch import SwitchNode


def switch_warnings(node: Node) -> Iterator[tuple[KeyPath, str]]:
    if not isinstance(node, SwitchNode):
        return
    tests = [case.when.source.strip() for case in node.cases]
    for index, case in enumerate(node.cases):
        path, first = ("cases", index, "when"), tests.index(tests[index])
        if tests[index] == "false":
            yield path, "this never holds, so no run takes this case. Test a value, or remove it"
        elif first < index and "Math.random" not in tests[index]:
            problem = f"the case at `cases.{first}` has the same test"
            yield path, f"{problem}, so no run gets to this one. Change one, or merge them"
        elif _always_holds(case.when):
            if problem := _consequences(node, index):
                fix = "Test a value" if "||" not in tests[index] else "Compare on each side of `||`"
                yield path, f"this always holds, so {problem}. {fix}, or use `default`"
            return


def _consequences(switch: SwitchNode, index: int) -> str:
    """What is wrong with a case that always holds. As the last, it may stand for `default`."""
    later = ["a later case"] * (index + 1 < len(switch.cases)) + ["`default`"] * bool(
        switch.default
    )
    found = [f"no run gets to {' or '.join(later)}"] * bool(later)
    if not switch.cases[index].next and (later or index == 0):
        found.insert(0, "every run that gets here ends as succeeded, since its `next` is empty")
    return ", and ".join(found)


def _always_holds(condition: Condition) -> bool:
    with suppress(RecursionError):
        if not (syntax := Syntax(condition.body)).root.has_error:
            return fixed_truth(tested_by(syntax)) is True
    return False
