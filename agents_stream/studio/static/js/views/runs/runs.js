import { api, poll } from "../../api.js";
import { draft } from "../../flow/draft.js";
import { nodeNames } from "../../flow/structure.js";
import { href, note } from "../../routes.js";
import { monitorGap } from "../../services.js";
import { h, redraw } from "../../ui/dom.js";
import { NONE, clock, compact, cost, duration, tokensOf } from "../../ui/format.js";
import { badge, button, empty, notice, select, table, tabs } from "../../ui/widgets.js";
import { deadLetters } from "./dead_letters.js";
import { runView } from "./run.js";
import { askToStartRun } from "./start.js";

const TABS = { "#/runs": "All runs", "#/runs/dead": "Dead letters" };
const STATUSES = ["succeeded", "blocked", "failed", "waiting", "running"];
const PERIODS = [
  ["", "Any time"],
  [5, "Last 5 minutes"],
  [60, "Last hour"],
  [1440, "Last 24 hours"],
  [10_080, "Last 7 days"],
];

const COLUMNS = [
  ["Status", (run) => badge(run.status)],
  ["Run", (run) => h("a.mono", { href: href(["runs", run.run_id]) }, run.run_id.slice(0, 8))],
  ["Event ID", (run) => String(run.event_id ?? NONE), "short"],
  [
    "Event",
    (run) =>
      run.error
        ? h(
            "span",
            { "data-tone": run.status === "failed" ? "bad" : "caution", class: "toned" },
            run.error.message,
          )
        : run.preview,
    "wide",
  ],
  ["Last node", (run) => run.node],
  ["Started", (run) => clock(run.started_at), "number"],
  ["Took", (run) => duration(run.duration_ms), "number"],
  ["Tokens", (run) => (tokensOf(run.usage) ? compact(tokensOf(run.usage)) : NONE), "number"],
  ["Cost", (run) => cost(run.usage.cost), "number"],
];

export function runsView(route) {
  const [part] = route.parts;
  if (part && part !== "dead") return runView(part, route);
  const starting = button("Start a run", askToStartRun, { icon: "play", kind: "primary" });
  return h(
    ".view",
    h(".toolbar", tabs(TABS, href(["runs", ...route.parts])), starting),
    h(".page", part ? deadLetters(route) : runList(route)),
  );
}

function runList({ query, signal }) {
  const [list, trouble] = [h(".run-list"), h("div")];
  const filters = { status: "", node: "", minutes: "", event_id: "", text: "", ...query };
  const cursors = [];
  let shown;

  async function load() {
    const asked = JSON.stringify([filters, cursors]);
    const { minutes, ...others } = filters;
    const since = Number(minutes) && new Date(Date.now() - minutes * 60_000).toISOString();
    const page = await api.get("runs", { ...others, since, cursor: cursors.at(-1) });
    // Rows that moved would open another run than the one that is pointed at.
    if (asked === shown && list.querySelector("tbody:hover")) return;
    shown = asked;
    redraw(list, [page, cursors, isFiltered()], () => drawPage(page));
  }

  function drawPage({ runs, next }) {
    if (!runs.length && isFiltered())
      return empty("search", "No run matches", "Try fewer filters, or a longer time.");
    if (!runs.length)
      return empty(
        "list",
        "No runs yet",
        "Start one here, or publish an event to the flow's input topic.",
      );
    const newer = button("Newer", () => (cursors.pop(), refresh()), { disabled: !cursors.length });
    const older = button("Older", () => (cursors.push(next), refresh()), { disabled: !next });
    return h(
      ".stack",
      h(
        ".card",
        table(COLUMNS, runs, { link: (run) => href(["runs", run.run_id]) }),
      ),
      (next || cursors.length > 0) && h(".row.end", newer, older),
    );
  }

  const isFiltered = () => Object.values(filters).some(Boolean);
  const filter = (name) => (value) => {
    filters[name] = value;
    cursors.length = 0;
    note(["runs"], filters);
    refresh();
  };
  const search = (name, label) =>
    h("input", {
      type: "search",
      placeholder: label,
      "aria-label": label,
      value: filters[name],
      oninput: ({ target }) => filter(name)(target.value.trim()),
    });
  const refresh = poll(signal, 1.5, load, (error) =>
    redraw(trouble, error?.message ?? monitorGap(), (text) => text && notice("caution", text)),
  );

  const bar = h(
    ".filters",
    select("Status", [["", "Any status"], ...STATUSES], filters.status, filter("status")),
    select(
      "Node",
      [["", "Any node"], ...nodeNames(draft.saved.content ?? {})],
      filters.node,
      filter("node"),
    ),
    select("Time", PERIODS, filters.minutes, filter("minutes")),
    search("event_id", "Event ID"),
    search("text", "Words, or a run ID"),
    h(
      "span.liveness",
      h("span.live", badge("live", "good")),
      h("span.held", { title: "While you point at the list" }, badge("held")),
    ),
  );
  return [bar, trouble, list];
}
