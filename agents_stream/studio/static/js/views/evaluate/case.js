// One case of an evaluation, or of two side by side, with its grades and its trace.

import { api } from "../../api.js";
import { href } from "../../routes.js";
import { createWaterfall } from "../../trace/waterfall.js";
import { section } from "../../ui/data.js";
import { h } from "../../ui/dom.js";
import { dialog } from "../../ui/overlays.js";
import { badge, card, linkButton } from "../../ui/widgets.js";
import { caseScore, pathOf, scoreText } from "./scores.js";

/** `evaluations` is one, or `[before, after]`. `onClose` is not called if the view is left. */
export async function showCase(evaluations, name, onClose) {
  const address = location.hash.split("?")[0];
  const read = async (each) => ({
    id: each.id,
    ...(await api.get(`${pathOf(each)}/case`, { name })),
  });
  const found = await Promise.allSettled(evaluations.map(read));
  if (found.at(-1).reason) throw found.at(-1).reason;
  if (!location.hash.startsWith(address)) return;
  // The earlier evaluation may not have had this case.
  const sides = found.flatMap(({ value }) => value ?? []);
  const titles = sides.length > 1 ? ["Before", "After"] : ["Result"];
  const { number, input, expected } = sides.at(-1).result;
  const body = h(
    ".stack.case-result",
    h(".columns", section("Input", input), section("Expected", expected), othersOf(sides.at(-1))),
    h(
      ".columns",
      sides.map((side, index) => resultOf(side, titles[index])),
    ),
    sides.map((side, index) =>
      traceOf(side, sides.length > 1 ? `Trace, ${titles[index].toLowerCase()}` : "Trace"),
    ),
  );
  const element = dialog(`Case ${number ? `${number} (${name})` : name}`, body, { wide: true });
  const leaving = new AbortController();
  const { signal } = leaving;
  element.addEventListener("close", () => (leaving.abort(), onClose()), { signal });
  addEventListener("hashchange", () => (leaving.abort(), element.close()), { signal });
}

function othersOf({ given }) {
  const keys = ["behaviour", "status", "tool_calls", "tool_counts", "expected_state", "vars"];
  const others = keys.filter((key) => given?.[key]).map((key) => [key, given[key]]);
  return others.length > 0 && section("Also in the case", Object.fromEntries(others));
}

function resultOf({ id, result }, title) {
  const grades = Object.entries(result.grades).map(([name, { score, note }]) => [
    name,
    `${score === null ? "failed" : scoreText(score)}  ${note}`.trim(),
  ]);
  // Earlier releases stored an outage with grades of 0.
  const isOutage = result.errors.includes(result.cause?.message);
  const debugging = href(["debug"], { evaluation: id, case: result.name });
  return h(
    ".stack",
    h(
      ".row",
      h("h2", title),
      caseScore(result),
      ["failed", "blocked", "waiting"].includes(result.status) && badge(result.status),
      h("span.grow"),
      linkButton("Debug this case", debugging, "debug"),
    ),
    section("Error, so it has no score", result.errors.join("\n") || null, "bad"),
    !isOutage && section(result.cause?.code, result.cause?.message, "bad"),
    section("Actual", result.output),
    section("What became of each event", result.events),
    section("State", result.state),
    grades.length > 0 && !isOutage && section("Scores", Object.fromEntries(grades)),
  );
}

function traceOf({ traces }, title) {
  const waterfall = createWaterfall({ links: false });
  waterfall.show(traces ?? []);
  const lacking = traces
    ? "No step of it was kept."
    : "An earlier release stored this evaluation, with no traces.";
  const body = traces?.length ? waterfall.element : h("p.card-body.muted", lacking);
  return card(title, body);
}
