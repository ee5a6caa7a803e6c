import { isObject } from "./structure.js";

const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

/** Makes the changes from `base` to `mine` in `theirs`. Where both changed a value, mine wins. */
export function rebase(base, mine, theirs) {
  if (same(base, mine)) return theirs;
  if (![base, mine, theirs].every(isObject)) return mine;
  // The order of nodes says which is first, so it comes from whoever has changed it.
  const sides = same(Object.keys(base), Object.keys(mine)) ? [theirs, mine] : [mine, theirs];
  const keys = [...new Set(sides.flatMap(Object.keys))];
  const entries = keys.map((key) => [key, rebase(base[key], mine[key], theirs[key])]);
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}
