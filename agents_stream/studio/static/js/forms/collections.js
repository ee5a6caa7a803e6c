// Lists and maps: a row for each simple item, and a card that folds for each larger one.

import { asList } from "../flow/structure.js";
import { fill, h } from "../ui/dom.js";
import { brief } from "../ui/format.js";
import { button, iconButton } from "../ui/widgets.js";
import { catalog } from "./catalog.js";
import { below, editor } from "./editor.js";
import { isApplied, validated } from "./validity.js";

export function listEditor(shape, value, set, place) {
  const entries = (value ?? []).map((item) => ({ item }));
  // Where the default is null, an empty list says something else: no tool may be called.
  const none =
    place.isOptional &&
    place.fallback === null &&
    h("input", { type: "checkbox", checked: value?.length === 0, onchange: changed });

  function changed() {
    set(entries.length || none?.checked ? entries.map(({ item }) => item) : undefined);
  }

  const element = collection(shape.of, entries, place, false, changed);
  if (none) element.append(h("label.help.row.when-empty", none, "None at all"));
  return element;
}

export function mapEditor(shape, value, set, place) {
  const entries = Object.entries(value ?? {}).map(([name, item]) => ({ name, item }));
  const all = () => Object.fromEntries(entries.map(({ name, item }) => [name, item]));
  return collection(shape.of, entries, place, true, () => set(entries.length ? all() : undefined));
}

function collection(shape, entries, place, isNamed, changed) {
  const items = h(".items");
  const noun = place.label.toLowerCase().replace(/s$/, "");
  const isLarge = ["form", "family"].includes(shape.kind);

  /** Returns whether it was done. Drawing anew would lose text that is not applied. */
  function restructure(change) {
    if (!isApplied(items)) return false;
    change();
    changed();
    draw();
    return true;
  }

  function remove(entry, element) {
    // In a list the later items get new paths, so they are drawn anew.
    if (!isNamed && ![...items.children].every((each) => each === element || isApplied(each)))
      return;
    entries.splice(entries.indexOf(entry), 1);
    element.remove();
    changed();
    if (isNamed) retryNames();
    else draw();
  }

  const retryNames = () => entries.forEach((entry) => entry.rename?.());

  function add() {
    const entry = {
      name: isNamed ? freeName(entries, noun) : undefined,
      item: blank(shape),
      isOpen: true,
    };
    if (!restructure(() => entries.push(entry))) return;
    const first = items.lastChild.querySelector("input, textarea, select");
    first?.focus();
    first?.select?.();
  }

  function nameInput(entry, element) {
    function rename() {
      const name = input.value;
      if (name === entry.name) return;
      if (!name.trim()) throw new Error("It needs a name.");
      if (entries.some((other) => other.name === name)) throw new Error("Another has this name.");
      // Problems are placed by these paths, and a rebuild would take the cursor away.
      for (const each of [element(), ...element().querySelectorAll("[data-path]")]) {
        each.dataset.path = JSON.stringify(
          JSON.parse(each.dataset.path).with(place.path.length, name),
        );
      }
      entry.place.key = entry.name = name;
      changed();
    }
    const input = h("input.name", {
      value: entry.name,
      "aria-label": `Name of the ${noun}`,
      spellcheck: "false",
      // This name's change may free the one that another is waiting for.
      oninput: () => (entry.rename(), retryNames()),
    });
    const { problem, attempt } = validated(input);
    entry.rename = () => attempt(rename);
    return [input, problem];
  }

  function drawEntry(entry, index) {
    entry.place = below(place, entry.name ?? index, {
      label: `${place.label}: ${entry.name ?? index + 1}`,
      blank: "",
    });
    const set = (item) => {
      entry.item = item === undefined ? blank(shape) : item;
      fill(summary, summaryOf(shape, entry.item));
      changed();
    };
    const [name, problem] = isNamed ? nameInput(entry, () => element) : [];
    const summary = h("span.item-summary", summaryOf(shape, entry.item));
    const raise = () =>
      restructure(() => entries.splice(index - 1, 0, ...entries.splice(index, 1)));
    const tools = [
      !isNamed && isLarge && index > 0 && iconButton("up", "Move up", raise),
      iconButton("close", `Remove this ${noun}`, () => remove(entry, element)),
    ];
    const body = editor(shape, entry.item, set, entry.place);
    const element = isLarge
      ? h(
          "details.item",
          { open: Boolean(entry.isOpen), ontoggle: () => (entry.isOpen = element.open) },
          h("summary", name, summary, tools, problem),
          body,
        )
      : h(".item-row", name, body, tools, problem);
    element.dataset.path = JSON.stringify(entry.place.path);
    return element;
  }

  const draw = () => fill(items, entries.map(drawEntry));
  draw();
  return h(
    ".collection",
    items,
    Object.keys(place.fallback ?? {}).length > 0 &&
      h("p.help.when-empty", `Default: ${asList(place.fallback).map(brief).join(", ")}`),
    button("Add", add, {
      icon: "plus",
      kind: "chip",
      class: "button add",
      "aria-label": `Add to ${place.label}`,
    }),
  );
}

function freeName(entries, noun) {
  const stem = noun.split(/\W+/).at(-1);
  let number = entries.length + 1;
  while (entries.some(({ name }) => name === `${stem}_${number}`)) number++;
  return `${stem}_${number}`;
}

function blank({ kind, name, choices }) {
  if (kind === "family")
    return { [catalog.families[name].key]: Object.keys(catalog.families[name].members)[0] };
  return choices?.[0] ?? { form: {}, map: {}, list: [] }[kind] ?? "";
}

function summaryOf(shape, item) {
  if (shape.kind !== "family") return brief(item);
  const detail = shape.name === "model" ? item?.model : item?.action;
  return [item?.[catalog.families[shape.name].key], detail].filter(Boolean).join(" → ");
}
