// For each type of alert rule: how to say it, how to write its value, and which runs it is about.

import { href } from "../../routes.js";
import { NONE, count, duration, percent } from "../../ui/format.js";
import { flowRuns } from "./tiles.js";

const time = (seconds) =>
  seconds < 0 ? `${duration(-seconds * 1000)} past` : duration(seconds * 1000);
const share = (value) => (value > 0.99 ? percent(value) : `${+(value * 100).toPrecision(3)}%`);
const amount = (value) => value.toLocaleString("en-US", { maximumSignificantDigits: 6 });

const steps = (filter) => href(["runs"], { ...filter, by: "step" });
const ended = (status) => (node, period) =>
  node ? steps({ node, step: status, ...period }) : flowRuns({ status, ...period, by: "end" });
const inStatus = (status) => () => href(["runs"], { status });

const TYPES = {
  error_rate: { what: () => "The share that failed", format: share, runs: ended("failed") },
  latency: { what: (rule) => `The p${rule.percentile} duration`, format: time, runs: ended() },
  spending: {
    what: (rule) => (rule.unit === "tokens" ? "The number of tokens" : "The cost"),
    format: amount,
    runs: (node, period) => steps({ node, step: "model_call", ...period }),
  },
  label_shift: {
    what: (rule) => `The shift in the mix of '${rule.output}'`,
    format: share,
    runs: ended("succeeded"),
  },
  stalled: {
    what: () => "The time that work stands still",
    format: time,
    runs: inStatus("running"),
  },
  backlog_age: { what: () => "The oldest record's age", format: time, runs: inStatus("running") },
  dead_letters: {
    what: () => "The number of open dead letters",
    format: count,
    runs: () => href(["runs", "dead"]),
  },
  overdue_escalation: {
    what: () => "The oldest open escalation's age",
    format: time,
    runs: inStatus("waiting"),
  },
  escalation_deadline: {
    what: () => "The time left for an escalation",
    format: time,
    runs: inStatus("waiting"),
  },
};

export function describeRule(rule) {
  const { what, format } = TYPES[rule.type];
  const parts = [
    what(rule),
    rule.node && ` at '${rule.node}'`,
    rule.window && ` in the last ${time(rule.window)}`,
    "within" in rule ? ` is under ${format(rule.within)}` : ` is over ${format(rule.above)}`,
    rule.min_count > 1 &&
      `, with at least ${count(rule.min_count)} ${rule.node ? "steps" : "runs"}`,
  ];
  return `${parts.filter(Boolean).join("")}.`;
}

export const formatValue = (rule, value) =>
  value === null ? NONE : TYPES[rule.type].format(value);

/** The address of the runs that a rule measures. One with a window measures those of `period`. */
export const runsBehind = (rule, period) => TYPES[rule.type].runs(rule.node, period);
