from tests.memory.tickets import REVIEW, flow, table
from tests.support.kafka import eventually
from tests.support.servers import answer


def test_a_correction_changes_the_next_answer_on_another_worker(cli, kafka, flow_file, model, name):
    path = flow_file(flow(more=REVIEW))
    cli.start("worker", path, "--node", "start", "--node", "decisions").ready()
    first = cli.start("worker", path, "--node", "classify").ready()
    second = cli.start("worker", path, "--node", "classify").ready()

    def steps(worker):
        return worker.metric("agents_stream_steps_total")

    def ask(text):
        count = len(kafka.records(f"{name}.results")) + 1
        kafka.produce(f"{name}.input", [{"id": count, "text": text}])
        return kafka.wait_for(f"{name}.results", count)[-1]

    kafka.produce(f"{name}.input", [{"id": 1, "text": "My debit card was stolen today."}])
    (asked,) = kafka.wait_for(f"{name}.escalations", 1)
    assert asked["details"]["content"] == {"topic": "card"}
    cli("review", "decide", path, asked["id"], "--outcome", "edit", "--field", "topic=fraud")
    kafka.wait_for(f"{name}.results", 1)
    corrected, other = (first, second) if steps(first) else (second, first)
    assert steps(other) == 0
    corrected.stop()

    result = ask("My debit card was stolen this morning.")
    assert (result["output"]["topic"], result["usage"]["memory_answers"]) == ("fraud", 1)

    other.stop()
    cli.start("worker", path, "--node", "classify").ready()
    assert ask("My debit card was stolen last night.")["output"]["topic"] == "fraud"
    assert model.calls == []
    assert cli.status(path)["memory_answers"] == 3


def test_examples_are_added_masked_listed_and_deleted(cli, kafka, flow_file, model, name, write):
    model.reply_with(answer({"topic": "login"}))
    path = flow_file(flow(more="guardrails: [{check: pii, stage: pre, action: mask}]"))
    cli.start("worker", path).ready()
    kafka.produce(f"{name}.memory", [b"not an example"], key="classify/junk")
    text = "A stranger at bob@example.com sold me a fake lottery ticket."
    cli("memory", "add", path, "--input", write("new.csv", table([(text, "fraud")])))
    (example,) = cli.json("memory", "list", path, "--json")
    assert example["text"] == "A stranger at <EMAIL> sold me a fake lottery ticket."

    def topic():
        count = len(kafka.records(f"{name}.results")) + 1
        kafka.produce(f"{name}.input", [{"text": text}])
        return kafka.wait_for(f"{name}.results", count)[-1]["output"]["topic"]

    eventually(lambda: topic() == "fraud")
    assert "nothing was deleted" in cli("memory", "delete", path, "beef", expect=2).stderr
    assert "Deleted 0 examples" in cli("memory", "delete", path, "--since", "1ms").stderr
    deleted = cli("memory", "delete", path, example["id"], "--since", "1h")
    assert "Deleted 1 example" in deleted.stderr
    eventually(lambda: topic() == "login")
    assert kafka.messages(f"{name}.memory")[-1].value() is None
