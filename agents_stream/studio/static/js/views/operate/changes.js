// The dialogs that change a deployment. Each sends what it showed, and is refused if that is past.

import { api } from "../../api.js";
import { h } from "../../ui/dom.js";
import { plural } from "../../ui/format.js";
import { dialog, toast } from "../../ui/overlays.js";
import { labelled, optional, prose } from "../../ui/widgets.js";
import { unsavedNotice } from "../runs/start.js";

/** A labelled input for a number. `read` gives null if it is empty. */
export function numberField(label, properties) {
  const input = h("input", { type: "number", min: 0, step: "any", ...properties });
  const element = (input.required ? labelled : optional)(label, input);
  return { element, read: () => (input.value === "" ? null : input.valueAsNumber) };
}

export function askToDeploy(head, version, changed) {
  const effect = head
    ? `All new runs get \`${version}\`. Those under way keep their versions.${head.canary ? " This ends the canary." : ""}${endsShadow(head, version)}`
    : `All new runs get \`${version}\`. From now on only workers with \`--follow\` serve this flow, and any others stop.`;
  ask(head, changed, "deploy", "Deploy", [unsavedNotice(), say(effect)], () => ({ version }));
}

export function askToCanary(head, version, changed) {
  const known = head.canary?.version === version ? head.canary : null;
  const inPercent = (value) => (Number.isFinite(value) ? Number((value * 100).toFixed(6)) : null);
  const fields = [
    numberField("Share of new runs, in %", {
      value: inPercent(known?.share) ?? 10,
      max: 100,
      required: true,
    }),
    numberField("Most failures, in %", { value: inPercent(known?.rule?.max_failures), max: 100 }),
    numberField("Highest mean cost", { value: known?.rule?.max_cost }),
    numberField("Limits apply after runs", {
      value: known?.rule?.min_runs ?? 20,
      min: 1,
      step: 1,
      required: true,
    }),
  ];
  const replaced =
    head.canary && !known ? ` This replaces the canary \`${head.canary.version}\`.` : "";
  const effect = `\`${version}\` gets a share of real runs, and \`${head.current}\` the rest.${replaced}${endsShadow(head, version)} Workers roll it back if it passes a limit.`;
  const confirm = known ? "Change the share" : "Start the canary";
  ask(head, changed, "canary", confirm, formOf(effect, fields), () => {
    const [share, failures, cost, runs] = fields.map((field) => field.read());
    if (known?.rule && failures === null && cost === null)
      throw new Error(
        "A canary that has limits keeps one. To have none, end it and start it anew.",
      );
    const limit = failures === null ? null : `${failures}%`;
    return { version, share: `${share}%`, max_failures: limit, max_cost: cost, min_runs: runs };
  });
}

export function askToShadow(head, version, changed) {
  const fields = [
    numberField("Stop after runs", { value: 1000, min: 1, step: 1, required: true }),
    numberField("Or at a cost of"),
  ];
  const replaced = head.shadow
    ? ` This replaces the shadow \`${head.shadow.version}\`, and its comparisons.`
    : "";
  const effect = `Workers also run \`${version}\` on copies of live events. It calls models, and reaches no result, person or tool with effects.${replaced}`;
  ask(head, changed, "shadow", "Start the shadow", formOf(effect, fields), () => ({
    version,
    max_runs: fields[0].read(),
    budget: fields[1].read(),
  }));
}

const trialsOf = (head) => ["canary", "shadow"].filter((kind) => head[kind]);

/** A rollback ends the canary and the shadow, and only with neither does it go back a version. */
export function rollbackLabel(head) {
  const trials = trialsOf(head);
  return trials.length ? `End the ${trials.join(" and the ")}` : "Roll back";
}

export function askToRollBack(head, _saved, changed) {
  const ended = trialsOf(head)
    .map((kind) => `the ${kind} \`${head[kind].version}\``)
    .join(" and ");
  const effect = ended
    ? `This ends ${ended}. All new runs get \`${head.current}\`.`
    : `New runs get \`${head.earlier[0]}\` again, and no longer \`${head.current}\`.`;
  const body = say(`${effect} Those under way keep their versions.`);
  ask(head, changed, "rollback", rollbackLabel(head), body);
}

export function askToRetire(head, version, open, changed) {
  const effect = `The ${plural(open, "open run")} of \`${version}\` go on under \`${head.current}\`, or fail if they can't. No rollback can return to it.`;
  ask(head, changed, "retire", "Retire", say(effect), () => ({ version }));
}

const endsShadow = ({ shadow }, version) =>
  shadow?.version === version ? " This ends its shadow." : "";

const say = (text) => h("p", prose(text));

const formOf = (effect, fields) => [
  unsavedNotice(),
  say(effect),
  h(
    ".columns",
    fields.map((field) => field.element),
  ),
];

function ask(head, changed, action, confirm, body, read = () => ({})) {
  async function submit() {
    const { workers, notes } = await api
      .post(`rollouts/${action}`, { sequence: head?.sequence ?? 0, ...read() })
      .finally(changed);
    if (workers) toast(`Done. ${plural(workers, "worker")} confirmed it.`);
    else toast("It is stored. No worker follows the deploys yet, so none has tried it.", "caution");
    for (const note of notes) toast(note, "caution");
  }
  dialog(`${confirm}?`, body, { confirm, submit });
}
