"""A broken plugin is named, with the cause and the fix, and harms nothing that doesn't use it."""

import re

import pytest

from agents_stream import FileError, FlowError, SetupError, load_flow
from agents_stream.core.plugins import plugin_of
from agents_stream.evaluation import evaluate, load_data_set
from agents_stream.files.documents import read_document, reader_version
from agents_stream.flow.version import have_same_structure
from agents_stream.studio.forms import describe_forms

SCRIPT = "nodes: {a: {type: script, code: return 1}}"
AGENT = "type: agent, prompt: '{{ $vars.start.output.text }}'"
USES = {
    "node": "nodes: {a: {type: mine}}",
    "tool": "nodes: {a: {type: mine}}",
    "check": f"nodes: {{a: {{{AGENT}, guardrails: [{{check: mine, stage: pre}}]}}}}",
    "provider": f"models: {{default: {{provider: mine, model: m}}}}\nnodes: {{a: {{{AGENT}}}}}",
}
BASES = {
    "node": ("PlainNode", "run"),
    "tool": ("PlainTool", "run"),
    "check": ("PlainDetector", "find"),
    "provider": ("PlainProvider", "complete"),
    "evaluator": ("PlainEvaluator", "score"),
    "format": ("DocumentFormat", "read"),
}
FAMILIES = {"check": "guardrail", "provider": "model"}
GOOD_NODE = "class Mine(PlainNode):\n    async def run(self, step): return Done('mine')\n"


@pytest.fixture
def use(flow_file, write):
    """Names the plugin `mine` where its kind is named, and loads that."""

    def use(kind):
        if kind == "format":
            return read_document(b"text", "file.mine")
        if kind == "evaluator":
            cases = write("set.yaml", "evaluators: {e: {type: mine}}\ncases: [{expected: 1}]")
            return load_data_set(cases, load_flow(flow_file(SCRIPT)))
        return load_flow(flow_file(USES[kind]))

    return use


@pytest.mark.parametrize("kind", BASES)
def test_a_plugin_that_cannot_be_loaded(install, use, flow_file, kind):
    base, method = BASES[kind]
    faults = {
        "import absent_library": "No module named 'absent_library'). Install the package that",
        "sys.exit(3)": "(SystemExit: 3). Fix or upgrade acme",
        "class Mine: ...": "which is not a subclass of",
        f"class Mine({base}): ...": f"does not implement `{method}`. Add that to",
    }
    if kind == "format":  # each fault needs a new reader process, which takes a second
        del faults["import absent_library"], faults["class Mine: ..."]
    for version, (code, cause) in enumerate(faults.items()):
        install(code, version=f"{version}.0", **{f"{kind}s": {"mine": "Mine"}})
        with pytest.raises(FileError if kind == "format" else FlowError) as raised:
            use(kind)
        assert f"the {kind} plugin 'mine' of acme {version}.0" in str(raised.value)
        assert cause in str(raised.value)
        assert kind == "format" or len(raised.value.problems) == 1
        assert load_flow(flow_file(SCRIPT)).version
    assert read_document(b"Still fine.", "a.txt")[0].text == "Still fine."
    if kind != "format":
        family = describe_forms().families[FAMILIES.get(kind, kind)]
        assert cause in family.broken["mine"]
        assert len(family.members) >= 3 and "mine" not in family.members


@pytest.mark.parametrize(
    ("kind", "body", "cause"),
    [
        ("node", "next: str = 'x'", "declares the key 'next'"),
        ("node", "pool: asyncio.Lock", "declares keys that can't be validated"),
        ("node", "def output_schema(self): return {}['x']", "failed in `output_schema` (KeyError"),
        ("node", "def model_post_init(self, _): sys.exit(1)", "failed while checking its keys"),
        ("tool", "arguments = {'a': 'strin'}", "Did you mean 'string'"),
        ("tool", "retry: int = 1", "declares the key 'retry'"),
        ("check", "action: str = ''", "declares the key 'action'"),
        ("evaluator", "needs = 'output'", "`needs` is 'output'"),
    ],
)
def test_a_faulty_declaration(install, use, kind, body, cause):
    base, method = BASES[kind]
    code = f"class Mine({base}):\n    {body}\n    def {method}(self): ..."
    install(code, **{f"{kind}s": {"mine": "Mine"}})
    with pytest.raises(FlowError, match=f"plugin 'mine' of acme 1.0 .*{re.escape(cause)}"):
        use(kind)


def test_two_plugins_with_one_name_are_both_named(install, use):
    install(GOOD_NODE, "one", nodes={"mine": "Mine", "other": "Mine"}, formats={"mine": "Mine"})
    install("", "two", tools={"mine": "Mine"}, formats={"mine": "Mine"})
    for kind in ("node", "format"):
        with pytest.raises((FlowError, FileError), match=r"one 1.0 .* two 1.0. Uninstall one"):
            use(kind)
    assert "other" in describe_forms().families["node"].members


async def test_a_built_in_keeps_its_name(install, bench, flow_file):
    install(GOOD_NODE, nodes={"script": "Mine"}, formats={"docx": "Mine"})
    clash = "plugin '(script|docx)' of acme 1.0 has the name of a built-in.*rename its entry point"
    assert (await (await bench(SCRIPT)).run()).output == 1
    with pytest.raises(FlowError, match=clash):
        load_flow(flow_file("nodes: {a: {type: script, language: lua}}"))
    with pytest.raises(FileError, match=clash):
        read_document(b"\0\1\2", "a.docx")
    family = describe_forms().families["node"]
    assert re.search(clash, family.broken["script"])
    assert "code" in [key.name for key in family.members["script"].keys]


@pytest.mark.parametrize("failure", ["raise OSError('no pool')", "sys.exit('no pool')"])
@pytest.mark.parametrize(
    ("kind", "base"),
    [("node", "Node"), ("tool", "Tool"), ("check", "Check"), ("provider", "ModelProvider")],
)
async def test_an_exception_in_open(install, bench, kind, base, failure):
    code = f"class Mine({base}):\n    async def open(self, *_): {failure}"
    install(code, **{f"{kind}s": {"mine": "Mine"}})
    cause = f"The {kind} plugin 'mine' of acme 1.0 failed to open .*no pool.*Check its settings"
    with pytest.raises(SetupError, match=cause):
        await bench(USES[kind])
    assert (await (await bench(SCRIPT)).run()).output == 1


RUN_TIME = """
from agents_stream.plugins import ModelError, Timer

def act(text, good):
    return good if text == "good" else eval(text)

async def cancelled():
    (task := asyncio.ensure_future(asyncio.sleep(9))).cancel()
    await task

class MyNode(PlainNode):
    text: Template
    async def run(self, step):
        text = await self.text.text(step.scope)
        if text == "unstorable":
            step.continuation = object()
            return Failed("own", "")
        return await cancelled() if text == "cancelled" else act(text, Done(1))

class MyTool(PlainTool):
    arguments = {"text": "string"}
    async def run(self, call): return act(call.arguments["text"], 1)

class MyCheck(PlainDetector):
    def find(self, text): return act(text, [])

class MyProvider(PlainProvider):
    async def complete(self, request):
        return act(request.messages[-1].text, Reply(Message("assistant", "fine"), "stop", Usage()))
"""
TEXT = "text: '{{ $vars.start.output.text }}'"


@pytest.mark.parametrize(
    ("kind", "flow", "code", "faults"),
    [
        (
            "node",
            f"nodes: {{a: {{type: mine, {TEXT}}}}}",
            "plugin_error",
            {
                "{}": "it returned dict, not Done",
                "Done(object())": "not JSON",
                "Done(1, ('nowhere',))": "not the value of a `Targets` key",
                "Wait({})": "only for one or more Timers",
                "Wait({'a': Timer(deadline=float('nan'))})": "deadline",
                "Wait({'a': Timer(deadline=1.9e12)})": "deadline",
                "unstorable": "not JSON",
                "cancelled": "CancelledError",
            },
        ),
        (
            "tool",
            f"nodes: {{a: {{type: mine, args: {{{TEXT}}}}}}}",
            "plugin_error",
            {"object()": "not JSON", "Done(1)": "a node's outcome"},
        ),
        ("check", USES["check"], "guardrail_error", {"[Match(0, 99, 'X')]": "matched 0 to 99"}),
        (
            "provider",
            USES["provider"],
            "model_rejected",
            {
                "'text'": "returned str, not a Reply",
                "ModelError('REJECTED', 'no')": "not a valid Fault",
            },
        ),
    ],
)
async def test_a_fault_in_a_run_fails_only_that_run(install, bench, kind, flow, code, faults):
    install(RUN_TIME, **{f"{kind}s": {"mine": f"My{kind.title()}"}})
    flow = await bench(flow)
    for text, cause in {
        "1 / 0": "ZeroDivisionError",
        "sys.exit(2)": "SystemExit",
        **faults,
    }.items():
        result = await flow.run({"text": text})
        assert (result.status, result.error.code) == ("failed", code), text
        message = result.error.message
        assert f"{kind} plugin 'mine' of acme 1.0 failed" in message and cause in message
        assert "Report it to the authors of acme" in message and "bug" not in message
    assert (await flow.run({"text": "good"})).status == "succeeded"


@pytest.mark.parametrize(
    "error", ["ConnectionRefusedError", "ModelError(Fault.UNAVAILABLE, '503')"]
)
async def test_a_provider_that_is_down_has_an_outage(install, bench, model, error):
    code = f"class Mine(PlainProvider):\n    async def complete(self, _): raise {error}"
    install(code, providers={"mine": "Mine"})
    flow = await bench(f"""
        models:
          default: {{provider: mine, model: m, fallback: spare}}
          spare: {{provider: openai, model: s, base_url: "{model.url}/v1"}}
        nodes: {{a: {{{AGENT}}}}}
    """)
    assert (await flow.run({"text": "Hi"})).output["content"] == "fine"


async def test_an_evaluator_that_fails_gives_no_score(install, use, flow_file):
    install(
        "class Mine(PlainEvaluator):\n    def score(self, *_): return 7",
        evaluators={"mine": "Mine"},
    )
    (case,) = (await evaluate(load_flow(flow_file(SCRIPT)), use("evaluator"))).cases
    assert case.score is None
    assert re.search("plugin 'mine' of acme 1.0 failed .*7, not a score from 0", case.errors[0])


def test_a_format_that_fails_or_crashes_loses_only_that_file(install):
    code = "import os\nclass Mine(DocumentFormat):\n    def read(self, data, name): return eval(data[4:])"
    install(code, formats={"mine": "Mine"})
    zip_magic = b"PK\x03\x04"
    assert read_document(zip_magic + b"[Page('Text', 2)]", "a.mine")[0].number == 2
    for fault, cause in {
        b"1 / 0": "ZeroDivision",
        b"['x']": "not a Page",
        b"os._exit(9)": "status 9",
    }.items():
        with pytest.raises(FileError, match=f"a.mine can't .* plugin 'mine' of acme 1.0.*{cause}"):
            read_document(zip_magic + fault, "a.mine")


async def test_a_secret_key_of_a_plugin_is_hidden_in_errors(install, bench):
    code = """
    from pydantic import SecretStr
    class Mine(PlainNode):
        login: SecretStr
        async def run(self, step): raise OSError(self.login.get_secret_value())
    """
    install(code, nodes={"mine": "Mine"})
    result = await (await bench("nodes: {a: {type: mine, login: plum-and-pear}}")).run()
    assert "OSError" in result.error.message and "plum" not in result.error.message


def test_an_upgrade_changes_the_version_only_of_what_uses_the_plugin(install, use, flow_file):
    versions = []
    for release in ("1.0", "1.1"):
        install(GOOD_NODE, version=release, nodes={"mine": "Mine"}, formats={"mine": "Mine"})
        plugged, plain = use("node"), load_flow(flow_file(SCRIPT))
        versions.append(
            (plugged.version, reader_version("a.mine"), plain.version, reader_version("a.txt"))
        )
        assert plugin_of(plugged.nodes["a"]).distribution == "acme"
        assert plugin_of(plain.nodes["a"]) is None
    assert [old == new for old, new in zip(*versions, strict=True)] == [False, False, True, True]
    assert have_same_structure(versions[0][0], versions[1][0])


async def test_a_hit_that_would_mask_nothing_fails_the_run(install, bench, model):
    code = """
    class Mine(Check):
        async def open(self, resources):
            async def inspect(content, step):
                return Verdict(True, [Hit(("prompt",), "BOX1", Match(0, 4, "BOX"))])
            return inspect
    """
    install(code, checks={"mine": "Mine"})
    mask = "{check: mine, scope: llm, stage: pre, action: mask}"
    flow = await bench(f"nodes: {{a: {{{AGENT}, guardrails: [{mask}]}}}}")
    result = await flow.run({"text": "Ship BOX1."})
    assert (result.error.code, model.calls) == ("guardrail_error", [])
    assert "not the whole text" in result.error.message
    assert (await flow.run({"text": "BOX1"})).status == "succeeded"


@pytest.mark.parametrize(
    ("declared", "given", "chosen"),
    [
        ("Targets | None = None", "b", "self.way"),
        ("dict[str, Targets]", "{x: b}", "self.way['x']"),
        ("list[Way]", "[{to: b}]", "self.way[0].to"),
    ],
)
async def test_targets_are_edges_however_they_are_nested(install, bench, declared, given, chosen):
    code = f"""
    class Way(Component):
        to: Targets
    class Mine(PlainNode):
        way: {declared}
        async def run(self, step): return Done(1, {chosen})
    """
    install(code, nodes={"mine": "Mine"})
    first = f"a: {{type: mine, way: {given}}}"
    flow = await bench(f"nodes: {{{first}, b: {{type: script, code: return 2}}}}")
    assert (await flow.run()).output == 2
    with pytest.raises(FlowError, match="unknown node 'b'"):
        await bench(f"nodes: {{{first}}}")


def test_a_node_with_an_invalid_key_keeps_its_own_edges(install, flow_file):
    install(GOOD_NODE + "    other: Targets = ()\n    pause: Duration = 1", nodes={"mine": "Mine"})
    nodes = "a: {type: mine, pause: soon, other: b}, b: {type: script, code: return $vars.a.output}"
    with pytest.raises(FlowError) as raised:
        load_flow(flow_file(f"nodes: {{{nodes}}}"))
    assert [problem.path for problem in raised.value.problems] == [("nodes", "a", "pause")]
