// What an expression may read at some place in the flow, for completion.

import { draft } from "./draft.js";
import { START, asObject, everyNode, graphOf, ownerOf, upstreamOf, valueAt } from "./structure.js";

const METADATA = ["run_id", "event_id", "flow", "flow_version", "node", "started_at"];
const OF_RECORD = ["key", "headers", "timestamp", "envelope"];
const DEEPEST = 3;

/** The names that an expression at this path may read, each as `{text, type}`. */
export function namesAt(path) {
  const graph = graphOf(draft.content);
  const [nodes, owner] = [everyNode(graph), ownerOf(graph, path)];
  const sources = owner ? upstreamOf(graph, owner.name) : graph.nodes.map((node) => node.name);
  const tool =
    owner?.type === "agent"
      ? valueAt(draft.content, path.slice(0, owner.path.length + 2))
      : owner?.spec;
  const inputs = Object.entries(asObject(owner?.spec.inputs)).map(([name, input]) => [
    name,
    input?.type ?? input,
  ]);
  return [
    ...fieldsOf("$args", asObject(tool?.parameters)),
    ...fieldsOf("$inputs", Object.fromEntries(inputs)),
    ...(owner?.loop ? [{ text: "$item" }, { text: "$index", type: "integer" }] : []),
    ...sources.flatMap((name) => outputOf(nodes.find((node) => node.name === name))),
    ...(path.at(-1) === "when" && ["wait", START].includes(owner?.type)
      ? [{ text: "$event" }]
      : []),
    ...(owner?.type === START || path[0] === "conversation" ? [] : conversationNames()),
    ...[...METADATA, ...OF_RECORD].map((name) => ({ text: `$metadata.${name}` })),
  ];
}

function conversationNames() {
  const { conversation } = draft.content;
  if (!conversation) return [];
  const fields = Object.keys(asObject(conversation.state)).map((name) => [name, null]);
  return [
    ...fieldsOf("$conversation.state", Object.fromEntries(fields)),
    ...fieldsOf("$conversation", { key: "string", state: "object", events: "array" }),
  ];
}

function outputOf({ name, type, spec }) {
  // What the draft declares is newer than what the server last saw.
  const declared = name === START ? spec.fields : spec.outputs;
  const fields = {
    ...(declared ?? draft.outputs[name]?.properties),
    ...(type === "agent" && { content: "string" }),
  };
  const error = spec.on_error
    ? fieldsOf(`$vars.${name}.error`, { code: "string", message: "string" })
    : [];
  return [...fieldsOf(`$vars.${name}.output`, fields), { text: `$vars.${name}.output` }, ...error];
}

function fieldsOf(prefix, fields, depth = 1) {
  return Object.entries(fields).flatMap(([name, field]) => {
    const text = /^[A-Za-z_]\w*$/.test(name)
      ? `${prefix}.${name}`
      : `${prefix}[${JSON.stringify(name)}]`;
    const inner = depth < DEEPEST ? fieldsOf(text, asObject(field?.properties), depth + 1) : [];
    return [{ text, type: typeof field === "string" ? field : field?.type }, ...inner];
  });
}
