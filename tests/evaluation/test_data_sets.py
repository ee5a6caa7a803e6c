"""A data set means what its author meant, or is refused before any case runs."""

from datetime import datetime

import pytest

from agents_stream import FileError, FlowError, load_flow
from agents_stream.evaluation import evaluate, load_data_set, score
from agents_stream.files.entries import ReadOptions
from tests.support.documents import workbook
from tests.support.servers import answer

PLAIN = "nodes: {a: {type: agent, prompt: '{{ $vars.start.output.text }}'}}"
REFUND = PLAIN.replace("agent,", "agent, outputs: {refund: number},")
TYPED = """
input: {fields: {text: string}}
nodes:
  a:
    type: agent
    prompt: "{{ $vars.start.output.text }}"
    outputs:
      topic: {type: string, enum: [card, fee]}
      refund: {type: number, minimum: 0}
      to: {type: object, properties: {zip: {type: string}, city: {type: string}}}
    tools:
      pay: {type: http, method: POST, url: "${API}/pay", parameters: {n: integer, why: string}}
"""
SHAPED = (
    TYPED + "output: {label: '{{ $vars.a.output.topic }}', note: 'A {{ $vars.a.output.topic }}'}"
)
DUE = PLAIN.replace("agent,", "agent, outputs: {due: {type: string, format: date}},")
SCRIPT = "nodes: {a: {type: script, code: 'return {n: 1250, ok: true, code: \"007\"}'}}"
REPLY = {"topic": "card", "refund": 1250, "to": {"zip": "10115", "city": "Berlin"}}


@pytest.fixture
def run(flow_file, write, api, model):
    async def run(body, file, data, **options):
        flow = load_flow(flow_file(body), {"API": api.url})
        reply = {PLAIN: "Merci", REFUND: {"refund": 1250}, DUE: {"due": "2026-03-01"}}.get(
            body, REPLY
        )
        model.script = lambda _: answer(reply)
        data_set = load_data_set(write(file, data), flow, options=ReadOptions(**options))
        return await evaluate(flow, data_set)

    return run


@pytest.mark.parametrize(
    ("body", "data"),
    [
        (PLAIN, "Text,Expected\nThanks,Merci\n"),
        (REFUND, "text,expected\nx,1250\n"),
        (REFUND, "text;expected\nx;1.250,00\n"),
        (TYPED, "Text,Expected Topic,EXPECTED_REFUND\nx,Card,1250\n"),
        (TYPED, "Cases\n\ntext;expected-refund;expected.to.zip\n;1 250;10115\nTotal;1250;\n"),
        (SHAPED, "text,Expected Label\nx,CARD\n"),
        (SCRIPT, "text;expected.n;expected.ok;expected.code\nx;1.250,0;TRUE;007\n"),
    ],
)
async def test_a_table_is_read_as_it_was_meant(run, body, data):
    done = await run(body, "set.csv", data)
    assert (done.score, len(done.cases), done.cases[0].errors) == (1, 1, [])


@pytest.mark.parametrize(
    ("body", "column"), [(TYPED, "expected.refund"), (SCRIPT, "expected.n"), (REFUND, "expected")]
)
async def test_an_ambiguous_number_needs_the_decimal_mark(run, body, column):
    data = f"text;{column}\nx;1.250\n"
    with pytest.raises((FileError, FlowError), match=r"2.*'1.250' may be.*--decimal"):
        await run(body, "set.csv", data)
    assert (await run(body, "set.csv", data, decimal=",")).score == 1


async def test_json_inputs_are_named_as_for_run(run):
    done = await run(TYPED, "set.jsonl", [{"input": {"Text": "x"}, "expected": {"topic": "Card"}}])
    assert (done.score, done.cases[0].input) == (1, {"text": "x"})


async def test_an_evaluator_skips_the_rows_that_leave_its_column_empty(run, write):
    write("rows.csv", "text,expected.topic,expected.refund\nx,card,\ny,,1250\n")
    each = "{0}: {{type: exact_match, target_output_key: {0}}}".format
    done = await run(
        TYPED, "set.yaml", f"cases: rows.csv\nevaluators: {{{each('topic')}, {each('refund')}}}"
    )
    assert ([list(case.grades) for case in done.cases], done.score) == ([["topic"], ["refund"]], 1)


@pytest.mark.parametrize(
    ("body", "evaluator", "case", "words"),
    [
        (TYPED, "", "expected: {topik: card}", "has no 'topik'. Did you mean 'topic'"),
        (TYPED, "", "expected: {topic: cards}", "never \"cards\". Did you mean 'card'"),
        (TYPED, "", "expected: {topic: Card, refund: 1}", 'never "Card"'),
        (TYPED, "", "expected: {refund: '12.5'}", "type number.*with no quotes"),
        (TYPED, "", "expected: {refund: -1}", "minimum 0"),
        (TYPED, "", "expected: {to: {zip: 10115}}", "'zip' has the type string.*in quotes"),
        (TYPED, "", "expected: card", "has the fields .*Name the one"),
        (TYPED, "", "expected: {topic: card}, status: failed", "has no output"),
        (DUE, "", "expected: 01/03/2026", "format `date`"),
        (DUE, "", "expected: {due: '2026-02-30'}", "format `date`"),
        (TYPED, "contains", "expected: {topic: loan}", "never holds 'loan'"),
        (SHAPED, "exact_match", "expected: {label: card}", r"with `target_output_key`\.$"),
        (PLAIN, "", "expected: 42", "'content' has the type string"),
        (SHAPED, "", "expected: {topic: card}", "has no 'topic'"),
        (SHAPED, "", "expected: {label: other}", 'never "other"'),
        (TYPED, "exact_match", "expected: {content: x, topic: card}", "always 'refund'"),
        (TYPED, "json_similarity", "expected: {refund: '1'}", "type number"),
        (TYPED, "contains, target_output_key: topic", "expected: loan", "never holds 'loan'"),
        (TYPED, "judge_output, target_output_key: reply", "expected: x", "has no 'reply'"),
        (TYPED, "exact_match, target_output_key: topic", "expected: {refund: 1}", "no 'topic'"),
        (TYPED, "", "tool_calls: [pays]", "no tool 'pays'. Did you mean 'pay'"),
        (TYPED, "", "tool_counts: {refund: ['>', 0]}", "no tool 'refund'"),
        (TYPED, "", "tool_counts: {pay: ['<', 0]}", "no count is < 0"),
        (TYPED, "", "tool_calls: [{name: pay, args: {amount: 1}}]", "has no 'amount'"),
        (TYPED, "", "tool_calls: [{name: pay, args: {n: '1'}}]", "type integer"),
        (TYPED, "tool_call_args", "tool_calls: [{name: pay, args: {n: 1}}]", "always 'why'"),
        (TYPED, "tool_call_order", "tool_calls: [pay, look]", "no tool 'look'"),
    ],
)
async def test_what_can_never_match_is_refused(run, model, body, evaluator, case, words):
    evaluators = f"{{e: {{type: {evaluator}}}}}" if evaluator else "{}"
    data = f"evaluators: {evaluators}\ncases:\n" + f"- {{input: {{text: x}}, {case}}}\n" * 2
    with pytest.raises(FlowError, match=f"set.yaml:3:.*never match, here and in 1 more.*{words}"):
        await run(body, "set.yaml", data)
    assert model.calls == []


async def test_a_called_flows_arguments_and_tools_are_known(run, write):
    write(
        "child.yaml",
        "name: child\ninput: {fields: {n: integer}}\nnodes: {look: {type: http, url: '${API}/look'}}",
    )
    body = "nodes: {call: {type: flow, path: child.yaml, args: {n: 1}}}"
    done = await run(body, "set.yaml", "- tool_calls: [{name: call, args: {n: 1}}, look]")
    assert done.score == 1
    with pytest.raises(FlowError, match="a call of 'call' has no 'm'"):
        await run(body, "set.yaml", "- tool_calls: [{name: call, args: {m: 1}}]")


async def test_what_one_branch_can_give_is_not_refused(run):
    body = """
nodes:
  pick: {type: switch, cases: [{when: $vars.start.output.n > 1, next: big}], default: small}
  big: {type: script, code: "return {size: 'big'}", outputs: {size: string}}
  small: {type: script, code: "return {n: 1}", outputs: {n: integer}}
"""
    done = await run(body, "set.jsonl", [{"input": {"n": 2}, "expected": {"size": "big"}}])
    assert done.score == 1


@pytest.mark.parametrize(
    ("expected", "actual", "result"),
    [(0, 1e-13, 1), (1e-13, 0, 1), (-1e-12, 1e-12, 1), (0, 1e-9, 0), (1e-9, 0, 0), (0, False, 0)],
)
def test_numbers_near_zero_are_alike(expected, actual, result):
    assert score("json_similarity", {"n": expected}, {"n": actual}) == result


async def test_contains_looks_in_each_expected_field(run, write):
    write("rows.csv", "text,expected.topic,expected.to.city\nx,card,\ny,card,Berl\nz,fee,Berl\n")
    done = await run(TYPED, "set.yaml", "cases: rows.csv\nevaluators: {c: {type: contains}}")
    assert [case.score for case in done.cases] == [1, 1, 0]


@pytest.mark.parametrize("column", ["refund_expected", "Refund (expected)", "refundExpected"])
async def test_a_column_that_ends_in_expected_is_an_expectation(run, column):
    done = await run(TYPED, "set.csv", f"text,expected.topic,{column}\nx,card,6\ny,card,1250\n")
    assert [(case.input, case.score) for case in done.cases] == [
        ({"text": "x"}, 0),
        ({"text": "y"}, 1),
    ]


async def test_a_column_that_the_flow_reads_is_input(run):
    body = TYPED.replace("{text: string}", "{text: string, refund_expected: number}")
    done = await run(body, "set.csv", "text,expected.topic,refund_expected\nx,card,6\n")
    assert (done.score, done.cases[0].input) == (1, {"text": "x", "refund_expected": 6})


@pytest.mark.parametrize("column", ["expected.due", "expected"])
async def test_a_workbooks_midnight_is_the_date(run, column):
    book = workbook(Cases=[["text", column], ["x", datetime(2026, 3, 1)]])
    assert (await run(DUE, "set.xlsx", book)).score == 1


async def test_a_format_that_is_not_enforced_refuses_nothing(run):
    body = """nodes: {a: {type: script, code: "return {due: 'May'}",
        outputs: {due: {type: string, format: date}}}}"""
    assert (await run(body, "set.csv", "text,expected.due\nx,May\n")).score == 1


def test_a_row_that_no_evaluator_scores_is_left_out_and_named(flow_file, write, api):
    flow = load_flow(flow_file(TYPED), {"API": api.url})
    shared = write("shared.yaml", "evaluators: {c: {type: exact_match, target_output_key: topic}}")
    rows = write("rows.csv", "text,expected.topic,expected.refund\nx,card,5\ny,,5\nz,,\n")
    data_set = load_data_set(rows, flow, shared)
    assert [each.case.input for each in data_set.cases] == [{"text": "x"}]
    assert data_set.source.notes[0].endswith("anything to compare, on lines 3, 4.")
    with pytest.raises(FlowError, match="no evaluator has anything to compare"):
        load_data_set(write("none.csv", "text,expected.topic\nx,\n"), flow, shared)
