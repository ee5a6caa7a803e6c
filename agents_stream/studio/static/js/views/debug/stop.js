// What can be seen and changed where the debugger has stopped.

import { isApplied } from "../../forms/validity.js";
import { valueEditor } from "../../forms/values.js";
import { data, section } from "../../ui/data.js";
import { fill, h } from "../../ui/dom.js";
import { titled } from "../../ui/format.js";
import { toast } from "../../ui/overlays.js";
import { button, card, notice, prose } from "../../ui/widgets.js";
import { decisionForm } from "../review/decision.js";
import { questionOf } from "../review/escalation.js";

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
  if (stop.escalation) return escalationView(stop, command, resume);
  const where = `${stop.stage} ${stop.kind}`;
  const value = where === "before model" ? requestOf(stop.value) : stop.value;
  return [
    card("Inspect and edit", consoleOf(command)),
    card(
      `In ${stop.node}`,
      h(
        ".card-body",
        VALUES[where] && section(`${VALUES[where]} · $args`, value ?? "null"),
        where === "before tool" && toolAnswer(stop, command),
        section("$vars", stop.vars),
        stop.conversation && section("$conversation", stop.conversation),
      ),
    ),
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

function escalationView({ escalation, answer }, command, resume) {
  const decide = async (given) => (await command("decision", given), resume());
  const { question, ...others } = escalation.details;
  let without = escalation.deadline ? "lets it time out" : "leaves it unanswered";
  if (answer?.outcome) without = `repeats the decision '${answer.outcome}'`;
  return card(
    "A person is asked",
    h(
      ".card-body",
      h("p.data-text", questionOf(escalation)),
      Object.entries(others).map(([name, value]) => section(titled(name), value)),
      decisionForm(escalation, decide, { proposed: answer }).element,
      h("p.help", `Continue, with no decision sent, ${without}.`),
    ),
  );
}

function toolAnswer({ answer, result_schema: schema }, command) {
  let result = answer?.result;
  const editor = valueEditor(schema, result, (value) => (result = value), "Answer for the tool", {
    required: true,
  });
  const message = h("input", { placeholder: "The call failed.", "aria-label": "Error message" });
  const noteUnsent = ({ currentTarget: box }) =>
    box.toggleAttribute(
      "data-unsent",
      Boolean(editor.querySelector("textarea, select").value || message.value),
    );
  const supply = () => isApplied(editor) && command("result", { result });
  const fail = () => command("result", { error: message.value || message.placeholder });
  return [
    section("It will not be called, and fails", answer?.error),
    section("It will not be called, and blocks the run as it did", answer?.blocked),
    answer &&
      "result" in answer &&
      section("It will not be called, and gives", answer.result ?? "null"),
    h(
      ".datum.stand-in",
      { oninput: noteUnsent },
      h("h4", "In place of the call"),
      editor,
      button("Answer with it", supply),
      message,
      button("Fail", fail),
    ),
  ];
}

function consoleOf(command) {
  const line = h("input.mono", {
    placeholder: "$vars.start.output",
    "aria-label": "Expression",
    spellcheck: "false",
    autocomplete: "off",
  });
  const answer = h("output.stack");

  async function onsubmit(event) {
    event.preventDefault();
    try {
      const expression = line.value.trim() || line.placeholder;
      const { value, path, warning } = await command("console", { expression });
      if (!path)
        return fill(answer, h(".datum-body", data(value)), warning && notice("caution", warning));
      toast(`Set ${path} to ${JSON.stringify(value).slice(0, 100)}.`);
      document.querySelector(".console input")?.focus(); // the stop has been drawn anew
    } catch (error) {
      fill(answer, notice("bad", error.message));
    }
  }

  const help =
    "JavaScript over `$vars` and `$args`. To edit, write `$args.amount = 20` or `$args.id = 'A99'`.";
  return h(
    "form.card-body.console",
    { onsubmit },
    h(".filters", line, h("button.button", "Run")),
    h("p.help", prose(help)),
    answer,
  );
}
