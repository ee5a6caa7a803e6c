// The editor of a typed value, and a form of them: an event, or the fields of a decision.

import { fill, h } from "../ui/dom.js";
import { asText, titled } from "../ui/format.js";
import { sameJson } from "../ui/json.js";
import { select } from "../ui/widgets.js";
import { guessKind, kindOf, kindsFor, parseAs, textFor } from "./parsing.js";
import { submitOnEnter } from "./scalars.js";
import { validated } from "./validity.js";

const asSchema = (declared) =>
  typeof declared === "string" ? { type: declared } : { ...declared };

/**
 * Edits a value by its JSON Schema or type name. With neither, it shows the type that it takes the
 * text for, and lets the user choose another. `set` gets each valid value, or undefined for none.
 *
 * Options: `required`; `isOneLine`, so that Enter submits; `kind`, to read the text as at first;
 * `blank`, the value of an empty box; and `wrap(textarea)`, which returns what to show for it.
 */
export function valueEditor(declared, value, set, label, options = {}) {
  const schema = asSchema(declared);
  const choices = schema.enum ?? (schema.type === "boolean" ? [true, false] : null);
  if (Array.isArray(choices)) return choicesEditor(choices, value, set, label, options);
  if (schema.type === "file") {
    const setUri = (uri) => set(uri ? { uri } : undefined);
    const look = { ...options, isOneLine: true, placeholder: "A path or a URL" };
    return typedEditor({ type: "string" }, value?.uri ?? value, setUri, label, look);
  }
  // A value of another type must show as what it is.
  const fits = value === undefined || options.kind || kindsFor(schema).includes(kindOf(value));
  return typedEditor(fits ? schema : {}, value, set, label, options);
}

function choicesEditor(declared, value, set, label, { required }) {
  const isListed = value === undefined || declared.some((choice) => sameJson(choice, value));
  const choices = isListed ? declared : [...declared, value];
  const nameOf = (choice) =>
    typeof choice === "boolean" ? (choice ? "yes" : "no") : asText(choice) || '""';
  const options = choices.map((choice, index) => [
    index,
    index < declared.length ? nameOf(choice) : `${JSON.stringify(choice)} (not a choice)`,
  ]);
  const chosen = value === undefined ? "" : choices.findIndex((choice) => sameJson(choice, value));
  const control = select(label, ["", ...options], chosen, (index) => set(choices[index]));
  control.required = Boolean(required);
  return control;
}

function typedEditor(schema, value, set, label, options) {
  const { required, isOneLine, blank, placeholder, wrap = (area) => area } = options;
  const kinds = kindsFor(schema);
  const isOnlyText = kinds.join() === "text";
  const empty = isOnlyText && value !== undefined ? "" : blank;
  const text = value === undefined ? "" : textFor(value, options.kind);
  let chosen = options.kind ?? (looksTyped(value) ? "text" : null);

  const area = h("textarea", {
    value: text,
    rows: Math.min(text.split("\n").length, 20),
    required,
    placeholder: placeholder ?? (kinds.length === 1 && !isOnlyText ? kinds[0] : null),
    spellcheck: String(isOnlyText),
    "aria-label": label,
    oninput: read,
  });
  const unset = blank === undefined ? [["", "not set"]] : [];
  const picker = select(`${label}: type`, [...unset, ...kinds], "", choose);
  const { problem, attempt } = validated(area);
  const reading = h("p.help.reading");

  function currentKind() {
    if (chosen) return chosen;
    if (area.value === "") return empty === undefined ? "" : kindOf(empty);
    return [guessKind(area.value), ...kinds].find((kind) => kinds.includes(kind));
  }

  function read() {
    const kind = currentKind();
    fill(reading);
    attempt(() => {
      if (kind !== "text" && !area.value.trim() && empty !== "") return set(empty);
      const typed = parseAs(kind, area.value, schema);
      const isRespelt = kind === "number" && String(typed) !== area.value.trim();
      fill(reading, isRespelt && `This is the number ${typed}.`);
      set(typed);
    });
    show(kind);
  }

  function choose(kind) {
    chosen = kind === "null" ? null : kind || null;
    if (!chosen) area.value = kind;
    read();
  }

  function show(kind) {
    picker.value = kind;
    area.classList.toggle("code", kind === "JSON");
  }

  submitOnEnter(area, () => (isOneLine && currentKind() !== "JSON") || kinds.join() === "number");
  show(value === undefined ? currentKind() : (chosen ?? kindOf(value)));
  return h(".value", wrap(area), kinds.length > 1 && picker, reading, problem);
}

/** Text such as "120" or "007" stays text while it is edited. */
function looksTyped(value) {
  return (
    typeof value === "string" && (guessKind(value) !== "text" || /^[-+]?\d[\d.e]*$/.test(value))
  );
}

/** `read()` gives what was filled in. With `isOneLine`, Enter in a text field submits. */
export function valuesForm(fields, given = {}, { isOneLine = false } = {}) {
  const values = {};
  const rows = Object.entries(fields).map(([name, declared]) => {
    const schema = asSchema(declared);
    values[name] = given[name] ?? schema.default ?? undefined;
    const isOptional = "default" in schema;
    // Without a value the default applies, so an empty box has to say so.
    const placeholder = schema.type === "string" ? null : asText(schema.default ?? "") || null;
    const options = { required: !isOptional && values[name] !== "", isOneLine, placeholder };
    return h(
      "label.labelled",
      h("span", titled(name), isOptional && !asText(values[name]) && h("small", " optional")),
      schema.description && h("small.help", schema.description),
      valueEditor(schema, values[name], (value) => (values[name] = value), titled(name), options),
    );
  });
  return {
    element: h(".stack", rows),
    read: () =>
      Object.fromEntries(Object.entries(values).filter(([, value]) => value !== undefined)),
  };
}

/** The flow's declared fields, or JSON where it declares none. */
export function eventForm(content, given) {
  const fields = content?.agent?.inputs ?? content?.input?.fields ?? {};
  if (Object.keys(fields).length) return valuesForm(fields, given);
  const { element, read } = valuesForm({ event: "object" }, { event: given ?? {} });
  return { element, read: () => read().event };
}

const BLANKS = { string: "", number: 0, integer: 0, boolean: false, array: [], object: {} };

/** An object that fits this schema's types, to be filled in. */
export function sampleOf(schema) {
  const blank = ([name, field]) => [name, field.enum?.[0] ?? BLANKS[field.type] ?? null];
  return Object.fromEntries(Object.entries(schema?.properties ?? {}).map(blank));
}
