"""Reads documents in child processes, whose memory and CPU time the system limits.

Nothing else can stop a parser's native code: PDFium inflates a whole page in one call.
"""

import atexit
import os
import pickle
import resource
import signal
import subprocess
import sys
import threading
from contextlib import suppress

from agents_stream.core.errors import FileError
from agents_stream.files.documents.formats import clash_note, extract, plugin_for
from agents_stream.files.documents.limits import max_chars_of, max_memory_of, max_seconds_of
from agents_stream.files.documents.page import Page

MAX_PROCESSES = 2
# Processes are reused, since starting one takes longer than reading most documents.
# One that has grown beyond this size is ended instead, to give its memory back.
_KEPT_BYTES = 200_000_000

_turns = threading.Semaphore(MAX_PROCESSES)
_idle: list["subprocess.Popen[bytes]"] = []


def read_document(data: bytes, name: str, max_chars: int | None = None) -> list[Page]:
    """Return the pages that hold text. It blocks, and any thread may call it.

    Raises FileError. That is TextTooLong if the text exceeds `max_chars`, whose default depends on
    the file's size.
    """
    max_chars = max_chars_of(len(data)) if max_chars is None else max_chars
    memory, seconds = max_memory_of(len(data)), max_seconds_of(len(data))
    with _turns:
        child, answer, is_kept = _take(name), None, False
        assert child.stdin and child.stdout
        try:
            with suppress(BrokenPipeError, EOFError, pickle.UnpicklingError):
                pickle.dump((data, name, max_chars, memory, seconds), child.stdin)
                child.stdin.flush()
                answer, is_kept = pickle.load(child.stdout)
            if answer is None:
                child.wait()
        finally:
            (_idle.append if is_kept else _end)(child)
    if isinstance(answer, list):
        return answer
    if isinstance(answer, FileError):
        raise type(answer)(f"{answer}{clash_note(name)}")
    if child.returncode > 0:
        cause = f"the process that reads it ended with status {child.returncode}"
    elif child.returncode == -signal.SIGPROF:
        cause = f"it takes over {seconds:,.0f} s of CPU time, the limit for a file of its size"
    else:
        cause = (
            f"it needs over {memory // 1_000_000:,} MB of memory, the limit for a file of its "
            "size, or is damaged"
        )
    by_plugin = f" by {plugin}" if (plugin := plugin_for(name)) else ""
    raise FileError(f"{name} can't be read{by_plugin}: {cause}. Split it, or save its text alone.")


def _take(name: str) -> "subprocess.Popen[bytes]":
    with suppress(IndexError):
        while (child := _idle.pop()).poll() is not None:
            _end(child)
        return child
    # Not multiprocessing, which would run the program's main module again.
    try:
        return subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {__name__} as reader; reader.serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            # NumPy, which openpyxl imports, would take memory for a thread on each core.
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # or Ctrl-C would fail the file that is being read
        )
    except OSError as error:
        raise FileError(
            f"Can't start a process to read {name}: {error.strerror}. Check the system's limits."
        ) from None


def _end(child: "subprocess.Popen[bytes]") -> None:
    with suppress(BrokenPipeError), child:
        child.kill()
    child.wait()


@atexit.register
def _end_idle() -> None:
    while _idle:
        _end(_idle.pop())


def serve() -> None:
    """Read documents for the parent process until it ends. This runs in the child."""
    import psutil

    requests, answers = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a library might print
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    inherited, hard = resource.getrlimit(resource.RLIMIT_DATA)
    while requests.peek():
        data, name, max_chars, memory, seconds = pickle.load(requests)
        if inherited != resource.RLIM_INFINITY:
            memory = min(memory, inherited)
        with suppress(ValueError, OSError):  # macOS may refuse it
            resource.setrlimit(resource.RLIMIT_DATA, (memory, hard))
        signal.setitimer(signal.ITIMER_PROF, seconds)
        answer: list[Page] | FileError
        try:
            answer = extract(data, name, max_chars)
        except FileError as error:
            answer = error
        except MemoryError:
            os.abort()  # as native code does
        signal.setitimer(signal.ITIMER_PROF, 0)
        pickle.dump((answer, psutil.Process().memory_info().rss < _KEPT_BYTES), answers)
        answers.flush()
