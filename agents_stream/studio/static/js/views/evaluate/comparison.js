// How two evaluations differ: in their scores, and in their flows.

import { api } from "../../api.js";
import { href } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { clock, cost, count, duration, plural, tokensOf } from "../../ui/format.js";
import { badge, card, notice, table } from "../../ui/widgets.js";
import {
  badgesOf,
  isComplete,
  meter,
  pathOf,
  scopeOf,
  scoreText,
  scoredText,
  signed,
} from "./scores.js";

// Of a longer text that has not changed, only this many characters show at each end.
const CONTEXT = 160;

/** Returns the `element`, and the `pair` as `[before, after]`, which the studio puts in order. */
export async function comparisonOf(evaluation, other) {
  const ask = (what, before, after) => api.get(`${pathOf(after)}/${what}`, { before: before.id });
  const { before, differences } = await ask("differences", other, evaluation);
  const pair = before === other.id ? [other, evaluation] : [evaluation, other];
  const verdict = await ask("comparison", ...pair).catch((error) => error);
  return { pair, element: [scoresCard(pair, verdict), flowsCard(pair, differences)] };
}

export async function trialEdits(evaluation) {
  const { differences } = await api.get(`${pathOf(evaluation)}/differences`);
  return card("What was tried", h(".card-body", differences.map(diffOf)));
}

function scoresCard(pair, verdict) {
  const byEvaluator = (name) => [
    name,
    (each) => name in each.scores && meter(each.scores[name], isComplete(each)),
  ];
  const names = [...new Set(pair.flatMap((each) => Object.keys(each.scores)))];
  const link = (each) => h("a.mono", { href: href(["evaluate", "history", each.id]) }, each.id);
  const columns = [
    ["", (_, index) => h("strong", index ? "After" : "Before")],
    ["Evaluation", (each) => [link(each), " ", badgesOf(each)]],
    ["Started", (each) => clock(each.started_at), "wide"],
    ["Score", (each) => meter(each.score, isComplete(each))],
    ...(names.length > 1 ? names.map(byEvaluator) : []),
    ["Scored", scoredText, "number"],
    ["Tokens", (each) => count(tokensOf(each.usage)), "number"],
    ["Cost", (each) => cost(each.cost), "number"],
    ["Median", (each) => duration(each.seconds.median * 1000 || null), "number"],
  ];
  const cautions = cautionsOf(pair, verdict);
  const body = [
    table(columns, pair),
    cautions.length > 0 && h(".card-body", notice("caution", cautions.join(" "))),
  ];
  if (verdict instanceof Error) return card("Comparison", body);
  const [low, high] = verdict.interval.map(signed);
  const over = plural(Object.keys(verdict.scores).length, "case");
  const text = `${signed(verdict.difference)} over ${over}, with a 95% interval of ${low} to ${high}.`;
  return card("Comparison", body, h("span.muted", text), badge(verdict.verdict));
}

function cautionsOf([before, after], verdict) {
  if (verdict instanceof Error) return [verdict.message];
  const pairs = Object.values(verdict.scores);
  const mean = (side) => pairs.reduce((sum, pair) => sum + pair[side], 0) / pairs.length;
  const isPart = [before, after].some((each, side) => Math.abs(each.score - mean(side)) > 1e-9);
  const [old, now] = verdict.unscored;
  return [
    old + now > 0 &&
      `Cases with no score are left out: ${count(old)} before, and ${count(now)} after.`,
    isPart &&
      `Over the cases and evaluators that both have scored, it goes from ${scoreText(mean(0))} to ${scoreText(mean(1))}.`,
    verdict.edited > 0 &&
      `The data set has changed too, in ${plural(verdict.edited, "compared case")}.`,
    scopeOf(before) !== scopeOf(after) &&
      `Before was ${scopeOf(before)}, and after ${scopeOf(after)}.`,
  ].filter(Boolean);
}

function flowsCard([before, after], differences) {
  const isSame = before.flow_version === after.flow_version;
  const otherwise = isSame
    ? "Nothing: both ran the same version."
    : differences
      ? "The versions differ, but in no stored setting: perhaps in a plugin's release, or in the order of keys."
      : "The versions differ. An earlier release stored one of these evaluations, without its prompts and settings.";
  const body = differences?.length ? differences.map(diffOf) : h("p.muted", otherwise);
  return card("What changed in the flow", h(".card-body", body));
}

function diffOf({ path, kind, pieces }) {
  const name = path.slice(path[0] === "nodes" && path.length > 1 ? 1 : 0).join(" › ");
  const side = (label, own, mark, tone) =>
    h(
      ".datum",
      h("h4", `${name}, ${label}`),
      h(
        ".datum-body.diff.mono",
        kind === (label === "before" ? "added" : "removed") && h("span.muted", "not set"),
        pieces.map(([step, text]) =>
          step === "equal" ? shortened(text) : step === own && h(mark, { "data-tone": tone }, text),
        ),
      ),
    );
  return h(
    ".columns",
    side("before", "delete", "del", "bad"),
    side("after", "insert", "ins", "good"),
  );
}

function shortened(text) {
  if (text.length < 4 * CONTEXT) return text;
  const gap = h("span.muted", `\n… ${count(text.length - 2 * CONTEXT)} unchanged characters …\n`);
  return [text.slice(0, CONTEXT), gap, text.slice(-CONTEXT)];
}
