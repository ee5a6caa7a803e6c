import { asList } from "../flow/structure.js";
import { fill, h, newId } from "../ui/dom.js";
import { asText } from "../ui/format.js";
import { iconButton, select } from "../ui/widgets.js";
import { withCompletion } from "./completion.js";

const HINTS = { duration: "30s, 10m, 2d", secret: "${VARIABLE}" };

/** Always a text input, since `${VAR}` may stand for a number too. */
export function lineEditor({ kind }, value, set, place) {
  if (String(value).includes("\n")) return textEditor({ kind }, value, set, place);
  const read = (text) =>
    kind === "number" && /^-?\d+(\.\d+)?$/.test(text) ? Number(text) : text || undefined;
  const suggestions = h(
    "datalist",
    { id: newId() },
    place.suggest?.(place.path).map((value) => h("option", { value })),
  );
  const input = h("input", {
    value: asText(value),
    placeholder: asText(place.fallback ?? "") || HINTS[kind],
    list: suggestions.children.length ? suggestions.id : null,
    autocomplete: "off",
    spellcheck: "false",
    "aria-label": place.label,
    oninput: () => set(read(input.value)),
  });
  const isKept = /\[secret \w+\]/.test(input.value);
  return h(
    "div",
    input,
    suggestions,
    isKept &&
      h(
        "p.help",
        "The file holds a credential here. It stays as it is unless you replace its mark.",
      ),
  );
}

/** While `isOneLine()` and its text has one line, Enter submits, and Shift+Enter adds a line. */
export function submitOnEnter(area, isOneLine) {
  area.addEventListener("keydown", (event) => {
    const isEnter = event.key === "Enter" && !event.shiftKey && !event.isComposing;
    if (!isEnter || !isOneLine() || area.value.includes("\n")) return;
    event.preventDefault();
    area.form?.requestSubmit();
  });
}

export function textEditor({ kind }, value, set, place) {
  const area = h(kind === "template" || kind === "text" ? "textarea" : "textarea.code", {
    value: asText(value),
    rows: Math.min(asText(value).split("\n").length, 20),
    spellcheck: "false",
    "aria-label": place.label,
    oninput: () => set(area.value || undefined),
  });
  const completes = place.namesAt && kind !== "text";
  return completes ? withCompletion(area, place, kind) : area;
}

export function choiceEditor({ kind, choices }, value, set, place) {
  const all = [...new Set([...(kind === "boolean" ? [true, false] : choices), value ?? []].flat())];
  const unset = [
    "",
    place.fallback === null || place.fallback === undefined
      ? "not set"
      : `default (${place.fallback})`,
  ];
  const chosen = (text) => set(all.find((choice) => String(choice) === text));
  return select(place.label, [unset, ...all.map(String)], asText(value), chosen);
}

export function targetsEditor(_shape, value, set, place) {
  const element = h(".targets");

  function draw(names) {
    const change = (changed) => {
      const none = place.path.at(-3) === "cases" ? [] : undefined; // a case must have `next`
      set(changed.length > 1 ? changed : (changed[0] ?? none));
      draw(changed);
      element.querySelector("select").focus();
    };
    const chip = (name) =>
      h(
        "span.chip",
        asText(name),
        iconButton("close", `Remove ${name}`, () => change(names.filter((each) => each !== name))),
      );
    const others = (place.targets ?? []).filter((name) => !names.includes(name));
    const prompt = ["", names.length ? "and, in parallel…" : "nowhere"];
    fill(
      element,
      names.map(chip),
      select(place.label, [prompt, ...others], "", (name) => change([...names, name])),
    );
  }

  draw(asList(value));
  return element;
}
