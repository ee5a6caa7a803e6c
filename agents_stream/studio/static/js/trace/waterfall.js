// A run's steps and their spans on one time line.

import { asObject } from "../flow/structure.js";
import { href } from "../routes.js";
import { section } from "../ui/data.js";
import { fill, h } from "../ui/dom.js";
import { brief, duration } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { badge, linkButton, toneOf } from "../ui/widgets.js";
import { detailsOf, kindOf, nameOf, noteOf } from "./spans.js";

// A share of the time spent working. Longer pauses are drawn this long, so steps stay visible.
const LONGEST_PAUSE = 0.1;

/** The waterfall remembers which rows are open from one `show` to the next. */
export function createWaterfall({ links = true } = {}) {
  const [element, opened] = [h(".waterfall"), new Set()];

  function row(id, head, timed, bar, details) {
    const body = h(".waterfall-body");
    const ontoggle = () => {
      opened[fold.open ? "add" : "delete"](id);
      if (fold.open) fill(body, details());
    };
    const summary = h(
      "summary",
      h("span.waterfall-name", head),
      h("span.track", bar),
      h("span.number", duration(timed.duration_ms)),
    );
    const fold = h("details", { open: opened.has(id), ontoggle }, summary, body);
    return fold;
  }

  function drawStep(step, steps, scale) {
    const id = `${step.step_id}/${step.attempt}`;
    const isReplaced = steps.some(
      (other) => other.step_id === step.step_id && other.attempt > step.attempt,
    );
    const name = step.node + step.place.map((index) => `[${index}]`).join("");
    const status = isReplaced
      ? badge(`attempt ${step.attempt}, repeated`)
      : step.status !== "succeeded" && badge(statusOf(step, steps));
    const tone = { "data-tone": isReplaced ? "plain" : toneOf(statusOf(step, steps)) };
    const head = [
      h("span.dot", tone),
      h("strong", name),
      status,
      step.usage.memory_answers > 0 && badge("from memory"),
      step.status !== "waiting" && h("small.step-output", preview(step.output)),
    ];
    const spans = step.spans.slice(1).map((span, index) => {
      const kind = kindOf(span);
      const look = span.error ? { "data-tone": "bad" } : { "data-family": kind.family };
      const title = [
        h("span.span-mark", look, icon(kind.icon)),
        h("span", nameOf(span)),
        h("small", noteOf(span)),
      ];
      return row(`${id}/${index}`, title, span, scale.bar(span, look), () => detailsOf(span));
    });
    return h(
      ".step",
      { "data-node": step.node },
      row(id, head, step, scale.bar(step, tone), () => stepDetails(step, links)),
      spans,
    );
  }

  return {
    element,

    show(steps) {
      const scale = timeScale(steps);
      const pause = (step) =>
        scale.pauseBefore(step) && h("p.pause", `${duration(scale.pauseBefore(step))} later`);
      fill(
        element,
        steps.map((step) => [pause(step) || null, drawStep(step, steps, scale)]),
      );
    },

    open(node) {
      const rows = [...element.querySelectorAll(".step")].filter(
        (step) => step.dataset.node === node,
      );
      for (const step of rows) step.firstChild.open = true;
      rows[0]?.scrollIntoView({ block: "nearest", behavior: "smooth" });
    },
  };
}

/** An agent's `content` is its answer, unless it only repeats the typed outputs as JSON. */
function preview(output) {
  const { content, ...others } = asObject(output);
  if (typeof content !== "string") return brief(output);
  return content.startsWith("{") ? brief(others) || content : content;
}

/** A wait that is over should not look like one that is still open. */
function statusOf(step, steps) {
  const isSamePlace = (other) => other.node === step.node && `${other.place}` === `${step.place}`;
  const isOver = steps.findLast(isSamePlace).status !== "waiting";
  return step.status === "waiting" && isOver ? "waited" : step.status;
}

function stepDetails(step, links) {
  const {
    children = [],
    escalations = [],
    waits_for: waitsFor,
  } = (step.status === "waiting" && step.output) || {};
  const ways = [
    ...children.map((child) =>
      linkButton(
        `Run of ${child.flow}`,
        href(["runs", child.run_id], { flow: child.flow }),
        "graph",
      ),
    ),
    ...escalations.map((id) => linkButton("Open the escalation", href(["review", id]), "inbox")),
  ];
  return [
    section(step.error?.code, step.error?.message, "bad"),
    waitsFor ? section("Waits for", waitsFor.join(", ")) : section("Output", step.output),
    step.output === null && !step.error && h("p.muted", "The trace holds no output."),
    links && ways.length > 0 && h(".row", ways),
  ];
}

function timeScale(steps) {
  const startOf = (timed) => Date.parse(timed.started_at);
  const ordered = steps.toSorted((one, other) => startOf(one) - startOf(other));
  const longest = Math.max(
    1,
    LONGEST_PAUSE * steps.reduce((sum, step) => sum + step.duration_ms, 0),
  );
  const [first, pauses] = [ordered.length ? startOf(ordered[0]) : 0, new Map()];
  let end = first;
  for (const step of ordered) {
    if (startOf(step) - end > longest) pauses.set(step, startOf(step) - end);
    end = Math.max(end, startOf(step) + step.duration_ms);
  }
  const drawnAt = (time) =>
    [...pauses].reduce(
      (at, [step, pause]) => (startOf(step) <= time ? at - pause + longest : at),
      time - first,
    );
  const share = (ms) => `${(100 * ms) / Math.max(drawnAt(end), 1)}%`;
  return {
    bar: (timed, look) =>
      h("span.bar", {
        ...look,
        style: { left: share(drawnAt(startOf(timed))), width: share(timed.duration_ms) },
      }),
    pauseBefore: (step) => (pauses.get(step) >= 1000 ? pauses.get(step) : 0),
  };
}
