"""What docs/architecture.md says about the code, and the names that releases have promised."""

import graphlib
import re
import shutil
import sys
from pathlib import Path

import grimp

from agents_stream import evaluation, testing

ROOT = Path(__file__).parent.parent
ARCHITECTURE = (ROOT / "docs/architecture.md").read_text()


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph("agents_stream", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports) > 300


def test_the_files_that_the_architecture_names_exist():
    sources = [path.as_posix() for path in (ROOT / "agents_stream").rglob("*.py")]
    named = set(re.findall(r"`([\w/]+\.py)`", ARCHITECTURE))
    assert len(named) > 20
    assert {name for name in named if not any(s.endswith(f"/{name}") for s in sources)} == set()


def test_the_architectures_node_type_needs_only_its_file(offline, write, tmp_path):
    (code,) = re.findall(r"```python\n(.*?)```", ARCHITECTURE, re.DOTALL)
    shutil.copytree(ROOT / "agents_stream", tmp_path / "agents_stream")
    write(code.split()[1], code)
    node = "{type: word_count, text: '{{ $vars.start.output.text }}'}"
    flow = write("flow.yaml", f"name: count\nnodes: {{count: {node}}}")
    events = write("events.jsonl", [{"text": "one two three"}])
    (ended,) = offline.json("debug", flow, "--input", events, stdin="continue\n")
    assert ended["output"] == {"words": 3}


def test_the_example_in_the_testing_manual_passes(offline, write):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/testing.md").read_text(), re.DOTALL)
    said = offline(
        write("test_manual.py", code),
        command=[sys.executable, "-m", "pytest", "--disable-plugin-autoload"],
    ).stdout
    assert "1 passed" in said


def test_the_exports_of_evaluation_and_testing():
    released = "Comparison DataSet Debugger Evaluation History compare evaluate load_data_set"
    assert {*evaluation.__all__} == {*released.split(), "open_stage", "score", "open_local_flow"}
    assert {*testing.__all__} == {
        *("FlowTester", "ModelCall", "ScriptedModel", "ToolCall", "ToolError"),
        *("model_error", "tool_call"),
    }
    assert all(hasattr(module, name) for module in (evaluation, testing) for name in module.__all__)
