import { asList } from "../flow/structure.js";
import { fill, h, newId } from "../ui/dom.js";
import { asText } from "../ui/format.js";
import { parseJson } from "../ui/json.js";
import { iconButton, select } from "../ui/widgets.js";
import { withCompletion } from "./completion.js";
import { isNumeral } from "./parsing.js";

const HINTS = { duration: "30s, 10m, 2d", secret: "${VARIABLE}" };
const VARIABLE = "a variable…";

/** Any text can be typed for a number, since `${VAR}` or `10MB` may stand for one. */
export function lineEditor({ kind }, value, set, place) {
  const read = (text) =>
    kind === "number" && isNumeral(text) ? parseJson(text) : text || undefined;
  const suggestions = h(
    "datalist",
    { id: newId() },
    place.suggest?.(place.path).map((value) => h("option", { value })),
  );
  const list = suggestions.children.length ? suggestions.id : null;
  // An input would join the lines of a policy or a query that is pasted into it.
  const hasLines = (kind === "text" && !list) || asText(value).includes("\n");
  const input = h(hasLines ? "textarea.line" : "input", {
    value: asText(value),
    rows: hasLines ? Math.min(asText(value).split("\n").length, 20) : null,
    placeholder: asText(place.fallback ?? "") || HINTS[kind],
    list,
    autocomplete: "off",
    spellcheck: "false",
    "aria-label": place.label,
    oninput: () => set(read(input.value)),
  });
  if (hasLines) submitOnEnter(input, () => true);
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
  const area = h(kind === "template" ? "textarea" : "textarea.code", {
    value: asText(value),
    rows: Math.min(asText(value).split("\n").length, 20),
    spellcheck: "false",
    "aria-label": place.label,
    oninput: () => set(area.value || undefined),
  });
  return place.namesAt ? withCompletion(area, place, kind) : area;
}

export function choiceEditor({ kind, choices }, value, set, place) {
  const all = [...new Set([...(kind === "boolean" ? [true, false] : choices), value ?? []].flat())];
  const unset = [
    "",
    place.fallback === null || place.fallback === undefined
      ? "not set"
      : `default (${place.fallback})`,
  ];
  const element = h("div");

  function choose(text) {
    if (text !== VARIABLE) return set(all.find((choice) => String(choice) === text));
    set(undefined);
    fill(element, lineEditor({ kind: "secret" }, undefined, set, place))
      .querySelector("input")
      .focus();
  }

  // Only a flow has variables, and only its forms have names to offer.
  const options = [unset, ...all.map(String), ...(place.namesAt ? [VARIABLE] : [])];
  return fill(element, select(place.label, options, asText(value), choose));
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
