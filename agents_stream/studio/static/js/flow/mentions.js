// Follows a node's new name through a flow's expressions and alerts. Prose stays as it is.

import { catalog } from "../forms/catalog.js";
import { renameReads } from "./reads.js";
import { START, asObject, everyNode, graphOf, isObject, valueAt } from "./structure.js";

const NO_EXPRESSIONS = ["text", "secret", "field"];

export function renameMentions(content, name, fresh) {
  const nodes = everyNode(graphOf(content)).filter((node) => node.name !== START);
  const merges = nodes.filter(({ type }) => type === "merge").map((node) => node.name);

  function rename(path, kind) {
    const text = valueAt(content, path);
    if (!text.split(/\W+/).includes(name) || !text.includes("$")) return;
    try {
      valueAt(content, path.slice(0, -1))[path.at(-1)] = renameReads(text, kind, {
        name,
        fresh,
        merges,
      });
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      throw new Error(
        `${path.join(".")} may read '${name}', but has a syntax error. Fix it first.`,
      );
    }
  }

  /** `keys` are those of the value's form, if it has one. */
  function visit(path, shape, keys = keysOf(shape, valueAt(content, path))) {
    const value = valueAt(content, path);
    if (NO_EXPRESSIONS.includes(shape?.kind)) return;
    if (typeof value === "string") return rename(path, shape?.kind);
    if (!isObject(value) && !Array.isArray(value)) return;
    for (const key of Object.keys(value)) {
      const inner = [...path, key];
      if (!nodes.some((node) => node.path.join() === inner.join()))
        visit(inner, shape?.of ?? keys?.find((each) => each.name === key)?.shape);
    }
  }

  visit([], { kind: "form", name: "flow" });
  for (const { path, type } of nodes) visit(path, null, catalog.families.node.members[type]?.keys);
  for (const rule of Object.values(asObject(content.monitor?.alerts)))
    if (rule?.node === name) rule.node = fresh;
}

function keysOf(shape, value) {
  if (shape?.kind === "form") return catalog.forms[shape.name].keys;
  const family = shape?.kind === "family" && catalog.families[shape.name];
  return family ? family.members[value?.[family.key]]?.keys : undefined;
}
