// Finds which entry of the old version each entry of an edited list or object came from.

import { diffIndices } from "../../vendor/node-diff3/diff3.mjs";
import { isObject } from "./structure.js";

const ALIKE = 0.5;

/** Maps each new name in `side` to the one that it had in `base`. Only objects can be told so. */
export function renamesOf(base, side, other) {
  const onlyIn = (one, another) =>
    Object.entries(one).filter(([key, item]) => !Object.hasOwn(another, key) && isObject(item));
  // If the other side has both names, they are two things.
  const pairs = [...pairAlike(onlyIn(side, base), onlyIn(base, side))];
  return new Map(pairs.filter((names) => !names.every((name) => Object.hasOwn(other, name))));
}

/** Maps each index of `side` to its index in `base`. An item that is new has none. */
export function originsOf(base, side) {
  const [old, fresh] = [base, side].map((items) => items.map((item) => JSON.stringify(item)));
  const hunks = diffIndices(old, fresh).map(({ buffer1, buffer2 }) => [
    range(...buffer1),
    range(...buffer2),
  ]);
  const [gone, added] = [0, 1].map((at) => new Set(hunks.flatMap((hunk) => hunk[at])));
  const kept = [...base.keys()].filter((index) => !gone.has(index));
  const origins = new Map(
    [...side.keys()].filter((index) => !added.has(index)).map((index, at) => [index, kept[at]]),
  );
  const pair = (index, was) => (origins.set(index, was), added.delete(index), gone.delete(was));

  const entries = (indexes, items) => [...indexes].map((index) => [index, items[index]]);
  for (const [index, was] of pairAlike(entries(added, side), entries(gone, base))) pair(index, was);
  // What is left was replaced, if as many items have taken its place.
  for (const [before, after] of hunks) {
    const [olds, news] = [before.filter((at) => gone.has(at)), after.filter((at) => added.has(at))];
    if (olds.length === news.length) news.forEach((index, at) => pair(index, olds[at]));
  }
  return origins;
}

const range = (start, length) => Array.from({ length }, (_, index) => start + index);

/** Pairs the keys of two lists of entries, those with the most words in common first. */
function pairAlike(fresh, old) {
  const withWords = ([key, item]) => [key, new Set(JSON.stringify(item).match(/[\p{L}\p{N}_]+/gu))];
  const olds = old.map(withWords);
  const scored = fresh
    .map(withWords)
    .flatMap(([key, words]) =>
      olds
        .map(([was, had]) => [
          (2 * words.intersection(had).size) / (words.size + had.size),
          key,
          was,
        ])
        .filter(([score]) => score > ALIKE),
    );
  const [pairs, taken] = [new Map(), new Set()];
  for (const [, key, was] of scored.sort(([one], [other]) => other - one)) {
    if (pairs.has(key) || taken.has(was)) continue;
    pairs.set(key, was);
    taken.add(was);
  }
  return pairs;
}
