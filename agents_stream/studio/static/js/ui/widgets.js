import { h, redraw } from "./dom.js";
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
export const optional = (label, control) => labelled([label, h("small", " optional")], control);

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

/** Shows in `place` why a read has failed. With no `error`, it shows nothing. */
export function showFailure(place, error, tone = "bad") {
  redraw(place, error?.message ?? null, (text) => text && notice(tone, text));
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

const CONTROLS = "a, button, input, select, summary";

/**
 * A column is `[title, cell, class]`. `open` is what a click anywhere in a row does: a function,
 * or `{link}`, which gives the row's address and makes it a link that can open in a new tab.
 */
export function table(columns, rows, open) {
  function row(item, index) {
    const cells = columns.map(([, cell, kind]) => h("td", { class: kind }, cell(item, index)));
    if (!open) return h("tr", cells);
    if (open.link) return linkedRow(cells, open.link(item, index));
    const onclick = (event) => event.target.closest(CONTROLS) || open(item, index);
    return h("tr.opens", { onclick }, cells);
  }
  const head = columns.map(([title, , kind]) => h("th", { class: kind, scope: "col" }, title));
  return h(".table", h("table", h("thead", h("tr", head)), h("tbody", rows.map(row))));
}

/** HTML has no link around a row, so each cell gets its own. The keyboard stops at only one. */
function linkedRow(cells, href) {
  if (!href) return h("tr", cells);
  const hasStop = cells.some((cell) => cell.querySelector("a")?.getAttribute("href") === href);
  cells
    .filter((cell) => !cell.querySelector(CONTROLS))
    .forEach((cell, index) => {
      const tabindex = hasStop || index > 0 ? -1 : null;
      cell.append(h("a.cell-link", { href, tabindex, draggable: "false" }, [...cell.childNodes]));
    });
  const onclick = ({ target }) => target.matches("td") && (location.hash = href);
  return h("tr.opens", { onclick }, cells);
}
