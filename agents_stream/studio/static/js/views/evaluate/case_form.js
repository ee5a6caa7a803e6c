// The form for one case. Its input and its expected values go by the flow's declared types.

import { draft } from "../../flow/draft.js";
import { isObject } from "../../flow/structure.js";
import { catalog, reshaped, shapeOf } from "../../forms/catalog.js";
import { editor } from "../../forms/editor.js";
import { formEditor } from "../../forms/form.js";
import { jsonEditor, switchable } from "../../forms/free.js";
import { valueEditor } from "../../forms/values.js";
import { h } from "../../ui/dom.js";
import { dialog } from "../../ui/overlays.js";

export function askForCase(given, expectable, save) {
  const input = fieldsShape(draft.saved.outputs.start?.properties ?? {});
  const expected = fieldsShape(expectable, { isBlankUnset: true });
  const typed = (form) => reshaped(reshaped(form, "input", input), "expected", expected);
  const eventForm = typed(catalog.forms[shapeOf(catalog.forms.case, "events").of.name]);
  const event = { kind: "form", edit: (...rest) => formEditor(eventForm, ...rest) };
  const form = reshaped(typed(catalog.forms.case), "events", { kind: "list", of: event });
  const usual = given.events || given.generate ? ["expected"] : ["input", "expected"];
  let value = given;
  const set = (changed) => (value = changed);
  const isUsual = (key) => usual.includes(key.name);
  dialog("Case", formEditor(form, given, set, { path: [] }, { isUsual }), {
    confirm: "Save",
    submit: () => save(value),
    wide: true,
  });
}

/** A row for each field that is declared or given. A nested field's schema is under its path. */
function fieldsShape(schemas, { isBlankUnset = false } = {}) {
  const isNested = (path) => path.includes(".") && Object.hasOwn(schemas, path.split(".")[0]);
  const declared = Object.keys(schemas).filter((path) => !isNested(path));

  function rows(given, set, place) {
    const values = new Map(Object.entries(given ?? {}));
    function change(name, value) {
      if (value === undefined || (isBlankUnset && value === "")) values.delete(name);
      else values.set(name, value);
      set(isBlankUnset && !values.size ? undefined : Object.fromEntries(values));
    }
    const row = (name) => [
      h("code", name),
      valueEditor(
        Object.hasOwn(schemas, name) ? schemas[name] : {},
        values.get(name),
        (value) => change(name, value),
        `${place.label}: ${name}`,
      ),
    ];
    return h(".case-fields", [...new Set([...declared, ...values.keys()])].map(row));
  }

  const isPlain = (value) => value === undefined || isObject(value);
  function edit(value, set, place) {
    if (!declared.length || !isPlain(value)) return editor({ kind: "json" }, value, set, place);
    return switchable(value, set, {
      isPlain,
      plain: (current, change) => rows(current, change, place),
      typed: (current, change) => jsonEditor(current, change, place.label),
    });
  }

  return { kind: "json", edit };
}
