// One run: its path on the canvas, and its waterfall.

import { api, poll } from "../../api.js";
import { draft } from "../../flow/draft.js";
import { graphOf } from "../../flow/structure.js";
import { createGraph } from "../../graph/graph.js";
import { go, href } from "../../routes.js";
import { createWaterfall } from "../../trace/waterfall.js";
import { section } from "../../ui/data.js";
import { h, redraw } from "../../ui/dom.js";
import { NONE, clock, cost, count, duration, tokensOf } from "../../ui/format.js";
import { icon } from "../../ui/icons.js";
import { dialog, toast } from "../../ui/overlays.js";
import {
  badge,
  button,
  card,
  empty,
  figures,
  labelled,
  linkButton,
  notice,
} from "../../ui/widgets.js";
import { STALE_RETRY } from "./dead_letters.js";

const ENDED = ["succeeded", "blocked", "failed"];

export async function runView(id, { query, signal }) {
  const path = `runs/${encodeURIComponent(id)}`;
  const waterfall = createWaterfall();
  const graph = createGraph({ onSelect: (name) => (graph.select(name), waterfall.open(name)) });
  const [heading, summary, steps, outcome] = [h(".toolbar"), h(".stack"), h("div"), h("div")];
  let [run, result] = [await api.get(path, query), null];

  function draw() {
    redraw(heading, [run.run_id, run.status], () => headingOf(run, query.flow));
    redraw(summary, run, () => [
      run.run_id !== id && notice("plain", `Event ${id} started no run. This run took it.`),
      summaryOf(run),
    ]);
    redraw(
      outcome,
      result,
      () =>
        result?.status === "succeeded" &&
        card("Result", h(".card-body", section("Output", result.output ?? "null"))),
    );
    redraw(steps, run, () => {
      waterfall.show(run.steps);
      graph.showPath(run.steps, { isRunning: run.status === "running" });
      graph.annotate((name) => timeIn(run.steps, name));
      return run.steps.length
        ? card("Steps", waterfall.element)
        : empty(
            "clock",
            ...(draft.saved.content?.conversation
              ? [
                  "Waiting for its turn",
                  "The run begins when a worker has taken the event, and its key's earlier runs have ended.",
                ]
              : [
                  "Waiting for a worker",
                  "The event is on its topic. The run begins when a worker takes it.",
                ]),
          );
    });
  }

  // The steps may come from the monitor, which can lag behind the result.
  async function refresh() {
    const hasEnded = ENDED.includes(run.status);
    if (hasEnded && (result || query.flow)) return;
    if (hasEnded) result = await api.get(`${path}/result`);
    run = await api.get(path, query);
    draw();
  }

  graph.draw(graphOf(draft.saved.content ?? {}));
  draw();
  poll(signal, 0.7, refresh);
  const detail = h(".page", summary, steps, outcome);
  return h(
    ".view",
    heading,
    query.flow ? detail : h(".split.run", h(".pane", graph.element), detail),
  );
}

function headingOf({ run_id: id, status }, childFlow) {
  const back = h(
    "a.button",
    { href: href(["runs"]), "data-kind": "icon", "aria-label": "All runs" },
    icon("back"),
  );
  const title = [
    back,
    h("h2", childFlow ? `Run of ${childFlow}` : "Run"),
    h("code.muted", id),
    badge(status),
    h(".grow"),
  ];
  if (childFlow) return title;

  async function retry() {
    const { runs, stale } = await api.post("dead-letters/retries", { runs: [id] });
    if (stale.length) throw new Error(`This run was not retried. ${STALE_RETRY}`);
    if (!runs[id]) throw new Error("This run was too large to keep. Send its event again.");
    go(["runs", runs[id]]);
  }

  return [
    title,
    ENDED.includes(status) && button("Add to a data set", () => askToAdd(id), { icon: "flask" }),
    status !== "queued" &&
      linkButton("Replay in the debugger", href(["debug"], { run: id }), "debug"),
    status === "failed" && button("Retry", retry, { icon: "loop", kind: "primary" }),
  ];
}

function summaryOf({ steps, status }) {
  if (!steps.length) return null;
  const counted = [
    ...new Map(
      steps.toSorted((a, b) => a.attempt - b.attempt).map((step) => [step.step_id, step]),
    ).values(),
  ];
  const sum = (read) => counted.reduce((total, step) => total + read(step.usage), 0);
  const end = Math.max(...steps.map((step) => Date.parse(step.started_at) + step.duration_ms));
  const error =
    status !== "succeeded" && ENDED.includes(status) && steps.findLast((step) => step.error)?.error;
  const parent = steps[0].parent;
  return [
    figures([
      ["Event ID", String(steps[0].event_id ?? NONE)],
      ["Started", clock(steps[0].started_at)],
      ["Took", ENDED.includes(status) ? duration(end - Date.parse(steps[0].started_at)) : NONE],
      ["Model calls", count(sum((usage) => usage.model_calls))],
      ["Tokens", count(sum(tokensOf))],
      ["Cost", cost(sum((usage) => usage.cost))],
    ]),
    error &&
      notice(status === "failed" ? "bad" : "caution", `At '${error.node}': ${error.message}`),
    !parent &&
      steps.at(-1).flow_version !== draft.saved.version &&
      notice("plain", "This ran under another version of the flow than the canvas shows."),
  ];
}

function timeIn(steps, node) {
  const own = steps.filter((step) => step.node === node);
  return own.length > 0 && badge(duration(own.reduce((sum, step) => sum + step.duration_ms, 0)));
}

async function askToAdd(id) {
  const names = (await api.get("data-sets")).filter((name) => !/\.[ct]sv$/i.test(name));
  const name = h("input", { value: names[0] ?? "cases.yaml", list: "data-sets", required: true });

  async function submit() {
    const { added, altered } = await api.post(
      `data-sets/${encodeURIComponent(name.value.trim())}/cases`,
      { run_id: id },
    );
    toast(added ? `Added to ${name.value}.` : `${name.value} has this run already.`);
    if (altered.length) toast(`Masking has altered ${altered.join(", ")}.`, "caution");
  }

  const known = h(
    "datalist",
    { id: "data-sets" },
    names.map((value) => h("option", { value })),
  );
  const about = h(
    "p.muted",
    "The case expects this run's output, and its tools answer as they did. A new name makes a new file.",
  );
  dialog("Add to a data set", [about, labelled("Data set", name), known], {
    confirm: "Add",
    submit,
  });
}
