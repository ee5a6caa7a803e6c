// One run of a conversation: its events, its waits, its result, and what it changed in the state.

import { href } from "../../routes.js";
import { data } from "../../ui/data.js";
import { h } from "../../ui/dom.js";
import { clock } from "../../ui/format.js";
import { icon } from "../../ui/icons.js";
import { badge, card, prose, toneOf } from "../../ui/widgets.js";

const AWAITED = {
  event: "an event",
  question: "a decision",
  timer: "a time",
  child_run: "another flow",
};

export const statusBadge = (status) => badge(status, status === "under_way" ? "busy" : undefined);
export const eventName = (id) => (id === null ? "Event" : `Event ${id}`);
const runLink = (id, text) => h("a", { href: href(["runs", id]) }, text);

export function runCard(run, content) {
  const entries = [
    run.merged.map((id) =>
      entry(
        "merge",
        [eventName(id), " ", badge("merged")],
        null,
        h("p.help", "It joined this run's burst. Its content is not kept."),
      ),
    ),
    run.retry_of
      ? entry("redo", ["A retry of ", runLink(run.retry_of, "a failed run")], run.started_at)
      : entry("chat", eventName(run.event_id), run.started_at, shown(run.event)),
    run.moments.map(momentEntry),
    resultEntry(run),
    content !== "none" && stateEntry(run),
  ];
  const title = runLink(run.run_id, ["Run ", h("code", run.run_id.slice(0, 8))]);
  return card(title, h("ol.timeline", entries), statusBadge(run.status));
}

function entry(name, title, at, ...body) {
  return h(
    "li",
    icon(name),
    h("p", title),
    h("time.muted", at && clock(at)),
    h(".entry-body", body),
  );
}

const shown = (value) => value !== null && h(".datum-body", data(value));

function momentEntry({ kind, node, at, waits_for: awaited, escalations, outcome, by, ...event }) {
  const where = node && [" at ", h("code", node)];
  if (kind === "delivered")
    return entry(
      "chat",
      [eventName(event.event_id), where, " ", badge("delivered")],
      at,
      shown(event.event),
    );
  if (kind === "decision")
    return entry("person", ["Decided: ", h("strong", outcome), by && `, by ${by}`], at);
  if (kind === "timeout") return entry("clock", ["No decision came in time", where], at);
  const what = awaited.map((each) => AWAITED[each] ?? each).join(" and ");
  const links = escalations.map((id) => [
    " · ",
    h("a", { href: href(["review", id]) }, "Open the escalation"),
  ]);
  return entry(
    escalations.length ? "inbox" : "clock",
    [`Began to wait for ${what}`, where, links],
    at,
  );
}

function resultEntry({ status, error, output, output_of: node, finished_at: at }) {
  if (error) {
    const cause = h("p.toned", { "data-tone": toneOf(status) }, prose(error.message));
    return entry(
      "warning",
      [`Ended as ${status} at `, h("code", error.node), ": ", h("code", error.code)],
      at,
      cause,
    );
  }
  if (status !== "succeeded") return null;
  const about =
    node &&
    h("p.help", prose(`This is the output of \`${node}\`. The run's page has the whole result.`));
  return entry("check", "Succeeded", at, shown(output), about);
}

function stateEntry({ changes, state, not_compared: masked, is_traced: isTraced }) {
  if (!changes) {
    const began =
      state && h("details", h("summary.help", "Show the state that it began with…"), shown(state));
    return (
      isTraced &&
      entry("braces", h("span.muted", "What it changed in the state is not known"), null, began)
    );
  }
  const literal = (value) => h("span.data-literal", JSON.stringify(value));
  const change = ({ field, before, after }) => [
    h("dt", field),
    h("dd", literal(before), " → ", literal(after)),
  ];
  if (!changes.length && !masked.length) return null;
  return entry(
    "braces",
    changes.length ? "Changed the state" : "May have changed the state",
    null,
    changes.length > 0 && h("dl.data.changes", changes.map(change)),
    masked.length > 0 &&
      h("p.help", `Masked or shortened, and so not compared: ${masked.join(", ")}.`),
  );
}
