// The deployed versions, how a canary or a shadow fares, and the changes that were made.

import { api } from "../../api.js";
import { draft } from "../../flow/draft.js";
import { health } from "../../health.js";
import { h } from "../../ui/dom.js";
import { NONE, clock, cost, count, duration, plural, titled } from "../../ui/format.js";
import { badge, button, card, empty, notice, prose, table } from "../../ui/widgets.js";
import {
  askToCanary,
  askToDeploy,
  askToRetire,
  askToRollBack,
  askToShadow,
  rollbackLabel,
} from "./changes.js";
import { comparisonsOf, createPaging } from "./comparisons.js";
import { live } from "./live.js";

const SHOWN = 10;
const ROLES = { current: "good", canary: "busy", shadow: "waiting" };
const SHADOWED =
  "It takes each live event once its run has ended. Those of “Start a run” and of `run` are not live.";
const share = (value) =>
  value.toLocaleString("en-US", { style: "percent", maximumFractionDigits: 1 });
const WRITERS = {
  share,
  seconds: (value) => duration(value * 1000),
  tokens: (value) => count(Math.round(value)),
  cost: (value) => (value ? cost(value) : "0"),
};

export function versionsPage(signal) {
  const paging = createPaging(() => page.refresh());
  const changed = () => (page.refresh(), health.refresh());
  const read = async () => {
    const rollout = await api.get("rollouts", paging.query);
    return [rollout, draft.saved.version, health.isStarting];
  };
  const page = live(signal, 2, read, ([{ status, rows, shadow, can_deploy: canDeploy }, saved]) => {
    const head = status?.history.at(-1);
    const actions = canDeploy ? actionsOf(head, saved, changed) : [];
    const keyless =
      !canDeploy &&
      notice(
        "plain",
        "To deploy from here, and to have signatures checked, start the studio with the workers' `AGENTS_STREAM_DEPLOY_KEY`.",
      );
    if (!status) {
      const text =
        "Workers serve their own file. Once it is deployed, each run keeps the version that it began with, and a change can be tried as a canary or a shadow.";
      return [keyless, empty("versions", "This flow has never been deployed", text, actions)];
    }
    return [
      keyless,
      troublesOf(status, head),
      card("Versions", versionTable(status, saved, canDeploy && changed), actions),
      shadow && shadowCard(shadow, head.shadow, paging),
      sidesCard(status, rows, head),
      historyCard(status.history),
    ];
  });
  return h(".page", page.element);
}

function actionsOf(head, saved, changed) {
  const isNew = saved && saved !== head?.current;
  const isCanary = saved === head?.canary?.version;
  const action = (label, ask, look) => button(label, () => ask(head, saved, changed), look);
  return [
    !saved && h("span.muted", `${draft.saved.file} has errors, so it can't be deployed.`),
    (head?.canary || head?.shadow || head?.earlier.length > 0) &&
      action(rollbackLabel(head), askToRollBack, { icon: "undo" }),
    head && isNew && !isCanary && action("Shadow…", askToShadow),
    head && isNew && action(isCanary ? "Change the share…" : "Canary…", askToCanary),
    isNew && action(isCanary ? "Promote…" : "Deploy…", askToDeploy, { kind: "primary" }),
  ];
}

function troublesOf({ workers, refused }, head) {
  const serving = [head.current, head.canary?.version].filter(Boolean).join(" and ");
  const ofWorker = ({ worker, host, problems, serving: own }) => [
    Object.entries(problems).map(([version, problem]) =>
      notice("bad", `Worker ${worker} on ${host} has trouble with ${version}: ${problem}`),
    ),
    own.join(" and ") !== serving &&
      (own.length || Object.keys(problems).length
        ? notice("bad", `Worker ${worker} gives new runs to ${own.join(" and ") || "no version"}.`)
        : notice("caution", `Worker ${worker} has yet to load a version.`)),
  ];
  return [
    head.reason && notice("caution", `The canary ${head.version} was rolled back: ${head.reason}`),
    !workers.length &&
      !health.isStarting &&
      notice("caution", "No worker follows the deploys. Start `worker --follow`."),
    workers.map(ofWorker),
    Object.entries(refused).map(([reason, records]) =>
      notice("caution", `The deploy log has ${plural(records, "refused record")}: ${reason}.`),
    ),
  ];
}

function versionTable({ versions, history }, saved, changed) {
  const shown = versions.filter((each, at) => at < SHOWN || each.open_runs || each.loaded_by);
  const isListed = !saved || shown.some(({ version }) => version === saved);
  const file = { version: saved, role: "not deployed", open_runs: 0, loaded_by: 0 };
  const retire = ({ version, role, open_runs: open }) =>
    changed &&
    role === "earlier" &&
    open > 0 &&
    button("Retire…", () => askToRetire(history.at(-1), version, open, changed), { kind: "quiet" });
  const columns = [
    ["Version", ({ version }) => h("code", version)],
    ["Role", ({ role }) => badge(role, ROLES[role] ?? "plain")],
    ["", ({ version }) => version === saved && h("span.muted", "as the file is saved"), "wide"],
    ["New runs", (each) => (each.share ? share(each.share) : NONE), "number"],
    ["Open runs", (each) => count(each.open_runs), "number"],
    ["Loaded by", (each) => plural(each.loaded_by, "worker"), "number"],
    ["Deployed", (each) => (each.deployed_at ? clock(each.deployed_at) : NONE), "number"],
    ["", retire, "number"],
  ];
  return table(columns, isListed ? shown : [file, ...shown]);
}

function sidesCard({ sides, since }, rows, { current, canary }) {
  const title = `Runs that began since ${clock(since)}`;
  if (!rows.length) return card(title, h("p.card-body.muted", "None has begun yet."));
  const counted = (name) => ({ name, counts: sides.map((side) => side[name]) });
  const roleOf = ({ version }) =>
    ({ [canary?.version]: " canary", [current]: " current" })[version];
  const columns = [
    ["", ({ name }) => name],
    ...rows[0].measures.map((_, at) => [
      [h("code", sides[at].version), roleOf(sides[at])],
      ({ counts, measures, unit }) => (counts ? count(counts[at]) : cell(measures[at], unit)),
    ]),
    ["", ({ differs }) => differs && badge("differs", "caution"), "wide"],
  ];
  const about = "With 95% intervals. Runs that take long finish last, so early figures lack them.";
  return card(title, [
    table(columns, [counted("runs"), counted("finished"), ...rows]),
    h("p.card-body.help", about, canary?.rule && ` ${ruleText(canary.rule)}`),
  ]);
}

function cell(measure, unit) {
  if (!measure) return NONE;
  const [value, low, high] = [measure.value, measure.low, measure.high].map((each) =>
    each === null ? "?" : WRITERS[unit](each),
  );
  const isBounded = measure.low !== null || measure.high !== null;
  return [h("strong", value), isBounded && h("small.muted", ` ${low} to ${high}`)];
}

function ruleText({ max_failures: failures, max_cost: most, min_runs: runs }) {
  const limits = [
    failures !== null && `over ${share(failures)} fail`,
    most !== null && `they cost over ${most} each`,
  ];
  return `From ${plural(runs, "finished run")} on, the canary is rolled back if ${limits.filter(Boolean).join(" or ")}.`;
}

function shadowCard(page, { version, since, max_runs: most, budget }, paging) {
  const limits = `up to ${plural(most, "run")}${budget ? `, or a cost of ${budget}` : ""}`;
  return card(
    ["The shadow ", h("code", version)],
    [comparisonsOf(page, paging), h("p.card-body.help", prose(SHADOWED))],
    h("span.muted", `Since ${clock(since)}, for ${limits}`),
  );
}

function historyCard(history) {
  const columns = [
    ["When", ({ at }) => clock(at)],
    [
      "What",
      ({ action, canary }) => [titled(action), action === "canary" && ` at ${share(canary.share)}`],
    ],
    ["Version", ({ version }) => h("code", version)],
    ["By", ({ by }) => by, "short"],
    ["Reason", ({ reason }) => reason ?? NONE, "prose"],
  ];
  return card("Latest changes", table(columns, history.slice(-SHOWN).toReversed()));
}
