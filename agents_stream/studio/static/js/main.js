import { api, hasToken, keepToken, takeToken, tokenFromTabs } from "./api.js";
import { draft } from "./flow/draft.js";
import { loadForms } from "./forms/catalog.js";
import { watchHealth } from "./health.js";
import { currentRoute, href } from "./routes.js";
import { watchServices } from "./services.js";
import { fill, h } from "./ui/dom.js";
import { icon } from "./ui/icons.js";
import { button, empty, iconButton, labelled, notice } from "./ui/widgets.js";
import { canvasView } from "./views/canvas/canvas.js";
import { conversationsView, hasConversation } from "./views/conversations/conversations.js";
import { debugView } from "./views/debug/debug.js";
import { evaluateView } from "./views/evaluate/evaluate.js";
import { operateView } from "./views/operate/operate.js";
import { overviewView } from "./views/overview/overview.js";
import { referenceView } from "./views/reference.js";
import { reviewView } from "./views/review/review.js";
import { runsView } from "./views/runs/runs.js";

// A view gets its route and a signal that aborts when it is left, and returns its element.
const VIEWS = {
  canvas: { label: "Canvas", icon: "graph", open: canvasView },
  runs: { label: "Runs", icon: "list", open: runsView },
  conversations: {
    label: "Conversations",
    icon: "chat",
    open: conversationsView,
    isShown: hasConversation,
  },
  debug: { label: "Debug", icon: "debug", open: debugView },
  evaluate: { label: "Evaluate", icon: "flask", open: evaluateView },
  review: { label: "Review", icon: "inbox", open: reviewView },
  overview: { label: "Overview", icon: "chart", open: overviewView },
  operate: { label: "Operate", icon: "versions", open: operateView },
  api: { label: "API", icon: "braces", open: referenceView },
};
const THEME = "agents-stream.theme";
const TABS_MS = 400;

async function start() {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME) ?? "";
  takeToken();
  addEventListener("hashchange", () => takeToken() && location.reload());
  if (!hasToken()) {
    const asking = setTimeout(signIn, TABS_MS);
    await tokenFromTabs();
    clearTimeout(asking);
  }
  try {
    const session = await api.get("session");
    if (session.role === "owner") await Promise.all([draft.load(), loadForms()]);
    showShell(session);
  } catch (error) {
    signIn(error.message);
  }
}

function signIn(problem) {
  const token = h("input", {
    type: "password",
    required: true,
    autofocus: true,
    pattern: "[!-~]+",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    keepToken(token.value);
    location.reload();
  };
  const form = h(
    "form.sign-in.stack",
    { onsubmit },
    h("img", { src: "icon.svg", alt: "", width: 40 }),
    h("h1", "agents-stream studio"),
    h("p.muted", "Open the link that the studio printed when it started, or paste its token."),
    problem && notice("bad", problem),
    labelled("Token", token),
    h("button.button", { "data-kind": "primary" }, "Open"),
  );
  fill(document.body, form);
}

function showShell(session) {
  const isOwner = session.role === "owner";
  const names = isOwner ? Object.keys(VIEWS) : ["review"];
  const links = names.map((name) =>
    h("a", { href: href([name]) }, icon(VIEWS[name].icon), VIEWS[name].label),
  );
  const main = h("main");
  const [chips, banners] = [
    [h(".row"), h(".row")],
    [h(".banners"), h(".banners")],
  ];
  const brand = h(
    ".brand",
    h("img", { src: "icon.svg", alt: "agents-stream" }),
    h("h1", session.flow),
  );
  const tools = h(
    ".row.top-tools",
    chips,
    iconButton("theme", "Switch between light and dark", switchTheme),
  );
  fill(
    document.body,
    h("header.top", brand, h("nav", { "aria-label": "Views" }, links), tools),
    banners,
    main,
  );
  if (isOwner) {
    watchHealth(chips[0], banners[0]);
    watchServices(chips[1], banners[1]);
  }

  function followFlow() {
    fill(brand.lastChild, draft.saved.name);
    links.forEach((link, index) => (link.hidden = VIEWS[names[index]].isShown?.() === false));
  }
  draft.addEventListener("verdict", followFlow);
  if (isOwner) followFlow();

  let leaving;
  async function show() {
    leaving?.abort();
    const { signal } = (leaving = new AbortController());
    let view;
    try {
      const route = currentRoute(signal);
      const name = names.includes(route.view) ? route.view : names[0];
      links.forEach((link, index) => (link.ariaCurrent = names[index] === name ? "page" : null));
      document.title = `${VIEWS[name].label} · ${session.flow}`;
      view = await VIEWS[name].open({ ...route, isOwner });
    } catch (error) {
      view = empty("warning", "This can't be shown", error.message, button("Try again", show));
    }
    if (!signal.aborted) fill(main, view);
  }
  addEventListener("hashchange", show);
  show();
}

function switchTheme() {
  const { style } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  style.colorScheme =
    style.colorScheme && style.colorScheme !== system
      ? ""
      : { dark: "light", light: "dark" }[system];
  localStorage.setItem(THEME, style.colorScheme);
}

start();
