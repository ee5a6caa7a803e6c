import pytest

from agents_stream import FlowError, load_flow


def problems_of(path, environment=None):
    with pytest.raises(FlowError) as caught:
        load_flow(path, environment or {})
    return caught.value.problems


def test_every_problem_is_reported_at_once_with_its_line_and_fix(write):
    path = write(
        "flow.yaml",
        """\
        name: My Flow
        models:
          default: {provider: opnai, model: m, base_url: "${LLM_URL}"}
        input:
          fields: {text: strng}
        nodes:
          classify:
            type: agent
            promt: "{{ $vars.start.output.text }}"
            outputs: {category: string}
            next: lable
          label:
            type: script
            code: |
              const fine = `${$vars.classify.output.category}`;
              return fine +* 2;
            next: reply
          reply:
            type: agent
            model: big
            prompt: |
              Answer this.
              {{ $vars.classify.output.categry }} {{ $vars.clasify.output.content }}
            next: label
        """,
    )
    expected = [
        (1, "as in 'my_flow'"),
        (3, "Did you mean 'openai'?"),
        (3, "${LLM_URL} is not set. Export LLM_URL"),
        (5, "Did you mean 'string'?"),
        (9, "unknown key 'promt'. Did you mean 'prompt'?"),
        (11, "unknown node 'lable'. Did you mean 'label'?"),
        (16, "JavaScript syntax error"),
        (20, "unknown model 'big'"),
        (23, "no node 'clasify'. Did you mean 'classify'?"),
        (23, "no field 'categry'. Did you mean 'category'?"),
        (24, "cycle: label -> reply -> label"),
    ]
    found = problems_of(path)
    for line, words in expected:
        assert [p.line for p in found if words in p.message] == [line], words
    assert len(found) == len(expected)
    assert str(found[0]).startswith(f"{path}:1:1: error: ")


AGENT = "type: agent, prompt: hi"
ONE = "type: script, code: return 1"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("nodes: {}", "at least one node"),
        ("nodes: {a: {type: switch, cases: []}}", "cases: it is empty. Add at least one"),
        ("nodes: [a]", "expected keys and values, got a list"),
        ("nodes: {a: {type: agnt}}", "Did you mean 'agent'?"),
        ("nodes: {a: {prompt: hi}}", "the key 'type' is missing"),
        ("nodes: {a: {type: agent}}", "the key 'prompt' is missing"),
        (f"nodes: {{start: {{{ONE}}}}}", "'start' is reserved"),
        (f"nodes: {{a: {{{ONE}, next: a}}}}", "cycle: a -> a"),
        (f"nodes: {{a: {{{ONE}, code: x}}}}", "'code' is also set on line"),
        (f"nodes: {{a: {{{AGENT}, timeout: soon}}}}", "Write it like 500ms"),
        (f"nodes: {{a: {{{AGENT}, max_iterations: 0}}}}", "greater than 0, got 0"),
        ("nodes:\n  a:\n    type: agent\n    prompt: {{ $vars.start }}", "Put it in quotes"),
        ("nodes:\n\ta: 1", "Indent with spaces"),
        ("nodes: {a: {type: agent, prompt: '{{ 1'}}", "never closed"),
        ("nodes: {a: {type: agent, prompt: '{{ $args.x }}'}}", "only in a tool's own"),
        ("nodes: {a: {type: agent, prompt: '{{ $item }}'}}", "only in the nodes of a for_each"),
        ("nodes: {a: {type: agent, prompt: '{{ $metadata.runid }}'}}", "Did you mean 'run_id'?"),
        ("nodes: {a: {type: agent, prompt: '{{ $vars.start.text }}'}}", "Write .output.text"),
        (
            f"nodes: {{a: {{type: agent, prompt: '{{{{ $vars.b.output }}}}', next: b}}, b: {{{ONE}}}}}",
            "'b' does not run before this",
        ),
        (
            f"nodes: {{a: {{{ONE}, next: b}}, b: {{type: script, code: return $vars.a.error}}}}",
            "has no `on_error`",
        ),
        (
            "input: {fields: {text: string}}\n"
            "nodes: {a: {type: script, code: return $vars.start.output.txt}}",
            "Did you mean 'text'?",
        ),
        (f"input: {{dedupe: 1h}}\nnodes: {{a: {{{ONE}}}}}", "goes by `input.id`"),
        (
            f"input: {{fields: {{a: {{$ref: other.json}}}}}}\nnodes: {{a: {{{ONE}}}}}",
            "not a valid JSON Schema",
        ),
        ("nodes: {a: {type: http, url: 'http://{{ $vars.start.output.h }}/x'}}", "choose the host"),
        (
            "nodes: {a: {type: http, url: 'http://shop{{ $vars.start.output.h }}'}}",
            "choose the host",
        ),
        ("nodes: {a: {type: http, url: shop/x}}", "must start with http"),
        ("nodes: {a: {type: http, url: 'http://shop/', nxt: a}}", "Did you mean 'next'?"),
        ("nodes: {a: {type: python, function: 'absent:f'}}", "no module 'absent'"),
        ("nodes: {a: {type: python, function: 'json:dump_s'}}", "Did you mean 'dumps'?"),
        ("nodes: {a: {type: python, function: 'shlex:quote'}}", "`args: {s: …}`"),
        (
            "nodes: {a: {type: process, command: ['{{ $vars.start.output.p }}']}}",
            "choose the program",
        ),
        ("nodes: {a: {type: flow, path: absent.yaml}}", "no file 'absent.yaml'"),
        ("nodes: {a: {type: delay, for: 1m, timeout: 1s}}", "only waits"),
        ("nodes: {a: {type: delay}}", "either `for` or `until`"),
        ("nodes: {a: {type: delay, until: '2030-01-01T09:00'}}", "no time zone"),
        ("nodes: {a: {type: escalation, args: {q: x}, on_timeout: reject}}", "needs a `timeout`"),
        ("nodes: {a: {type: connector, connection: db, sql: select 1}}", "unknown connection 'db'"),
        ("nodes: {a: {type: connector, connection: db, sql: 'select {{ 1 }}'}}", "never written"),
        (f"nodes: {{a: {{{ONE}, next: [b, c]}}, b: {{{ONE}}}, c: {{{ONE}}}}}", "has no merge"),
        (
            f"nodes: {{a: {{{ONE}, next: [b, c]}}, b: {{{ONE}, next: d}}, c: {{{ONE}, next: d}}, "
            f"d: {{{ONE}, next: m}}, m: {{type: merge}}}}",
            "'d', so it would run twice",
        ),
        (
            f"nodes: {{a: {{{ONE}, next: [b, c]}}, b: {{{ONE}, next: m, on_error: z}}, "
            f"c: {{{ONE}, next: m}}, m: {{type: merge, next: z}}, z: {{{ONE}}}}}",
            "reaches 'z' without passing the merge 'm'",
        ),
        (
            f"nodes: {{a: {{type: for_each, items: [1], nodes: {{i: {{{ONE}, next: z}}}}, next: z}}, "
            f"z: {{{ONE}}}}}",
            "across the border of a for_each",
        ),
    ],
)
def test_a_problem_names_its_cause_and_fix(flow_file, body, words):
    assert words in "\n".join(map(str, problems_of(flow_file(body))))


def test_the_designs_own_routing_is_valid(flow_file):
    flow = load_flow(
        flow_file("""
        input: {fields: {text: string}}
        nodes:
          classify: {type: agent, prompt: x, outputs: {urgent: boolean}, next: route}
          route:
            type: switch
            cases: [{when: $vars.classify.output.urgent, next: [page, reply]}]
            default: file
          page: {type: http, method: POST, url: "http://pager/", next: both}
          reply: {type: agent, prompt: "{{ $vars.start.output.text }}", next: both}
          both: {type: merge, next: file}
          file: {type: script, code: "return {label: $vars.classify.output.content.trim()}"}
        output:
          reply: "{{ $vars.reply?.output.content ?? null }}"
        """)
    )
    assert flow.warnings == []


def test_what_may_be_fine_is_only_a_warning(flow_file):
    flow = load_flow(
        flow_file("""
        input: {fields: {text: string}}
        nodes:
          a:
            type: script
            code: |
              // $vars.nothing is only a comment
              return $vars.start.output.channel
          b: {type: script, code: return 1}
        """)
    )
    first, second = map(str, flow.warnings)
    assert "'channel' is not declared" in first
    assert "nothing leads to 'b'" in second


def test_a_called_flows_problems_name_its_own_file(flow_file):
    child = flow_file("nodes: {a: {type: script}}", "child.yaml", flow="child")
    (problem,) = problems_of(flow_file("nodes: {a: {type: flow, path: child.yaml}}"))
    assert problem.file == str(child)


def test_the_version_follows_the_content_alone(write):
    def version(text, key="one"):
        head = "name: a\nmodels: {default: {provider: openai, model: m, api_key: '${KEY}'}}\n"
        return load_flow(write("flow.yaml", head + text), {"KEY": key}).version

    first = version("nodes: {a: {type: agent, prompt: hi}}")
    assert first == version("# note\nnodes:\n  a:\n    type: agent\n    prompt: 'hi'", key="two")
    assert first != version("nodes: {a: {type: agent, prompt: ho}}")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_flow_saved_on_windows_loads(write, encoding):
    text = "name: a\r\nnodes:\r\n  a: &one {type: script, code: return 'é', next: b}\r\n"
    text += "  b: {<<: *one, next: []}\r\n"
    flow = load_flow(write("flow.yaml", text.encode(encoding)))
    assert (flow.nodes["b"].code.source, flow.nodes["b"].next) == ("return 'é'", ())


def test_a_secret_stays_out_of_problems_and_printed_objects(flow_file):
    secret = {"LLM_KEY": "sk-planted-in-a-flow"}
    (problem,) = problems_of(flow_file(f"nodes: {{a: {{{AGENT}}}}}", timeout="${LLM_KEY}"), secret)
    flow = load_flow(flow_file(f"nodes: {{a: {{{AGENT}}}}}", api_key="${LLM_KEY}"), secret)
    assert "planted" not in f"{problem} {flow!r} {flow.settings!r}"


def test_a_node_must_give_a_called_flow_its_fields(flow_file):
    flow_file(
        f"input: {{fields: {{text: string}}}}\nnodes: {{a: {{{ONE}}}}}", "child.yaml", flow="child"
    )
    (problem,) = problems_of(
        flow_file("nodes: {a: {type: flow, path: child.yaml, args: {txt: hi}}}")
    )
    assert "child.yaml needs 'text'" in problem.message
