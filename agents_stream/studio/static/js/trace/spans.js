// Classifies a trace's spans, and picks the attributes to show for each.

import { section } from "../ui/data.js";
import { asText, count, titled } from "../ui/format.js";

const SHOWN = {
  "gen_ai.system_instructions": ["System prompt", textOf],
  "gen_ai.input.messages": ["Asked", said],
  "gen_ai.output.messages": ["Replied", said],
  "gen_ai.tool.call.arguments": ["Arguments"],
  "gen_ai.tool.call.result": ["Result"],
};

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
  if (input !== undefined) return `${count(input)} + ${count(output ?? 0)} tokens`;
  const source = attributes["agents_stream.memory.source"];
  return attributes["agents_stream.guardrail.action"] ?? (source && `answer from ${source}`);
}

/** Attributes that are not known here are listed by name, so that none is lost. */
export function detailsOf({ attributes, error }) {
  const others = Object.entries(attributes)
    .filter(([key]) => !(key in SHOWN) && !/^gen_ai\.(usage|operation|tool\.name)/.test(key))
    .map(([key, value]) => [
      titled(key.replace(/^(gen_ai|agents_stream(\.\w+(?=\.))?)\./, "").replaceAll(".", " ")),
      value,
    ]);
  const known = Object.entries(SHOWN).filter(([key]) => key in attributes);
  return [
    section("Error", error, "bad"),
    known.map(([key, [label, read]]) =>
      section(label, read ? read(attributes[key]) : attributes[key]),
    ),
    others.length > 0 && section("Details", Object.fromEntries(others)),
  ];
}

function said(messages) {
  return Array.isArray(messages)
    ? messages.map((message) => textOf(message?.parts ?? message)).join("\n")
    : messages;
}

function textOf(parts) {
  if (!Array.isArray(parts)) return asText(parts); // shortened in the trace
  return parts
    .map(
      (part) =>
        part.content ?? (part.name ? `→ ${part.name}(${asText(part.arguments)})` : asText(part)),
    )
    .join("\n");
}
