// Values whose shape is their author's choice: any JSON, and a field's type or schema.

import { isObject } from "../flow/structure.js";
import { fill, h } from "../ui/dom.js";
import { iconButton, select } from "../ui/widgets.js";
import { mapEditor } from "./collections.js";
import { textEditor } from "./scalars.js";

export function anyEditor({ kind }, value, set, place) {
  const isTemplate = kind === "value";
  const plain = (current, change) =>
    isObject(current)
      ? mapEditor(
          { of: { kind: isTemplate ? "value" : "json" } },
          current,
          (map) => change(map ?? {}),
          place,
        )
      : textEditor({ kind: isTemplate ? "template" : "text" }, current, change, place);
  return orAsJson(
    value,
    set,
    place,
    plain,
    (current) => current === undefined || typeof current === "string" || isObject(current),
  );
}

export function fieldEditor({ choices }, value, set, place) {
  const schemaOf = (field) => (isObject(field) ? field : { type: field ?? choices[0] });

  function plain(current, change) {
    let schema = schemaOf(current);
    const update = (changes) => {
      schema = JSON.parse(JSON.stringify({ ...schema, ...changes }));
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

  return orAsJson(value, set, place, plain, isPlain);
}

/** An editor with a switch to JSON, where all that it can't show is edited. */
function orAsJson(given, set, place, plain, isPlain) {
  const element = h(".switchable");
  let value = given;
  const change = (changed) => {
    set((value = changed));
    element.lastChild.disabled = !isPlain(value);
  };

  function draw(asJson) {
    const toggle = iconButton("braces", "Edit as JSON", () => draw(!asJson), {
      "aria-pressed": asJson,
      disabled: !isPlain(value),
    });
    fill(element, asJson ? jsonEditor(value, change, place.label) : plain(value, change), toggle);
  }

  draw(!isPlain(value));
  return element;
}

export function jsonEditor(value, set, label) {
  const problem = h("p.problem");
  const short = JSON.stringify(value) ?? "";
  const text = short.length > 40 ? JSON.stringify(value, null, 2) : short;

  function oninput() {
    try {
      set(area.value.trim() ? JSON.parse(area.value) : undefined);
      area.setCustomValidity("");
    } catch (error) {
      area.setCustomValidity(`This is not JSON, so it is not taken: ${error.message}`);
    }
    fill(problem, area.validationMessage);
  }

  const area = h("textarea.code", {
    value: text,
    rows: text.split("\n").length,
    placeholder: "JSON",
    spellcheck: "false",
    "aria-label": label,
    oninput,
  });
  return h("div", area, problem);
}
