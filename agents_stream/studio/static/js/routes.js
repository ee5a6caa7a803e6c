// An address is `#/view/part/part?name=value`.

export function href(parts, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return `#/${parts.map(encodeURIComponent).join("/")}${given.size ? `?${given}` : ""}`;
}

// The old view lives until `hashchange`, and must not write its address over the new one.
let isLeaving = false;
addEventListener("hashchange", () => (isLeaving = false));

export function go(parts, query) {
  const before = location.hash;
  location.hash = href(parts, query);
  isLeaving ||= location.hash !== before;
}

/** Changes the address without drawing the view anew. */
export function note(parts, query) {
  if (!isLeaving) history.replaceState(null, "", href(parts, query));
}

export function currentRoute() {
  const [path, query] = location.hash.slice(2).split("?");
  const [view, ...parts] = path.split("/").map(decodeURIComponent);
  return { view, parts, query: Object.fromEntries(new URLSearchParams(query)) };
}
