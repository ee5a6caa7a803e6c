"""Fits the head and calibrates the vote: in a thread for a few examples, or else in a process."""

import asyncio
import os
import pickle
import subprocess
import sys
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from agents_stream.core.log import log
from agents_stream.core.wording import describe
from agents_stream.grounding.memory.voting import Calibration, Ints, leave_one_out
from agents_stream.grounding.onnx_model import Floats
from agents_stream.steps.examples import Example, gist

if TYPE_CHECKING:
    from agents_stream.grounding.memory.head import Head

# Time grows with the cube of the head's examples, and memory with the square: 580 MB for these.
MAX_HEAD_EXAMPLES = 12_000
MAX_HEAD_LABELS = 1_000
_KEPT_OF_EACH_LABEL = 10
# A fit of this size takes about a tenth of a second, and starting a process takes more than one.
_SMALL_EXAMPLES = 500
_SMALL_CHARS = 40_000


@dataclass(frozen=True)
class Snapshot:
    """A collection's examples at one moment, with their labels and vectors."""

    examples: Sequence[Example]
    labels: Sequence[bytes]
    vectors: Floats


@dataclass(frozen=True)
class Fit:
    """What was fitted to a snapshot."""

    vote: Calibration = field(default_factory=Calibration)
    head: "Head | None" = None
    labels: dict[str, bytes] = field(default_factory=dict)
    """The label of each example in the snapshot, by its ID."""
    columns: dict[bytes, int] = field(default_factory=dict)
    """Each label's place in the head's scores."""
    rows: dict[str, int] = field(default_factory=dict)
    """The head's row for each example that it holds. Equal texts share one."""


def is_small(examples: Collection[Example]) -> bool:
    """Returns whether fitting is so quick that it needs no process, and can be waited for."""
    return len(examples) <= _SMALL_EXAMPLES and sum(len(e.text) for e in examples) <= _SMALL_CHARS


async def fit_off_loop(snapshot: Snapshot, *, in_background: bool) -> Fit:
    """Returns the fit. If the head can't be fitted, it warns and calibrates only the vote."""
    try:
        if is_small(snapshot.examples):
            return await asyncio.to_thread(fit, snapshot)
        return await _fit_in_process(snapshot, in_background)
    except (OSError, ValueError) as error:
        log.warning(
            "can't fit memory's head, so its nearest examples decide alone",
            node=snapshot.examples[0].node,
            reason=describe(error),
            fix="Let the worker start a process, and leave it 1 GB of free memory.",
        )
        return await asyncio.to_thread(fit, snapshot, with_head=False)


def fit(snapshot: Snapshot, *, with_head: bool = True) -> Fit:
    """Returns the fit, in the calling thread."""
    examples, vectors = snapshot.examples, snapshot.vectors
    known = {example.id: label for example, label in zip(examples, snapshot.labels, strict=True)}
    columns = {label: column for column, label in enumerate(dict.fromkeys(snapshot.labels))}
    labels = np.array([columns[label] for label in snapshot.labels], np.int64)
    texts = numbered(gist(example.text) for example in examples)
    if not with_head or len(columns) > MAX_HEAD_LABELS:
        return Fit(leave_one_out(vectors, labels, texts), labels=known)
    tried = _sample(np.unique(texts, return_index=True)[1], labels)
    vote = leave_one_out(vectors, labels, texts, tried)
    if vote.confidence is None:
        return Fit(vote, labels=known)

    from agents_stream.grounding.memory.head import fit_head

    row_of = {text: row for row, text in enumerate(texts[tried].tolist())}
    rows = {e.id: row_of[t] for e, t in zip(examples, texts.tolist(), strict=True) if t in row_of}
    corrected = {rows.get(example.id) for example in examples if example.source == "person"}
    targets = np.zeros((len(tried), len(columns)), np.float32)
    for example, label in zip(examples, labels, strict=True):
        if (row := rows.get(example.id)) is not None:
            targets[row, label] += example.source == "person" or row not in corrected
    targets /= targets.sum(axis=1, keepdims=True)
    head = fit_head([examples[index].text for index in tried], vectors[tried], targets, vote)
    return Fit(vote, head, known, columns, rows)


def numbered(values: Iterable[Hashable]) -> Ints:
    """Returns a number for each value, which equal values share."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values], np.int64)


def _sample(rows: Ints, labels: Ints) -> Ints:
    """Returns as many of the rows as a head may hold, with some of every label."""
    if len(rows) <= MAX_HEAD_EXAMPLES:
        return rows
    shuffled = np.random.default_rng(0).permutation(rows)
    seen: Counter[int] = Counter()
    is_spare = []
    for label in labels[shuffled].tolist():
        seen[label] += 1
        is_spare.append(seen[label] > _KEPT_OF_EACH_LABEL)
    return np.sort(shuffled[np.argsort(is_spare, kind="stable")[:MAX_HEAD_EXAMPLES]])


async def _fit_in_process(snapshot: Snapshot, in_background: bool) -> Fit:
    """In a thread, counting n-grams would hold the interpreter's lock, and slow every run."""
    one_core = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    # Not multiprocessing, which would run the program's main module again.
    child = subprocess.Popen(
        [sys.executable, "-P", "-c", f"import {__name__} as fitting; fitting.serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | one_core | {"PYTHONPATH": os.pathsep.join(sys.path)},
        start_new_session=True,  # or Ctrl-C would be reported as a failed fit
    )

    def exchange() -> Fit:
        answer, errors = child.communicate(pickle.dumps(snapshot))
        if child.returncode:
            cause = errors.decode(errors="replace").strip().rpartition("\n")[2]
            raise OSError(f"its process ended with status {child.returncode}. {cause}".strip())
        found: Fit = pickle.loads(answer)
        return found

    if in_background:
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, child.pid, 10)
    exchanging = asyncio.get_running_loop().run_in_executor(None, exchange)
    try:
        return await asyncio.shield(exchanging)
    except asyncio.CancelledError:
        child.kill()
        with suppress(OSError):
            await exchanging  # which closes the pipes and reaps the process, begun or not
        raise


def serve() -> None:
    """Fits one snapshot for the parent process. This runs in the child."""
    with os.fdopen(os.dup(1), "wb") as answer:
        os.dup2(2, 1)  # a library might print
        pickle.dump(fit(pickle.load(sys.stdin.buffer)), answer)
