// Finds nodes by their name, their type or any text in them.

import { draft } from "../../flow/draft.js";
import { caption, mark } from "../../flow/kinds.js";
import { everyNode, graphOf } from "../../flow/structure.js";
import { fill, h, newId } from "../../ui/dom.js";
import { icon } from "../../ui/icons.js";

const CHARACTERS_BEFORE = 12;
// A node is not found by the names of those that it leads to, or holds.
const OTHERS_NAMES = ["next", "default", "on_error", "on_timeout", "nodes"];

export function createSearch(graph, select) {
  let [matches, current] = [[], 0];
  const list = h(".matches", { id: newId(), role: "listbox", "aria-label": "Matches" });
  const input = h("input", {
    role: "combobox",
    placeholder: "Find a node",
    spellcheck: "false",
    "aria-label": "Find a node",
    "aria-controls": list.id,
    "aria-expanded": false,
    oninput: search,
    onblur: () => ((input.value = ""), search()),
    onkeydown: onKey,
  });

  function search() {
    const wanted = input.value.trim().toLowerCase();
    matches = wanted ? matchesOf(wanted) : [];
    input.ariaExpanded = Boolean(wanted);
    show(0);
  }

  function show(index) {
    current = index;
    const isOpen = input.ariaExpanded === "true";
    const options = matches.map(option);
    fill(list, options, isOpen && !options.length && h("p.muted", "No node has that text."));
    input.setAttribute("aria-activedescendant", options[current]?.id ?? "");
    options[current]?.scrollIntoView({ block: "nearest" });
    graph.showMatches(isOpen && matches.map(({ node }) => node.name), matches[current]?.node.name);
  }

  function option(match, index) {
    return h(
      ".match",
      {
        id: newId(),
        role: "option",
        "aria-selected": index === current,
        onclick: () => open(index),
      },
      mark(match.node.type),
      h("span.node-text", h("strong", match.node.name), h("small", match.excerpt)),
    );
  }

  function open(index) {
    const { node, key } = matches[index];
    show(index);
    input.blur();
    select(node.name, key);
  }

  function onKey(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Escape") input.blur();
    if (!matches.length || !(step || event.key === "Enter")) return;
    event.preventDefault();
    if (step) show((current + step + matches.length) % matches.length);
    else open(current);
  }

  list.addEventListener("mousedown", (event) => event.preventDefault()); // or the input would blur
  const element = h(".finder", h("label", icon("search"), input, h("kbd", "/")), list);
  return { element, focus: () => input.focus() };
}

/** Matches of a name come first, then those of a type, then those of a text. */
function matchesOf(wanted) {
  const has = (text) => text.toLowerCase().includes(wanted);
  const matchOf = (node) => {
    const type = node.type.replaceAll("_", " ");
    const rank = [node.name === wanted, has(node.name), has(node.type) || has(type)].indexOf(true);
    if (rank >= 0) return { node, rank, excerpt: caption(node) };
    const [key, text] = textsOf(node.spec, []).find(([, each]) => has(each)) ?? [];
    if (!key) return [];
    const start = Math.max(0, text.toLowerCase().indexOf(wanted) - CHARACTERS_BEFORE);
    const excerpt = `${key[0]}: ${start ? "…" : ""}${text.slice(start, start + 100)}`;
    return { node, rank: 3, key, excerpt };
  };
  return everyNode(graphOf(draft.content))
    .flatMap(matchOf)
    .sort((one, other) => one.rank - other.rank);
}

/** Every key and value, each as `[path, text]`. */
function textsOf(value, path) {
  if (typeof value !== "object") return [[path, String(value)]];
  return Object.entries(value ?? {})
    .filter(([key]) => !OTHERS_NAMES.includes(key))
    .flatMap(([key, item]) => [
      ...textsOf(item, [...path, key]),
      ...(Array.isArray(value) ? [] : [[[...path, key], key]]),
    ]);
}
