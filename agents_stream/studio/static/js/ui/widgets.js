import { h } from "./dom.js";
import { toast } from "./overlays.js";
import { icon } from "./icons.js";

const TONES = {
  good: ["succeeded", "finished", "decided", "cleared", "improvement"],
  bad: ["failed", "firing", "urgent", "regression", "refused", "overdue"],
  caution: ["blocked", "high", "timed_out", "starting"],
  waiting: ["waiting", "stopped"],
  busy: ["running", "resumed", "queued"],
};

export const toneOf = (status) =>
  Object.keys(TONES).find((tone) => TONES[tone].includes(status)) ?? "plain";

export function badge(status, tone = toneOf(status)) {
  return h("span.badge", { "data-tone": tone }, status.replaceAll("_", " "));
}

/** While `action` is under way the button is busy, and what it throws becomes a toast. */
export function button(label, action, { icon: name, kind = "", ...properties } = {}) {
  const element = h(
    "button.button",
    { type: "button", "data-kind": kind, ...properties },
    name && icon(name),
    label,
  );
  element.addEventListener("click", (event) => {
    event.preventDefault(); // or one inside a summary would toggle it
    whileBusy(element, action).catch((error) => toast(error.message, "bad"));
  });
  return element;
}

export function iconButton(name, label, action, properties = {}) {
  return button(null, action, {
    icon: name,
    kind: "icon",
    title: label,
    "aria-label": label,
    ...properties,
  });
}

export async function whileBusy(element, action) {
  if (element.ariaBusy) return;
  element.ariaBusy = "true";
  try {
    await action();
  } finally {
    element.ariaBusy = null;
  }
}

export function linkButton(label, href, name) {
  return h("a.button", { href }, name && icon(name), label);
}

/** Each option is a value, or `[value, label]`. */
export function select(label, options, value, onChange) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  return h(
    "select",
    { "aria-label": label, value, onchange: (event) => onChange(event.target.value) },
    pairs.map(([value, text]) => h("option", { value }, String(text))),
  );
}

export const labelled = (label, control) => h("label.labelled", h("span", label), control);

export function tabs(links, current) {
  const tab = ([href, label]) =>
    h("a", { href, "aria-current": href === current ? "page" : null }, label);
  return h("nav.tabs", Object.entries(links).map(tab));
}

export function empty(name, title, text, ...actions) {
  return h(
    ".empty",
    h(".empty-mark", icon(name)),
    h("h2", title),
    h("p", prose(text)),
    h(".row", actions),
  );
}

export function notice(tone, text, ...actions) {
  const role = tone === "bad" ? "alert" : "status";
  return h(".notice", { "data-tone": tone, role }, icon("warning"), h("p", prose(text)), actions);
}

/** The product's own messages mark names with backticks. */
export function prose(text) {
  return text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));
}

export function card(title, body, ...tools) {
  return h("section.card", h("header", h("h2", title), tools), body);
}

export function figures(pairs) {
  const figure = ([label, value]) => h("div", h("dt", label), h("dd", value));
  return h("dl.figures", pairs.filter(Boolean).map(figure));
}

/** A column is `[title, cell, class]`. With `open`, a click anywhere in a row opens it. */
export function table(columns, rows, open) {
  const row = (item, index) =>
    h(
      open ? "tr.opens" : "tr",
      {
        onclick: open && ((event) => event.target.closest("a, button, input") || open(item, index)),
      },
      columns.map(([, cell, kind]) => h("td", { class: kind }, cell(item, index))),
    );
  const head = columns.map(([title, , kind]) => h("th", { class: kind, scope: "col" }, title));
  return h(".table", h("table", h("thead", h("tr", head)), h("tbody", rows.map(row))));
}
