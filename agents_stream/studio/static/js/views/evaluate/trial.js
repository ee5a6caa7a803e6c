// What can be done with a trial: comparing it with the saved flow, and moving it to the canvas.

import { api } from "../../api.js";
import { draft } from "../../flow/draft.js";
import { everyNode, graphOf, isObject, startsWith, valueAt } from "../../flow/structure.js";
import { go, href } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { asText } from "../../ui/format.js";
import { sameJson } from "../../ui/json.js";
import { dialog, toast } from "../../ui/overlays.js";
import { button, linkButton, notice } from "../../ui/widgets.js";
import { startJob } from "./jobs.js";
import { baselineOf, isNamedBy } from "./scores.js";

export function trialNotice(evaluation, stored, compared) {
  const { version } = draft.saved;
  const baseline = baselineOf(evaluation, stored);
  if (version === evaluation.flow_version)
    return notice("plain", "This was a trial. Its edits have been saved since.");
  const isCurrent = version === evaluation.trial.saved_version;
  const comparing = baseline
    ? baseline.id !== compared?.id &&
      linkButton(
        "Compare with the saved flow",
        href(["evaluate", "history", evaluation.id], { before: baseline.id }),
      )
    : isCurrent && button("Evaluate the saved flow to compare", () => evaluateSaved(evaluation));
  return notice(
    "accent",
    `This is a trial of edits that were not saved.${isCurrent ? "" : " The saved flow has changed since."}`,
    comparing,
    button("Put it in the canvas", () => putInDraft(evaluation.trial.changes), { icon: "graph" }),
  );
}

async function evaluateSaved(evaluation) {
  const { id, node, data_set: path } = evaluation;
  const names = (await api.get("data-sets")).filter((name) => isNamedBy(evaluation, name));
  const [name = path] = names.toSorted((one, other) => other.length - one.length);
  await startJob("evaluation-jobs", { data_set: name, node }, id);
}

function putInDraft(changes) {
  const now = ({ path }) => valueAt(draft.content, path) ?? null;
  const wanted = changes.filter((each) => !sameJson(now(each), each.after));
  const nameOf = ({ path }) => path.join(".");
  for (const each of wanted) {
    if (asText(each.after).includes("[secret"))
      throw new Error(`${nameOf(each)} holds a credential, which was not stored. Edit it by hand.`);
    if (!isObject(valueAt(draft.content, each.path.slice(0, -1))))
      throw new Error(`The canvas has no place for ${nameOf(each)}: it was renamed or removed.`);
  }

  function submit() {
    if (wanted.length) draft.change((content) => wanted.forEach((each) => apply(content, each)));
    toast("The canvas has the trial's edits. Save to keep them.");
    const node = everyNode(graphOf(draft.content)).findLast(({ path }) =>
      startsWith(changes[0]?.path ?? [], path),
    );
    go(["canvas", ...(node ? [node.name] : [])]);
  }

  const edited = wanted.filter((each) => !sameJson(now(each), each.before));
  if (!edited.length) return submit();
  const text = `Since the trial, the canvas has other edits of ${edited.map(nameOf).join(", ")}. Undo brings them back.`;
  dialog("Replace those edits?", h("p", text), { confirm: "Replace", submit });
}

function apply(content, { path, kind, after }) {
  const parent = valueAt(content, path.slice(0, -1));
  if (kind === "removed") delete parent[path.at(-1)];
  else parent[path.at(-1)] = structuredClone(after);
}
