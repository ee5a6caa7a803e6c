// Pausing, resuming and cancelling, and who has done so.

import { api } from "../../api.js";
import { draft } from "../../flow/draft.js";
import { health } from "../../health.js";
import { href } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { NONE, clock, count, plural } from "../../ui/format.js";
import { dialog, toast } from "../../ui/overlays.js";
import { badge, button, card, empty, labelled, optional, select, table } from "../../ui/widgets.js";
import { userName } from "../../user.js";
import { askToCancel } from "./cancel.js";
import { live } from "./live.js";
import { confirmation, signatureForm } from "./signature.js";

const UNPAUSABLE = ["decisions", "conversation-keys"];
const SHOWN_CONTROLS = 50;
const CANCELLABLE = [
  ["run", "One run"],
  ["batch", "A file's batch"],
  ["key", "A key's runs"],
  ["all", "Every run and event so far"],
];
const NAMED_BY = { run: "Run ID", batch: "Batch ID", key: "Key" };

export function controlsPage(signal) {
  const read = async () => {
    const [ledger, controls] = await Promise.all([api.get("ledger"), api.get("controls")]);
    return [ledger.nodes, ledger.pauses, health.troubles, health.latest?.workers, controls];
  };
  const changed = () => (page.refresh(), health.refresh());
  const cancelling = cancelCard(changed); // outside the redrawing, which would lose what is typed
  const page = live(signal, 2, read, ([nodes, pauses, troubles, workers, controls]) => [
    nodesCard(nodes, pauses, troubles, workers, changed),
    logCard(controls),
  ]);
  return h(".page", h(".beside", page.element, cancelling));
}

function nodesCard(nodes, pauses, troubles, workers, changed) {
  const pauseAt = (node) => pauses.find((each) => each.node === node);
  const resume = (node) => () => give("resume", { node, by: userName() }, "Resumed.").then(changed);

  function stateOf([name]) {
    if (pauseAt(name) || (pauseAt(null) && !UNPAUSABLE.includes(name)))
      return badge("paused", "caution");
    const trouble = troubles.find((each) => each.kind !== "pause" && each.nodes.includes(name));
    if (trouble) return badge(trouble.kind, trouble.kind === "degraded" ? "caution" : "bad");
    return null;
  }

  function actionOf([name]) {
    if (UNPAUSABLE.includes(name) || pauseAt(null)) return null;
    return pauseAt(name)
      ? button("Resume", resume(name), { icon: "play", "aria-label": `Resume ${name}` })
      : button("Pause", () => askToPause(name, changed), {
          icon: "pause",
          kind: "quiet",
          "aria-label": `Pause ${name}`,
        });
  }

  const columns = [
    ["Node", ([name]) => h("strong", name)],
    ["", stateOf, "wide"],
    ["Lag", ([, { lag }]) => count(lag), "number"],
    ["Waiting", ([, { waits }]) => count(waits), "number"],
    ["", actionOf, "number"],
  ];
  return card(
    "Nodes",
    table(columns, Object.entries(nodes)),
    Number.isInteger(workers) && h("span.muted", plural(workers, "worker")),
    pauses.length > 0 &&
      button(pauses.some(({ node }) => node) ? "Resume all" : "Resume the flow", resume(null), {
        icon: "play",
        kind: "primary",
      }),
    !pauseAt(null) && button("Pause the flow", () => askToPause(null, changed), { icon: "pause" }),
  );
}

function askToPause(node, changed) {
  const signature = signatureForm();
  const effect =
    node === "start"
      ? "New events stay in their topic, and the runs under way go on."
      : "No model or tool call begins there until it is resumed. Calls that have been sent finish.";
  dialog(`Pause ${node ?? "the flow"}?`, [h("p", effect), signature.element], {
    confirm: "Pause",
    submit: () => give("pause", { node, ...signature.read() }, "Paused.").then(changed),
  });
}

async function give(control, body, done) {
  const applied = await api.post(control, body);
  if (!applied.control) return toast("Someone had done that already.", "caution");
  const [said, tone] = confirmation(applied);
  toast(`${done} ${said}`, tone);
}

function cancelCard(changed) {
  const hasTenants = Boolean(draft.saved.content?.input?.tenant);
  const [name, tenant] = [h("input.mono", { spellcheck: "false" }), h("input")];
  const nameLabel = h("span");
  const fields = [labelled(nameLabel, name), optional("Tenant", tenant)];
  const kind = select("What to cancel", CANCELLABLE, "run", choose);

  function choose(chosen) {
    nameLabel.textContent = NAMED_BY[chosen] ?? "";
    name.required = chosen !== "all";
    fields[0].hidden = !name.required;
    fields[1].hidden = !(hasTenants && ["key", "all"].includes(chosen));
  }

  function ask() {
    if (!name.reportValidity()) return;
    const whose = fields[1].hidden ? {} : { tenant: tenant.value || null };
    return askToCancel({ [kind.value]: kind.value === "all" || name.value, ...whose }, changed);
  }

  choose("run");
  const go = button("Count, and cancel…", ask, { icon: "stop", type: "submit" });
  return card("Cancel runs", h("form.card-body", kind, fields, h(".row", go)));
}

function logCard(controls) {
  if (!controls.length)
    return card("History", empty("pause", "Nothing yet", "Pauses and cancels show here."));
  const columns = [
    ["When", ({ at }) => clock(at)],
    ["What", ({ kind, forgets }) => badge(forgets ? "forget" : kind, "plain")],
    ["Of", subjectOf, "short"],
    ["By", ({ by }) => by, "short"],
    ["Reason", ({ reason }) => reason ?? NONE, "prose"],
  ];
  return card(
    "History",
    table(columns, controls.toReversed().slice(0, SHOWN_CONTROLS)),
    controls.length > SHOWN_CONTROLS &&
      h("span.muted", `The newest ${SHOWN_CONTROLS} of ${count(controls.length)}`),
  );
}

/** Keys, tenants and event IDs are stored as hashes, so only their kind is known. */
function subjectOf({ node, labels, tenant, forgets }) {
  if (!labels) return node ?? "the flow";
  const [kind, id] = labels[0].split(":");
  if (kind === "run" && !forgets)
    return h("a", { href: href(["runs", id]) }, `run ${id.slice(0, 8)}`);
  const what = { all: "all runs", tenant: "all runs", batch: `batch ${id}`, event: "an event" };
  return [what[kind] ?? (kind === "run" ? "runs" : "a key"), tenant && ` of ${tenant}`];
}
