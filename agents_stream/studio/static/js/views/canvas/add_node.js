import { draft } from "../../flow/draft.js";
import { addNode, freeName } from "../../flow/edits.js";
import { mark } from "../../flow/kinds.js";
import {
  START,
  entryOf,
  everyNode,
  graphOf,
  nameOfPort,
  nodeNames,
  portsOf,
} from "../../flow/structure.js";
import { catalog } from "../../forms/catalog.js";
import { brokenPlugins } from "../../forms/form.js";
import { h } from "../../ui/dom.js";
import { titled } from "../../ui/format.js";
import { dialog } from "../../ui/overlays.js";
import { labelled, prose, select } from "../../ui/widgets.js";

/** `place` is `{port, before}`, as `addNode` takes it. Without it, the dialog offers every port. */
export function askToAddNode({ selected, place }, onAdded) {
  const places = place ? [place] : everyPlace();
  const last = selected ?? graphOf(draft.content).nodes.at(-1).name;
  const isUsual = ({ port }) => port.from === last && ["", "otherwise"].includes(port.label ?? "");
  let [type, where] = ["agent", Math.max(0, places.findIndex(isUsual))];
  const nameFor = (stem) => freeName(stem, nodeNames(draft.content));
  const name = h("input", { placeholder: nameFor(type), spellcheck: "false", autofocus: true });

  function choice([each, form]) {
    const onchange = () => (name.placeholder = nameFor((type = each)));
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
    const chosen = name.value.trim() || name.placeholder;
    draft.change((content) => addNode(content, chosen, type, places[where] ?? {}));
    onAdded(chosen, type === "switch" ? ["cases", 0, "when"] : undefined);
  }

  const options = [...places.map(describe), "Not connected"].map((text, index) => [index, text]);
  const placing = select("Place", options, where, (value) => (where = value));
  const types = h(
    ".choices",
    { role: "radiogroup", "aria-label": "Type" },
    Object.entries(catalog.families.node.members).map(choice),
  );
  const head = h(".columns", labelled("Name", name), labelled("Place", placing));
  dialog("Add a node", [head, types, brokenPlugins(catalog.families.node.broken)], {
    confirm: "Add",
    submit,
    wide: true,
  });
}

function everyPlace() {
  const graph = graphOf(draft.content);
  const ports = everyNode(graph).flatMap((node) =>
    node.name === START
      ? [entryOf(START, graph.nodes)]
      : [...portsOf(node), ...(node.inner ? [entryOf(node.name, node.inner.nodes)] : [])],
  );
  return ports.filter((port) => !port.isUnused).map((port) => ({ port, before: port.targets }));
}

function describe({ port, before }) {
  const after =
    port.key || port.from === START ? `After ${nameOfPort(port)}` : `Inside ${port.from}`;
  return before.length ? `${after}, before ${before.join(" and ")}` : after;
}
