import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from agents_stream import plugins
from agents_stream.files.documents import process
from tests.studio.conftest import new_page, page, start_studio  # noqa: F401

EXAMPLE = Path(__file__).parents[2] / "examples/plugin"


@pytest.fixture(scope="session")
def pip_install(tmp_path_factory):
    """Installs a package with pip into a folder of its own, and returns that folder."""

    def pip_install(source):
        target = tmp_path_factory.mktemp("site")
        options = ["--no-deps", "--no-build-isolation", "--no-index", "--disable-pip-version-check"]
        command = [sys.executable, "-m", "pip", "install", *options, "--target", target, source]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return target

    return pip_install


@pytest.fixture(scope="session")
def helpdesk_site(pip_install):
    return pip_install(EXAMPLE)


@pytest.fixture
def example(tmp_path, name):
    """A copy of the example's flow and data, without the package's source. Returns the flow file."""
    ignored = shutil.ignore_patterns("helpdesk", ".*")
    flow = shutil.copytree(EXAMPLE, tmp_path, ignore=ignored, dirs_exist_ok=True) / "flow.yaml"
    flow.write_text(flow.read_text().replace("name: helpdesk", f"name: {name}\npartitions: 1"))
    return flow


@pytest.fixture
def use_site(monkeypatch):
    """Puts a folder of installed packages on this process's path, for one test."""

    def use_site(folder):
        process._end_idle()  # a document reader keeps the path that it was started with
        monkeypatch.syspath_prepend(folder)

    yield use_site
    process._end_idle()


@pytest.fixture
def install(tmp_path, use_site, name):
    """Lays a one-module distribution out as pip does, without pip's second or two for each."""

    def install(code, distribution="acme", version="1.0", **groups):
        site = tmp_path / f"site-{distribution}-{version}"
        module = f"{name}_{distribution}_{version.replace('.', '_')}"
        (info := site / f"{distribution}-{version}.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {distribution}\nVersion: {version}\n")
        (info / "entry_points.txt").write_text(
            "".join(
                f"[agents_stream.{group}]\n"
                + "".join(f"{key} = {module}:{target}\n" for key, target in entries.items())
                for group, entries in groups.items()
            )
        )
        # Not `*`, which would make each document reader import the evaluators too.
        names = {"Done", "Match", "Page", "Wait"} | {*re.findall(r"\w+", code)} & {*plugins.__all__}
        head = f"import asyncio, sys\nfrom agents_stream.plugins import {', '.join(names)}\n"
        (site / f"{module}.py").write_text(head + textwrap.dedent(code))
        use_site(site)
        return site

    return install
