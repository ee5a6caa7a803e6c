// Runs past events under the saved flow: to compare, or for real.

import { api } from "../../api.js";
import { draft } from "../../flow/draft.js";
import { health } from "../../health.js";
import { go } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { clock, count, plural } from "../../ui/format.js";
import { dialog, toast } from "../../ui/overlays.js";
import { badge, button, card, empty, labelled, notice, select } from "../../ui/widgets.js";
import { unsavedNotice } from "../runs/start.js";
import { numberField } from "./changes.js";
import { comparisonsOf, createPaging } from "./comparisons.js";
import { live } from "./live.js";

const PERIODS = [
  ["15", "The last 15 minutes"],
  ["120", "The last 2 hours"],
  ["1440", "The last day"],
  ["10080", "The last 7 days"],
];
const STATUSES = [["", "In any way"], "succeeded", "blocked", "failed"];

export function replayPage(signal) {
  const paging = createPaging(() => page.refresh());
  const read = async () => [await api.get("replay", paging.query), draft.saved.version];
  const page = live(signal, 1, read, ([replay, saved]) =>
    replay
      ? resultCard(replay, saved, paging, page.refresh)
      : empty(
          "loop",
          "See what a change would do",
          "Save an edit, and compare. Past events run again in the studio, with the real models and no effects.",
        ),
  );
  const started = () => paging.turn({ verdict: "changed", offset: 0 });
  return h(".page", unsavedNotice(), setupCard(started), page.element);
}

function setupCard(started) {
  const period = select("Runs of", PERIODS, "120", () => {});
  const status = select("That ended", STATUSES, "", () => {});
  const limit = numberField("At most", { value: 1000, min: 1, step: 1, required: true });
  const budget = numberField("Budget to compare");
  const chosen = () => ({
    since: new Date(Date.now() - period.value * 60_000),
    statuses: status.value ? [status.value] : [],
    limit: limit.read(),
  });
  const checked = (action) => () => form.reportValidity() && action();
  const compare = () => api.post("replay", { ...chosen(), budget: budget.read() }).then(started);
  const form = h(
    "form.card-body",
    { onsubmit: (event) => event.preventDefault() },
    h(
      ".columns",
      labelled("Runs of", period),
      labelled("That ended", status),
      limit.element,
      budget.element,
    ),
    h(
      ".row",
      button("Compare", checked(compare), { icon: "play", kind: "primary" }),
      button(
        "Run again for real…",
        checked(() => askToRunAgain(chosen())),
      ),
    ),
  );
  return card("Replay past events", form);
}

function resultCard(replay, saved, paging, refresh) {
  const { past, state, error, summary } = replay;
  const done = summary.changed + summary.same + summary.not_comparable;
  const notices = [
    error && notice("bad", error),
    past.version !== saved && notice("caution", "The flow has been changed since this replay."),
    gapsOf(past),
  ];
  return card(
    ["Runs since ", clock(past.since), ", under ", h("code", past.version)],
    [h(".card-body.flush", notices), comparisonsOf(replay, paging)],
    h("span.muted", { role: "status" }, `${count(done)} of ${plural(past.runs, "run")}`),
    badge(state),
    state === "running"
      ? button("Stop", () => api.post("replay/stop").then(refresh), { icon: "stop" })
      : summary.changed > 0 &&
          button("Add to a data set", () => askToAdd(summary.changed), { icon: "flask" }),
  );
}

function gapsOf({ expired, beyond_limit: beyond, cut_at: cutAt }) {
  return [
    expired && `Left out: ${plural(expired, "run")} whose event has expired.`,
    beyond && `The limit leaves out ${plural(beyond, "older run")}.`,
    cutAt && `Results from before ${clock(cutAt)} may have expired, and can't be replayed.`,
  ]
    .filter(Boolean)
    .map((text) => notice("caution", text));
}

function askToAdd(changed) {
  const name = h("input", { value: "changed.yaml", required: true, spellcheck: "false" });
  const answers = [
    ["old", "The old answer"],
    ["new", "The new answer"],
  ];
  const expected = select("Each case expects", answers, "old", () => {});

  async function submit() {
    const choice = { data_set: name.value, expect_new: expected.value === "new" };
    const { cases, notes } = await api.post("replay/cases", choice);
    toast(`Added ${plural(cases, "case")} to ${name.value}.`, cases ? "good" : "caution");
    const paragraphs = notes.map((note) => h("p", note));
    if (notes.length) dialog("About these cases", paragraphs, { wide: true });
  }

  const fields = [labelled("Data set", name), labelled("Each case expects", expected)];
  dialog(`Add ${plural(changed, "changed run")} to a data set`, fields, { confirm: "Add", submit });
}

async function askToRunAgain(chosen) {
  if (health.isUndeployed)
    throw new Error("Real runs get the saved flow, which is not deployed. Deploy it first.");
  const given = { ...chosen, until: new Date() }; // so that no later run joins those counted
  const {
    past,
    runs,
    left_out: leftOut,
  } = await api.post("replay/runs", { ...given, dry_run: true });
  const total = Object.keys(runs).length;
  const gaps = [
    gapsOf(past),
    Object.entries(leftOut).map(([why, number]) =>
      notice("caution", `Left out: ${plural(number, "run")} that ${why}.`),
    ),
  ];
  if (!total) return dialog("There is no run to start again", gaps);

  async function submit() {
    const started = await api.post("replay/runs", { ...given, version: past.version, yes: true });
    toast(`Started ${plural(Object.keys(started.runs).length, "run")}.`);
    go(["runs"]);
  }

  const effect =
    "Tools are called again, with new idempotency keys. People are asked again, and results are published.";
  const confirm = `Start ${plural(total, "run")}`;
  dialog(`${confirm}?`, [h("p", effect), gaps], { confirm, submit });
}
