// Stored evaluations: the list, one of them, and how it differs from another.

import { api } from "../../api.js";
import { isObject } from "../../flow/structure.js";
import { go, href } from "../../routes.js";
import { section } from "../../ui/data.js";
import { h } from "../../ui/dom.js";
import {
  NONE,
  brief,
  clock,
  compact,
  cost,
  count,
  duration,
  plural,
  score,
  tokensOf,
} from "../../ui/format.js";
import { dialog } from "../../ui/overlays.js";
import { badge, button, card, empty, figures, notice, select, table } from "../../ui/widgets.js";

const SHOWN_CASES = 300;

const fileOf = (evaluation) => evaluation.data_set.split("/").at(-1);
const signed = (number) => `${number < 0 ? "−" : "+"}${Math.abs(number).toFixed(2)}`;

function meter(value) {
  const tone = value >= 0.9 ? "good" : value >= 0.5 ? "caution" : "bad";
  return h(
    "span.meter",
    h(
      "span.track",
      value > 0 && h("span.bar", { "data-tone": tone, style: { width: `${value * 100}%` } }),
    ),
    score(value),
  );
}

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
    [
      "Evaluation",
      (each) => h("a.mono", { href: href(["evaluate", "history", each.id]) }, each.id),
    ],
    ["Score", (each) => meter(each.score)],
    ["Data set", fileOf, "wide"],
    ["Node", (each) => each.node ?? "the whole flow"],
    ["Flow version", (each) => h("code", each.flow_version)],
    ["Started", (each) => clock(each.started_at), "number"],
    ["Cases", (each) => count(each.case_count), "number"],
    ["Tokens", (each) => compact(tokensOf(each.usage)), "number"],
    ["Cost", (each) => cost(each.cost), "number"],
    ["Median", (each) => duration(each.seconds.median * 1000), "number"],
  ];
  return card(
    plural(stored.length, "evaluation"),
    table(columns, stored, (each) => go(["evaluate", "history", each.id])),
    comparing,
  );
}

export async function evaluationView(id, before) {
  const path = `evaluations/${encodeURIComponent(id)}`;
  const comparing =
    before &&
    api
      .get(`${path}/comparison`, { before })
      .then(comparisonOf, (error) => notice("caution", error.message));
  const [evaluation, stored, comparison] = await Promise.all([
    api.get(path),
    api.get("evaluations"),
    comparing,
  ]);
  const others = stored
    .filter((each) => each.id !== evaluation.id)
    .map((each) => [each.id, `${fileOf(each)}, ${clock(each.started_at)}, ${score(each.score)}`]);
  const choice = select("Compare with", [["", "Compare with…"], ...others], before ?? "", (other) =>
    go(["evaluate", "history", id], { before: other }),
  );
  const byEvaluator = table(
    [
      ["Evaluator", ([name]) => name, "wide"],
      ["Score", ([, value]) => meter(value)],
    ],
    Object.entries(evaluation.scores),
  );
  return [
    h(
      ".row",
      h("h2.page-title", fileOf(evaluation)),
      h(
        "span.muted.grow",
        `${evaluation.node ?? "The whole flow"} · ${clock(evaluation.started_at)}`,
      ),
      others.length > 0 && choice,
    ),
    figures([
      ["Score", score(evaluation.score)],
      ["Cases", count(evaluation.cases.length)],
      ["Median time", duration(evaluation.seconds.median * 1000)],
      ["Tokens", count(tokensOf(evaluation.usage))],
      ["Cost", cost(evaluation.cost)],
      ["Flow version", h("code", evaluation.flow_version)],
    ]),
    comparison,
    h(
      ".columns",
      card("By evaluator", byEvaluator),
      Object.entries(evaluation.confusion).map(confusionOf),
    ),
    casesOf(evaluation.cases),
  ];
}

function comparisonOf({ scores, difference, interval: [low, high], verdict }) {
  const changed = Object.entries(scores).filter(([, [before, after]]) => before !== after);
  const columns = [
    ["Case", ([name]) => name, "wide"],
    ["Before", ([, pair]) => meter(pair[0])],
    ["After", ([, pair]) => meter(pair[1])],
  ];
  const text = `${signed(difference)} over ${plural(Object.keys(scores).length, "case")}, with a 95% interval of ${signed(low)} to ${signed(high)}.`;
  return card(
    "Comparison",
    changed.length
      ? table(columns, changed.slice(0, SHOWN_CASES))
      : h("p.card-body.muted", "No case's score has changed."),
    h("span.muted", text),
    badge(verdict),
  );
}

function confusionOf([field, matrix]) {
  const labels = [
    ...new Set([...Object.keys(matrix), ...Object.values(matrix).flatMap(Object.keys)]),
  ];
  const cell =
    (actual) =>
    ([expected, row]) =>
      Object.hasOwn(row, actual)
        ? badge(count(row[actual]), expected === actual ? "good" : "bad")
        : h("span.muted", "·");
  const columns = [
    ["Expected", ([expected]) => expected],
    ...labels.map((label) => [label, cell(label), "centred"]),
  ];
  return card(`What it chose for ${field}`, table(columns, Object.entries(matrix)));
}

function casesOf(cases) {
  const weakest = cases.toSorted((one, other) => (one.score ?? -1) - (other.score ?? -1));
  const columns = [
    ["Case", (each) => button(each.name, () => showCase(each), { kind: "link" }), "short"],
    ["Score", (each) => (each.problem ? badge("error", "bad") : meter(each.score))],
    ["Input", (each) => brief(each.input), "wide"],
    ["Expected", (each) => brief(each.expected) || NONE, "quarter"],
    [
      "Actual",
      (each) => each.problem ?? each.cause?.message ?? brief(comparedPart(each)),
      "quarter",
    ],
  ];
  return card(
    cases.length > SHOWN_CASES ? `The ${SHOWN_CASES} weakest cases` : "Cases, the weakest first",
    table(columns, weakest.slice(0, SHOWN_CASES), showCase),
  );
}

function comparedPart({ expected, output }) {
  if (!isObject(expected) || !isObject(output)) return output;
  return Object.fromEntries(Object.keys(expected).map((key) => [key, output[key]]));
}

function showCase(each) {
  const grades = Object.entries(each.grades).map(([name, grade]) => [
    name,
    `${score(grade.score)}  ${grade.note}`.trim(),
  ]);
  const parts = [
    section("Error", each.problem ?? each.cause?.message, "bad"),
    section("Input", each.input),
    h(".columns", section("Expected", each.expected), section("Actual", each.output)),
    each.events && section("What became of each event", each.events),
    each.state && section("State", each.state),
    grades.length > 0 && section("Scores", Object.fromEntries(grades)),
  ];
  dialog(`Case ${each.name}`, parts, { wide: true });
}
