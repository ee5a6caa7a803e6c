// What can be seen and changed where the debugger has stopped.

import { decisionForm } from "../review/decision.js";
import { data, parseLoosely, section } from "../../ui/data.js";
import { fill, h } from "../../ui/dom.js";
import { toast } from "../../ui/overlays.js";
import { button, card, notice } from "../../ui/widgets.js";

const VALUES = {
  "before model": "Request",
  "after model": "Reply",
  "before tool": "Arguments",
  "after tool": "Result",
  "before guardrail": "What it checks",
  "after guardrail": "What it found",
  "after node": "Output",
};

export function stopView(stop, command, resume) {
  if (stop.escalation) {
    const decide = async (answer) => (await command("decision", answer), resume());
    return card(
      "A person is asked",
      h(
        ".card-body",
        section("Details", stop.value),
        decisionForm(stop.escalation, decide, { isSigned: false }).element,
      ),
    );
  }
  const where = `${stop.stage} ${stop.kind}`;
  const value = where === "before model" ? requestOf(stop.value) : stop.value;
  return [
    card(
      `In ${stop.node}`,
      h(
        ".card-body",
        VALUES[where] && section(`${VALUES[where]} · $args`, value ?? "null"),
        where === "before tool" && toolAnswer(stop.answer, command),
        section("$vars", stop.vars),
        stop.conversation && section("$conversation", stop.conversation),
      ),
    ),
    card("Inspect and edit", consoleOf(command)),
  ];
}

function requestOf({ system, messages, tools }) {
  const lines = messages.map(({ role, text, calls }, index) => [
    `${index + 1} ${role}`,
    text || calls.map((call) => `→ ${call.name}`).join("\n"),
  ]);
  return {
    ...(system && { system }),
    ...Object.fromEntries(lines),
    ...(tools?.length && { tools: tools.map((tool) => tool.name) }),
  };
}

function toolAnswer(answer, command) {
  const text = h("input.mono", {
    placeholder: "A result, or an error's message",
    "aria-label": "Answer for the tool",
  });
  return [
    answer &&
      section(
        answer.error ? "It will not be called, and fails" : "It will not be called, and gives",
        answer.error ?? answer.result ?? "null",
      ),
    h(
      ".filters",
      text,
      button("Answer with it", () => command("result", { result: parseLoosely(text.value) })),
      button("Fail", () => command("result", { error: text.value || "The call failed." })),
    ),
  ];
}

/** `path = value` edits, and anything else is evaluated. */
function consoleOf(command) {
  const line = h("input.mono", {
    placeholder: "$vars.start.output",
    "aria-label": "Expression",
    spellcheck: "false",
    autocomplete: "off",
  });
  const answer = h("output");

  async function onsubmit(event) {
    event.preventDefault();
    const [, path, value] = line.value.match(/^\s*(\$[^=\s]+)\s*=(?![=>])\s*(.*)$/) ?? [];
    try {
      if (path)
        await command("edit", { path, value: parseLoosely(value) }).then(() =>
          toast(`Set ${path}.`),
        );
      else
        fill(
          answer,
          h(
            ".datum-body",
            data((await command("inspect", { expression: line.value || line.placeholder })).value),
          ),
        );
    } catch (error) {
      fill(answer, notice("bad", error.message));
    }
  }

  const help = h(
    "p.help",
    "JavaScript over ",
    h("code", "$vars"),
    " and ",
    h("code", "$args"),
    ". To edit, write ",
    h("code", "$args.amount = 20"),
    ".",
  );
  return h(
    "form.card-body",
    { onsubmit },
    h(".filters", line, h("button.button", "Run")),
    help,
    answer,
  );
}
