import { h } from "./ui/dom.js";
import { parseJson } from "./ui/json.js";

const STORED = "agents-stream.token";

/** Takes the token out of the address, so that it is not copied along with a link. */
export function takeToken() {
  const given = location.hash.match(/^#token=(.+)/);
  if (!given) return false;
  keepToken(decodeURIComponent(given[1]));
  history.replaceState(null, "", location.pathname);
  return true;
}

export const keepToken = (token) => sessionStorage.setItem(STORED, token);
export const hasToken = () => Boolean(sessionStorage.getItem(STORED));

// A link that opens in a new tab gets no `sessionStorage`, and `localStorage` would outlast the
// studio. So open tabs hand the token on; that which has the focus, where the link was, goes first.
const tabs = new BroadcastChannel(STORED);
const UNFOCUSED_MS = 200;

tabs.onmessage = ({ data }) => {
  if (!data.isAsking || !hasToken()) return;
  const answer = () => tabs.postMessage({ token: sessionStorage.getItem(STORED) });
  if (document.hasFocus()) answer();
  else setTimeout(answer, UNFOCUSED_MS);
};

/** Resolves once another tab has given its token, which may be never. */
export function tokenFromTabs() {
  tabs.postMessage({ isAsking: true });
  return new Promise((resolve) =>
    tabs.addEventListener("message", ({ data }) => {
      if (data.token && !hasToken()) resolve(keepToken(data.token));
    }),
  );
}

// A page keeps the token that it began with, also while it reloads for another.
let token;

async function send(method, path, body) {
  token ??= sessionStorage.getItem(STORED);
  const headers = { authorization: `Bearer ${token}` };
  const isFile = body instanceof Blob;
  if (body) headers["content-type"] = isFile ? "application/octet-stream" : "application/json";
  const response = await fetch(`api/${path}`, {
    method,
    headers,
    body: isFile ? body : JSON.stringify(body),
    keepalive: method === "DELETE", // a closing tab gives up what it holds
  }).catch(() => {
    throw new Error("The studio does not answer. Check that it is still running.");
  });
  if (response.ok) return response;
  const answer = await response.json().catch(() => null);
  const message = answer?.detail ?? `The studio answered ${response.status}. Its log says why.`;
  throw Object.assign(new Error(message), { status: response.status });
}

async function call(method, path, body) {
  const text = await (await send(method, path, body)).text();
  return text ? parseJson(text) : null;
}

function withQuery(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value);
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export const api = {
  get: (path, query) => call("GET", withQuery(path, query)),
  post: (path, body) => call("POST", path, body),
  put: (path, body) => call("PUT", path, body),
  delete: (path) => call("DELETE", path),

  /** Saves the answer as a file. A plain link would not carry the token. */
  async download(path, query, name) {
    const href = URL.createObjectURL(await (await send("GET", withQuery(path, query))).blob());
    h("a", { href, download: name }).click();
    URL.revokeObjectURL(href);
  },
};

/** Runs `work` now, and again after each pause while the tab shows. Returns a function that ends a pause. */
export function poll(signal, seconds, work, onError = () => {}) {
  let wake;
  let isWanted = true;
  (async () => {
    while (!signal.aborted) {
      if (isWanted || !document.hidden) {
        isWanted = false;
        await work().then(() => onError(null), onError);
      }
      if (!isWanted) await new Promise((resolve) => setTimeout((wake = resolve), seconds * 1000));
    }
  })();
  return () => {
    isWanted = true;
    wake?.();
  };
}
