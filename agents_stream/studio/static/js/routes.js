// An address is `#/view/part/part?name=value`.

export function href(parts, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return `#/${parts.map(encodeURIComponent).join("/")}${given.size ? `?${given}` : ""}`;
}

export const go = (parts, query) => void (location.hash = href(parts, query));

/**
 * The route of a view that lasts until `signal` aborts. Its `note(parts, query)` changes the address
 * without drawing the view anew, and does nothing once a link or Back has led elsewhere.
 */
export function currentRoute(signal) {
  let address = location.hash;
  const [path, query] = address.slice(2).split("?");
  const [view, ...parts] = path.split("/").map(decodeURIComponent);

  function note(...changed) {
    // The address changes a moment before `hashchange` ends the view.
    if (signal.aborted || location.hash !== address) return;
    history.replaceState(null, "", href(...changed));
    address = location.hash;
  }

  return { view, parts, query: Object.fromEntries(new URLSearchParams(query)), signal, note };
}
