import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import agents_stream
from docs import generate as docs
from tests.support.servers import answer
from topics import generate as topics

ROOT = Path(__file__).parent.parent


def test_the_package_exports_exactly_its_public_names():
    assert sorted(agents_stream.__all__) == [
        "AgentsStreamError",
        "BrokerError",
        "Client",
        "ControlError",
        "Conversation",
        "DeadLetter",
        "DecisionError",
        "DeployError",
        "Escalation",
        "FileError",
        "Flow",
        "FlowError",
        "Ledger",
        "Outline",
        "Result",
        "RunHandle",
        "RunHistory",
        "SetupError",
        "TenantUsage",
        "Trace",
        "load_flow",
        "load_outline",
    ]
    assert all(getattr(agents_stream, name).__name__ == name for name in agents_stream.__all__)


def test_check_imports_nothing_that_is_slow_to_load(offline):
    flow = ROOT / "examples/triage/flow.yaml"
    lines = offline("check", flow, PYTHONPROFILEIMPORTTIME="1").stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "pydantic" in imported
    assert not imported & {"aiokafka", "fsspec", "httpx", "numpy", "rich", "structlog"}


def test_generated_files_are_current():
    generated = docs.files() | topics.files()
    stale = [path.name for path, text in generated.items() if path.read_text("utf-8") != text]
    assert stale == [], "run `make generate`"
    assert set(ROOT.glob("topics/**/*.json")) <= generated.keys()


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    return folder / "bin"


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_a_base_install_runs_a_flow_outside_the_checkout(
    cli, model, bare_python, tmp_path, name, way
):
    def run(*command):
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    source = tmp_path / "source"
    shutil.copytree(ROOT / "agents_stream", source / "agents_stream")
    for file in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / file, source)
    if way == "wheel":
        run(sys.executable, "-m", "build", "--wheel", source)
        (wanted,) = source.glob("dist/*.whl")
    else:
        author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for step in (["init"], ["add", "."], [*author, "commit", "-m", "Add all"]):
            run("git", "-C", source, *step)
        wanted = f"git+file://{source}"
    pip = (sys.executable, "-m", "pip", "--python", bare_python / "python")
    run(*pip, "uninstall", "--yes", "agents-stream")
    run(*pip, "install", "--no-compile", wanted)
    shutil.rmtree(source)

    installed = {"command": [bare_python / "agents-stream"]}
    cli("init", name, **installed)
    command = ("run", f"{name}/flow.yaml", "--input", f"{name}/tickets.csv")
    assert "needs the `local` extra" in cli(*command, expect=2, **installed).stderr
    model.reply_with(answer({"category": "card", "urgent": True}))
    results = cli.json(*command, LLM_PROVIDER="openai", LLM_URL=model.url, **installed)
    assert [result["output"]["queue"] for result in results] == ["card-urgent"] * 3
