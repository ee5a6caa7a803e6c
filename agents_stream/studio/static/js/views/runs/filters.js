// The run list's filters. They have the names of the API's, and all of them are in the address.

import { h } from "../../ui/dom.js";
import { clock } from "../../ui/format.js";
import { button, iconButton, select } from "../../ui/widgets.js";

const STATUSES = [
  ["", "Any status"],
  "succeeded",
  "blocked",
  "failed",
  ["failed false", "failed, not retried"],
  ["failed true", "failed, retried"],
  "waiting",
  "running",
];
const PERIODS = [
  ["", "Any time"],
  ["5", "Last 5 minutes"],
  ["60", "Last hour"],
  ["1440", "Last 24 hours"],
  ["10080", "Last 7 days"],
];
// A filter's label, what it says while it is off, and what it calls `*`.
const OFFERED = {
  node: ["Node", "Any node"],
  label: ["Label", "Any label"],
  guardrail: ["Guardrail", "Guardrails", "Any guardrail matched"],
  tool_error: ["Tool error", "Tool errors", "Any tool failed"],
  version: ["Version", "Any version"],
  tenant: ["Tenant", "Any tenant"],
};
const STEPS = { model_call: "called a model", memory_answer: "was answered from memory" };
const TIMES = { start: "Started", end: "Ended", step: "The step ended" };
const NO_PERIOD = { since: "", until: "", by: "" };
const NAMES = [
  ...["status", "retried", "children", "step", "minutes", "event_id", "text"],
  ...Object.keys({ ...OFFERED, ...NO_PERIOD }),
];

export const filtersIn = (query) => Object.fromEntries(NAMES.map((n) => [n, query[n] ?? ""]));

/** A select for each filter that the stored runs have values for. `change` takes new values. */
export function filterSelects(filters, choices, change) {
  const offered = Object.entries(OFFERED).map(([name, [label, off, any]]) => {
    const values = choices?.[name] ?? [];
    const isUseful = name === "node" || values.length > (name === "version" ? 1 : 0);
    const options = [["", off], ...(any ? [["*", any]] : []), ...values];
    return (
      (isUseful || filters[name]) &&
      choice(label, options, filters[name], (value) => change({ [name]: value }))
    );
  });
  const status = `${filters.status} ${filters.retried}`.trimEnd();
  const isExact = filters.since || filters.until;
  return [
    choice("Status", STATUSES, status, (value) => {
      const [status, retried = ""] = value.split(" ");
      change({ status, retried });
    }),
    offered,
    choice("Time", PERIODS, isExact ? "Chosen period" : filters.minutes, (minutes) =>
      change({ minutes, ...NO_PERIOD }),
    ),
  ];
}

/** Shows a value from the address even if it is not on offer, since it applies all the same. */
function choice(label, options, value, onChange) {
  const isOffered = options.some((option) => [option].flat()[0] === value);
  const element = select(label, isOffered ? options : [...options, value], value, onChange);
  element.classList.toggle("is-set", Boolean(value));
  return element;
}

function reachesPastRetention({ since, minutes }, removedBefore) {
  const first = since ? Date.parse(since) : minutes ? Date.now() - minutes * 60_000 : 0;
  return first < Date.parse(removedBefore);
}

/** The filters that only a link sets, each of which can be removed, and what the list lacks. */
export function filterChips(filters, choices, change) {
  const { since, until, by, step, children } = filters;
  const chip = (text, without) =>
    h(
      "span.filter-chip",
      text,
      iconButton("close", `Remove: ${text}`, () => change(without)),
    );
  const times = [since && `from ${clock(since)}`, until && `until ${clock(until)}`];
  const kind = children === "true" ? "Only child runs" : "No child runs";
  return [
    step &&
      chip(`A step ${STEPS[step] ?? (step === "blocked" ? "was blocked" : step)}`, { step: "" }),
    (since || until || by) &&
      chip([TIMES[by || "start"], ...times].filter(Boolean).join(" "), NO_PERIOD),
    children && (choices?.has_children || children === "true") && chip(kind, { children: "" }),
    Object.values(filters).some(Boolean) &&
      button("Clear filters", () => change(filtersIn({})), { kind: "quiet" }),
    reachesPastRetention(filters, choices?.removed_before) &&
      h("span.muted", `Runs from before ${clock(choices.removed_before)} are no longer kept.`),
  ];
}
