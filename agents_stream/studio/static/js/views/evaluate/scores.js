// How scores, and the cases that have none, are shown wherever they stand.

import { h } from "../../ui/dom.js";
import { count, plural, score } from "../../ui/format.js";
import { badge } from "../../ui/widgets.js";

export const pathOf = ({ id }) => `evaluations/${encodeURIComponent(id)}`;
export const fileOf = (evaluation) => evaluation.data_set.split(/[/\\]/).at(-1);
export const scopeOf = (each) => `${fileOf(each)} on ${each.node ?? "the whole flow"}`;
export const isComplete = ({ counts }) => !counts.errors && !counts.stopped;

/** Among hundreds of cases, one wrong answer must not be rounded to a full score. */
export const scoreText = (value) => score(value > 0.99 && value < 1 ? 0.99 : value);

/** A small difference gets a third digit, or a regression could read as −0.00. */
export function signed(number) {
  const size = Math.abs(number);
  return `${number < 0 ? "−" : "+"}${size.toFixed(size > 1e-9 && size < 0.005 ? 3 : 2)}`;
}

/** A mean that leaves cases out has no colour, since it may be far from the truth. */
export function meter(value, isWhole = true) {
  const tone = !isWhole ? "plain" : value >= 0.9 ? "good" : value >= 0.5 ? "caution" : "bad";
  const bar = h("span.bar", { "data-tone": tone, style: { width: `${value * 100}%` } });
  return h("span.meter", h("span.track", value > 0 && bar), scoreText(value));
}

export function caseScore(result) {
  if (result.errors.length) return badge("error", "bad");
  return result.score === null ? badge("not run", "plain") : meter(result.score);
}

export function scoredText({ counts, case_count: total }) {
  return counts.scored === total ? count(total) : `${count(counts.scored)} of ${count(total)}`;
}

/** What one must know to read an evaluation's score, as `[text, tone]`. */
export function caveatsOf({ counts, trial, rerun_of: rerunOf }) {
  return [
    counts.errors > 0 && [plural(counts.errors, "error"), "bad"],
    counts.stopped > 0 && ["partial", "caution"],
    trial && ["trial", "accent"],
    rerunOf && ["rerun", "plain"],
  ].filter(Boolean);
}

export const badgesOf = (evaluation) => caveatsOf(evaluation).map((each) => [badge(...each), " "]);

/** `name` is a data set's whole path, or its end. */
export const isNamedBy = ({ data_set: path }, name) => path === name || path.endsWith(`/${name}`);

/** For a trial, the latest evaluation of the saved flow that it edits, among `stored`. */
export function baselineOf(evaluation, stored) {
  const candidates = stored.filter(
    (each) =>
      each.flow_version === evaluation.trial?.saved_version &&
      each.node === evaluation.node &&
      isNamedBy(evaluation, each.data_set_path ?? each.data_set),
  );
  return candidates.find(isComplete) ?? candidates[0];
}
