// Classifies a trace's spans, and picks the attributes to show for each.

import { section } from "../ui/data.js";
import { count, plural, titled } from "../ui/format.js";
import { attemptsOf, messagesOf, requestOf, textOf } from "./calls.js";

const ATTEMPTS = "agents_stream.attempts";
const CHECKED = "agents_stream.tool.checked_arguments";
const SHOWN = {
  "gen_ai.system_instructions": (parts) => section("System prompt", textOf(parts)),
  "gen_ai.input.messages": (messages, known) => messagesOf("Asked", messages, known),
  "gen_ai.output.messages": (messages) => messagesOf("Replied", messages),
  // A node has none, unless it sets `args`.
  "gen_ai.tool.call.arguments": (given, known) =>
    (Object.keys(given).length > 0 || !known["agents_stream.tool.request"]) &&
    section(CHECKED in known ? "Arguments, before its guardrails" : "Arguments", given),
  [CHECKED]: (given) => section("Arguments, as the tool got them", given),
  "agents_stream.tool.request": requestOf,
  "gen_ai.tool.call.result": (result) => section("Result", result),
};
const TOLD_ELSEWHERE = /^gen_ai\.(usage|operation|tool\.name)|_messages$/;

export function kindOf({ name, attributes }) {
  if (name.startsWith("guardrail ")) return { family: "guardrail", icon: "shield" };
  if ("gen_ai.tool.name" in attributes) return { family: "tool", icon: "plug" };
  if (attributes["gen_ai.operation.name"] === "chat") return { family: "agent", icon: "agent" };
  return { family: "logic", icon: { retry: "loop", decision: "person" }[name] ?? "search" };
}

export const nameOf = ({ name }) => name.replace(/^(chat|execute_tool|guardrail) /, "");

export function noteOf({ attributes }) {
  const [input, output] = ["input", "output"].map(
    (way) => attributes[`gen_ai.usage.${way}_tokens`],
  );
  const [source, fallback] = ["memory.source", "fallback"].map(
    (name) => attributes[`agents_stream.${name}`],
  );
  const notes = [
    attributes[ATTEMPTS] > (attributes["agents_stream.request.pages"] ?? 1) &&
      plural(attributes[ATTEMPTS], "attempt"),
    fallback && `fallback: ${fallback}`,
    input !== undefined && `${count(input)} + ${count(output ?? 0)} tokens`,
    attributes["agents_stream.guardrail.action"],
    source && `answer from ${source}`,
  ];
  return notes.filter(Boolean).join(" · ");
}

/** Attributes that are not known here are listed by name, so that none is lost. */
export function detailsOf(span) {
  const { attributes, error } = span;
  const others = Object.entries(attributes)
    .filter(([key]) => !(key in SHOWN) && !TOLD_ELSEWHERE.test(key))
    .map(([key, value]) => [
      titled(key.replace(/^(gen_ai|agents_stream(\.\w+(?=\.))?)\./, "").replaceAll(/[._]/g, " ")),
      value,
    ]);
  const known = Object.entries(SHOWN).filter(([key]) => key in attributes);
  return [
    section("Error", error, "bad"),
    attemptsOf(span),
    known.map(([key, show]) => show(attributes[key], attributes)),
    others.length > 0 && section("Details", Object.fromEntries(others)),
  ];
}
