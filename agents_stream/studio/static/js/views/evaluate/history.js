// The list of stored evaluations.

import { api } from "../../api.js";
import { go, href } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { clock, compact, cost, duration, plural, tokensOf } from "../../ui/format.js";
import { button, card, empty, table } from "../../ui/widgets.js";
import { badgesOf, baselineOf, fileOf, isComplete, meter, scoredText } from "./scores.js";

export async function historyView() {
  const stored = await api.get("evaluations");
  if (!stored.length)
    return empty(
      "flask",
      "No evaluations yet",
      "Run one from a data set. Each is kept, so that two can be compared.",
    );
  const chosen = new Set();
  const comparing = button("Compare two", compare, { disabled: true });
  const link = (each) =>
    href(["evaluate", "history", each.id], { before: baselineOf(each, stored)?.id });

  function compare() {
    const [after, before] = stored.filter((each) => chosen.has(each));
    go(["evaluate", "history", after.id], { before: before.id });
  }

  function tick(each) {
    const onchange = ({ target }) => (
      chosen[target.checked ? "add" : "delete"](each),
      (comparing.disabled = chosen.size !== 2)
    );
    return h("input", { type: "checkbox", "aria-label": `Compare ${each.id}`, onchange });
  }

  const columns = [
    ["", tick],
    ["Evaluation", (each) => h("a.mono", { href: link(each) }, each.id)],
    ["Score", (each) => [meter(each.score, isComplete(each)), " ", badgesOf(each)]],
    ["Scored", scoredText, "number"],
    ["Data set", (each) => [fileOf(each), each.node && h("span.muted", ` · ${each.node}`)], "wide"],
    ["Flow version", (each) => h("code", each.flow_version)],
    ["Started", (each) => clock(each.started_at), "number"],
    ["Tokens", (each) => compact(tokensOf(each.usage)), "number"],
    ["Cost", (each) => cost(each.cost), "number"],
    ["Median", (each) => duration(each.seconds.median * 1000 || null), "number"],
  ];
  return card(plural(stored.length, "evaluation"), table(columns, stored, { link }), comparing);
}
