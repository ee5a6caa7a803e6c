// Values whose shape is their author's choice: any JSON, and a field's type or schema.

import { isObject } from "../flow/structure.js";
import { fill, h } from "../ui/dom.js";
import { parseJson } from "../ui/json.js";
import { iconButton, select } from "../ui/widgets.js";
import { mapEditor } from "./collections.js";
import { withCompletion } from "./completion.js";
import { isApplied } from "./validity.js";
import { valueEditor } from "./values.js";

/** An object has a row for each key. All else, and an object on request, is typed in one box. */
export function anyEditor({ kind }, value, set, place) {
  const isTemplate = kind === "value";
  const of = { kind: isTemplate ? "value" : "json" };
  const wrap =
    isTemplate && place.namesAt ? (area) => withCompletion(area, place, "template") : undefined;
  return switchable(value, set, {
    isPlain: isObject,
    plain: (current, change) => mapEditor({ of }, current, (map) => change(map ?? {}), place),
    typed: (current, change) =>
      valueEditor({}, current, change, place.label, { wrap, blank: place.blank }),
  });
}

export function fieldEditor({ choices }, value, set, place) {
  const schemaOf = (field) => (isObject(field) ? field : { type: field ?? choices[0] });

  function plain(current, change) {
    let schema = schemaOf(current);
    const update = (changes) => {
      schema = parseJson(JSON.stringify({ ...schema, ...changes }));
      labels.hidden = schema.type !== "string";
      change(Object.keys(schema).length === 1 ? schema.type : schema);
    };
    const readLabels = () =>
      labels.value
        .split(",")
        .map((label) => label.trim())
        .filter(Boolean);
    const labels = h("input", {
      value: schema.enum?.join(", ") ?? "",
      hidden: schema.type !== "string",
      placeholder: "any, or a, b, c",
      "aria-label": `${place.label}: choices`,
      oninput: () => update({ enum: readLabels().length ? readLabels() : undefined }),
    });
    const retype = (type) => ((labels.value = ""), update({ type, enum: undefined }));
    return h(".field-type", select(`${place.label}: type`, choices, schema.type, retype), labels);
  }

  function isPlain(current) {
    const { type, enum: labels = [] } = schemaOf(current);
    return (
      choices.includes(type) &&
      Array.isArray(labels) &&
      labels.every((each) => typeof each === "string" && /^[^,\s]([^,]*[^,\s])?$/.test(each))
    );
  }

  const typed = (current, change) => jsonEditor(current, change, place.label);
  return switchable(value, set, { isPlain, plain, typed });
}

/** A `plain` editor, with a switch to the `typed` one, where all that it can't show is edited. */
export function switchable(given, set, { isPlain, plain, typed }) {
  const element = h(".switchable");
  let value = given;
  const change = (changed) => {
    set((value = changed));
    element.lastChild.hidden = !isPlain(value);
  };

  function draw(isTyped) {
    const toggle = iconButton(
      "braces",
      "Edit as JSON",
      () => isApplied(element) && draw(!isTyped),
      {
        "aria-pressed": isTyped,
        hidden: !isPlain(value),
      },
    );
    fill(element, (isTyped ? typed : plain)(value, change), toggle);
  }

  draw(!isPlain(value));
  return element;
}

export function jsonEditor(value, set, label) {
  return valueEditor({ type: ["object", "array"] }, value, set, label, { kind: "JSON" });
}
