// The escalation inbox.

import { api, poll } from "../../api.js";
import { href } from "../../routes.js";
import { fill, h, isTyping, redraw } from "../../ui/dom.js";
import { ago, count } from "../../ui/format.js";
import { toast } from "../../ui/overlays.js";
import { badge, empty, select, showFailure, tabs } from "../../ui/widgets.js";
import { keepClaim } from "./claim.js";
import { escalationPane, pathOf, questionOf } from "./escalation.js";

const TABS = { "#/review": "Open", "#/review?closed=1": "Closed" };
const KEYS = [
  ["J", "K", "move"],
  ["1", "9", "choose"],
  ["Enter", null, "send"],
  ["Esc", null, "leave a field"],
];
const NOTHING = {
  closed: [
    "inbox",
    "None is closed yet",
    "Decided, timed-out and cancelled escalations show here.",
  ],
  open: ["check", "Nothing to review", "When a run asks a person, its question appears here."],
  claimed: ["person", "Others have the rest", "The next free one opens here by itself."],
};

// By ID, so that what was entered outlasts a look at another escalation, tab or view.
const panes = new Map();
/** What a pane calls. It is the latest view's, since a pane may have been built by an earlier one. */
let actions;

export function reviewView({ parts, query, signal, note, isOwner }) {
  const [list, detail, filters, trouble] = [
    h(".inbox", { role: "listbox", tabindex: 0, "aria-label": "Escalations" }),
    h(".page.narrow"),
    h(".row"),
    h(".banners"),
  ];
  const decided = new Set(); // the server's list may be a moment behind
  let [all, others, assignee, wanted, clockOffset] = [[], {}, "", parts[0], 0];
  // The open item: `{escalation, pane}`, or `{missing}`. Only a person's action replaces it.
  let current = null;
  let place = 0; // where it is in the list, or was until it closed
  let isSending = false;
  const openId = () => (current?.escalation?.status === "open" ? current.escalation.id : null);
  const claim = keepClaim(signal, openId, (held) => ((others = held), draw()));
  actions = { decide, takeOver: claim.takeOver, move };

  async function load() {
    const asked = { closed: query.closed, assignee, holder: claim.holder };
    const inbox = await api.get("escalations", asked);
    if (asked.assignee !== assignee) return;
    all = inbox.escalations.filter(({ id }) => !decided.has(id));
    [others, clockOffset] = [inbox.claims, Date.parse(inbox.now) - Date.now()];
    const whom = [...new Set([...inbox.assignees, assignee].filter(Boolean))];
    const choose = (value) => (([assignee, current] = [value, null]), fill(detail), refresh());
    redraw(filters, [whom, inbox.total], () => [
      inbox.total > inbox.escalations.length &&
        h("span.muted", `The first ${count(inbox.escalations.length)} of ${count(inbox.total)}`),
      whom.length > 0 && select("Assignee", [["", "All assignees"], ...whom], assignee, choose),
    ]);
    if (wanted) await openWanted();
    else if (!current) await openFirstFree(all);
    else if (openId() && !isSending && !all.some(({ id }) => id === openId()))
      await reread(current);
    draw();
  }

  async function openWanted() {
    const found = all.find(({ id }) => id === wanted) ?? (await read(wanted));
    wanted = null;
    if (found.missing) showMissing(found.missing);
    else await pick(found);
  }

  /** It has left the list: it has closed or was erased, or the list is cut off before it. */
  async function reread(item) {
    const found = await read(item.escalation.id);
    if (current !== item || isSending) return;
    if (found.missing) showMissing("It has been erased, together with its run.");
    else item.escalation = found;
  }

  function showMissing(missing) {
    current = { missing };
    fill(detail, empty("warning", "This escalation is not here", missing));
  }

  function open(escalation) {
    if (signal.aborted) return;
    note(escalation ? ["review", escalation.id] : ["review"], query);
    if (!escalation) {
      current = null;
      const why = query.closed ? "closed" : all.length ? "claimed" : "open";
      fill(detail, empty(...NOTHING[why]));
      return draw();
    }
    for (const [id, { form }] of panes) if (!form?.isInUse) panes.delete(id);
    const pane =
      panes.get(escalation.id) ??
      escalationPane(escalation, {
        isOwner,
        decide: (answer) => actions.decide(escalation, answer),
        takeOver: () => actions.takeOver(escalation.id),
        next: () => actions.move(1),
      });
    panes.set(escalation.id, pane);
    current = { escalation, pane };
    fill(detail, pane.element);
    detail.scrollTop = 0;
    draw();
    list.querySelector("[aria-selected=true]")?.scrollIntoView({ block: "nearest" });
  }

  /** Opens this one, whoever holds it, and claims it if it is free. */
  async function pick(escalation) {
    if (escalation.id !== current?.escalation?.id) open(escalation);
    await claim.first(openId() ? [escalation.id] : []);
  }

  async function openFirstFree(candidates) {
    if (query.closed || !candidates.length) return open(candidates[0]);
    const before = current;
    const id = await claim.first(candidates.map((each) => each.id));
    if (current === before) open(candidates.find((each) => each.id === id));
  }

  /** To the next one that is free. It opens at once, so that the keys that follow reach it. */
  async function move(by) {
    const isListed = all[place]?.id === current?.escalation?.id;
    const [before, after] = [all.slice(0, place).reverse(), all.slice(place + isListed)];
    const [ahead, behind] = by > 0 ? [after, before] : [before, after];
    const free = (isListed ? ahead : [...ahead, ...behind]).filter(({ id }) => !(id in others));
    if (!free.length && isListed) return;
    open(free[0]);
    list.focus();
    if (!openId()) return;
    const opened = current;
    const id = await claim.first(free.map((each) => each.id));
    const lostIt = current === opened && id && id !== opened.escalation.id;
    if (lostIt && !opened.pane.form.isInUse) open(free.find((each) => each.id === id));
  }

  async function decide({ id }, answer) {
    const item = current;
    isSending = true;
    try {
      const signed = { ...answer, holder: claim.holder };
      const { applied } = await api.post(`${pathOf(id)}/decision`, signed);
      const later = " It takes effect once workers serve decisions and the node that asked.";
      toast(`Decided: ${answer.outcome}.${applied ? "" : later}`);
      decided.add(id);
      panes.delete(id);
      all = all.filter((each) => each.id !== id);
      if (current !== item) return draw();
      item.pane.form.lock(true);
      const nearest = [...all.slice(place), ...all.slice(0, place).reverse()];
      await openFirstFree(nearest).catch(() => open(null)); // the decision stands; polling goes on
      list.focus();
    } finally {
      isSending = false;
      refresh();
    }
  }

  function tick() {
    current?.pane?.show(current.escalation, others[openId()], Date.now() + clockOffset);
  }

  function draw() {
    const id = current?.escalation?.id;
    const index = all.findIndex((each) => each.id === id);
    if (index >= 0) place = index;
    tick();
    list.hidden = !all.length;
    redraw(list, [all.map((each) => [each.id, ago(each.opened_at)]), id, others], () =>
      all.map((each) => itemOf(each, each.id === id, others, () => pick(each).catch(report))),
    );
  }

  function onKey(event) {
    if (event.key === "Escape") (document.activeElement.blur(), list.focus());
    const isModified = event.ctrlKey || event.metaKey || event.altKey;
    if (isForField(event) || isModified || document.querySelector("dialog")) return;
    const arrows = event.target.type === "radio" ? {} : { ArrowDown: 1, ArrowUp: -1 };
    const by = { j: 1, J: 1, k: -1, K: -1, ...arrows }[event.key];
    if (by) move(by).catch(report);
    else if (/^[1-9]$/.test(event.key)) current?.pane?.form?.choose(event.key - 1);
    else return;
    event.preventDefault();
  }

  const report = (error) => showFailure(trouble, error);
  addEventListener("keydown", onKey, { signal });
  const refresh = poll(signal, 2, load, report);
  const ticking = setInterval(tick, 250); // or the clock would skip a second now and then
  signal.addEventListener("abort", () => clearInterval(ticking));
  const hints = KEYS.map(([first, last, meaning]) =>
    h("span.hint", h("kbd", first), last && [first === "1" ? "–" : "", h("kbd", last)], meaning),
  );
  return h(
    ".view",
    h(".toolbar", tabs(TABS, href(["review"], query)), hints, filters),
    trouble,
    h(".split.master", list, detail),
  );
}

/** A list of choices would swallow the digit of a change of mind, and Enter send the first one. */
function isForField(event) {
  const { target, key } = event;
  if (!target.matches(".decision select") || !/^[1-9]$/.test(key)) return isTyping(event);
  return [...target.options].some(({ text }) => text.startsWith(key));
}

/** Resolves to the escalation, or to `{missing}` with the reason. */
function read(id) {
  return api.get(pathOf(id)).catch((error) => {
    if (error.status !== 404) throw error;
    return { missing: error.message };
  });
}

function itemOf(escalation, isCurrent, others, onclick) {
  const { id, name, priority, status, assignee, opened_at: openedAt } = escalation;
  const isOpen = status === "open";
  const facts = [escalation.event_id, name, assignee && `for ${assignee}`, ago(openedAt)];
  return h(
    ".list-item",
    { role: "option", "aria-selected": isCurrent, onclick },
    h("p", questionOf(escalation)),
    h(
      ".row",
      isOpen
        ? priority !== "normal" && badge(priority)
        : badge(escalation.decision?.outcome ?? status, "plain"),
      isOpen &&
        id in others &&
        h(
          "span.badge.claimed",
          { "data-tone": "busy" },
          `with ${others[id] ?? "another reviewer"}`,
        ),
      h("small.muted", facts.filter(Boolean).join(" · ")),
    ),
  );
}
