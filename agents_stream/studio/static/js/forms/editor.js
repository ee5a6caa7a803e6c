// Chooses an editor by a value's shape.
//
// An editor takes `(shape, value, set, place)` and returns an element. It calls `set` with each new
// value, or with undefined for none. A place has the value's `path` and `label`, and may have
// `namesAt(path)`, `targets`, `suggest(path)`, the key's default as `fallback`, and the value that
// stands for none as `blank`.

import { isObject } from "../flow/structure.js";
import { catalog } from "./catalog.js";
import { listEditor, mapEditor } from "./collections.js";
import { familyEditor, formEditor } from "./form.js";
import { anyEditor, fieldEditor } from "./free.js";
import { choiceEditor, lineEditor, targetsEditor, textEditor } from "./scalars.js";

const isScalar = (value) => typeof value !== "object";

export function editor(shape, value, set, place) {
  if (shape.edit) return shape.edit(value, set, place); // a shape may bring its own editor
  const [edit, fits] = editorsFor(shape.kind);
  if (edit === anyEditor) return edit(shape, value, set, place); // there, null is a value
  // A shorthand such as `retry: 2` has another shape than its key declares.
  return (value === undefined || value === null || fits(value) ? edit : anyEditor)(
    shape,
    value ?? undefined,
    set,
    place,
  );
}

/** Its path is worked out on demand, since a key above it may be renamed. */
export function below(place, key, changes) {
  const inner = { ...place, key, fallback: null, blank: undefined, isOptional: false, ...changes };
  return Object.defineProperty(inner, "path", { get: () => [...place.path, inner.key] });
}

function editorsFor(kind) {
  switch (kind) {
    case "template":
    case "code":
    case "expression":
      return [textEditor, isScalar];
    case "choice":
    case "boolean":
      return [choiceEditor, isScalar];
    case "targets":
      return [targetsEditor, (value) => !isObject(value)];
    case "field":
      return [fieldEditor, (value) => !Array.isArray(value)];
    case "list":
      return [listEditor, Array.isArray];
    case "map":
      return [mapEditor, isObject];
    case "form":
      return [(shape, ...rest) => formEditor(catalog.forms[shape.name], ...rest), isObject];
    case "family":
      return [familyEditor, isObject];
    case "value":
    case "json":
      return [anyEditor];
    default:
      return [lineEditor, isScalar];
  }
}
