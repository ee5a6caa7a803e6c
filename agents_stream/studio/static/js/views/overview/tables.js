// The overview's tables. Each count is a link to the runs behind it.

import { draft } from "../../flow/draft.js";
import { mark } from "../../flow/kinds.js";
import { everyNode, graphOf } from "../../flow/structure.js";
import { href } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { NONE, cost, count, duration, percent, titled, tokensOf } from "../../ui/format.js";
import { card, table } from "../../ui/widgets.js";
import { flowRuns } from "./tiles.js";

const ENDINGS = ["succeeded", "blocked", "failed"];
const KEY_OWNER = "conversation-keys";
const MOST_TENANTS = 50;

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

function some(number, link, format = count) {
  if (!number) return h("span.muted", NONE);
  return link ? h("a", { href: link }, format(number)) : format(number);
}

export function nodeTable({ since, totals }, statuses) {
  const figures = new Map(Object.entries(totals?.nodes ?? {}));
  const steps = (node, filter) => href(["runs"], { node, ...filter, since, by: "step" });
  const figure = (title, read, filter, format) => [
    title,
    ({ name }) =>
      some(figures.has(name) && read(figures.get(name)), filter && steps(name, filter), format),
    "number",
  ];
  const nameOf = ({ name, type }) =>
    type === undefined
      ? h("span.muted", { title: "The flow file no longer has this node." }, name)
      : h(
          "a.row",
          { href: href(name === KEY_OWNER ? ["canvas"] : ["canvas", name]) },
          mark(type),
          name,
        );
  const columns = [
    ["Node", nameOf, "wide node-name"],
    ...ENDINGS.map((step) => figure(titled(step), (own) => own[step], { step })),
    figure("Median", (own) => own.p50_ms, null, duration),
    figure("95th", (own) => own.p95_ms, null, duration),
    figure("Guardrail matches", (own) => sum(Object.values(own.guardrail_matches)), {
      guardrail: "*",
    }),
    figure("From memory", (own) => own.memory_share, { step: "memory_answer" }, percent),
    figure("Tokens", (own) => tokensOf(own.usage), { step: "model_call" }),
    figure("Cost", (own) => own.usage.cost, { step: "model_call" }, cost),
    ["Lag now", ({ name }) => some(statuses[name]?.lag), "number present"],
    ["Waits now", ({ name }) => some(statuses[name]?.waits), "number"],
  ];
  const [start, ...nodes] = everyNode(graphOf(draft.saved.content ?? {}));
  const owner = Object.hasOwn(statuses, KEY_OWNER) ? [{ name: KEY_OWNER, type: "wait" }] : [];
  const rows = [start, ...owner, ...nodes];
  const gone = [...figures.keys()].filter((name) => !rows.some((row) => row.name === name));
  const link = ({ name }) => figures.has(name) && steps(name);
  return card(
    "Steps at each node",
    table(columns, [...rows, ...gone.map((name) => ({ name }))], { link }),
    totals?.flow.retried > 0 && h("span.muted", "A failed step still counts once it is retried."),
  );
}

export function labelTable({ since, labels = {} }) {
  const rows = Object.entries(labels).flatMap(([node, outputs]) =>
    Object.entries(outputs).flatMap(([output, mix]) => {
      const all = sum(Object.values(mix));
      return Object.entries(mix)
        .sort(([, a], [, b]) => b - a)
        .map(([value, steps]) => ({
          output: `${node}.${output}`,
          value,
          steps,
          share: steps / all,
        }));
    }),
  );
  const bar = ({ share }) =>
    h("span.bar.share", { "data-tone": "accent", style: { width: `${share * 100}%` } });
  const columns = [
    ["Output", (row) => row.output],
    ["Value", (row) => row.value, "quarter"],
    ["Steps", (row) => count(row.steps), "number"],
    ["Share", (row) => percent(row.share), "number"],
    ["", bar, "wide"],
  ];
  const link = ({ output, value }) =>
    href(["runs"], { label: `${output}=${value}`, since, by: "step" });
  return rows.length > 0 && card("Labels", h(".long-table", table(columns, rows, { link })));
}

export function tenantTable(tenants) {
  if (!tenants?.length) return null;
  const runs = (title, read, status) => [
    title,
    (each) => some(read(each), flowRuns({ tenant: each.tenant, status })),
    "number",
  ];
  const columns = [
    ["Tenant", (each) => each.tenant, "wide"],
    runs("Received", (each) => each.received),
    runs("Succeeded", (each) => each.succeeded, "succeeded"),
    runs("Blocked", (each) => each.blocked, "blocked"),
    runs("Failed or retried", (each) => each.failed, "failed"),
    ["Tokens", (each) => some(tokensOf(each.usage)), "number"],
    ["Cost", (each) => some(each.usage.cost, null, cost), "number"],
    ["Queued now", (each) => some(each.queued + each.queued_steps), "number present"],
  ];
  const busiest = tenants.toSorted((a, b) => b.received - a.received).slice(0, MOST_TENANTS);
  const link = ({ tenant }) => flowRuns({ tenant });
  return card(
    "Tenants",
    h(".long-table", table(columns, busiest, { link })),
    tenants.length > MOST_TENANTS &&
      h("span.muted", `The ${MOST_TENANTS} with most runs, of ${count(tenants.length)}`),
  );
}
