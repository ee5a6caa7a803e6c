import { api } from "../../api.js";
import { draft } from "../../flow/draft.js";
import { nodeNames } from "../../flow/structure.js";
import { go } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { dialog } from "../../ui/overlays.js";
import { labelled, select } from "../../ui/widgets.js";

export const scopeChoice = (node, onChange) =>
  select("It tests", [["", "The whole flow"], ...nodeNames(draft.saved.content)], node, onChange);

export function askToCreate(given) {
  let node = given ?? "";
  const name = h("input", {
    value: `${node || "cases"}.yaml`,
    required: true,
    spellcheck: "false",
  });
  const scope = scopeChoice(node, (value) => (node = value));

  async function submit() {
    const created = await api.post("data-sets", { name: name.value.trim(), node: node || null });
    go(["evaluate", "sets", created.name]);
  }

  dialog("New data set", [labelled("File name", name), labelled("It tests", scope)], {
    confirm: "Create",
    submit,
  });
}
