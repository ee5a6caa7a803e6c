// Offers `$vars` and the other names in a text area, once `$` or `{{` is typed, and previews it.

import { fill, h, newId } from "../ui/dom.js";
import { asText } from "../ui/format.js";
import { createPreview } from "./preview.js";

const SHOWN = 8;

/** In a template, a name that is chosen outside `{{ }}` gets its braces. */
export function withCompletion(area, place, kind) {
  const isTemplate = kind === "template";
  const list = h("ul.completions", { id: newId(), role: "listbox", hidden: true });
  const preview = createPreview(area, place, kind, () => offers.length && show(offers, active));
  let [offers, active, typed] = [[], 0, ""];

  function offer() {
    const before = area.value.slice(0, area.selectionStart);
    typed = before.match(/\$[\w.?]*$/)?.[0] ?? "";
    const pieces = typed.slice(1).replaceAll("?", "").split(".");
    const fits = ({ text }) => text !== typed && pieces.every((piece) => text.includes(piece));
    const isWanted = typed ? !/^\$\d/.test(typed) : isTemplate && /\{\{ ?$/.test(before);
    const found = isWanted ? place.namesAt(place.path).filter(fits) : [];
    show(
      found.toSorted((a, b) => b.text.startsWith(typed) - a.text.startsWith(typed)).slice(0, SHOWN),
      0,
    );
  }

  function show(found, index) {
    [offers, active] = [found, index];
    const option = ({ text, type }, at) =>
      h(
        "li",
        {
          id: `${list.id}-${at}`,
          role: "option",
          "aria-selected": at === active,
          onpointerdown: (event) => (event.preventDefault(), accept(text)),
        },
        h("code", text),
        h("small.sample-value", asText(preview.sampleAt(text)).slice(0, 80)),
        h("small", String(type ?? "")),
      );
    fill(list, offers.map(option)).hidden = !offers.length;
    area.setAttribute("aria-activedescendant", list.children[active]?.id ?? "");
    list.scrollIntoView({ block: "nearest" });
  }

  function accept(name) {
    const [start, end] = [area.selectionStart - typed.length, area.selectionStart];
    const [before, after] = [area.value.slice(0, start), area.value.slice(end)];
    const isOpen = before.lastIndexOf("{{") > before.lastIndexOf("}}");
    const isClosed = isOpen && after.split("{{")[0].includes("}}");
    const opening = isOpen ? (before.endsWith("{{") ? " " : "") : "{{ ";
    area.setRangeText(
      isTemplate ? opening + name + (isClosed ? "" : " }}") : name,
      start,
      end,
      "end",
    );
    area.dispatchEvent(new Event("input"));
    show([], 0);
  }

  function onKey(event) {
    const turn = (by) => show(offers, (active + by + offers.length) % offers.length);
    const take = () => accept(offers[active].text);
    const action = {
      ArrowDown: () => turn(1),
      ArrowUp: () => turn(-1),
      Enter: take,
      Tab: take,
      Escape: () => show([], 0),
    }[event.key];
    if (!offers.length) return;
    if (!action) return event.key.startsWith("Arrow") && show([], 0);
    event.preventDefault();
    action();
  }

  area.setAttribute("aria-autocomplete", "list");
  area.setAttribute("aria-controls", list.id);
  area.addEventListener("input", offer);
  area.addEventListener("keydown", onKey);
  for (const name of ["blur", "click"]) area.addEventListener(name, () => show([], 0));
  return h("div", h(".completing", area, list), preview.element);
}
