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
  agent: [
    "agent",
    "agent",
    (spec) => size(spec.tools, "tool") ?? size(spec.outputs, "output") ?? spec.model,
  ],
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
