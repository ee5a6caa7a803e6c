// One stored evaluation, alone or compared with another.

import { api } from "../../api.js";
import { go, href } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { clock, cost, count, duration, plural, tokensOf } from "../../ui/format.js";
import { badge, button, card, figures, notice, select, table } from "../../ui/widgets.js";
import { caseList } from "./cases.js";
import { comparisonOf, trialEdits } from "./comparison.js";
import { askToRerun } from "./jobs.js";
import {
  badgesOf,
  caveatsOf,
  fileOf,
  isComplete,
  meter,
  pathOf,
  scopeOf,
  scoreText,
  scoredText,
} from "./scores.js";
import { trialNotice } from "./trial.js";

export async function evaluationView(id, route) {
  const otherId = route.query.before;
  const stored = await api.get("evaluations");
  // The studio also knows an ID by its start, and says what is wrong with an unknown one.
  const find = (id) => stored.find((each) => each.id === id) ?? api.get(pathOf({ id }));
  const [evaluation, other] = await Promise.all([find(id), otherId && find(otherId)]);
  const comparison = other && (await comparisonOf(evaluation, other));
  const [edits, cases] = await Promise.all([
    !other && evaluation.trial && trialEdits(evaluation),
    caseList(evaluation, comparison?.pair, route),
  ]);
  return [
    heading(evaluation, other, stored),
    figures([
      ["Score", scoreText(evaluation.score)],
      ["Scored", scoredText(evaluation)],
      ["Errors", count(evaluation.counts.errors)],
      ["Median time", duration(evaluation.seconds.median * 1000 || null)],
      ["Tokens", count(tokensOf(evaluation.usage))],
      ["Cost", cost(evaluation.cost)],
      tokensOf(evaluation.overhead) > 0 && [
        "Judges and simulations",
        plural(tokensOf(evaluation.overhead), "token"),
      ],
      ["Flow version", h("code", evaluation.flow_version)],
    ]),
    !isComplete(evaluation) && unscoredNotice(evaluation),
    evaluation.trial && trialNotice(evaluation, stored, other),
    comparison?.element,
    edits,
    !other &&
      h(".columns", byEvaluator(evaluation), Object.entries(evaluation.confusion).map(confusionOf)),
    cases,
  ];
}

function heading(evaluation, other, stored) {
  const { id, node, started_at: startedAt, rerun_of: rerunOf } = evaluation;
  const label = (each) =>
    [clock(each.started_at), scopeOf(each), scoreText(each.score)]
      .concat(caveatsOf(each).map(([text]) => text))
      .join(", ");
  const others = stored.filter((each) => each.id !== id).map((each) => [each.id, label(each)]);
  const choice = select("Compare with", [["", "Compare with…"], ...others], other?.id ?? "", (to) =>
    go(["evaluate", "history", id], { before: to }),
  );
  return h(
    ".row",
    h("h2.page-title", fileOf(evaluation)),
    badgesOf(evaluation),
    h(
      "span.muted.grow",
      `${node ?? "The whole flow"} · ${clock(startedAt)} · `,
      h("span.mono", id),
      rerunOf && [
        " · keeps the scored cases of ",
        h("a.mono", { href: href(["evaluate", "history", rerunOf]) }, rerunOf),
      ],
    ),
    others.length > 0 && choice,
  );
}

function unscoredNotice(evaluation) {
  const { errors, stopped, scored } = evaluation.counts;
  const text = [
    stopped > 0 && `It was stopped with ${plural(stopped, "case")} still to run.`,
    errors > 0 && `${plural(errors, "case")} had an error, whose cause is in its row.`,
    scored
      ? `The score stands for only ${count(scored)} of ${plural(evaluation.case_count, "case")}.`
      : "No case has a score.",
  ];
  const label = stopped ? "Run the rest" : "Rerun the errors";
  return notice(
    errors ? "bad" : "caution",
    text.filter(Boolean).join(" "),
    button(label, () => askToRerun(evaluation, label), { icon: "loop" }),
  );
}

function byEvaluator({ scores, evaluator_counts: counts }) {
  const names = Object.keys(scores);
  const failures = ["Evaluator failed", (name) => count(counts[name].errors), "number"];
  const columns = [
    ["Evaluator", (name) => name, "wide"],
    ["Score", (name) => meter(scores[name], !counts[name].errors)],
    ["Scored", (name) => count(counts[name].scored), "number"],
    ...(names.some((name) => counts[name].errors) ? [failures] : []),
  ];
  return names.length > 0 && card("By evaluator", table(columns, names));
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
