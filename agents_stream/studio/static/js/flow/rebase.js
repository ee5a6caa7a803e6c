// A three-way merge of JSON: objects by key, lists by item, and texts by line.
//
// Where both sides changed one thing, `choose(conflict)` says which to keep: "mine" or "theirs", or
// for lines "both". A conflict has a `path`, the two versions, and `about`: "value", "name",
// "order" or "lines". A version is undefined if that side deleted it.

import { diff3Merge, diffIndices } from "../../vendor/node-diff3/diff3.mjs";
import { sameJson } from "../ui/json.js";
import { checkName, renameNode } from "./edits.js";
import { originsOf, renamesOf } from "./origins.js";
import { asList, asObject, isObject } from "./structure.js";

/** Makes the changes from `base` to `mine` in `theirs`. */
export function rebase(base, mine, theirs, choose, path = []) {
  if (sameJson(base, mine)) return theirs;
  if (sameJson(base, theirs) || sameJson(mine, theirs)) return mine;
  const both = [mine, theirs];
  if (both.every(Array.isArray)) return mergeLists(asList(base), mine, theirs, choose, path);
  // Two new nodes or tools that only share a name must not be mixed.
  if (both.every(isObject) && (isObject(base) || !both.some((side) => "type" in side)))
    return mergeObjects(asObject(base), mine, theirs, choose, path);
  const texts = [base, mine, theirs];
  if (texts.every((each) => typeof each === "string") && texts.join("").includes("\n"))
    return mergeLines(...texts.map((text) => text.split("\n")), choose, path).join("\n");
  return settle({ path, about: "value", mine, theirs }, choose);
}

/** Like `rebase`. A node that one side renamed is also renamed wherever the other mentions it. */
export function rebaseFlow(base, mine, theirs, choose) {
  [base, mine, theirs] = [base, mine, theirs].map((content) => structuredClone(content));
  shareRenames(base, mine, theirs);
  shareRenames(base, theirs, mine);
  return rebase(base, mine, theirs, choose);
}

function shareRenames(base, side, other, groups = [base, side, other]) {
  const [old, fresh, others] = groups.map((group) => asObject(group?.nodes));
  for (const [name, was] of renamesOf(old, fresh, others)) {
    if (!Object.hasOwn(others, was) || !isFree(base, name) || !isFree(other, name)) continue;
    for (const content of [base, other]) renameNode(content, was, name);
  }
  for (const name of Object.keys(fresh)) {
    const loops = groups.map((group) => group?.nodes?.[name]);
    if (loops.every((loop) => loop?.type === "for_each")) shareRenames(base, side, other, loops);
  }
}

function isFree(content, name) {
  try {
    checkName(content, name);
    return true;
  } catch {
    return false;
  }
}

const settle = (conflict, choose) => conflict[choose(conflict)];

function mergeObjects(base, mine, theirs, choose, path) {
  const entriesOf = (side, renames = new Map()) =>
    new Map(Object.entries(side).map(([key, item]) => [renames.get(key) ?? key, { key, item }]));
  const merged = mergeEntries(
    entriesOf(base),
    entriesOf(mine, renamesOf(base, mine, theirs)),
    entriesOf(theirs, renamesOf(base, theirs, mine)),
    choose,
    path,
  );
  return Object.fromEntries(merged.map(({ key, item }) => [key, item]));
}

function mergeLists(base, mine, theirs, choose, path) {
  function entriesOf(side) {
    const [origins, entries] = [originsOf(base, side), new Map()];
    for (const [index, item] of side.entries()) {
      // A new item is known by its content, so that one which both sides added is kept once.
      let id = origins.get(index) ?? JSON.stringify(item);
      while (entries.has(id)) id += "+";
      entries.set(id, { item });
    }
    return entries;
  }
  const merged = mergeEntries(...[base, mine, theirs].map(entriesOf), choose, path);
  return merged.map(({ item }) => item);
}

/** Each side maps an entry's identity to its `item`, and in an object to its `key`. */
function mergeEntries(base, mine, theirs, choose, path) {
  return mergeOrders(base, mine, theirs, choose, path).flatMap((id) => {
    const [old, own, other] = [base, mine, theirs].map((side) => side.get(id));
    const at = [...path, own?.key ?? other?.key ?? id];
    if (!own || !other) {
      if (!old || sameJson(old, own ?? other)) return old ? [] : [own ?? other];
      const side = choose({ path: at, about: "value", mine: own?.item, theirs: other?.item });
      return { mine: own, theirs: other }[side] ?? [];
    }
    const chooseName = (conflict) => choose({ ...conflict, about: "name" });
    const key = rebase(old?.key, own.key, other.key, chooseName, [...path, id]);
    return [{ key, item: rebase(old?.item, own.item, other.item, choose, at) }];
  });
}

/** The order of the side that moved something, with the other's entries after their neighbours. */
function mergeOrders(base, mine, theirs, choose, path) {
  const isShared = (id) => base.has(id) && mine.has(id) && theirs.has(id);
  const [old, own, other] = [base, mine, theirs].map((side) => [...side.keys()].filter(isShared));
  let leader = sameJson(old, own) ? "theirs" : "mine";
  if (leader === "mine" && !sameJson(old, other) && !sameJson(own, other)) {
    const listed = (side) => [...side.values()].map(({ key, item }) => key ?? item);
    leader = choose({ path, about: "order", mine: listed(mine), theirs: listed(theirs) });
  }
  const [first, second] = leader === "mine" ? [mine, theirs] : [theirs, mine];
  const order = [...first.keys()];
  let at = 0;
  for (const id of second.keys()) {
    if (first.has(id)) at = order.indexOf(id) + 1;
    else {
      while (at < order.length && !second.has(order[at])) at++;
      order.splice(at++, 0, id);
    }
  }
  return order;
}

function mergeLines(base, mine, theirs, choose, path) {
  return diff3Merge(mine, base, theirs).flatMap(({ ok, conflict }) => {
    const lines = ok ?? mergeNeighbours(conflict);
    if (lines) return lines;
    const { a, b, aIndex } = conflict;
    const shown = (side) => (side.length ? side.join("\n") : undefined);
    const side = choose({
      path,
      about: "lines",
      line: aIndex + 1,
      mine: shown(a),
      theirs: shown(b),
    });
    return { mine: a, theirs: b, both: [...b, ...a] }[side];
  });
}

/** diff3 takes edits to neighbouring lines for a conflict. Returns null if they truly overlap. */
function mergeNeighbours({ a, o, b }) {
  const edits = [a, b]
    .flatMap((side) => diffIndices(o, side))
    .map(({ buffer1: [start, length], buffer2Content: lines }) => ({ start, length, lines }))
    .sort((one, other) => other.start - one.start || other.length - one.length);
  const lines = [...o];
  for (const [index, edit] of edits.entries()) {
    const later = edits[index - 1];
    if (sameJson(edit, later)) continue;
    if (
      later &&
      (edit.start + edit.length > later.start || edit.start === later.start + later.length)
    )
      return null;
    lines.splice(edit.start, edit.length, ...edit.lines);
  }
  return lines;
}
