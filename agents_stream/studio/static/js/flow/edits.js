// Changes to a flow's graph. Each mutates the content that it is given.

import {
  START,
  asList,
  asObject,
  everyNode,
  exitsOf,
  findNode,
  graphOf,
  isObject,
  nodeNames,
  upstreamOf,
  valueAt,
} from "./structure.js";

const STARTERS = {
  agent: { prompt: "{{ $vars.start.output }}" },
  script: { code: "return {};" },
  switch: { cases: [{ when: "true", next: [] }] },
  delay: { for: "1m" },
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

/** Inserts a node between `after` and its targets, or as the first node of the loop `inside`. */
export function addNode(content, name, type, { after, inside }) {
  checkName(content, name);
  const spec = { type, ...structuredClone(STARTERS[type]) };
  const previous = findNode(content, inside ?? after);
  const isFirst = Boolean(inside) || after === START;
  const path = inside
    ? [...previous.path, "nodes"]
    : isFirst || !previous
      ? ["nodes"]
      : previous.path.slice(0, -1);
  const entries = Object.entries(asObject(valueAt(content, path)));
  if (isFirst)
    setTargets(
      spec,
      wayOn(spec),
      entries.slice(0, 1).map(([first]) => first),
    );
  else if (previous) {
    setTargets(spec, wayOn(spec), asList(valueAt(previous.spec, wayOn(previous.spec))));
    setTargets(previous.spec, wayOn(previous.spec), [name]);
  }
  entries.splice(previous ? entries.findIndex(([key]) => key === after) + 1 : entries.length, 0, [
    name,
    spec,
  ]);
  setGroup(content, path, entries);
}

/** Removes a node, and connects its predecessors to its targets. */
export function deleteNode(content, name) {
  const { spec, path } = findNode(content, name);
  const onward = asList(valueAt(spec, wayOn(spec)));
  const group = valueAt(content, path.slice(0, -1));
  const wasFirst = Object.keys(group)[0] === name;
  delete group[name];
  retarget(content, name, onward);
  if (wasFirst && onward[0] in group) makeFirst(content, onward[0]);
}

export function renameNode(content, name, fresh) {
  checkName(content, fresh);
  const path = findNode(content, name).path.slice(0, -1);
  retarget(content, name, [fresh]);
  setGroup(
    content,
    path,
    Object.entries(valueAt(content, path)).map(([key, spec]) => [key === name ? fresh : key, spec]),
  );
  const mention = new RegExp(
    `(\\$vars(?:\\??\\.|(?:\\?\\.)?\\[["']))${name.replace(/\W/g, "\\$&")}\\b`,
    "g",
  );
  replaceTexts(content, (text) => text.replace(mention, `$1${fresh}`));
}

export function connect(content, from, to) {
  const [source, target] = [findNode(content, from), findNode(content, to)];
  if (upstreamOf(graphOf(content), from).includes(to) || to === START)
    throw new Error("A run never goes back. Use a for_each to repeat.");
  if (source.loop !== target.loop) throw new Error("An edge can't cross the border of a for_each.");
  if (from === START) return makeFirst(content, to);
  const { spec } = source;
  if (spec.type === "switch" && spec.default)
    spec.cases = [...asList(spec.cases), { when: "false", next: to }];
  else setTargets(spec, wayOn(spec), [...asList(valueAt(spec, wayOn(spec))), to]);
}

export function disconnect(content, { from, to, key }) {
  const { spec } = findNode(content, from);
  setTargets(
    spec,
    key,
    asList(valueAt(spec, key)).filter((name) => name !== to),
  );
}

const wayOn = (spec) => [spec.type === "switch" ? "default" : "next"];

function setTargets(spec, key, names) {
  const [owner, unique] = [valueAt(spec, key.slice(0, -1)), [...new Set(names)]];
  // A case must have `next`, even if it is empty.
  if (unique.length || key.length > 1) owner[key.at(-1)] = unique.length === 1 ? unique[0] : unique;
  else delete owner[key.at(-1)];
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
  setGroup(content, path.slice(0, -1), [
    [name, spec],
    ...Object.entries(valueAt(content, path.slice(0, -1))),
  ]);
}

function setGroup(content, path, entries) {
  valueAt(content, path.slice(0, -1))[path.at(-1)] = Object.fromEntries(entries);
}

function replaceTexts(value, replace) {
  for (const [key, item] of Object.entries(value)) {
    if (typeof item === "string") value[key] = replace(item);
    else if (isObject(item) || Array.isArray(item)) replaceTexts(item, replace);
  }
}
