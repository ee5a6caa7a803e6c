// The form in which a prompt is tried without saving it.

import { draft } from "../../flow/draft.js";
import { everyNode, findNode, graphOf, startsWith } from "../../flow/structure.js";
import { fill, h } from "../../ui/dom.js";
import { asText } from "../../ui/format.js";
import { sameJson } from "../../ui/json.js";
import { dialog } from "../../ui/overlays.js";
import { button, labelled, select } from "../../ui/widgets.js";

const FIELDS = { system: "System prompt", prompt: "Prompt" };
// By agent, what was typed last, so that the next trial goes on from it.
const typed = new Map();

/** The agents that run when this node is evaluated, or the whole flow. */
export function agentsIn(scope) {
  const { content } = draft.saved;
  const path = (scope && findNode(content, scope)?.path) || [];
  const nodes = everyNode(graphOf(content ?? {}));
  return nodes.filter((node) => node.type === "agent" && startsWith(node.path, path));
}

/** `start` gets the trial, as `evaluation-jobs` takes it. */
export function askForPrompt(agents, start) {
  const fields = h(".stack");
  let trial;

  function choose(name, isReset) {
    const { spec } = agents.find((each) => each.name === name);
    const saved = { node: name, system: asText(spec.system ?? ""), prompt: asText(spec.prompt) };
    if (isReset || !sameJson(typed.get(name)?.saved, saved))
      typed.set(name, { saved, trial: { ...saved } });
    ({ trial } = typed.get(name));
    const field = ([key, label]) => {
      const oninput = ({ target }) => (trial[key] = target.value);
      const properties = { "aria-label": label, rows: 7, required: key === "prompt", oninput };
      return labelled(label, h("textarea.mono", { ...properties, value: trial[key] }));
    };
    fill(fields, Object.entries(FIELDS).map(field));
  }

  async function submit() {
    if (sameJson(trial, typed.get(trial.node).saved))
      throw new Error("These are the saved prompts. Change one, or run an ordinary evaluation.");
    await start(trial);
  }

  const names = agents.map(({ name }) => name);
  choose(names[0]);
  const head = h(
    ".row",
    select("Agent", names, names[0], choose),
    h("span.muted.grow", "Nothing is saved. The evaluation is kept as a trial."),
    button("Back to the saved prompts", () => choose(trial.node, true), { icon: "undo" }),
  );
  dialog("Try a prompt", [head, fields], { confirm: "Run the trial", submit, wide: true });
}
