import { draft } from "../../flow/draft.js";
import { addNode } from "../../flow/edits.js";
import { mark } from "../../flow/kinds.js";
import { everyNode, graphOf, nodeNames } from "../../flow/structure.js";
import { catalog } from "../../forms/catalog.js";
import { brokenPlugins } from "../../forms/form.js";
import { h } from "../../ui/dom.js";
import { titled } from "../../ui/format.js";
import { dialog } from "../../ui/overlays.js";
import { labelled, prose, select } from "../../ui/widgets.js";

export function askToAddNode(selected, onAdded) {
  const graph = graphOf(draft.content);
  const places = everyNode(graph).flatMap(({ name, inner }) => [
    [`after:${name}`, `After ${name}`],
    ...(inner ? [[`inside:${name}`, `Inside ${name}`]] : []),
  ]);
  let [type, where] = ["agent", `after:${selected ?? graph.nodes.at(-1).name}`];
  const name = h("input", { placeholder: freeName(type), spellcheck: "false", autofocus: true });

  function choice([each, form]) {
    const onchange = () => (name.placeholder = freeName((type = each)));
    const about = h("small", prose(form.description.split(/(?<=\.)\s/)[0]));
    const radio = h("input", {
      type: "radio",
      name: "type",
      checked: each === type,
      "aria-label": titled(each),
      onchange,
    });
    return h(
      "label.choice",
      radio,
      mark(each),
      h("span", h("strong", each.replaceAll("_", " ")), about),
    );
  }

  function submit() {
    const [chosen, [relation, other]] = [name.value.trim() || name.placeholder, where.split(":")];
    draft.change((content) => addNode(content, chosen, type, { [relation]: other }));
    onAdded(chosen);
  }

  const place = select(
    "Place",
    [...places, ["", "Not connected"]],
    where,
    (value) => (where = value),
  );
  const types = h(
    ".choices",
    { role: "radiogroup", "aria-label": "Type" },
    Object.entries(catalog.families.node.members).map(choice),
  );
  const head = h(".columns", labelled("Name", name), labelled("Place", place));
  dialog("Add a node", [head, types, brokenPlugins(catalog.families.node.broken)], {
    confirm: "Add",
    submit,
    wide: true,
  });
}

function freeName(type) {
  const taken = nodeNames(draft.content);
  let number = 1;
  while (taken.includes(`${type}_${number}`)) number++;
  return `${type}_${number}`;
}
