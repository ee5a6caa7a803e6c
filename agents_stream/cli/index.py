"""The `index` commands, which build, search, list and delete indexes of documents."""

import asyncio
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import get_args

import click
import httpx

from agents_stream.cli.options import json_option, verbose_option
from agents_stream.cli.progress import progress_bar
from agents_stream.cli.terminal import escape_controls, say_json, say_table, tell
from agents_stream.core.errors import FileError, SetupError
from agents_stream.core.http import Http
from agents_stream.core.jsonio import Json
from agents_stream.core.urls import check_url
from agents_stream.core.wording import plural
from agents_stream.grounding.index.build import BuildObserver, BuildReport, build_index
from agents_stream.grounding.index.database import open_database
from agents_stream.grounding.index.draft import delete_index
from agents_stream.grounding.index.location import index_path, index_paths, indexes_folder
from agents_stream.grounding.index.metadata import AUTO, Language
from agents_stream.grounding.index.provider import KEY_VARIABLE
from agents_stream.grounding.index.search import Index, as_record

_WAITING = "Waiting for another build of this index to finish."
_NAMED_OTHERS = 5


def _path(_context: click.Context, _option: click.Parameter, name: str) -> Path:
    try:
        return index_path(name)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _url(_context: click.Context, _option: click.Parameter, url: str | None) -> str | None:
    try:
        if url is not None and httpx.URL(check_url(url)).userinfo:
            raise ValueError(f"the index would store its password. Put a key in {KEY_VARIABLE}")
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    return url


name_argument = click.argument("path", metavar="NAME", callback=_path)


@click.group()
def index() -> None:
    """Build or search an index of documents, for agents' context.

    Indexes are kept in the folder AGENTS_STREAM_INDEXES, or else in AGENTS_STREAM_HOME.
    """


@index.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--name", "path", required=True, callback=_path, help="What flows call the index.")
@click.option(
    "--model",
    metavar="NAME",
    help=f"An ONNX encoder's hub name or folder. Default: {AUTO}, by the documents' languages.",
)
@click.option(
    "--base-url",
    metavar="URL",
    callback=_url,
    help=f"An API like OpenAI's that serves --model. Its key is read from {KEY_VARIABLE}.",
)
@click.option("--query-prefix", metavar="TEXT", help="Text to put before each query.")
@click.option("--passage-prefix", metavar="TEXT", help="Text to put before each passage.")
@click.option(
    "--passage-chars", type=click.IntRange(100, 8000), help="The longest passage. Default: 1000."
)
@click.option(
    "--language",
    type=click.Choice([AUTO, *get_args(Language)], case_sensitive=False),
    metavar="NAME",
    help=f"Stem keywords in one language, such as german, or none. Default: {AUTO}.",
)
@click.option("--fresh", is_flag=True, help="Read and embed everything again.")
@click.option("--strict", is_flag=True, help="Exit with 1 if a file can't be read.")
@verbose_option
def build(folder: Path, path: Path, fresh: bool, strict: bool, **options: Json) -> int:
    """Index the documents under DIR, or bring their index up to date.

    It reads PDF, DOCX, XLSX, HTML, Markdown, text, CSV and JSON. A setting that is not given
    stays as the last build had it.
    """
    choices = {key: value for key, value in options.items() if value is not None}
    if "base_url" in choices and not choices.get("model"):
        raise click.UsageError("--base-url needs --model, the provider's name for the model.")
    with progress_bar(path.stem, 0) as (bar, task):

        class ProgressObserver(BuildObserver):
            def waiting(self) -> None:
                self.problem(_WAITING)

            def notice(self, message: str) -> None:
                self.problem(message)

            def progress(self, stage: str, done: int, total: int) -> None:
                bar.update(task, description=stage, completed=done, total=total)

            def problem(self, message: str) -> None:
                bar.console.out(escape_controls(message), style="yellow", highlight=False)

        report = asyncio.run(build_index(folder, path, choices, ProgressObserver(), fresh=fresh))
    _summarize(path.stem, report)
    return int(strict and report.unreadable > 0)


def _summarize(name: str, report: BuildReport) -> None:
    if others := report.others:
        named = ", ".join(others[:_NAMED_OTHERS]) + ", …" * (len(others) > _NAMED_OTHERS)
        tell(f"Skipped {plural(len(others), 'file')} of another kind: {named}")
    tell(
        f"Index '{name}' has {plural(report.about.passages, 'passage')} from "
        f"{plural(report.about.files, 'file')}: {report.added:,} added, {report.changed:,} "
        f"changed, {report.removed:,} removed, {report.unreadable:,} unreadable; "
        f"{plural(report.embedded, 'passage')} embedded."
    )


@index.command()
@name_argument
@click.argument("queries", metavar="[QUERY]...", nargs=-1)
@click.option(
    "--results", type=click.IntRange(1, 100), default=5, help="The most hits. Default: 5."
)
@click.option(
    "--threshold", type=click.FloatRange(0, 1), default=0, help="The lowest score that counts."
)
@click.option(
    "--path", "paths", metavar="PATH", multiple=True, help="Only this file, folder or pattern."
)
@verbose_option
def search(
    path: Path, queries: Sequence[str], results: int, threshold: float, paths: Sequence[str]
) -> None:
    """Print {"hits": [...]} for each QUERY, or else for each line on stdin."""
    # The event loop doesn't run while stdin is read, so that Ctrl-C can interrupt the read.
    with asyncio.Runner() as loop:
        http = Http()
        try:
            opened = loop.run(Index.open(path, http))
            if not loop.run(opened.covers(paths)):
                tell(f"No file matches {' or '.join(paths)}. Paths start at the indexed folder.")
            # Each line is answered before the next is read, so a program can use a pipe.
            for query in queries or _lines(sys.stdin.buffer):
                found = opened.search(query, results, threshold, paths)
                hits = loop.run(opened.embedder.unless_misconfigured(found))
                say_json({"hits": list(map(as_record, hits))})
        finally:
            loop.run(http.aclose())


def _lines(file: Iterable[bytes]) -> Iterable[str]:
    for number, line in enumerate(file, 1):
        try:
            yield line.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise FileError(f"stdin, line {number}: it is not UTF-8. Save it as UTF-8.") from None


@index.command("list")
@json_option
def list_indexes(as_json: bool) -> int:
    """List the indexes, with their size, model and folder."""
    rows: list[Sequence[object]] = []
    status = 0
    for path in index_paths():
        try:
            with open_database(path) as database:
                about = database.about()
        except SetupError as error:
            tell(str(error), "yellow")
            status = 2
            continue
        if as_json:
            say_json({"name": path.stem} | about.model_dump(mode="json"))
        built, model = f"{about.built_at:%Y-%m-%d %H:%M} UTC", about.recipe.embedding.model
        rows.append((path.stem, about.files, about.passages, built, model, about.folder))
    if not rows and not status:
        tell(f"There is no index in {indexes_folder()}. `agents-stream index build` makes one.")
    elif rows and not as_json:
        say_table([("name", "files", "passages", "built", "model", "folder"), *rows])
    return status


@index.command()
@name_argument
def delete(path: Path) -> None:
    """Delete an index. Its documents stay."""
    asyncio.run(delete_index(path, lambda: tell(_WAITING)))
    tell(f"Deleted the index '{path.stem}'.")
