// The side panel: the selected node's form, or the flow's own settings.

import { draft } from "../../flow/draft.js";
import { checkName, deleteNode, renameNode } from "../../flow/edits.js";
import { mark } from "../../flow/kinds.js";
import { namesAt } from "../../flow/names.js";
import { START, asObject, findNode, graphOf, ownerOf, valueAt } from "../../flow/structure.js";
import { catalog, reshaped, shapeOf, without } from "../../forms/catalog.js";
import { formEditor } from "../../forms/form.js";
import { finishClick, keepState } from "../../forms/keeping.js";
import { showProblems } from "../../forms/problems.js";
import { firstInvalid, isApplied, validated } from "../../forms/validity.js";
import { href } from "../../routes.js";
import { fill, h } from "../../ui/dom.js";
import { toast } from "../../ui/overlays.js";
import { iconButton, linkButton, prose } from "../../ui/widgets.js";

const SIMPLE = ["text", "number", "boolean", "duration", "json", "form"];

// There is one panel, which outlives the view, since it may hold text that is not in the draft.
const element = h("aside.panel", { "aria-label": "Inspector" });
let [body, shown, title, select] = [h("div"), undefined, null, null];

export function createInspector(onSelect) {
  select = onSelect;
  return { element, show, showProblems: placeProblems };
}

const isRenaming = () => Boolean(title) && title.value.trim() !== shown;

draft.typed = {
  isPending: () => isRenaming() || Boolean(firstInvalid(element)),
  apply() {
    if (!isApplied(element)) throw new Error(refusal());
    if (isRenaming()) rename();
  },
  drop() {
    title = null;
    for (const control of element.querySelectorAll(":invalid")) control.setCustomValidity("");
  },
};

// Text that is not applied makes no change in the draft, but the toolbar has to show it.
let wasPending = false;
for (const name of ["input", "click"])
  element.addEventListener(name, () => {
    if (wasPending || draft.typed.isPending()) draft.dispatchEvent(new Event("verdict"));
    wasPending = draft.typed.isPending();
  });

function refusal() {
  const { ariaLabel, validationMessage } = firstInvalid(element);
  return `${ariaLabel}: ${validationMessage} Correct it first, or undo it.`;
}

function rename(focused) {
  const [name, fresh, restore] = [shown, title.value.trim(), keepState(element, focused)];
  const scrolled = body.scrollTop;
  title = null;
  draft.change((content) => renameNode(content, name, fresh));
  select(fresh);
  restore((path) => path.replace(`"nodes","${name}"`, `"nodes","${fresh}"`));
  body.scrollTop = scrolled;
}

/** Stays on the node that it shows while that has text which can't be applied. */
function show(name) {
  if (!draft.typed.isPending()) return draw(name);
  if (name === shown) return;
  if (isApplied(element)) return (rename(), select(name));
  toast(refusal(), "bad");
  select(shown);
}

function draw(name) {
  const node = findNode(draft.content, name);
  const [form, path] = node ? [formOf(node), node.path] : [catalog.forms.flow, []];
  // These are edited on the canvas. An unknown type stays editable, so that it can be corrected.
  const hidden = node
    ? [form.keys.length > 0 && "type", node.type === "for_each" && "nodes"]
    : ["input", "nodes", "agent"];
  const targets = Object.keys(asObject(valueAt(draft.content, path.slice(0, -1)))).filter(
    (other) => other !== name,
  );
  const set = (value) =>
    draft.change((content) => replaceAt(content, path, value), { typed: true });
  const place = { path, targets, namesAt, suggest };
  const [scrolled, restore] = name === shown ? [body.scrollTop, keepState(element)] : [0, null];
  [shown, title] = [name, null];
  body = h(
    ".panel-body",
    node && h("p.help", prose(form.description.split("\n\n")[0])),
    formEditor(form, asObject(valueAt(draft.content, path)), set, place, {
      hidden,
      isUsual: (key) => isUsual(key, node),
    }),
  );
  fill(element, node ? nodeHeader(node) : flowHeader(), body);
  restore?.();
  body.scrollTop = scrolled;
  placeProblems();
}

function placeProblems() {
  const graph = graphOf(draft.content);
  showProblems(
    body,
    draft.problems.filter(({ path }) => ownerOf(graph, path)?.name === shown),
  );
}

function formOf({ name, type, path }) {
  if (name === START) return catalog.forms[shapeOf(catalog.forms.flow, "input").name];
  const { members } = catalog.families.node;
  if (!Object.hasOwn(members, type)) return { description: "", keys: [] };
  // The type's own keys come before those that all nodes share.
  const form = {
    ...members[type],
    keys: members[type].keys.toSorted(
      (one, other) => isRouting(one) - isRouting(other) || one.shared - other.shared,
    ),
  };
  // A standalone agent's inputs are plain fields.
  if (path[0] === "agent")
    return without(reshaped(form, "inputs", shapeOf(form, "outputs")), ["next", "on_error"]);
  return type === "switch" ? without(form, ["next"]) : form;
}

const isRouting = (key) => ["next", "on_error", "retry"].includes(key.name);

function isUsual(key, node) {
  if (!node) return ["description", "models", "output"].includes(key.name);
  if (node.type === "wait" && key.name === "timeout") return true;
  if (key.shared || isRouting(key)) return ["next", "args"].includes(key.name);
  if (key.name === "parameters") return false; // no model fills a node's arguments
  return key.name === "model" || !SIMPLE.includes(key.shape.kind);
}

function suggest(path) {
  const section = { model: "models", fallback: "models", connection: "connections" }[path.at(-1)];
  return section && !(path[0] === "models" && path.at(-1) === "model")
    ? Object.keys(asObject(draft.content[section]))
    : [];
}

function replaceAt(content, path, value) {
  if (path.length) return (valueAt(content, path.slice(0, -1))[path.at(-1)] = value);
  for (const key of Object.keys(content)) delete content[key];
  Object.assign(content, value);
}

function flowHeader() {
  return h(
    "header",
    mark("flow"),
    h(
      ".grow",
      h("h2", draft.saved.file),
      h("small.muted", "Select a node to edit it, or drag from its foot to connect it."),
    ),
  );
}

function nodeHeader({ name, type, path }) {
  const close = iconButton("close", "Show the flow's settings", () => select(null));
  const tools =
    name !== START &&
    h(
      ".row.panel-tools",
      linkButton("Debug", href(["debug"], { node: name }), "debug"),
      linkButton("Evaluate", href(["evaluate"], { node: name }), "flask"),
      linkButton("Runs", href(["runs"], { node: name }), "list"),
    );
  if (path[0] !== "nodes") return h("header", mark(type), h("h2.grow", name), close, tools);

  function onblur({ relatedTarget: next }) {
    if (!isRenaming() || firstInvalid(element)) return;
    const fresh = title.value.trim();
    finishClick((label) => label.replaceAll(name, fresh));
    rename(next);
  }

  title = h("input.title.grow", {
    value: name,
    "aria-label": "Node name",
    spellcheck: "false",
    oninput: () => attempt(() => isRenaming() && checkName(draft.content, title.value.trim())),
    onkeydown: ({ key }) => key === "Enter" && isApplied(element) && draft.typed.apply(),
    onblur,
  });
  const { problem, attempt } = validated(title);
  const remove = iconButton("trash", "Delete this node", () => {
    draft.typed.drop();
    draft.change((content) => deleteNode(content, name));
  });
  return h("header", mark(type), title, remove, close, problem, tools);
}
