// One escalation: its question, its run's input, and its form or how it closed.

import { api } from "../../api.js";
import { href } from "../../routes.js";
import { section } from "../../ui/data.js";
import { fill, h, redraw } from "../../ui/dom.js";
import { NONE, brief, clock, titled } from "../../ui/format.js";
import { badge, button, card, figures, linkButton, notice, optional } from "../../ui/widgets.js";
import { keepUserName, userName } from "../../user.js";
import { decisionForm } from "./decision.js";

export const pathOf = (id) => `escalations/${encodeURIComponent(id)}`;

export const questionOf = ({ details, description, name }) =>
  brief(details.question) || description || titled(name);

/** It is built once, so that `show` can follow the escalation while a person types. */
export function escalationPane(first, { isOwner, decide, takeOver, next }) {
  const [facts, standing, input, record] = [h("div"), h(".standing"), h("div"), h(".stack")];
  const comment = h("input");
  const by = h("input", {
    value: userName(),
    maxlength: 200,
    oninput: () => keepUserName(by.value),
  });
  const signed = (answer) => ({
    ...answer,
    by: by.value.trim() || null,
    comment: comment.value.trim() || null,
  });
  const form =
    first.status !== "open"
      ? null
      : decisionForm(first, (answer) => decide(signed(answer)), {
          hasKeys: true,
          more: h(".columns", optional("Comment", comment), optional("Your name", by)),
        });
  const decision = card("Decision", h(".card-body", record, form?.element));

  /** `heldBy` is undefined unless another reviewer has claimed it. `now` is the studio's time. */
  function show(escalation, heldBy, now) {
    const isOpen = escalation.status === "open";
    const isLate = isOpen && escalation.deadline && Date.parse(escalation.deadline) < now;
    const pairs = factsOf(escalation, now);
    redraw(facts, pairs, () => figures(pairs.map(withBadge)));
    const isKept = Boolean(form) && (isOpen || form.isInUse);
    redraw(standing, [escalation.status, heldBy, heldBy === null, isLate, isKept], () => {
      if (form) {
        form.lock(!isOpen || isLate || heldBy !== undefined);
        form.element.hidden = !isKept;
      }
      fill(record, !isOpen && [recordOf(escalation), isKept && h("h3", "What you entered")]);
      record.hidden = !record.hasChildNodes();
      decision.hidden = record.hidden && !isKept;
      if (!isOpen) return closedNotice(escalation, isKept, form && next);
      if (isLate) return notice("caution", "Its deadline has passed, so it will time out.");
      if (heldBy === undefined) return null;
      const text = `${heldBy ?? "Another reviewer"} is working on this one.`;
      return notice("busy", text, button("Take over", takeOver));
    });
  }

  const { question, ...others } = first.details;
  loadInput(input, first.id);
  const element = [
    h(
      ".row.top-aligned",
      h("h2.question.grow", questionOf(first)),
      isOwner && linkButton("Show the run", href(["runs", first.root_run_id]), "list"),
    ),
    question && first.description && h("p.muted", first.description),
    facts,
    standing,
    h(
      ".columns.evidence",
      input,
      Object.entries(others).map(([name, value]) => section(titled(name), value)),
    ),
    decision,
  ];
  return { element, show, form };
}

async function loadInput(place, id) {
  const show = (...body) => fill(place, h(".datum", h("h4", "The run's input"), body));
  const again = () => button("Try again", () => loadInput(place, id));
  show(h(".datum-body.muted", "Loading…"));
  try {
    const { event, missing } = await api.get(`${pathOf(id)}/input`);
    if (missing) show(notice("plain", missing, again()));
    else fill(place, section("The run's input", event));
  } catch (error) {
    show(notice("bad", error.message, again()));
  }
}

function factsOf(escalation, now) {
  const { status, deadline, opened_at: openedAt } = escalation;
  const left = deadline && Date.parse(deadline) - now;
  const time = deadline
    ? ["Time left", left > 0 ? stopwatch(left) : "overdue"]
    : ["Open for", stopwatch(now - Date.parse(openedAt))];
  return [
    ["Event ID", String(escalation.event_id ?? NONE)],
    ["Asked by", escalation.name],
    ["For", escalation.assignee ?? "anyone"],
    ["Priority", escalation.priority],
    ["Asked", clock(openedAt)],
    status === "open" ? time : ["Status", status],
    ...(status === "open" && escalation.on_timeout ? [["On timeout", escalation.on_timeout]] : []),
  ];
}

const withBadge = ([label, value]) => [
  label,
  label === "Status" || (label === "Time left" && value === "overdue") ? badge(value) : value,
];

/** Such as `4:05`, `1:04:05` or `2 d 1:04:05`. */
function stopwatch(ms) {
  const days = Math.floor(Math.max(ms, 0) / 86_400_000);
  const time = new Date(Math.max(ms, 0)).toISOString().slice(11, 19);
  return days ? `${days} d ${time.replace(/^0/, "")}` : time.replace(/^(00:)?0?/, "");
}

function closedNotice(escalation, hasUnsent, next) {
  const { status, decision, deadline, outcomes, fields, on_timeout: fallback } = escalation;
  const hasFields = outcomes[fallback] === "continue" && Object.keys(fields).length > 0;
  const values = hasFields ? ", with only the fields' defaults" : "";
  const said = {
    decided: () =>
      `${decision.by ?? "Someone"} chose '${decision.outcome}' at ${clock(decision.decided_at)}.`,
    timed_out: () =>
      `Nobody decided, and it timed out at ${clock(deadline)}.` +
      (fallback ? ` So its outcome was '${fallback}'${values}.` : ""),
    cancelled: () => "It was cancelled, and its run no longer waits for a decision.",
  }[status]();
  const unsent = hasUnsent ? " What you entered was not sent." : "";
  return next
    ? notice("caution", said + unsent, button("Next", next, { title: "J" }))
    : notice("plain", said);
}

function recordOf({ decision, outcomes }) {
  const hasFields =
    decision && outcomes[decision.outcome] !== "end" && Object.keys(decision.fields).length > 0;
  return [
    hasFields && section("With these values", decision.fields),
    section("Their comment", decision?.comment),
  ];
}
