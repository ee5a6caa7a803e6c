// The form for a component's keys. A key that is neither set nor common is offered as a button.

import { fill, h } from "../ui/dom.js";
import { plural, titled } from "../ui/format.js";
import { button, iconButton, prose, select } from "../ui/widgets.js";
import { catalog, without } from "./catalog.js";
import { below, editor } from "./editor.js";

const isUsualInside = (key) => ["description", "parameters", "stage", "action"].includes(key.name);

/** `isUsual` picks the keys that show even when they are not set. `hidden` ones never show. */
export function formEditor(
  whole,
  given,
  set,
  place,
  { isUsual = isUsualInside, hidden = [] } = {},
) {
  const form = without(whole, hidden);
  let value = { ...given };
  const known = form.keys.map((key) => key.name);
  const unknown = Object.keys(value).filter(
    (name) => !known.includes(name) && !hidden.includes(name),
  );
  const keys = [
    ...form.keys,
    ...unknown.map((name) => ({ name, description: "", shape: { kind: "json" } })),
  ];
  const shown = new Set(keys.filter((key) => key.required || key.name in value || isUsual(key)));
  const [fields, more] = [h(".fields"), h(".more")];

  function change(name, item) {
    value = { ...value, [name]: item };
    if (item === undefined) delete value[name];
    set(value);
  }

  function field(key) {
    const inner = below(place, key.name, {
      label: titled(key.name),
      fallback: key.default,
      isOptional: !key.required,
    });
    const remove = () => (
      change(key.name, undefined),
      shown.delete(key),
      element.remove(),
      offerMore()
    );
    const element = h(
      ".field",
      { "data-path": JSON.stringify(inner.path), "data-kind": key.shape.kind },
      h(
        ".field-head",
        h("span.field-name", inner.label),
        !key.required && !isUsual(key) && iconButton("close", `Remove ${key.name}`, remove),
      ),
      key.description && h("p.help", prose(key.description)),
      editor(key.shape, value[key.name], (item) => change(key.name, item), inner),
    );
    return element;
  }

  function offerMore() {
    const offer = (key) =>
      button(key.name, () => add(key), { icon: "plus", kind: "chip", title: key.description });
    fill(more, keys.filter((key) => !shown.has(key)).map(offer));
  }

  function add(key) {
    shown.add(key);
    fields.appendChild(field(key)).querySelector("input, textarea, select, .add")?.focus();
    offerMore();
  }

  fill(fields, [...shown].map(field));
  offerMore();
  return h(".form", fields, more);
}

/** Says why installed plugins are missing from a list of types. */
export function brokenPlugins(broken) {
  const messages = Object.values(broken);
  return (
    messages.length > 0 &&
    h(
      "details.help",
      h("summary", `${plural(messages.length, "installed plugin")} can't be used. Show why…`),
      messages.map((message) => h("p.problem", prose(message))),
    )
  );
}

/** A form that one key, such as `type`, chooses. Choosing another keeps the keys that both have. */
export function familyEditor(shape, given, set, place) {
  const { key, members, broken } = catalog.families[shape.name];
  const element = h(".form");
  let value = { ...given };

  function choose(name) {
    const kept = members[name].keys.map((each) => each.name);
    set(
      (value = {
        ...Object.fromEntries(Object.entries(value).filter(([each]) => kept.includes(each))),
        [key]: name,
      }),
    );
    draw();
    element.querySelector("select").focus();
  }

  function draw() {
    const chosen = value[key];
    const form = Object.hasOwn(members, chosen) ? members[chosen] : { description: "", keys: [] };
    const options = [...new Set([...Object.keys(members), chosen ?? ""])];
    fill(
      element,
      h(
        ".field",
        select(titled(key), options, chosen, choose),
        h("p.help", prose(form.description.split("\n\n")[0])),
        brokenPlugins(broken),
      ),
      formEditor(form, value, (changed) => set((value = changed)), place, { hidden: [key] }),
    );
  }

  draw();
  return element;
}
