// The escalation inbox.

import { api, poll } from "../../api.js";
import { href, note } from "../../routes.js";
import { section } from "../../ui/data.js";
import { fill, h, isTyping, redraw } from "../../ui/dom.js";
import { NONE, ago, brief, clock, count, duration, titled } from "../../ui/format.js";
import { toast } from "../../ui/overlays.js";
import { badge, card, empty, figures, linkButton, notice, select, tabs } from "../../ui/widgets.js";
import { decisionForm } from "./decision.js";

const TABS = { "#/review": "Open", "#/review?closed=1": "Closed" };
const KEYS = [
  ["J", "K", "move"],
  ["1", "9", "choose"],
  ["Enter", null, "send"],
  ["Esc", null, "leave a field"],
];

export function reviewView({ parts, query, signal, isOwner }) {
  const [list, detail, filters, trouble] = [
    h(".inbox", { role: "listbox", tabindex: 0, "aria-label": "Escalations" }),
    h(".page.narrow"),
    h(".row"),
    h(".banners"),
  ];
  const decided = new Set(); // the server's list may be a moment behind
  let [all, current, form, assignee, wanted] = [[], null, null, "", parts[0]];

  async function load() {
    const inbox = await api.get("escalations", { closed: query.closed, assignee });
    all = inbox.escalations.filter(({ id }) => !decided.has(id));
    const whom = [...new Set([...inbox.assignees, assignee].filter(Boolean))];
    const choose = (value) => ((assignee = value), open(null), refresh());
    redraw(filters, [whom, inbox.total], () => [
      inbox.total > inbox.escalations.length &&
        h("span.muted", `The first ${count(inbox.escalations.length)} of ${count(inbox.total)}`),
      whom.length > 0 && select("Assignee", [["", "For anyone"], ...whom], assignee, choose),
    ]);
    // A refresh never replaces the escalation that a person has open.
    if (wanted) {
      const id = wanted;
      wanted = null;
      open(
        all.find((each) => each.id === id) ??
          (await api.get(`escalations/${encodeURIComponent(id)}`)),
      );
    } else if (!current) open(all[0]);
    drawList();
  }

  function open(escalation) {
    current = escalation;
    form =
      current?.status === "open"
        ? decisionForm(current, (answer) => decide(escalation, answer))
        : null;
    if (!signal.aborted) note(current ? ["review", current.id] : ["review"], query);
    const nothing = query.closed
      ? empty(
          "inbox",
          "None is closed yet",
          "Decided, timed-out and cancelled escalations show here.",
        )
      : empty("check", "Nothing to review", "When a run asks a person, its question appears here.");
    fill(detail, current ? detailOf(current, form, isOwner) : nothing);
    drawList();
  }

  async function decide(escalation, answer) {
    const { applied } = await api.post(
      `escalations/${encodeURIComponent(escalation.id)}/decision`,
      answer,
    );
    toast(
      `Decided: ${answer.outcome}. It takes effect ${applied ? "now" : "once workers serve decisions and the node that asked"}.`,
    );
    const index = all.findIndex(({ id }) => id === escalation.id);
    decided.add(escalation.id);
    all = all.filter(({ id }) => !decided.has(id));
    if (current !== escalation) return drawList();
    open(all[Math.max(index, 0)] ?? all.at(-1));
    list.focus();
  }

  function drawList() {
    list.hidden = !all.length;
    redraw(list, [all.map((each) => [each.id, ago(each.opened_at)]), current?.id], () =>
      all.map((each) => itemOf(each, each.id === current?.id, () => open(each))),
    );
  }

  function onKey(event) {
    if (event.key === "Escape") list.focus();
    if (
      isTyping(event) ||
      event.ctrlKey ||
      event.metaKey ||
      event.altKey ||
      document.querySelector("dialog")
    )
      return;
    const arrows = event.target.type === "radio" ? {} : { ArrowDown: 1, ArrowUp: -1 };
    const by = { j: 1, k: -1, ...arrows }[
      event.key.length > 1 ? event.key : event.key.toLowerCase()
    ];
    if (by) {
      const next = all[all.findIndex(({ id }) => id === current?.id) + by];
      if (next) open(next);
      list.querySelector("[aria-selected=true]")?.scrollIntoView({ block: "nearest" });
    } else if (/^[1-9]$/.test(event.key)) form?.choose(event.key - 1);
    else return;
    event.preventDefault();
  }

  addEventListener("keydown", onKey, { signal });
  const refresh = poll(signal, 2, load, (error) =>
    redraw(trouble, error?.message ?? null, (text) => text && notice("bad", text)),
  );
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

const questionOf = ({ details, description, name }) =>
  brief(details.question) || description || titled(name);

function itemOf(escalation, isCurrent, onclick) {
  const { name, priority, status, assignee, opened_at: openedAt } = escalation;
  const flag =
    status === "open"
      ? priority !== "normal" && badge(priority)
      : badge(escalation.decision?.outcome ?? status, "plain");
  return h(
    ".list-item",
    { role: "option", "aria-selected": isCurrent, onclick },
    h("p", questionOf(escalation)),
    h(
      ".row",
      flag,
      h(
        "small.muted",
        [name, assignee && `for ${assignee}`, ago(openedAt)].filter(Boolean).join(" · "),
      ),
    ),
  );
}

function detailOf(escalation, form, isOwner) {
  const { question, ...others } = escalation.details;
  const { decision, deadline, status } = escalation;
  const left = deadline && Date.parse(deadline) - Date.now();
  const outcome = decision
    ? {
        outcome: decision.outcome,
        ...decision.fields,
        by: decision.by ?? NONE,
        comment: decision.comment ?? NONE,
      }
    : titled(status);
  return [
    h(
      ".row.top-aligned",
      h("h2.question.grow", questionOf(escalation)),
      isOwner && linkButton("Show the run", href(["runs", escalation.root_run_id]), "list"),
    ),
    question && escalation.description && h("p.muted", escalation.description),
    figures([
      ["Event ID", String(escalation.event_id ?? NONE)],
      ["Asked by", escalation.name],
      ["For", escalation.assignee ?? "anyone"],
      ["Priority", escalation.priority],
      ["Asked", clock(escalation.opened_at)],
      deadline && status === "open" && ["Time left", left > 0 ? duration(left) : badge("overdue")],
    ]),
    Object.entries(others).map(([name, value]) => section(titled(name), value)),
    card("Decision", h(".card-body", form?.element ?? section("Closed", outcome))),
  ];
}
