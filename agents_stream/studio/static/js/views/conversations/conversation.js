// One conversation, live: its timeline, beside its state, its queue and its agents' histories.

import { api, poll } from "../../api.js";
import { href } from "../../routes.js";
import { data, section } from "../../ui/data.js";
import { h, redraw } from "../../ui/dom.js";
import { clock, count, plural } from "../../ui/format.js";
import { button, card, empty, notice, prose } from "../../ui/widgets.js";
import { askToCancel } from "../operate/cancel.js";
import { askToForget } from "./forget.js";
import { eventName, runCard, statusBadge } from "./timeline.js";

const GOING_ON = ["running", "waiting", "under_way"];

export function conversationPage(key, tenant, signal) {
  const [head, trouble, notes] = [h(".row"), h(".stack"), h(".stack")];
  const [runs, side] = [h(".stack", h("p.muted", "Reading the conversation…")), h(".stack")];

  async function load() {
    const timeline = await api.get("conversations/timeline", { key, tenant });
    const { stored, content } = timeline;
    const last = timeline.runs.findLast((run) => GOING_ON.includes(run.status));
    const isKnown = Boolean(stored) || timeline.runs.length > 0;
    const status = stored?.waiting_at
      ? "waiting"
      : (last?.status ?? (stored?.queued ? "queued" : stored && "idle"));
    redraw(head, [status, isKnown], () => heading(status, isKnown));
    redraw(notes, gapsOf(timeline), (gaps) => gaps.map((gap) => notice("plain", gap)));
    const isAtEnd = runs.scrollHeight - runs.scrollTop - runs.clientHeight < 10;
    redraw(runs, [timeline.runs, isKnown], () =>
      isKnown ? timeline.runs.map((run) => runCard(run, content)) : unknown(),
    );
    redraw(side, [stored, isKnown], () => isKnown && storedCards(timeline));
    if (isAtEnd) runs.scrollTop = runs.scrollHeight;
  }

  function heading(status, isKnown) {
    const isBusy = Boolean(status) && status !== "idle";
    return [
      h("h2.page-title.key-title", key),
      tenant && h("span.muted", `of ${tenant}`),
      status && statusBadge(status),
      h(".grow"),
      isBusy &&
        button("Cancel its runs", () => askToCancel({ key, tenant }, refresh), { icon: "stop" }),
      isKnown && button("Forget", () => askToForget(key, tenant, refresh), { icon: "trash" }),
    ];
  }

  const showTrouble = (error) =>
    redraw(
      trouble,
      error?.message,
      (text) => text && notice("bad", `This is not up to date. ${text}`),
    );
  redraw(head, null, () => heading());
  const refresh = poll(signal, 1.5, load, showTrouble);
  return h(".page", head, trouble, notes, h(".conversation", runs, side));
}

const unknown = () =>
  empty(
    "chat",
    "Nothing under this key",
    "No worker has read an event with it, or it has expired or was forgotten. In a flow with `input.tenant`, a key is one tenant's.",
  );

function gapsOf({ runs, content, may_have_older_runs: mayHaveOlder }) {
  const untraced = runs.filter((run) => !run.is_traced).length;
  return [
    content === "none" &&
      "The flow has `traces.content: none`, so events, outputs and values are left out.",
    untraced > 0 &&
      `The monitor has no current trace of ${plural(untraced, "run")}, whose events, waits and changes are therefore missing. It is behind or not running, or they have expired.`,
    mayHaveOlder && runs.length > 0 && "There may be earlier runs than these.",
  ].filter(Boolean);
}

function storedCards({ stored, content, hides_queue: hidesQueue }) {
  const box = (title, ...body) => card(title, h(".card-body", body));
  const muted = (text) => h("p.muted", prose(text));
  if (!stored)
    return box(
      "State",
      muted(
        "Nothing is stored under this key now. Its state has expired or was forgotten, or none of its events began a run.",
      ),
    );
  const { state, queue, queued, due, waiting_at: node, idle_since: idleSince } = stored;
  const names = Object.keys(state);
  const queuedEvent = (each) =>
    h(
      ".queued-event",
      h("small.muted", `${eventName(each.event_id)} · ${clock(each.at)}`),
      each.retry_of
        ? h("p", "A retry of ", h("a", { href: href(["runs", each.retry_of]) }, "a failed run"))
        : Object.keys(each.event).length > 0 && data(each.event),
    );
  const history = ([agent, exchanges]) =>
    box(
      `History of ${agent}`,
      content === "none"
        ? muted(plural(exchanges.length, "exchange"))
        : exchanges.map(({ prompt, answer }) => [
            section("Asked", prompt),
            section("Answered", answer),
          ]),
    );
  return [
    box(
      "State",
      !names.length
        ? muted("It is empty.")
        : content === "none"
          ? muted(names.join(", "))
          : data(state),
      node &&
        muted(
          `Waits for an event at \`${node}\`, ${due ? `until ${clock(due)}` : "with no timeout"}.`,
        ),
      !node && due && muted(`A burst is open until ${clock(due)}.`),
      idleSince && muted(`Idle since ${clock(idleSince)}.`),
    ),
    box(
      queued ? `Queue: ${plural(queued, "event")}` : "Queue",
      !queued && muted("No event is queued."),
      queued > 0 && hidesQueue && muted("Their content is hidden until guardrails have seen it."),
      queued > 0 && h(".stack.queue", { tabindex: 0 }, queue.map(queuedEvent)),
      queued > queue.length && muted(`And ${count(queued - queue.length)} more.`),
    ),
    Object.entries(stored.history).map(history),
  ];
}
