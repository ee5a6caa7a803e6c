"""Packing a version and loading it elsewhere, with no broker."""

import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from agents_stream import Client, FlowError, SetupError, load_flow
from agents_stream.flow.bundle import pack_flow, unpack_flow

EXAMPLES = Path(__file__).parents[2] / "examples"


def packed(file, **environment):
    return pack_flow(load_flow(file, environment), {})


def stored_bytes(bundle):
    return b"".join([bundle.manifest.model_dump_json().encode(), *bundle.parts.values()])


@pytest.fixture
def unpack(tmp_path):
    with ExitStack() as stack:
        yield lambda bundle, folder=tmp_path, **environment: stack.enter_context(
            unpack_flow(bundle, folder, environment)
        )


async def output_of(flow):
    async with Client.local(flow) as client:
        result = await client.run({})
    return result.error or result.output


@pytest.mark.parametrize(
    "file", sorted(EXAMPLES.glob("[!p]*/flow.yaml")), ids=lambda f: f.parent.name
)
def test_an_example_is_the_same_flow_after_packing(file, unpack, tmp_path):
    environment = {"LLM_MODEL": "some-model", "SHOP_TOKEN": "a-token-for-tests"}
    original = load_flow(file, environment, text=file.read_text().replace(":-example-token", ""))
    bundle = pack_flow(original, {})
    assert unpack(bundle, **environment).version == original.version
    for name, stored in bundle.manifest.files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(b"".join(bundle.parts[part] for part in stored.parts))
    assert load_flow(tmp_path / "flow.yaml", environment).version == original.version


def test_comments_are_left_out_and_all_else_stays_on_its_line(write):
    text = """\
    # planted
    name: a  # planted
    nodes:
      a:
        type: script
        code: |  # planted
          // kept # too
          return "#1"
        # planted
        next: [  # planted
          b]
      b: {type: script, code: 'return "a # b"'}  # planted"""
    flow = load_flow(write("flow.yaml", text))
    assert "planted" not in (stored := flow.document.without_comments())
    assert stored.splitlines()[6] == "      // kept # too"
    assert load_flow(write("again.yaml", stored)).version == flow.version


TOOLS = """
import email, importlib, json
from pathlib import Path
from pydantic import BaseModel
import shop.prices
from shop import prices

class Order(BaseModel):
    id: int = 0

def look(order: Order = Order()) -> list:
    from helpers import WORD
    beside = Path(__file__).with_name("data.txt").read_text()
    return [WORD, shop.prices.WORD, prices.again(), importlib.import_module("helpers").WORD, beside, email.__name__]
"""


async def test_each_version_has_its_own_modules(write, unpack, tmp_path):
    def version(word):
        write("helpers.py", f"WORD = '{word}'")
        write(
            "shop/prices.py", f"from . import base\nWORD = '{word}'\ndef again(): return base.WORD"
        )
        write("shop/base.py", f"WORD = '{word}'")
        return packed(file)

    (tmp_path / "shop").mkdir()
    write("shop/__init__.py", "")
    write("tools.py", TOOLS)
    write("email.py", "raise SystemExit('the standard library wins')")
    file = write("flow.yaml", "name: a\nnodes: {a: {type: python, function: 'tools:look'}}")
    bundles = version("old"), version("new")
    write("helpers.py", "raise SystemExit('edited since')")
    write("data.txt", "from the folder")
    before = set(sys.modules), list(sys.meta_path)
    with unpack_flow(bundles[0], tmp_path, {}) as old, unpack_flow(bundles[1], tmp_path, {}) as new:
        for flow, word in ((new, "new"), (old, "old")):
            assert await output_of(flow) == [*[word] * 4, "from the folder", "email"]
    assert not [name for name in set(sys.modules) - before[0] if name.startswith("_agents_stream")]
    assert not [each for each in sys.meta_path if "Pinned" in type(each).__name__]


JOB = """
import json, pathlib, words
pathlib.Path("written.txt").write_text("x")
print(json.dumps([words.WORD, pathlib.Path(__file__).with_name("data.txt").read_text()]))
"""


@pytest.mark.parametrize(
    "command",
    [
        "['${PY}', job.py]",
        "['${PY}', -m, job]",
        "[sh, -c, '${PY} job.py']",
        "[sh, -c, '${PY} -m job']",
    ],
)
async def test_a_commands_script_is_the_versions_and_works_in_the_flows_folder(
    write, unpack, tmp_path, command
):
    write("job.py", JOB)
    write("words.py", "WORD = 'old'")
    file = write("flow.yaml", f"name: a\nnodes: {{a: {{type: process, command: {command}}}}}")
    bundle = packed(file, PY=sys.executable)
    write("job.py", "raise SystemExit('edited since')")
    write("words.py", "WORD = 'new'")
    write("data.txt", "beside")
    assert await output_of(unpack(bundle)) == ["old", "beside"]
    assert (tmp_path / "written.txt").exists()


async def test_a_child_in_another_folder_comes_along(write, unpack, tmp_path):
    for folder in ("desk", "shared", "elsewhere"):
        (tmp_path / folder).mkdir()
    write("shared/tools.py", "def word() -> str: return 'shared'")
    write("shared/child.yaml", "name: b\nnodes: {b: {type: python, function: 'tools:word'}}")
    file = write("desk/flow.yaml", "name: a\nnodes: {a: {type: flow, path: ../shared/child.yaml}}")
    bundle = packed(file)
    (tmp_path / "shared/tools.py").unlink()
    (tmp_path / "shared/child.yaml").unlink()
    flow = unpack(bundle, tmp_path / "elsewhere")
    assert await output_of(flow) == "shared"
    assert [each.path for each in flow.family()] == [
        tmp_path / "elsewhere/flow.yaml",
        tmp_path / "shared/child.yaml",
    ]


def test_a_file_that_is_not_stored_must_be_the_same_on_the_worker(write, unpack):
    script = write("job.py", "print(1)")
    bundle = packed(
        write(
            "flow.yaml", f"name: a\nnodes: {{a: {{type: process, command: [python, '{script}']}}}}"
        )
    )
    assert unpack(bundle).is_deployed
    write("job.py", "print(2)")
    with pytest.raises(SetupError, match=r"job\.py differs from the one that was deployed"):
        unpack(bundle)


def test_a_file_that_was_edited_after_loading_is_refused(write):
    write("tools.py", "def one() -> int: return 1")
    flow = load_flow(
        write("flow.yaml", "name: a\nnodes: {a: {type: python, function: 'tools:one'}}")
    )
    write("tools.py", "def one() -> int: return 2")
    with pytest.raises(FlowError, match="has changed since the flow was loaded"):
        pack_flow(flow, {})


def http(keys):
    return f"name: a\nnodes:\n  a: {{type: http, method: POST, {keys}}}"


URL = "url: 'http://shop.test'"
NODE = "\nnodes: {a: {type: script, code: return 1}}"
MODEL = "name: a\nmodels: {default: {provider: openai, model: m, api_key: 'VALUE'}}" + NODE
PLACES = [
    MODEL,
    http(f"{URL}, headers: {{Authorization: 'Bearer VALUE'}}"),
    http(f"{URL}, headers: {{X-Api-Key: 'VALUE'}}"),
    http(f"{URL}, query: {{token: 'VALUE'}}"),
    http("url: 'http://shop.test/?a=1&api_key=VALUE'"),
    http("url: 'http://me:VALUE@shop.test'"),
    http(f"{URL}, body: {{password: 'VALUE'}}"),
    "name: a\nconnections: {db: {database: 'postgresql://me:VALUE@db/shop'}}" + NODE,
    "name: a\nconnections: {c: {base_url: 'http://shop.test', auth: {type: basic, username: me, password: 'VALUE'}}}"
    + NODE,
    "name: a\ninput: {schema_registry: {url: 'http://r.test', username: me, password: 'VALUE'}}"
    + NODE,
    "name: a\nnodes: {a: {type: process, command: [job, --token, 'VALUE']}}",
    "name: a\nnodes: {a: {type: process, command: [job, '--token=VALUE']}}",
    "name: a\nnodes: {a: {type: process, command: [job], env: {PGPASSWORD: 'VALUE'}}}",
    "name: a\nnodes: {a: {type: process, command: [job], env: {DB: 'Server=db;Password=VALUE'}}}",
    "name: a\nnodes: {a: {type: process, command: [curl, -u, 'admin:VALUE']}}",
    "name: a\nnodes: {a: {type: process, command: [job], env: {SHOP_SECRET: 'VALUE'}}}",
]
PLANTED = "planted1234567"


@pytest.mark.parametrize("text", PLACES)
def test_a_credential_is_refused_in_the_file_and_left_out_as_a_variable(write, unpack, text):
    for written in (PLANTED, f"${{X:-{PLANTED}}}"):
        with pytest.raises(FlowError, match="a credential is written here") as raised:
            packed(write("flow.yaml", text.replace("VALUE", written)))
        assert PLANTED not in str(raised.value)
    bundle = packed(write("flow.yaml", text.replace("VALUE", "${X}")), X=PLANTED)
    assert PLANTED.encode() not in stored_bytes(bundle)
    with pytest.raises(SetupError, match=r"\$\{X\} is not set"):
        unpack(bundle)
    assert unpack(bundle, X="the-workers-own").document.environment == {"X": "the-workers-own"}


@pytest.mark.parametrize(
    "value",
    [
        f"postgresql://me:{PLANTED}@db/shop",
        f"https://shop.test/?token={PLANTED}",
        f"sk-{PLANTED}A1234567890",
        f"Server=db;User Id=sa;Password={PLANTED}",
        f"https://hooks.chat.test/services/T01/B02/{PLANTED}AbCdEfGhIj",
    ],
)
def test_a_variable_whose_value_holds_a_credential_is_left_out(write, value):
    bundle = packed(write("flow.yaml", http(f"{URL}, body: {{a: '${{X}}'}}")), X=value)
    assert bundle.manifest.credentials == {"X": True}
    assert PLANTED.encode() not in stored_bytes(bundle)


@pytest.mark.parametrize(
    "line",
    [
        f"API_KEY = '{PLANTED}'",
        "DB_PASSWORD = 'plantedWithNoDigit'",
        "key = 'sk-proj-A1b2C3d4E5f6G7h8I9j0K1'",
        "COPY = 'the-model-key'",
    ],
)
def test_a_credential_in_python_is_refused(write, line):
    write("tools.py", f"def one() -> int: return 1\n{line}")
    text = MODEL.replace("VALUE", "${K}").replace(
        "script, code: return 1", "python, function: 'tools:one'"
    )
    with pytest.raises(FlowError, match=r"tools\.py:2:1: error: .* is written here"):
        packed(write("flow.yaml", text), K="the-model-key")


@pytest.mark.parametrize(
    "text",
    [
        MODEL.replace("VALUE", "${KEY:-}"),
        MODEL.replace("VALUE", "EMPTY"),
        http(f"{URL}, query: {{key: customer_name}}"),
        "name: a\nnodes: {a: {type: process, command: [job], env: {APP_CREDENTIALS: /etc/app/login.json}}}",
        http("url: 'http://shop.test/?key=theme'"),
        "name: a\nnodes: {a: {type: process, command: [sort, --key, '2', 'ssh://git@h/r'], env: {TOKEN_LIMIT: '500', AUTH_MODE: oauth}}}",
        MODEL.replace("api_key: 'VALUE'", "max_tokens: '${TOKEN_LIMIT:-100}'"),
        http(f"{URL}, headers: {{Idempotency-Key: '{{{{ $metadata.run_id }}}}'}}"),
        http(f"{URL}, headers: {{Authorization: 'Bearer {{{{ $vars.start.output.token }}}}'}}"),
        http(f"{URL}, query: {{sort_key: name, page_token: '{{{{ $vars.start.output.page }}}}'}}"),
        "name: a\ninput: {fields: {password: string, token: string}}" + NODE,
        http(f"{URL}, body: 'Write each as key=value. My password is hunter2.'"),
        "name: a\nconnections: {db: {database: 'postgresql://me@db/shop'}}" + NODE,
        "name: a\nnodes: {a: {type: publish, topic: t, key: fixed, value: 1}}",
        "name: a\nnodes: {a: {type: script, code: 'const KEY = 1; return `${KEY}`'}}",
    ],
)
def test_what_is_no_credential_is_not_refused(write, unpack, text):
    file = write("flow.yaml", text)
    assert unpack(packed(file)).version == load_flow(file, {}).version


def test_a_variable_has_its_value_from_the_deploy_even_if_it_was_not_set(write, unpack):
    bundle = packed(write("flow.yaml", "name: a\ndescription: '${A} ${B:-unset}'" + NODE), A="set")
    assert unpack(bundle, A="the worker's", B="the worker's").settings.description == "set unset"


def test_a_password_that_is_a_plain_word_may_be_in_the_file_by_chance(write):
    text = "name: a\nconnections: {db: {database: 'postgresql://app:${DB_PASSWORD}@db/x'}}" + NODE
    assert packed(write("flow.yaml", text), DB_PASSWORD="postgres").manifest.variables == {}


RESOURCES = """
from importlib.resources import files
AT_IMPORT = files(__package__).joinpath("prompt.txt").read_text()
def read() -> list: return [AT_IMPORT, files("desk_app").joinpath("prompt.txt").read_text()]
"""
UP = """
import pathlib, sys
sys.path.insert(0, str(pathlib.Path(__file__).resolve().parent.parent))
import common
print(common.WORD)
"""


async def test_code_finds_package_data_and_what_lies_above_it(write, unpack, tmp_path):
    for folder in ("desk_app", "bin"):
        (tmp_path / folder).mkdir()
    write("desk_app/__init__.py", "")
    write("desk_app/tools.py", RESOURCES)
    write("desk_app/prompt.txt", "data")
    write("bin/up.py", UP)
    write("common.py", "WORD = 'above'")
    text = """
    name: a
    output: "{{ [...$vars.a.output, $vars.b.output] }}"
    nodes:
      a: {type: python, function: 'desk_app.tools:read', next: b}
      b: {type: process, command: ['${PY}', bin/up.py]}
    """
    bundle = packed(write("flow.yaml", text), PY=sys.executable)
    assert bundle.manifest.open_ended == ["bin/up.py"]
    assert await output_of(unpack(bundle)) == ["data", "data", "above"]
