// Between a value and the text that is typed for it. A kind is how that text is read.

import { isObject } from "../flow/structure.js";
import { parseJson } from "../ui/json.js";

export const KINDS = ["text", "number", "boolean", "null", "JSON"];

const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?$/i;
// Neither `{{ … }}` nor `[urgent] …` starts like JSON.
const STARTS_LIKE_JSON = /^(\{(?!\{)|\[\s*($|[-\d"'[\]{]|(true|false|null)\b))/;
const KIND_OF_TYPE = { string: "text", integer: "number", array: "JSON", object: "JSON" };
const LIMITS = {
  minimum: ["at least", (value, limit) => value >= limit],
  maximum: ["at most", (value, limit) => value <= limit],
  exclusiveMinimum: ["above", (value, limit) => value > limit],
  exclusiveMaximum: ["below", (value, limit) => value < limit],
};

export const isNumeral = (text) => NUMBER.test(text) && Number.isFinite(Number(text));

export function kindOf(value) {
  if (value === null) return "null";
  return { string: "text", bigint: "number", object: "JSON" }[typeof value] ?? typeof value;
}

/** The kinds that a JSON Schema allows. */
export function kindsFor({ type }) {
  const declared = [type ?? []].flat().map((each) => KIND_OF_TYPE[each] ?? each);
  return KINDS.filter((kind) => !declared.length || declared.includes(kind));
}

/** A number counts as one only if it reads back as it was typed, so `007` and `1e5` are text. */
export function guessKind(typed) {
  const text = typed.trim();
  if (STARTS_LIKE_JSON.test(text)) return "JSON";
  if (text === "null") return "null";
  if (text === "true" || text === "false") return "boolean";
  return isNumeral(text) && String(parseJson(text)) === text ? "number" : "text";
}

export function textFor(value, kind = kindOf(value)) {
  if (kind === "text") return value;
  const short = JSON.stringify(value) ?? "";
  return short.length > 40 ? JSON.stringify(value, null, 2) : short;
}

/** The value that was typed. Throws an Error that says what to type instead. */
export function parseAs(kind, typed, schema) {
  if (kind === "text") return typed;
  const text = typed.trim();
  if (kind === "JSON") return parseCollection(text, schema);
  if (kind === "number") return parseNumber(text, schema);
  if (guessKind(text) === kind) return JSON.parse(text);
  throw new Error(kind === "null" ? "Type null." : "Type true or false.");
}

function parseNumber(text, schema) {
  if (!isNumeral(text))
    throw new Error("Type a number such as 7 or -0.5, with no leading zeros or commas.");
  const value = parseJson(text);
  const types = [schema.type].flat();
  if (types.includes("integer") && !types.includes("number") && Number(value) % 1)
    throw new Error("Type a whole number.");
  for (const [keyword, [words, holds]] of Object.entries(LIMITS)) {
    if (kindOf(schema[keyword]) === "number" && !holds(value, schema[keyword]))
      throw new Error(`Type a number that is ${words} ${schema[keyword]}.`);
  }
  return value;
}

function parseCollection(text, { type }) {
  let value;
  try {
    value = parseJson(text);
  } catch (error) {
    const hint = text.includes("{{") ? ' An expression goes in quotes: "{{ … }}".' : "";
    throw new Error(`This is not JSON: ${error.message}.${hint}`);
  }
  if (type === "array" && !Array.isArray(value)) throw new Error('Type a list: ["a", "b"].');
  if (type === "object" && !isObject(value)) throw new Error('Type an object: {"a": 1}.');
  return value;
}
