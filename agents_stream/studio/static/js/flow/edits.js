// Changes to a flow's graph. Each mutates the content that it is given.

import { renameMentions } from "./mentions.js";
import {
  START,
  asList,
  asObject,
  casesOf,
  everyNode,
  exitsOf,
  findNode,
  graphOf,
  nodeNames,
  upstreamOf,
  valueAt,
} from "./structure.js";

const STARTERS = {
  agent: { prompt: "{{ $vars.start.output }}" },
  script: { code: "return {};" },
  // A switch needs a case. This one takes no run until it is given a condition.
  switch: { cases: [{ when: "false", next: [] }] },
  delay: { for: "1m" },
  escalation: { args: { question: "May this run go on?" } },
  for_each: { items: [], nodes: {} },
  published_agent: { type: "agent", name: "" },
};

export function checkName(content, name) {
  if (!/^[a-z][a-z0-9_]*$/.test(name))
    throw new Error(
      "A name starts with a lower-case letter, and goes on with letters, digits or _.",
    );
  if ([START, "decisions", ...nodeNames(content)].includes(name))
    throw new Error(`The name '${name}' is taken. Choose another.`);
}

export function freeName(stem, taken, number = 1) {
  while (taken.includes(`${stem}_${number}`)) number++;
  return `${stem}_${number}`;
}

/** Adds a node between `port` and those of its targets that are in `before`, or else unconnected. */
export function addNode(content, name, type, { port, before = [] }) {
  checkName(content, name);
  const spec = { type, ...structuredClone(STARTERS[type]) };
  setTargets(spec, wayOn(spec), before);
  if (!port) return insert(content, ["nodes"], name, spec, Infinity);
  const source = findNode(content, port.from);
  if (!source) throw new Error(`'${port.from}' is no longer in the flow. Choose another place.`);
  if (!port.key) return insert(content, bodyOf(source), name, spec, 0);
  const targets = asList(valueAt(source.spec, port.key));
  const replaced = targets.map((each) => (before.includes(each) ? name : each));
  setTargets(source.spec, port.key, [...replaced, name]);
  insertAfter(content, source, name, spec);
}

/** Adds an unconnected copy, and returns its name. The copies in a loop read each other. */
export function duplicateNode(content, name) {
  const node = findNode(content, name);
  const copy = { nodes: { [name]: structuredClone(node.spec) } };
  for (const { key } of exitsOf(node.spec)) setTargets(copy.nodes[name], key, []);
  for (const each of nodeNames(copy)) {
    const taken = [...nodeNames(content), ...nodeNames(copy)];
    renameNode(copy, each, freeName(each.replace(/_\d+$/, ""), taken, 2));
  }
  const [[fresh, spec]] = Object.entries(copy.nodes);
  insertAfter(content, node, fresh, spec);
  return fresh;
}

/** Removes a node, and connects its predecessors to its targets. */
export function deleteNode(content, name) {
  const { spec, path } = findNode(content, name);
  const onward = asList(valueAt(spec, wayOn(spec)));
  const group = valueAt(content, path.slice(0, -1));
  const wasFirst = Object.keys(group)[0] === name;
  delete group[name];
  retarget(content, name, onward);
  if (wasFirst && Object.hasOwn(group, onward[0])) makeFirst(content, onward[0]);
}

export function renameNode(content, name, fresh) {
  checkName(content, fresh);
  const path = findNode(content, name).path.slice(0, -1);
  renameMentions(content, name, fresh);
  retarget(content, name, [fresh]);
  setGroup(
    content,
    path,
    Object.entries(valueAt(content, path)).map(([key, spec]) => [key === name ? fresh : key, spec]),
  );
}

/** Adds an edge from exactly this port. */
export function connect(content, { from, key }, to) {
  const [source, target] = [findNode(content, from), findNode(content, to)];
  if (upstreamOf(graphOf(content), from).includes(to) || to === START || to === from)
    throw new Error("A run never goes back. Use a for_each to repeat.");
  if (target.loop !== (key || from === START ? source.loop : from))
    throw new Error("An edge can't cross the border of a for_each.");
  if (key) setTargets(source.spec, key, [...asList(valueAt(source.spec, key)), to]);
  else makeFirst(content, to);
}

export function disconnect(content, { from, key }, to) {
  const { spec } = findNode(content, from);
  setTargets(
    spec,
    key,
    asList(valueAt(spec, key)).filter((name) => name !== to),
  );
}

const wayOn = (spec) => [spec.type === "switch" ? "default" : "next"];
const bodyOf = ({ name, path }) => (name === START ? ["nodes"] : [...path, "nodes"]);

function setTargets(spec, [key, index], names) {
  const unique = [...new Set(names)];
  const next = unique.length === 1 ? unique[0] : unique;
  if (key === "cases") {
    // A case must have `next`, even if it is empty. A new one is an error until it has a condition.
    spec.cases = casesOf(spec);
    spec.cases[index] = { ...asObject(spec.cases[index] ?? { when: "" }), next };
  } else if (unique.length) spec[key] = next;
  else delete spec[key];
}

function retarget(content, name, others) {
  for (const { spec } of everyNode(graphOf(content))) {
    for (const { key } of exitsOf(spec)) {
      const targets = asList(valueAt(spec, key));
      if (targets.includes(name))
        setTargets(
          spec,
          key,
          targets.flatMap((each) => (each === name ? others : [each])),
        );
    }
  }
}

function makeFirst(content, name) {
  const { spec, path } = findNode(content, name);
  insert(content, path.slice(0, -1), name, spec, 0);
}

function insertAfter(content, previous, name, spec) {
  const path = previous.path.slice(0, -1);
  insert(content, path, name, spec, Object.keys(valueAt(content, path)).indexOf(previous.name) + 1);
}

function insert(content, path, name, spec, index) {
  const entries = Object.entries(asObject(valueAt(content, path)));
  setGroup(content, path, entries.toSpliced(index, 0, [name, spec]));
}

function setGroup(content, path, entries) {
  valueAt(content, path.slice(0, -1))[path.at(-1)] = Object.fromEntries(entries);
}
