"""Model-written tickets: each subject with each complaint."""

import csv
import io

from agents_stream.nodes.agent_memory import Memories

SUBJECTS = {
    "card": ["My debit card", "The credit card", "My new bank card", "Our plastic card"],
    "transfer": [
        "My transfer",
        "The wire transfer",
        "A transfer to my sister",
        "Our SEPA transfer",
    ],
    "login": ["My password", "The login page", "Signing in", "The login code"],
}
COMPLAINTS = {
    "card": ["was stolen", "is cracked", "got swallowed by an ATM", "has expired", "is lost"],
    "transfer": ["has not arrived", "is still pending", "was sent twice", "bounced", "is delayed"],
    "login": ["is rejected", "locks me out", "shows an error", "never works", "must be reset"],
}
TICKETS = [
    (f"{subject} {complaint}.", topic)
    for topic, subjects in SUBJECTS.items()
    for subject in subjects
    for complaint in COMPLAINTS[topic]
]
REVIEW = (
    "guardrails: [{check: rule, stage: post, action: escalate, field: topic, contains: [card]}]"
)


def table(rows, header=("text", "topic")):
    text = io.StringIO()
    csv.writer(text).writerows([header, *rows])
    return text.getvalue().encode()


def flow(memory="", more="", outputs="topic: {type: string, enum: [card, transfer, login, fraud]}"):
    return f"""
input: {{id: id}}
nodes:
  classify:
    type: agent
    system: Sort tickets.
    prompt: "Ticket: {{{{ $vars.start.output.text }}}}"
    outputs: {{{outputs}}}
    memory: {{examples: past.csv, {memory}}}
    {more}
"""


def recalls(bench):
    return [
        {key.rpartition(".")[2]: value for key, value in span.attributes.items()}
        for span in bench.spans("recall")
    ]


async def teach(bench, example):
    """Give memory an example as if it were read from the topic, in place of one with its ID."""
    memory = bench.engine.resources[Memories]["classify"]
    await memory.learn({example.id: example})
