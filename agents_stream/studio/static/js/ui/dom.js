// The only place that makes elements. Children become text nodes, so no text is ever markup.

/** `h("a.button", {href, onclick}, "text", child)`. The properties may be left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag || "div"), classes, rest);
}

export function svg(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, rest);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(isShown));
  return element;
}

const drawn = new WeakMap();

/** Leaves the element alone while its data is the same, so that polling steals no focus. */
export function redraw(element, data, render) {
  const key = JSON.stringify(data);
  if (drawn.get(element) === key) return;
  drawn.set(element, key);
  fill(element, render(data));
}

export const isTyping = (event) =>
  event.target.matches("input:not([type=radio]), textarea, select");

let lastId = 0;
export const newId = () => `id${++lastId}`;

function build(element, classes, rest) {
  const properties = rest[0]?.constructor === Object ? rest.shift() : {};
  element.classList.add(...classes);
  fill(element, rest); // first, since a select's value needs its options
  for (const [name, value] of Object.entries(properties)) {
    if (value === undefined || value === null) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style")
      Object.entries(value).forEach((rule) => element.style.setProperty(...rule));
    else if (name === "value" || name === "checked") element[name] = value;
    else if (typeof value !== "boolean" || name.startsWith("aria-"))
      element.setAttribute(name, value);
    else element.toggleAttribute(name, value);
  }
  return element;
}

const isShown = (child) => child !== null && child !== undefined && child !== false && child !== "";
