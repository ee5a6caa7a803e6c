// An address is `#/view/part/part?name=value`.

export function href(parts, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return `#/${parts.map(encodeURIComponent).join("/")}${given.size ? `?${given}` : ""}`;
}

export function go(parts, query) {
  location.hash = href(parts, query);
}

/** Changes the address without drawing the view anew. */
export function note(parts, query) {
  history.replaceState(null, "", href(parts, query));
}

export function currentRoute() {
  const [path, query] = location.hash.slice(2).split("?");
  const [view, ...parts] = path.split("/").map(decodeURIComponent);
  return { view, parts, query: Object.fromEntries(new URLSearchParams(query)) };
}
