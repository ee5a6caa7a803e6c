"""Memory learns within a tenant."""

from agents_stream.nodes.agent_memory import Memories
from agents_stream.steps.examples import Example
from tests.memory.tickets import REVIEW, TICKETS, flow, recalls, table, teach
from tests.support.servers import answer
from tests.support.tenants import INPUT

STOLEN = "My debit card was stolen today."


def with_tenants(body):
    return body.replace("input: {id: id}\n", INPUT)


def lesson(tenant, text, topic, source="person"):
    return Example.learned("classify", text, {"topic": topic}, source, None, tenant)


async def ask(opened, account, text):
    result = await opened.run({"account": account, "text": text})
    return result.output["topic"], recalls(opened)[-1]["source"]


async def test_a_reviewers_correction_serves_only_its_tenant(bench):
    opened = await bench(with_tenants(flow(more=REVIEW)))
    await opened.start({"account": "a", "text": STOLEN})
    await opened.decide(opened.escalations[0], "edit", {"topic": "fraud"})
    assert [example.tenant for example in opened.learned] == ["a"]
    assert await ask(opened, "a", "My debit card was stolen this morning.") == ("fraud", "memory")
    assert await ask(opened, "a", "The wire transfer has bounced.") == ("transfer", "memory")

    await opened.start({"account": "b", "text": STOLEN})
    assert opened.escalations[0].details["content"] == {"topic": "card"}
    assert "fraud" not in str(recalls(opened)[-1])


async def test_a_prompt_shows_the_tenants_own_examples_and_those_for_all(bench, model, write):
    model.reply_with(answer({"topic": "card"}))
    write("past.csv", table(TICKETS[:1]))
    opened = await bench(with_tenants(flow()))
    for tenant in ("a", "b", None):
        await teach(opened, lesson(tenant, f"The card of owner {tenant} is gone.", "fraud"))
    await ask(opened, "b", STOLEN)
    for shown in (str(model.calls[0].messages), str(recalls(opened))):
        assert [f"owner {each}" in shown for each in ("a", "b", None)] == [False, True, True]
        assert TICKETS[0][0] in shown


async def test_with_no_file_a_tenant_is_answered_by_its_own_examples_until_they_go(bench, model):
    model.reply_with(answer({"topic": "login"}))
    opened = await bench(with_tenants(flow().replace("examples: past.csv, ", "")))
    memory = opened.engine.resources[Memories]["classify"]
    lessons = [lesson("a", text, topic, "model") for text, topic in TICKETS]
    lessons.append(lesson("b", *TICKETS[0], "model"))  # the same text is another example
    await memory.learn({each.id: each for each in lessons})
    assert len(memory.examples) == len(TICKETS) + 1
    assert await ask(opened, "a", STOLEN) == ("card", "memory")
    assert await ask(opened, "b", STOLEN) == ("login", "model")
    await memory.learn(dict.fromkeys(each.id for each in lessons))
    assert await ask(opened, "a", STOLEN) == ("login", "model")
    assert recalls(opened)[-1]["examples"] == []


def test_the_commands_show_and_take_the_tenant(cli, flow_file, write):
    path, rows = flow_file(with_tenants(flow())), write("new.csv", table([(STOLEN, "fraud")]))
    assert "--all-tenants" in cli("memory", "add", path, "--input", rows, expect=2).stderr
    assert "for tenant 'a'" in cli("memory", "add", path, "--input", rows, "--tenant", "a").stderr
    assert "Deleted 0" in cli("memory", "delete", path, "--tenant", "b").stderr
    header, row = cli("memory", "list", path, "--tenant", "a").stdout.splitlines()
    assert (header.split()[0], row.split()[0]) == ("tenant", "a")
