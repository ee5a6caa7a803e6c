// Reads the graph out of a flow's content, which may be half-edited and invalid.

import { catalog } from "../forms/catalog.js";

export const START = "start";

export const isObject = (value) =>
  Boolean(value) && Object.getPrototypeOf(value) === Object.prototype;
export const asObject = (value) => (isObject(value) ? value : {});
export const asList = (value) => [value ?? []].flat();
export const valueAt = (root, path) => path.reduce((value, key) => value?.[key], root);
export const startsWith = (path, start) =>
  start.every((key, index) => String(path[index]) === String(key));

/** Returns `{nodes, edges}`. A loop's node holds its own graph as `inner`. */
export function graphOf(content) {
  const start = { name: START, type: START, spec: asObject(content.input), path: ["input"] };
  const { nodes, edges } = isObject(content.agent)
    ? { nodes: [{ name: "agent", type: "agent", spec: content.agent, path: ["agent"] }], edges: [] }
    : groupOf(content.nodes, ["nodes"]);
  const entry = nodes.slice(0, 1).map((first) => ({ from: START, to: first.name }));
  return { nodes: [start, ...nodes], edges: [...entry, ...edges] };
}

function groupOf(group, path, loop) {
  const nodes = Object.entries(asObject(group)).map(([name, given]) => {
    const spec = asObject(given);
    const node = { name, type: typeOf(spec), spec, path: [...path, name], loop };
    return spec.type === "for_each"
      ? { ...node, inner: groupOf(spec.nodes, [...node.path, "nodes"], name) }
      : node;
  });
  const edges = nodes.flatMap((node) =>
    exitsOf(node.spec).flatMap((exit) =>
      asList(valueAt(node.spec, exit.key)).map((to) => ({ ...exit, from: node.name, to })),
    ),
  );
  return { nodes, edges: edges.filter(({ to }) => nodes.some(({ name }) => name === to)) };
}

function typeOf(spec) {
  return spec.type === "agent" && "name" in spec && !("prompt" in spec)
    ? "published_agent"
    : String(spec.type ?? "");
}

/** The keys that may name other nodes, a plugin's own among them. */
export function exitsOf(spec) {
  const types = catalog.families.node?.members ?? {};
  const own = (Object.hasOwn(types, spec.type) ? types[spec.type].keys : [])
    .filter(({ name, shape }) => shape.kind === "targets" && !["next", "on_error"].includes(name))
    .map(({ name }) => ({
      key: [name],
      label: name === "default" ? "otherwise" : name.replaceAll("_", " "),
    }));
  const cases = casesOf(spec).map((each, index) => ({
    key: ["cases", index, "next"],
    label: `case ${index + 1}`,
    condition: String(each?.when ?? ""),
  }));
  return [
    { key: ["next"] },
    ...cases,
    ...own,
    { key: ["on_error"], label: "on error", isError: true },
  ];
}

export const casesOf = (spec) =>
  spec.type === "switch" && Array.isArray(spec.cases) ? spec.cases : [];

/**
 * A node's exits, each with `from` and its `targets`. One that no run can take, or that only fails
 * the run, `isUnused`.
 */
export function portsOf({ name, spec }) {
  return exitsOf(spec).map((exit) => {
    const targets = [...new Set(asList(valueAt(spec, exit.key)))];
    const needsTarget = {
      next: spec.type === "switch",
      on_timeout: spec.type === "wait" && !spec.timeout,
      on_error: true,
    }[exit.key[0]];
    return { ...exit, from: name, targets, isUnused: needsTarget === true && !targets.length };
  });
}

/** The port that leads from `start`, or from a loop, to the first of these nodes. It has no key. */
export function entryOf(from, nodes) {
  const first = nodes.find(({ name }) => name !== START);
  return { from, targets: first ? [first.name] : [], label: from === START ? "" : "each item" };
}

export const nameOfPort = ({ from, label }) => (label ? `${from} (${label})` : from);

export function everyNode(graph) {
  return graph.nodes.flatMap((node) => [node, ...(node.inner ? everyNode(node.inner) : [])]);
}

export function everyEdge(graph) {
  return [graph, ...everyNode(graph).map((node) => node.inner)].flatMap(
    (group) => group?.edges ?? [],
  );
}

export const findNode = (content, name) =>
  everyNode(graphOf(content)).find((node) => node.name === name);

export function nodeNames(content) {
  return everyNode(graphOf(content))
    .map((node) => node.name)
    .filter((name) => name !== START);
}

/** The node that a problem at this path belongs to. */
export function ownerOf(graph, path) {
  return everyNode(graph).findLast((node) => startsWith(path, node.path));
}

/** The nodes whose output this one may see, the nearest first. */
export function upstreamOf(graph, name) {
  const [nodes, edges] = [everyNode(graph), everyEdge(graph)];
  const found = new Set([name]);
  for (const each of found) {
    for (const edge of edges) if (edge.to === each) found.add(edge.from);
  }
  const loop = nodes.find((node) => node.name === name)?.loop;
  return [...new Set([...[...found].slice(1), ...(loop ? upstreamOf(graph, loop) : [START])])];
}
