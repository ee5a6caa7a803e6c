"""What a flow's version covers, and what it leaves out."""

import json
import os
import shutil
import time

import pytest

from agents_stream import load_flow
from agents_stream.core.secrets import secrets

FLOW = """
name: versioned
models:
  default: {provider: openai, model: "${FIRST_PASS_MODEL:-small}", base_url: "${LLM:-http://llm/v1}"}
  own: {provider: local, model: weights}
connections:
  shop: {openapi: shop.json}
monitor: {otlp: {url: "${COLLECTOR:-}"}}
nodes:
  sort:
    type: agent
    prompt: "Be ${TONE:-brief}"
    outputs: {topic: {type: string, enum: [card, fee]}}
    memory: {examples: "${EXAMPLES:-past.csv}"}
    tools:
      find: {type: python, function: "shop_tools:find"}
      policy: {type: mcp, command: [python, servers/policy.py, state.db], allow: [x]}
      stock: {type: mcp, command: [python, -m, stock], allow: [y], env: {MODE: "${MODE:-dry}"}}
    guardrails:
      - {check: python, function: "shop_checks.polite:check"}
      - {check: intellectual_property, corpus: works}
    next: each
  each:
    type: for_each
    items: [1]
    nodes:
      robot: {type: process, command: [./robot, log.txt], next: shell}
      shell: {type: process, command: [sh, -c, "sh tidy.sh >> log.txt"]}
    next: greet
  greet: {type: script, code: "const USER = 1; return `${USER}`", next: call}
  call: {type: flow, path: sub/child.yaml}
"""
FILES = {
    "flow.yaml": FLOW,
    "sub/child.yaml": "name: child\nnodes: {a: {type: flow, path: grandchild.yaml}}",
    "sub/grandchild.yaml": """
name: grandchild
nodes:
  a: {type: http, url: "http://api/${AREA:-eu}", next: b}
  b: {type: flow, path: child.yaml}
""",
    "shop.json": json.dumps({"openapi": "3.0.0", "servers": [{"url": "http://a"}], "paths": {}}),
    "past.csv": "text,topic\nmy card,card\n",
    "shop_tools.py": "import shop_rates\ndef find():\n    from shop_lazy import late\n",
    "shop_rates.py": "import importlib\ndef plugin(): importlib.import_module('shop_plugin')\n",
    "shop_plugin.py": "",
    "shop_lazy.py": "late = 1\n",
    "shop_checks/__init__.py": "",
    "shop_checks/polite.py": "from . import words\ndef check(subject): return False\n",
    "shop_checks/words.py": "",
    "servers/policy.py": "import rules\n",
    "servers/rules.py": "",
    "stock/__main__.py": "from .levels import LOW\n",
    "stock/levels.py": "LOW = 1\n",
    "robot": "echo 1\n",
    "tidy.sh": "echo 1\n",
    "works/poem.txt": "one two three",
    "weights/config.json": "{}",
}
DATA = ["state.db", "log.txt", "unused.py", "works/.index", "shop_checks/unused.py"]


@pytest.fixture
def folder(tmp_path):
    for name, text in (FILES | dict.fromkeys(DATA, "")).items():
        (path := tmp_path / "first" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return tmp_path / "first"


def version_in(folder, **environment):
    return load_flow(folder / "flow.yaml", environment).version


def append(path, text):
    path.write_text(path.read_text() + text)


def test_each_file_that_decides_behaviour_changes_the_version(folder):
    seen = {version_in(folder): "nothing"}
    for name in FILES:
        append(folder / name, "\ndescription: edited" if name.endswith(".yaml") else "\n")
        assert seen.setdefault(version_in(folder), name) == name


def test_each_variable_that_decides_behaviour_changes_the_version(folder):
    (folder / "other.csv").write_text("text,topic\nmy fee,fee\n")
    values = {"FIRST_PASS_MODEL": "large", "LLM": "http://other/v1", "EXAMPLES": "other.csv"}
    values |= {"TONE": "rude", "MODE": "live", "AREA": "us"}
    versions = [version_in(folder, **{name: value}) for name, value in values.items()]
    assert len({version_in(folder), *versions}) == len(values) + 1


def test_data_comments_location_and_other_variables_do_not(folder):
    first = version_in(folder)
    for name in DATA:
        append(folder / name, "x = 1\n")
    append(folder / "sub/child.yaml", "\n\n# a note")
    moved = shutil.copytree(folder, folder.with_name("second"))
    same = {"TONE": "brief", "EXAMPLES": str(moved / "past.csv")}
    assert version_in(moved, USER="me", COLLECTOR="http://otel", **same) == first


def test_the_version_is_the_same_in_every_process(folder, offline):
    secrets.add("http://llm/v1")  # as another flow of this process might
    try:
        here = load_flow(folder / "flow.yaml")
    finally:
        secrets.replace("http://llm/v1", "")
    assert f"version {here.version}." in offline("check", folder / "flow.yaml").stdout
    child = here.children["sub/child.yaml"]
    assert f"version {child.version}." in offline("check", child.path).stdout


def test_large_weights_are_sampled(folder):
    weights = folder / "weights/model.safetensors"
    weights.touch()
    os.truncate(weights, 200 * 2**30)  # sparse, and minutes to read whole
    began, first = time.process_time(), version_in(folder)
    assert time.process_time() - began < 20
    with weights.open("r+b") as file:
        file.write(b"trained")
    assert version_in(folder) != first
    weights.unlink()


ONE = "\nnodes: {a: {type: script, code: return 1}}"
MODEL = "models: {default: {provider: openai, model: m, %s}}" + ONE
HTTP = "nodes: {a: {type: http, method: POST, %s}}"


def version_with(write, text, value):
    flow = write("flow.yaml", "name: a\n" + text.replace("LITERAL", value))
    whole = {
        "URL": f"https://me:{value}@api/v1?sig={value}&api-version=1",
        "DSN": f"postgresql://{value}:p/{value}#@@db/shop",
        "LINE": f"Bearer {value}",
    }
    return load_flow(flow, {"X": value, "SHOP_TOKEN": value} | whole).version


@pytest.mark.parametrize(
    "text",
    [
        MODEL % "api_key: '${X}'",
        MODEL % "api_key: LITERAL",
        MODEL % "base_url: '${URL}'",
        MODEL % "headers: {Ocp-Apim-Subscription-Key: '${X}', X-Who: '${LINE}'}",
        "connections: {c: {database: '${DSN}'}}" + ONE,
        "connections: {c: {database: 'mysql://me:${X}@db/shop'}}" + ONE,
        "connections: {c: {database: 'mssql:///?odbc_connect=Server=db;Pwd=${X};'}}" + ONE,
        "connections: {c: {base_url: 'http://a', auth: {type: api_key, key: '${X}'}}}" + ONE,
        "connections: {c: {base_url: 'http://a', auth: {type: basic, username: '${X}', password: LITERAL}}}"
        + ONE,
        "input: {schema_registry: {url: 'http://r', username: u, password: '${X}'}}" + ONE,
        "files: {roots: ['memory://in'], storage: {memory: {sas: '${X}'}}}" + ONE,
        HTTP % "url: 'http://me:LITERAL@a/{{ 1 }}?accessToken=${X}&b=1'",
        HTTP % "url: 'http://a/bot${SHOP_TOKEN}/send'",
        HTTP % "url: 'http://a', headers: {Authorization: 'Token ${X}'}, query: {apikey: LITERAL}",
        HTTP % "url: 'http://a', body: {login: {password: '${X}'}}",
        "nodes: {a: {type: process, command: [x, --token, '${X}', '--api-key=${X}', 'Cookie: ${X}']}}",
        "nodes: {a: {type: mcp, command: [x], allow: [y], env: {DB: '${DSN}', API_KEY: '${X}'}}}",
    ],
)
def test_rotating_a_credential_keeps_the_version(write, text):
    assert version_with(write, text, "q1") == version_with(write, text, "another-credential")


@pytest.mark.parametrize(
    "text",
    [
        MODEL % "base_url: 'https://me:secret@${X}/v1?key=secret'",
        MODEL % "base_url: '${UNSET:-https://a/?key=secret}&deployment=${X}'",
        MODEL % "headers: {anthropic-beta: '${X}'}",
        "connections: {c: {database: 'mysql://me:secret@db/${X}'}}" + ONE,
        HTTP % "url: 'http://${X}:8080/users/@me'",
        HTTP % "url: 'http://a?key={{ \"LITERAL\" }}'",
        HTTP % "url: 'http://a', headers: {Authorization: 'Bearer {{ \"LITERAL\" }}'}",
        HTTP % "url: 'http://a', body: {key: LITERAL}",
        "nodes: {a: {type: script, code: 'let a;token=\"LITERAL\"'}}",
        "connections: {}\nnodes: {a: {type: connector, topic: out, key: '${X}', value: 1}}",
    ],
)
def test_what_stands_beside_a_credential_still_counts(write, text):
    assert version_with(write, text, "one") != version_with(write, text, "two")


async def test_a_flow_that_is_loaded_again_runs_the_source_that_its_version_stands_for(
    bench, write
):
    write("reloaded_tool.py", "from reloaded_rate import RATE\ndef rate(): return RATE")
    results = []
    for rate in (1, 2):
        os.utime(write("reloaded_rate.py", f"RATE = {rate}"), (0, 0))  # as within one second
        flow = await bench("nodes: {a: {type: python, function: 'reloaded_tool:rate'}}")
        results.append(await flow.run())
    assert [result.output for result in results] == [1, 2]
    assert results[0].flow_version != results[1].flow_version
