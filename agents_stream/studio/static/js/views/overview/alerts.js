// Alerts that fire, the rules that raise them, the webhooks that carry them, and past alerts.

import { api, poll } from "../../api.js";
import { href } from "../../routes.js";
import { h, redraw } from "../../ui/dom.js";
import { NONE, clock, count, duration } from "../../ui/format.js";
import {
  badge,
  card,
  empty,
  linkButton,
  notice,
  prose,
  showFailure,
  table,
} from "../../ui/widgets.js";
import { monitorNotice } from "./monitor_notice.js";
import { describeRule, formatValue, runsBehind } from "./rules.js";

const MOST_ALERTS = 100;
const TONES = { ok: "good", firing: "bad", clearing: "caution" };

/** Each alert gets its `rule`'s state, unless that rule has been removed. */
export async function loadAlerts() {
  const [alerts, { rules, webhooks, monitor }] = await Promise.all([
    api.get("alerts", { limit: MOST_ALERTS }),
    api.get("alerts/state"),
  ]);
  const stateOf = (alert) =>
    rules.find(({ name, settings }) => name === alert.rule && settings.type === alert.type);
  return {
    alerts: alerts.map((alert) => ({ ...alert, state: stateOf(alert) })),
    rules,
    webhooks,
    gap: monitorNotice(monitor),
  };
}

export function alertsPage({ signal }) {
  const [trouble, body] = [h(".stack"), h(".stack")];
  const load = async () => redraw(body, await loadAlerts(), drawPage);
  poll(signal, 2, load, (error) => showFailure(trouble, error, "caution"));
  return [trouble, body];
}

function drawPage(loaded) {
  const { alerts, rules, webhooks, gap } = loaded;
  const cleared = alerts.filter((alert) => alert.cleared_at);
  return [
    gap && notice("caution", `${gap} Until it has caught up, these states may be old.`),
    firingAlerts(loaded),
    rules.length ? ruleTable(rules, gap) : !gap && noRules(),
    webhooks.length > 0 && webhookTable(webhooks),
    cleared.length > 0 && clearedTable(cleared, alerts.length === MOST_ALERTS),
  ];
}

const noRules = () =>
  empty(
    "warning",
    "No alert rules",
    "Add some in the flow's settings, under Monitor: for stalled work, failures, time or cost.",
    linkButton("Open the canvas", href(["canvas"])),
  );

/** What needs someone now: the alerts that fire, and the webhooks that take no messages. */
export function firingAlerts(loaded) {
  if (!loaded) return null;
  const firing = loaded.alerts.filter((alert) => !alert.cleared_at);
  const settingsOf = (alert) => alert.state?.settings ?? alert;
  const isClearing = (alert) => alert.state?.state === "clearing";
  const columns = [
    ["State", (alert) => badgeOf(isClearing(alert) ? "clearing" : "firing")],
    ["Rule", (alert) => alert.rule],
    [
      "What is wrong",
      (alert) => [
        h("div", prose(alert.message)),
        alert.state && h(".muted", "Rule: ", describeRule(alert.state.settings)),
      ],
      "prose",
    ],
    [
      loaded.gap ? "Last value" : "Now",
      (alert) =>
        h(
          "strong",
          formatValue(settingsOf(alert), (isClearing(alert) ? alert.state : alert).value),
        ),
      "number",
    ],
    ["Since", (alert) => clock(alert.raised_at), "number"],
  ];
  const link = (alert) => runsBehind(settingsOf(alert), { since: alert.state?.since });
  return [
    loaded.webhooks.map(
      ({ problem, pending }) =>
        pending > 0 && problem && notice("bad", `${problem} Pending: ${count(pending)}.`),
    ),
    firing.length > 0 && card("Firing alerts", table(columns, firing, { link })),
  ];
}

const badgeOf = (state) => badge(state, TONES[state] ?? "plain");

function ruleTable(rules, gap) {
  const stateOf = ({ state, value, settings }) => {
    if (gap) return "unknown";
    return state === "ok" && value === null && settings.min_count ? "too_few" : state;
  };
  const columns = [
    ["State", (rule) => badgeOf(stateOf(rule))],
    ["Rule", (rule) => rule.name],
    ["Fires when", (rule) => describeRule(rule.settings), "prose"],
    [gap ? "Last value" : "Now", (rule) => formatValue(rule.settings, rule.value), "number"],
  ];
  const link = ({ settings, since }) => runsBehind(settings, { since });
  return card("Rules", table(columns, rules, { link }));
}

function webhookTable(webhooks) {
  const counted = (title, name) => [title, (each) => count(each[name]), "number"];
  const stateOf = ({ problem, pending, delivered }) => {
    if (problem) return pending ? badge("failing", "bad") : badge("idle", "caution");
    return delivered ? badge("ok", "good") : badge("unused");
  };
  const columns = [
    ["State", stateOf],
    ["Webhook", (each) => each.name],
    ["Problem", (each) => prose(each.problem ?? NONE), "prose"],
    counted("Pending", "pending"),
    counted("Delivered", "delivered"),
    counted("Failed attempts", "failed"),
    counted("Dropped", "dropped"),
  ];
  return card("Webhooks", table(columns, webhooks));
}

function clearedTable(alerts, hasMore) {
  const lasted = (alert) => Date.parse(alert.cleared_at) - Date.parse(alert.raised_at);
  const columns = [
    ["Rule", (alert) => alert.rule],
    ["What raised it", (alert) => prose(alert.message), "prose"],
    ["Raised", (alert) => clock(alert.raised_at), "number"],
    ["Lasted", (alert) => duration(lasted(alert)), "number"],
  ];
  // Only a rule with a window has runs that outlast its alert.
  function link({ state, raised_at: raised, cleared_at: until }) {
    if (!state?.settings.window) return null;
    const since = new Date(Date.parse(raised) - state.settings.window * 1000).toISOString();
    return runsBehind(state.settings, { since, until });
  }
  return card(
    "Cleared",
    table(columns, alerts, { link }),
    hasMore && h("span.muted", "The newest"),
  );
}
