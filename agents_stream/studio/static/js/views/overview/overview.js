import { api, poll } from "../../api.js";
import { draft } from "../../flow/draft.js";
import { mark } from "../../flow/kinds.js";
import { everyNode, graphOf } from "../../flow/structure.js";
import { href, note } from "../../routes.js";
import { monitorGap } from "../../services.js";
import { h, redraw } from "../../ui/dom.js";
import {
  NONE,
  ago,
  compact,
  cost,
  count,
  duration,
  percent,
  titled,
  tokensOf,
} from "../../ui/format.js";
import { badge, card, notice, select, table, toneOf } from "../../ui/widgets.js";
import { chart } from "./chart.js";

const PERIODS = [
  [15, "Last 15 minutes"],
  [60, "Last hour"],
  [1440, "Last 24 hours"],
  [10_080, "Last 7 days"],
];
const ENDINGS = ["succeeded", "blocked", "failed"];
const LINES = [...ENDINGS, "waiting", "running"];
const NO_RUN = {
  skipped: "Records that input.when or input.tombstones passed over.",
  duplicates: "Events whose ID had been seen already.",
  merged: "Events that went into another event's run, as part of its burst.",
  delivered: "Events that a wait took.",
  queued: "Events that have yet to get their turn in a conversation.",
  expired: "Input that expired before it was read.",
};
const KEY_OWNER = "conversation-keys";

export function overviewView({ query, signal }) {
  const [tiles, alerts, charts, nodes, gap, outage] = [
    h(".stack"),
    h("div"),
    h(".charts"),
    h("div"),
    h("div"),
    h("div"),
  ];
  let [minutes, ledger, totals] = [Number(query.minutes) || 15, null, null];

  const drawNodes = () =>
    redraw(nodes, [totals?.nodes, ledger?.nodes], () =>
      nodeTable(totals?.nodes ?? {}, ledger?.nodes ?? {}),
    );

  async function loadLedger() {
    redraw(tiles, (ledger = await api.get("ledger")), ledgerOf);
    drawNodes();
  }

  async function loadFigures() {
    const since = new Date(Date.now() - minutes * 60_000).toISOString();
    const loaded = await Promise.all([
      api.get("metrics/totals", { since }),
      api.get("metrics/series", { since }),
      api.get("alerts"),
    ]);
    totals = loaded[0];
    redraw(charts, loaded[1], chartsOf);
    redraw(alerts, loaded[2], alertsOf);
    drawNodes();
  }

  const warn = (element, text) =>
    redraw(element, text ?? null, () => text && notice("caution", text));
  poll(signal, 2, loadLedger, (error) => warn(outage, error?.message));
  const refresh = poll(signal, 3, loadFigures, (error) =>
    warn(gap, error?.message ?? monitorGap()),
  );
  const period = select(
    "Period",
    PERIODS,
    minutes,
    (value) => ((minutes = value), note(["overview"], { minutes }), refresh()),
  );
  redraw(tiles, null, ledgerOf);
  return h(
    ".view",
    h(".toolbar", h("h2.grow", "Overview"), period),
    h(".page", outage, gap, tiles, charts, alerts, nodes),
  );
}

function ledgerOf(ledger) {
  const tile = (name, about) =>
    h(
      LINES.includes(name) ? "a.tile" : ".tile",
      { href: LINES.includes(name) ? href(["runs"], { status: name }) : null, title: about },
      h("span", LINES.includes(name) && h("span.dot", { "data-tone": toneOf(name) }), titled(name)),
      h("strong", ledger ? count(ledger[name]) : NONE),
    );
  const shares = LINES.filter((name) => ledger?.[name] > 0).map((name) =>
    h("span.bar", { "data-tone": toneOf(name), style: { "flex-grow": ledger[name] } }),
  );
  const paused = Object.entries(ledger?.nodes ?? {}).filter(([, node]) => node.paused);
  const all = [
    tile("received", "Runs begun since the flow's first: the sum of the next five."),
    LINES.map((name) => tile(name)),
    tile("backlog", "Input that no worker has taken yet."),
    Object.entries(NO_RUN)
      .filter(([name]) => ledger?.[name])
      .map(([name, about]) => tile(name, about)),
  ];
  return [
    paused.map(([name, node]) => notice("caution", `'${name}' is paused. ${node.paused}`)),
    h("section.card", { "aria-label": "Ledger" }, h(".tiles", all), h(".shares", shares)),
  ];
}

function chartsOf(points) {
  const nothing = "No run ended in this period.";
  const perMinute = ENDINGS.map((name) => ({
    label: name,
    tone: toneOf(name),
    read: (point) => (point[name] * 60) / point.seconds,
  }));
  const latencies = [
    { label: "median", tone: "busy", read: (point) => point.p50_ms },
    { label: "95th percentile", tone: "waiting", read: (point) => point.p95_ms },
  ];
  const isPriced = points.some((point) => point.usage.cost);
  const spent = isPriced ? (point) => point.usage.cost : (point) => tokensOf(point.usage);
  const spending = [
    {
      label: isPriced ? "cost" : "tokens, since no model has a price",
      tone: "accent",
      read: (point) => (spent(point) * 60) / point.seconds,
    },
  ];
  return [
    chart("Runs a minute", points, perMinute, { format: compact, nothing }),
    chart("Time from event to result", points, latencies, {
      format: duration,
      lines: true,
      nothing,
    }),
    chart("Cost a minute", points, spending, {
      format: isPriced ? cost : compact,
      nothing: "No model was called in this period.",
    }),
  ];
}

function alertsOf(alerts) {
  const columns = [
    ["State", (alert) => badge(alert.status)],
    ["Rule", (alert) => alert.rule],
    ["What happened", (alert) => alert.message, "wide"],
    ["Raised", (alert) => ago(alert.raised_at), "number"],
  ];
  return alerts.length
    ? card("Alerts", table(columns, alerts))
    : card(
        "Alerts",
        null,
        h("span.muted", "None has been raised. Rules go in the flow's settings, under Monitor."),
      );
}

function nodeTable(figures, statuses) {
  const linkTo = (name) => href(name === KEY_OWNER ? ["canvas"] : ["canvas", name]);
  const some = (number) => (number ? count(number) : h("span.muted", NONE));
  const figure = (title, read) => [
    title,
    ({ name }) => (Object.hasOwn(figures, name) ? read(figures[name]) : some(0)),
    "number",
  ];
  const columns = [
    ["Node", ({ name, type }) => h("a.row", { href: linkTo(name) }, mark(type), name), "wide"],
    ["Lag", ({ name }) => some(statuses[name]?.lag), "number"],
    ["Waits", ({ name }) => some(statuses[name]?.waits), "number"],
    ...ENDINGS.map((name) => figure(titled(name), (own) => some(own[name]))),
    figure("Median", (own) => duration(own.p50_ms)),
    figure("95th", (own) => duration(own.p95_ms)),
    figure("Guardrail matches", (own) =>
      some(Object.values(own.guardrail_matches).reduce((a, b) => a + b, 0)),
    ),
    figure("From memory", (own) => (own.memory_share ? percent(own.memory_share) : some(0))),
    figure("Tokens", (own) => some(tokensOf(own.usage))),
    figure("Cost", (own) => (own.usage.cost ? cost(own.usage.cost) : some(0))),
  ];
  const [start, ...nodes] = everyNode(graphOf(draft.saved.content ?? {}));
  const owner = Object.hasOwn(statuses, KEY_OWNER) ? [{ name: KEY_OWNER, type: "wait" }] : [];
  return card("Nodes", table(columns, [start, ...owner, ...nodes]));
}
