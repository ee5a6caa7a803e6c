// An evaluation's cases, a page at a time. The address keeps the filters and the open case.

import { api } from "../../api.js";
import { isObject } from "../../flow/structure.js";
import { fill, h } from "../../ui/dom.js";
import { NONE, brief, count } from "../../ui/format.js";
import { toast } from "../../ui/overlays.js";
import { badge, button, card, prose, select, table } from "../../ui/widgets.js";
import { showCase } from "./case.js";
import { caseScore, fileOf, pathOf, signed } from "./scores.js";

const PAGE = 50;
const TYPING_MS = 200;
const ALONE = {
  all: "All",
  wrong: "Below 1",
  right: "Right",
  errors: "Errors",
  stopped: "Not run",
};
const COMPARED = { all: "All", worse: "Worse", better: "Better", changed: "Changed", ...ALONE };

/** With a `pair` of `[before, after]`, each case stands beside the earlier one. */
export async function caseList(evaluation, pair, { view, parts, query, note }) {
  const labels = pair ? COMPARED : ALONE;
  const [path, other] = [pathOf(pair?.[1] ?? evaluation), pair?.[0].id];
  const state = {
    show: Object.hasOwn(labels, query.show) ? query.show : "all",
    q: query.q ?? "",
    page: Math.max(Number.parseInt(query.page) || 1, 1),
  };
  const [rows, pager] = [h(".cases"), h(".row.pager")];
  const choice = select("Show", Object.entries(labels), state.show, (show) => change({ show }));
  const [previous, next] = [
    button("Previous", () => change({ page: state.page - 1 })),
    button("Next", () => change({ page: state.page + 1 })),
  ];
  const range = h("span.muted.grow", { role: "status" });
  let [typing, latest] = [null, null];
  const search = h("input", {
    type: "search",
    value: state.q,
    "aria-label": "Search the cases",
    placeholder: "Search inputs, answers and errors",
    oninput() {
      clearTimeout(typing);
      typing = setTimeout(() => change({ q: search.value.trim() }), TYPING_MS);
    },
  });

  function remember(name) {
    const { show, q, page } = state;
    const own = { show: show !== "all" && show, q, page: page > 1 && page, case: name };
    note([view, ...parts], { ...query, ...own });
  }

  async function change(changes) {
    Object.assign(state, { page: 1 }, changes);
    remember();
    await load().catch((error) => toast(error.message, "bad"));
    if (changes.page) element.scrollIntoView({ block: "start" });
  }

  async function load() {
    const [{ show, q }, offset] = [state, (state.page - 1) * PAGE];
    const asked = (latest = api.get(`${path}/cases`, {
      before: other,
      show,
      q,
      offset,
      limit: PAGE,
    }));
    const { cases, counts } = await asked;
    if (asked !== latest) return;
    if (!cases.length && offset) return change({});
    for (const option of choice.options)
      option.text = `${labels[option.value]} (${count(counts[option.value])})`;
    fill(
      rows,
      cases.length
        ? table(columnsOf(Boolean(pair), open), cases, open)
        : h("p.card-body.muted", "No case passes these filters."),
    );
    const last = offset + cases.length;
    fill(range, `${count(offset + 1)}–${count(last)} of ${count(counts[show])}`);
    [previous.disabled, next.disabled, pager.hidden] = [!offset, last >= counts[show], !last];
  }

  async function open({ name }) {
    try {
      await showCase(pair ?? [evaluation], name, remember);
      remember(name);
    } catch (error) {
      toast(error.message, "bad");
    }
  }

  function exporting(label, format) {
    const file = `${fileOf(evaluation).replace(/\.\w+$/, "")}-${evaluation.id}.${format}`;
    const filters = () => ({ before: other, show: state.show, q: state.q, format });
    return button(label, () => api.download(`${path}/export`, filters(), file), {
      icon: "download",
      title: "All the cases that pass the filters",
    });
  }

  const element = card(
    pair ? "Cases side by side, the changed first" : "Cases, the weakest first",
    [h(".filters.case-filters", search, choice), rows, fill(pager, range, previous, next)],
    exporting("Export CSV", "csv"),
    exporting("Export JSONL", "jsonl"),
  );
  await load();
  if (query.case) open({ name: query.case });
  return element;
}

/** A case with no name of its own goes by its number, as in its data set. */
const caseTitle = ({ name, number }) => (number ? name.replace(/^[^#]+/, number) : name);

function columnsOf(isCompared, open) {
  const text = (value) => h("span.clamped", brief(value) || NONE);
  const name = [
    "Case",
    (each) => button(caseTitle(each), () => open(each), { kind: "link", title: each.name }),
    "short",
  ];
  const given = [
    ["Input", (each) => text(each.input)],
    ["Expected", (each) => text(each.expected ?? each.behaviour)],
  ];
  if (!isCompared) return [name, ["Score", caseScore, "scored"], ...given, ["Actual", answerOf]];
  const side = (result) => (result ? [h("div", caseScore(result)), answerOf(result)] : NONE);
  const change = ({ change }) =>
    change ? badge(signed(change), change < 0 ? "bad" : "good") : NONE;
  return [
    name,
    ...given,
    ["Before", (each) => side(each.before)],
    ["After", side],
    ["Change", change, "short"],
  ];
}

function answerOf({ errors, cause, expected, output, grades }) {
  if (errors.length) return h("span.clamped.toned", { "data-tone": "bad" }, errors.join(" "));
  if (cause) return h("span.clamped", cause.message);
  const reasons = Object.entries(grades)
    .filter(([, { score, note }]) => score < 1 && note)
    .map(([name, { note }]) => `${name}: ${note}`);
  return [
    h("span.clamped", brief(comparedPart(expected, output)) || NONE),
    reasons.length > 0 && h("small.clamped.muted", prose(reasons.join(" "))),
  ];
}

function comparedPart(expected, output) {
  if (!isObject(output)) return output;
  const { content, ...typed } = output;
  const keys = isObject(expected) ? Object.keys(expected) : [];
  if (keys.length && keys.every((key) => key in output))
    return Object.fromEntries(keys.map((key) => [key, output[key]]));
  // An agent's `content` is its answer, unless it only repeats the typed outputs.
  if (typeof content !== "string") return output;
  return !Object.keys(typed).length ? content : content.startsWith("{") ? typed : output;
}
