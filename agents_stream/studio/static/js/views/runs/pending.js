// What a run that has not ended is waiting for.

import { href } from "../../routes.js";
import { section } from "../../ui/data.js";
import { h } from "../../ui/dom.js";
import { clock, count, duration } from "../../ui/format.js";
import { badge, card, figures, linkButton, notice } from "../../ui/widgets.js";

const MOST_SHOWN = 5;

/** The status and tone for a run or step that something holds up, or else null. */
export function holdUpOf(pending) {
  if (pending.some((step) => step.paused)) return ["paused", "caution"];
  if (pending.some((step) => !step.is_served)) return ["no worker", "bad"];
  if (pending.some((step) => step.failing)) return ["retrying", "bad"];
  return pending.some((step) => step.outage) ? ["held up", "bad"] : null;
}

export function pendingCards(pending) {
  // A loop may have hundreds, and those that are held up matter most.
  const ordered = pending.toSorted((one, other) => !holdUpOf([one]) - !holdUpOf([other]));
  const more = pending.length - MOST_SHOWN;
  return [
    ordered.slice(0, MOST_SHOWN).map(pendingCard),
    more > 0 && h("p.muted", `And ${count(more)} more pending.`),
  ];
}

function pendingCard(step) {
  const { failing, since, paused, outage } = step;
  const name = step.node + step.place.map((index) => `[${index}]`).join("");
  const holdUp = holdUpOf([step]);
  const facts = [
    since && ["Since", `${clock(since)} (${between(since, Date.now())})`],
    failing?.call && ["Call", failing.call.replace(/^(chat|execute_tool) /, "")],
    failing && ["Attempts", count(failing.attempts)],
    failing && ["Next try", nextTry(step)],
  ];
  const body = h(
    ".card-body.stack",
    paused && notice("caution", paused, linkButton("Resume…", href(["operate"]))),
    !step.is_served &&
      notice(
        "bad",
        `No worker serves '${step.node}'. The run goes on when one does: \`agents-stream worker\` starts one.`,
      ),
    outage && !failing && notice("bad", `${outage} The step waits until that is over.`),
    facts.some(Boolean) && figures(facts),
    failing && section(`Last error, at ${clock(failing.failed_at)}`, failing.error, "bad"),
  );
  const element = card(`Pending: ${name}`, body, holdUp && badge(...holdUp));
  element.classList.add("pending");
  return element;
}

function nextTry({ failing: { next_try_at: at }, paused, is_served: isServed }) {
  if (paused) return "once resumed";
  if (!isServed) return "once a worker serves it";
  if (!at || Date.parse(at) < Date.now()) return "under way, or in its turn";
  return `${clock(at)} at the earliest`;
}

const between = (start, end) =>
  duration(Math.max(Math.round((end - Date.parse(start)) / 1000), 1) * 1000);
