// Past runs, each beside what another version makes of its event.

import { draft } from "../../flow/draft.js";
import { href } from "../../routes.js";
import { section } from "../../ui/data.js";
import { h } from "../../ui/dom.js";
import { cost, count, plural } from "../../ui/format.js";
import { button, figures, notice, select } from "../../ui/widgets.js";

const PAGE_SIZE = 25;
const VERDICTS = { changed: "Changed", same: "The same", not_comparable: "Not comparable" };

/** Which comparisons to ask for. */
export function createPaging(onChange) {
  const query = { verdict: "changed", offset: 0 };
  return { query, turn: (changes) => (Object.assign(query, changes), onChange()) };
}

export function comparisonsOf({ summary, comparisons }, { query, turn }) {
  const total = summary[query.verdict];
  const move = (label, by, isPossible) =>
    button(label, () => turn({ offset: query.offset + by }), { disabled: !isPossible });
  const last = query.offset + comparisons.length;
  return h(
    ".card-body",
    figures([
      ...Object.entries(VERDICTS).map(([verdict, label]) => [label, count(summary[verdict])]),
      summary.tokens.some(Boolean) && ["Tokens", summary.tokens.map(count).join(" → ")],
      summary.cost.some(Boolean) && ["Cost", summary.cost.map(cost).join(" → ")],
    ]),
    summary.doubts.map(({ runs, text }) =>
      notice("caution", `${count(runs)} of the same: ${text}`),
    ),
    summary.obstacles.map(({ runs, text }) =>
      notice("plain", `${plural(runs, "run")} can't be compared. For example: ${text}`),
    ),
    h(
      ".row",
      select("Which runs", Object.entries(VERDICTS), query.verdict, (verdict) =>
        turn({ verdict, offset: 0 }),
      ),
      h(
        "span.muted.grow",
        comparisons.length ? `${query.offset + 1} to ${last} of ${count(total)}` : "None",
      ),
      (total > PAGE_SIZE || query.offset > 0) && [
        move("Previous", -PAGE_SIZE, query.offset > 0),
        move("Next", PAGE_SIZE, last < total),
      ],
    ),
    comparisons.map(comparison),
  );
}

function comparison({ run_id: id, event_id: event, input, old, new: now, differences, note }) {
  const others = differences.filter(({ what }) => !["status", "output"].includes(what));
  const nothing = isLeftOut() ? "[left out]" : "none";
  const beside = (first, ...sides) => h(".side-by-side", h("div", first), sides);
  return h(
    ".replayed",
    h("a", { href: href(["runs", id]) }, event === null ? id.slice(0, 8) : `Event ${event}`),
    beside(section("Input", input), ending("Old", old), ending("New", now)),
    others.map((each) =>
      beside(each.what, section("Old", each.old ?? nothing), section("New", each.new ?? nothing)),
    ),
    note && h("p.help", note),
  );
}

const isLeftOut = () => draft.saved.content?.traces?.content === "none";

function ending(label, { status, output, error }) {
  if (status === "succeeded")
    return section(label, output ?? (isLeftOut() ? "[left out]" : "null"));
  const why = error ? `At '${error.node}': ${error.message}` : status;
  return section(`${label}: ${status}`, why, status === "failed" ? "bad" : "caution");
}
