// Shows events, outputs and other data that users and models wrote.

import { h } from "./dom.js";
import { asText } from "./format.js";

const DEEPEST = 4;
const MOST_ENTRIES = 100;

export function data(value, depth = 0) {
  if (typeof value === "string") return h("span.data-text", value || '""');
  const entries = value && typeof value === "object" ? Object.entries(value) : [];
  const isFlatList = Array.isArray(value) && value.every((item) => typeof item !== "object");
  if (!entries.length || entries.length > MOST_ENTRIES || isFlatList || depth === DEEPEST) {
    return h("span.data-literal", asText(value ?? null));
  }
  return h(
    "dl.data",
    entries.map(([key, item]) => [h("dt", key), h("dd", data(item, depth + 1))]),
  );
}

export function section(label, value, tone) {
  if (value === undefined || value === null) return null;
  return h(".datum", { "data-tone": tone }, h("h4", label), h(".datum-body", data(value)));
}
