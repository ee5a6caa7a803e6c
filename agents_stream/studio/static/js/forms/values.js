// A form for values that must fit JSON Schemas: an event, or the fields of a decision.

import { h } from "../ui/dom.js";
import { asText, titled } from "../ui/format.js";
import { jsonEditor } from "./free.js";

/** `read()` gives what was filled in. With `isOneLine`, Enter in a text field submits. */
export function valuesForm(fields, given = {}, { isOneLine = false } = {}) {
  const parts = Object.entries(fields).map(([name, declared]) => {
    const schema = typeof declared === "string" ? { type: declared } : (declared ?? {});
    const { control, read } = controlFor(
      schema,
      given[name] ?? schema.default ?? undefined,
      titled(name),
      isOneLine,
    );
    const input = control.querySelector("textarea") ?? control;
    input.required = !("default" in schema);
    const help = schema.description && h("small.help", schema.description);
    return {
      name,
      read,
      element: h(
        "label.labelled",
        h("span", titled(name), !input.required && h("small", " optional")),
        help,
        control,
      ),
    };
  });
  return {
    element: h(
      ".stack",
      parts.map((part) => part.element),
    ),
    read: () =>
      Object.fromEntries(
        parts.map(({ name, read }) => [name, read()]).filter(([, value]) => value !== undefined),
      ),
  };
}

function controlFor(schema, value, label, isOneLine) {
  const simple = (control, parse) => ({
    control,
    read: () => (control.value === "" ? undefined : parse(control.value)),
  });
  const choices = schema.enum ?? (schema.type === "boolean" ? [true, false] : null);
  if (choices) {
    const options = choices.map((choice, index) =>
      h("option", { value: index }, { true: "yes", false: "no" }[choice] ?? asText(choice)),
    );
    const chosen = choices.includes(value) ? choices.indexOf(value) : "";
    return simple(
      h("select", { value: chosen }, h("option", { value: "" }), options),
      (index) => choices[index],
    );
  }
  if (schema.type === "number" || schema.type === "integer") {
    const limits = {
      min: schema.minimum,
      max: schema.maximum,
      step: schema.type === "integer" ? 1 : "any",
    };
    return simple(h("input", { type: "number", value, ...limits }), Number);
  }
  if (schema.type === "string")
    return simple(h(isOneLine ? "input" : "textarea", { value, rows: 1 }), String);
  if (schema.type === "file") {
    return simple(
      h("input", { value: value?.uri ?? value, placeholder: "A path or a URL" }),
      (uri) => ({ uri }),
    );
  }
  let current = value;
  return {
    control: jsonEditor(value, (changed) => (current = changed), label),
    read: () => current,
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
