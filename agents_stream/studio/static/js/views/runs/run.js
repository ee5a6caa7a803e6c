// One run: its path on the canvas, what it is waiting for, and its waterfall.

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
import { badge, button, card, empty, figures, linkButton, notice } from "../../ui/widgets.js";
import { askToCancel } from "../operate/cancel.js";
import { askToAdd } from "./add_case.js";
import { STALE_RETRY } from "./dead_letters.js";
import { holdUpOf, pendingCards } from "./pending.js";

const ENDED = ["succeeded", "blocked", "failed"];
const LAST_LIST = "agents-stream.run-list";

// The list keeps its filters in its address, to which a run's back link returns.
addEventListener("hashchange", ({ oldURL }) => {
  const { hash } = new URL(oldURL);
  if (/^#\/runs(\/dead)?(\?|$)/.test(hash)) sessionStorage.setItem(LAST_LIST, hash);
});

export async function runView(id, { query, signal }) {
  const path = `runs/${encodeURIComponent(id)}`;
  const waterfall = createWaterfall();
  const graph = createGraph({ onSelect: (name) => (graph.select(name), waterfall.open(name)) });
  const [heading, summary, waiting] = [h(".toolbar"), h(".stack"), h(".stack")];
  const [trouble, steps, outcome] = [h(".stack"), h("div"), h("div")];
  const problems = {};
  let lastRead;
  // `retry` is undefined until it is known whether there is one.
  let [run, result, pending, retry] = [await api.get(path, query), null, [], undefined];
  const hasEnded = () => ENDED.includes(run.status);

  function draw() {
    if (hasEnded()) pending = [];
    const holdUp = holdUpOf(pending);
    const retryOf = [run.steps[0], result, ...pending].find((each) => each?.retry_of)?.retry_of;
    redraw(heading, [run.run_id, run.status, run.steps.length > 0, holdUp, retry === null], () => [
      titleOf(run, holdUp, query.flow),
      !query.flow && actionsOf(run, retry, { onCancel: refresh, onRefusal: refreshRetry }),
    ]);
    redraw(summary, [run, result, retryOf, retry], () => [
      run.run_id !== id && notice("plain", `Event ${id} started no run. This run took it.`),
      figuresOf(run, relatedTo(run, result, retryOf, retry, query.flow)),
      noticesOf(run),
    ]);
    // Its times are told from now.
    redraw(waiting, [pending, pending.length && lastRead], () => pendingCards(pending));
    redraw(
      outcome,
      result,
      () =>
        result?.status === "succeeded" &&
        card("Result", h(".card-body", section("Output", result.output ?? "null"))),
    );
    redraw(steps, [run, pending.length > 0], () => {
      waterfall.show(run.steps);
      graph.showPath(run.steps, { isRunning: run.status === "running" });
      graph.annotate((name) => timeIn(run.steps, name));
      if (run.steps.length) return card("Steps", waterfall.element);
      return !pending.length && !hasEnded() && notBegun();
    });
  }

  // The steps may come from the monitor, which can lag behind the result.
  async function readRun() {
    if (hasEnded() && (result || query.flow)) return;
    if (hasEnded()) result = await api.get(`${path}/result`);
    const before = run;
    run = await api.get(path, query);
    if (run.steps.length !== before.steps.length) {
      const done = run.steps.slice(before.steps.length).map((step) => step.node);
      pending = pending.filter((step) => !done.includes(step.node));
    }
    if (run.status !== before.status) refreshRetry();
    draw();
  }

  async function readPending() {
    if (hasEnded()) return;
    const found = await api.get(`${path}/pending`, query);
    // That a run has yet to begin is told better by `notBegun`, unless something holds it up.
    pending = found.filter((step) => step.node !== "start" || holdUpOf([step]));
    lastRead = Date.now();
    draw();
  }

  async function readRetry() {
    if (run.status !== "failed" || retry || query.flow) return;
    retry = (await api.get(`runs/${run.run_id}/retry`))?.run_id ?? null;
    draw();
  }

  const follow = (seconds, read) =>
    poll(signal, seconds, read, (error) => {
      problems[read.name] = error?.message;
      redraw(trouble, Object.values(problems).find(Boolean) ?? null, (text) =>
        text ? notice("bad", `This page may be out of date. ${text}`) : null,
      );
    });
  const [refreshRetry, refresh] = [follow(15, readRetry), follow(0.7, readRun)];
  follow(2, readPending);
  graph.draw(graphOf(draft.saved.content ?? {}));
  draw();
  const detail = h(".page.run-detail", trouble, summary, waiting, steps, outcome);
  return h(
    ".view",
    heading,
    query.flow ? detail : h(".split.run", h(".pane", graph.element), detail),
  );
}

function notBegun() {
  return draft.saved.content?.conversation
    ? empty(
        "clock",
        "Waiting for its turn",
        "The run begins when a worker has taken the event, and its key's earlier runs have ended.",
      )
    : empty(
        "clock",
        "Waiting for a worker",
        "The event is on its topic. The run begins when a worker takes it.",
      );
}

function titleOf({ run_id: id, status }, holdUp, childFlow) {
  const list = sessionStorage.getItem(LAST_LIST) ?? href(["runs"]);
  return [
    h("a.button", { href: list, "data-kind": "icon", "aria-label": "All runs" }, icon("back")),
    h("h2", childFlow ? `Run of ${childFlow}` : "Run"),
    h("code.muted", id),
    holdUp ? badge(...holdUp) : badge(status),
    h(".grow"),
  ];
}

function actionsOf({ run_id: id, status, steps }, retry, { onCancel, onRefusal }) {
  async function askToRetry() {
    const { runs, stale } = await api
      .post("dead-letters/retries", { runs: [id] })
      .catch((error) => {
        onRefusal(); // someone else may have retried it
        throw error;
      });
    if (stale.length) throw new Error(`This run was not retried. ${STALE_RETRY}`);
    if (!runs[id]) throw new Error("This run was too large to keep. Send its event again.");
    go(["runs", runs[id]]);
  }

  // A retry begins at the node that failed, so only the first run's trace has the event.
  const hasEvent = steps.some((step) => step.node === "start");
  const hasEnded = ENDED.includes(status);
  return [
    hasEvent && hasEnded && button("Add to a data set", () => askToAdd(id), { icon: "flask" }),
    hasEvent && linkButton("Replay in the debugger", href(["debug"], { run: id }), "debug"),
    !hasEnded && button("Cancel", () => askToCancel({ run: id }, onCancel), { icon: "stop" }),
    retry === null && button("Retry", askToRetry, { icon: "loop", kind: "primary" }),
  ];
}

/** Figures that link to other runs, and to the conversation. */
function relatedTo({ run_id: id, steps }, result, retryOf, retry, childFlow) {
  const link = (run, query) => h("a.mono", { href: href(["runs", run], query) }, run.slice(0, 8));
  const [parent, key] = [steps[0]?.parent, result?.conversation_key];
  const conversation = key
    ? h("a", { href: href(["conversations", key], { tenant: result.tenant }), title: key }, key)
    : draft.saved.content?.conversation &&
      !(result || childFlow) &&
      h("a", { href: href(["conversations"], { run: id }) }, "Timeline");
  const caller = parent?.flow === draft.saved.name ? {} : { flow: parent?.flow };
  return [
    retryOf && ["Retry of", link(retryOf)],
    retry && ["Retried as", link(retry)],
    parent && ["Called by", link(parent.run_id, caller)],
    conversation && ["Conversation", conversation],
  ];
}

function figuresOf({ steps, status }, related) {
  if (!steps.length) return related.some(Boolean) && figures(related);
  const counted = [
    ...new Map(
      steps.toSorted((a, b) => a.attempt - b.attempt).map((step) => [step.step_id, step]),
    ).values(),
  ];
  const sum = (read) => counted.reduce((total, step) => total + read(step.usage), 0);
  const end = Math.max(...steps.map((step) => Date.parse(step.started_at) + step.duration_ms));
  const [first, versions] = [steps[0], new Set(steps.map((step) => step.flow_version))];
  const whole = (text) => h("span", { title: text }, text);
  return figures([
    ["Event ID", whole(String(first.event_id ?? NONE))],
    first.tenant && ["Tenant", whole(first.tenant)],
    ["Started", clock(first.started_at)],
    ["Took", ENDED.includes(status) ? duration(end - Date.parse(first.started_at)) : NONE],
    ["Model calls", count(sum((usage) => usage.model_calls))],
    ["Tokens", count(sum(tokensOf))],
    ["Cost", cost(sum((usage) => usage.cost))],
    ["Flow version", h("span.mono", whole([...versions].join(" → ")))],
    ...related,
  ]);
}

function noticesOf({ steps, status }) {
  const error =
    status !== "succeeded" && ENDED.includes(status) && steps.findLast((step) => step.error)?.error;
  return [
    error &&
      notice(status === "failed" ? "bad" : "caution", `At '${error.node}': ${error.message}`),
    steps.length > 0 &&
      !steps[0].parent &&
      steps.at(-1).flow_version !== draft.saved.version &&
      notice("plain", "This ran under another version of the flow than the canvas shows."),
  ];
}

function timeIn(steps, node) {
  const own = steps.filter((step) => step.node === node);
  return own.length > 0 && badge(duration(own.reduce((sum, step) => sum + step.duration_ms, 0)));
}
