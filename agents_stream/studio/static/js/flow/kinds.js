// How each type of node looks. A type that is not listed here, such as a plugin's, gets a plug.

import { h } from "../ui/dom.js";
import { plural } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { asList, asObject } from "./structure.js";

const size = (value, noun) => {
  const length = Object.keys(value ?? {}).length;
  return length ? plural(length, noun) : null;
};

const KINDS = {
  start: ["play", "start", (spec) => spec.topic ?? size(spec.fields, "field")],
  agent: ["agent", "agent", (spec) => spec.model ?? size(spec.outputs, "output")],
  published_agent: ["agent", "agent", (spec) => spec.name],
  script: ["script", "code"],
  python: ["script", "code", (spec) => spec.function],
  process: ["terminal", "code", (spec) => asList(spec.command)[0]],
  switch: ["switch", "logic", (spec) => size(spec.cases, "case")],
  merge: ["merge", "logic"],
  delay: ["clock", "logic", (spec) => spec.for],
  wait: ["inbox", "logic", (spec) => spec.timeout],
  for_each: ["loop", "logic"],
  flow: ["graph", "logic", (spec) => spec.path],
  http: ["globe", "tool", (spec) => spec.method ?? "GET"],
  connector: ["plug", "tool", (spec) => spec.connection ?? spec.topic],
  publish: ["up", "tool", (spec) => spec.topic],
  mcp: ["plug", "tool"],
  analyze_files: ["file", "tool"],
  summarize: ["file", "tool"],
  batch_transform: ["file", "tool"],
  escalation: ["person", "person", (spec) => spec.assignee],
};

const kindOf = (type) => (Object.hasOwn(KINDS, type) ? KINDS[type] : ["plug", "tool"]);

export function mark(type) {
  const [name, family] = kindOf(type);
  return h("span.mark", { "data-family": family }, icon(name));
}

export function caption({ type, spec }) {
  const detail = kindOf(type)[2]?.(asObject(spec));
  return [type === "start" ? "event" : type.replaceAll("_", " "), detail]
    .filter(Boolean)
    .join(" · ");
}

/** An agent's tools, context, memory and guardrails. `key` leads from the node to each one's field. */
export function attachmentsOf({ type, spec }) {
  if (type !== "agent") return [];
  const listed = (key) => asList(spec[key]).map((item, index) => [item, [key, index]]);
  const tools = Object.entries(asObject(spec.tools)).map(([name, tool]) => {
    const [icon, family] = kindOf(tool?.type);
    const detail = tool?.type === "escalation" ? "escalation" : `${tool?.type ?? ""} tool`;
    return { key: ["tools", name], icon, family, name, detail };
  });
  const context = listed("context").map(([source, key]) => {
    const name = source?.name ?? source?.index ?? source;
    return { key, icon: "search", family: "logic", name, detail: "context" };
  });
  const memory = asList(spec.memory).map((settings) => {
    const name = settings.examples ?? "examples";
    return { key: ["memory"], icon: "versions", family: "logic", name, detail: "memory" };
  });
  const guardrails = listed("guardrails").map(([guardrail, key]) => {
    const { check, name = check, action = "guardrail" } = asObject(guardrail);
    const [icon, family] = action === "escalate" ? kindOf("escalation") : ["shield", "guardrail"];
    return { key, icon, family, name, detail: action };
  });
  return [...tools, ...context, ...memory, ...guardrails].map((each) => ({
    ...each,
    name: typeof each.name === "string" ? each.name : "",
  }));
}
