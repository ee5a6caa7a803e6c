"""The shape of a flow: what leads where, and which merge closes which fork."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import combinations

from agents_stream.core.wording import suggest
from agents_stream.nodes.base import KeyPath

START = "start"
DECISIONS = "decisions"
# The owner of conversations. No flow's own node can have a hyphen in its name.
CONVERSATIONS = "conversation-keys"


@dataclass
class Vertex:
    """What the graph needs of a node. A node with errors in it still has one."""

    path: KeyPath
    loop: str | None
    """The `for_each` that it belongs to."""
    is_merge: bool
    exits: list[tuple[KeyPath, tuple[str, ...]]]


@dataclass
class Fork:
    """A list of targets that run in parallel, and the merge at which they join."""

    source: str
    path: KeyPath
    targets: tuple[str, ...]
    merge: str = ""
    inside: set[str] = field(default_factory=set)
    branches: list[set[str]] = field(default_factory=list)


class Graph:
    """A flow's edges. Building it finds unknown targets, cycles and forks that don't join."""

    def __init__(self, vertices: Mapping[str, Vertex]) -> None:
        self.vertices = vertices
        self.errors: list[tuple[KeyPath, str]] = []
        self.warnings: list[tuple[KeyPath, str]] = []
        self.entries: dict[str | None, str] = {}
        """The first node of the flow (under None) and of each loop."""
        self.forks: dict[tuple[str, tuple[str, ...]], Fork] = {}
        self._edges: dict[str, set[str]] = defaultdict(set)
        for name, vertex in vertices.items():
            self.entries.setdefault(vertex.loop, name)
            self._connect(name, vertex)
        if (order := self._sort()) is not None and not self.errors:
            self._close_forks(order)
        self.after = {name: self._reach([name]) - {name} for name in vertices}
        if not self.errors:
            self._find_unreachable()

    def before(self, name: str) -> list[str]:
        """The nodes whose output `name` may see."""
        loop = self.vertices[name].loop
        outer = self.before(loop) if loop else [START]
        return outer + [other for other in self.vertices if name in self.after[other]]

    def always_before(self, name: str) -> set[str]:
        """The nodes that every path to `name` passes through."""
        loop = self.vertices[name].loop
        entry = self.entries[loop]
        certain = self.always_before(loop) if loop else {START}
        return certain | {
            other
            for other in self.vertices
            if name in self.after[other] and name not in self._reach([entry], stop=other)
        }

    def leading_to(self, name: str) -> list[str]:
        """The nodes that may run just before `name`. For a merge, that is all those of its fork."""
        return [other for other in self.vertices if name in self._edges[other]]

    def within(self, loop: str) -> Iterator[str]:
        """The nodes inside this `for_each`, those of nested loops included."""
        for name, vertex in self.vertices.items():
            if vertex.loop == loop:
                yield name
                yield from self.within(name)

    def are_parallel(self, one: str, other: str) -> bool:
        """Whether two nodes are in different branches of one fork."""
        return any(
            one in branch and other in fork.inside - branch
            for fork in self.forks.values()
            for branch in fork.branches
        )

    def _connect(self, name: str, vertex: Vertex) -> None:
        siblings = [other for other, v in self.vertices.items() if v.loop == vertex.loop]
        for key, targets in vertex.exits:
            path = (*vertex.path, *key)
            for target in targets:
                if target in siblings:
                    self._edges[name].add(target)
                elif target in self.vertices:
                    problem = f"'{target}' is across the border of a for_each. Name a node beside"
                    self.errors.append((path, f"{problem} '{name}'"))
                else:
                    fix = suggest(target, [other for other in siblings if other != name])
                    self.errors.append((path, f"unknown node '{target}'. {fix}"))
            if len(set(targets)) < len(targets):
                self.errors.append((path, "a node is listed twice. List each once"))
            elif len(targets) > 1:
                self.forks[name, targets] = Fork(name, path, targets)

    def _sort(self) -> list[str] | None:
        try:
            sorter = TopologicalSorter({name: sorted(self._edges[name]) for name in self.vertices})
            return list(sorter.static_order())[::-1]
        except CycleError as error:
            cycle = error.args[1][::-1]
            vertex = self.vertices[cycle[-2]]
            key = next(key for key, targets in vertex.exits if cycle[-1] in targets)
            problem = f"the nodes form a cycle: {' -> '.join(cycle)}"
            self.errors.append(
                ((*vertex.path, *key), f"{problem}. Remove an edge; for_each repeats")
            )
            return None

    def _close_forks(self, order: list[str]) -> None:
        # Inner forks first, since a merge that closes one of them alone is not the outer one's.
        forks = sorted(self.forks.values(), key=lambda fork: -order.index(fork.source))
        for fork in forks:
            if problem := self._close(fork, order):
                self.errors.append((fork.path, problem))
                return
            # Whatever ends inside the fork goes to its merge.
            for name in fork.inside:
                self._edges[name].add(fork.merge)

    def _close(self, fork: Fork, order: list[str]) -> str | None:
        reached = [self._reach([target]) for target in fork.targets]
        anywhere = set().union(*reached)
        merges = [name for name in order if name in anywhere and self.vertices[name].is_merge]
        inner = {other.merge for other in self.forks.values() if other.source in anywhere}
        candidates = [name for name in merges if sum(name in branch for branch in reached) > 1]
        candidates += [name for name in merges if name not in inner]
        if not candidates:
            return (
                "this fork has no merge. Add a node with `type: merge` and lead the branches there"
            )
        fork.merge = merge = candidates[0]
        fork.branches = branches = [self._reach([target], stop=merge) for target in fork.targets]
        fork.inside = set().union(*branches)
        if escaped := fork.inside & self._reach([merge]):
            first = min(escaped, key=order.index)
            return f"a branch reaches '{first}' without passing the merge '{merge}'. Lead it there"
        for one, other in combinations(branches, 2):
            if shared := one & other:
                first = min(shared, key=order.index)
                return (
                    f"two branches reach '{first}', so it would run twice. Put it after '{merge}'"
                )
        for nested in self.forks.values():
            if nested.source in fork.inside and merge in nested.inside:
                return f"the fork at '{nested.source}' is still open at '{merge}'. Merge it earlier"
        return None

    def _find_unreachable(self) -> None:
        for name, vertex in self.vertices.items():
            entry = self.entries[vertex.loop]
            if name != entry and name not in self.after[entry]:
                problem = f"nothing leads to '{name}', so it never runs. Name it in a `next`"
                self.warnings.append((vertex.path, problem))

    def _reach(self, names: Iterable[str], stop: str | None = None) -> set[str]:
        found: set[str] = set()
        pending = list(names)
        while pending:
            if (name := pending.pop()) not in found and name != stop:
                found.add(name)
                pending += self._edges[name]
        return found
