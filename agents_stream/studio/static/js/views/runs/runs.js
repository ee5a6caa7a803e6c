import { api, poll } from "../../api.js";
import { draft } from "../../flow/draft.js";
import { everyEdge, findNode, graphOf } from "../../flow/structure.js";
import { health } from "../../health.js";
import { href } from "../../routes.js";
import { h, redraw } from "../../ui/dom.js";
import { NONE, clock, compact, cost, count, duration, plural, tokensOf } from "../../ui/format.js";
import { badge, button, empty, notice, table, tabs } from "../../ui/widgets.js";
import { monitorNotice } from "../overview/monitor_notice.js";
import { deadLetters } from "./dead_letters.js";
import { filterChips, filterSelects, filtersIn } from "./filters.js";
import { runView } from "./run.js";
import { askToStartRun } from "./start.js";

const TABS = { "#/runs": "All runs", "#/runs/dead": "Dead letters" };
const NO_RUN = "Try fewer filters, or a longer time.";
const NO_WORD = `${NO_RUN} What traces mask, such as an e-mail address, can't be searched for.`;
const HOLDS = { outage: "has an outage", pause: "is paused", unserved: "has no worker" };

const linkTo = (id) => href(["runs", id]);
const toned = (tone, text) => h("span.toned", { "data-tone": tone, title: text }, text);

const COLUMNS = [
  ["Status", statusOf],
  ["Run", (run) => h("a.mono", { href: linkTo(run.run_id) }, run.run_id.slice(0, 8))],
  ["Event ID", (run) => String(run.event_id ?? NONE), "short"],
  ["Event", summaryOf, "wide"],
  ["Last node", (run) => run.node, "short"],
  ["Started", (run) => clock(run.started_at), "number"],
  ["Took", (run) => duration(run.duration_ms), "number"],
  ["Tokens", (run) => (tokensOf(run.usage) ? compact(tokensOf(run.usage)) : NONE), "number"],
  ["Cost", (run) => cost(run.usage.cost), "number"],
];

function statusOf(run) {
  if (run.held) return badge(run.held.isSure ? "held up" : "may be held up", "caution");
  if (!run.retried_by) return badge(run.status);
  return h("span", { title: "It failed, and has been retried." }, badge("retried"));
}

function summaryOf({ held, error, status, preview, retried_by: retry }) {
  if (held) return toned("caution", held.reason);
  if (!error) return preview;
  return retry ? error.message : toned(status === "failed" ? "bad" : "caution", error.message);
}

/** What stops the node that a running run is bound for. Of several, it may be at another. */
function heldBy(run) {
  const troubles = health.troubles.filter(({ kind }) => Object.hasOwn(HOLDS, kind));
  if (run.status !== "running" || !troubles.length) return undefined;
  const content = draft.saved.content ?? {};
  const last = findNode(content, run.node);
  const exits = everyEdge(graphOf(content))
    .filter((edge) => edge.from === run.node && !edge.isError)
    .map((edge) => edge.to);
  const inLoop = Object.keys(last?.type === "for_each" ? (last.spec.nodes ?? {}) : {}).slice(0, 1);
  const next = [...inLoop, ...(exits.length ? exits : [last?.loop ?? run.node])];
  const troubleAt = (name) => troubles.find(({ nodes }) => nodes.includes(name));
  const whole = troubles.find(({ nodes }) => !nodes.length);
  if (whole) return { reason: `The flow ${HOLDS[whole.kind]}. ${whole.reason}`, isSure: true };
  const held = [...new Set(next)].filter(troubleAt);
  if (!held.length) return undefined;
  const where = held.map((node) => `'${node}' ${HOLDS[troubleAt(node).kind]}`).join(", or ");
  const reasons = new Set(held.map((node) => troubleAt(node).reason));
  return { reason: `${where}. ${[...reasons].join(" ")}`, isSure: next.every(troubleAt) };
}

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

function runList({ query, signal, note }) {
  const [list, trouble, total] = [h(".run-list"), h(".stack"), h("strong", { role: "status" })];
  const [selects, chips] = [h(".contents"), h(".contents")];
  const filters = filtersIn(query);
  let cursors = query.pages?.split(",") ?? [];
  let [shown, choices, pulse, problem] = [null, null, null, null];

  async function load() {
    const asked = JSON.stringify([filters, cursors]);
    const { minutes, since, ...others } = filters;
    const recent = Number(minutes) && new Date(Date.now() - minutes * 60_000).toISOString();
    const wanted = { ...others, since: since || recent, cursor: cursors.at(-1), count: true };
    const page = await api.get("runs", wanted).catch((error) => {
      if (asked !== shown) draw(null); // the rows of other filters must not stay under these
      throw error;
    });
    if (asked !== JSON.stringify([filters, cursors])) return;
    // Rows that moved would open another run than the one that is pointed at.
    if (asked === shown && list.querySelector("tbody:hover")) return;
    shown = asked;
    draw({ ...page, runs: page.runs.map((run) => ({ ...run, held: heldBy(run) })) });
  }

  function draw(page) {
    redraw(list, [page, cursors, isFiltered()], () => page && drawPage(page));
    redraw(total, page && totalOf(page, filters), (text) => text);
  }

  function drawPage({ runs, next }) {
    if (!runs.length && isFiltered() && !cursors.length)
      return empty("search", "No run matches", filters.event_id || filters.text ? NO_WORD : NO_RUN);
    if (!runs.length && !cursors.length)
      return empty(
        "list",
        "No runs yet",
        "Start one here, or publish an event to the flow's input topic.",
      );
    const newer = button("Newer", () => turnTo(cursors.slice(0, -1)), {
      disabled: !cursors.length,
    });
    const older = button("Older", () => turnTo([...cursors, next]), { disabled: !next });
    return h(
      ".stack",
      h(".card", table(COLUMNS, runs, { link: (run) => linkTo(run.run_id) })),
      (next || cursors.length > 0) && h(".row.end", newer, older),
    );
  }

  function drawFilters() {
    const focused = selects.contains(document.activeElement) && document.activeElement.ariaLabel;
    redraw(selects, [filters, choices], () => filterSelects(filters, choices, change));
    if (focused) selects.querySelector(`[aria-label="${focused}"]`)?.focus();
    redraw(chips, [filters, choices], () => filterChips(filters, choices, change));
  }

  function drawTrouble() {
    const said = [problem, monitorNotice(pulse)];
    redraw(trouble, said, () => said.map((text) => text && notice("caution", text)));
  }

  function turnTo(pages) {
    cursors = pages;
    note(["runs"], { ...filters, pages: pages.join(",") });
    refresh();
  }

  function change(changes) {
    Object.assign(filters, changes);
    for (const input of searches)
      if (input.value.trim() !== filters[input.name]) input.value = filters[input.name];
    drawFilters();
    turnTo([]);
  }

  const isFiltered = () => Object.values(filters).some(Boolean);
  const search = (name, label) =>
    h("input", {
      type: "search",
      name,
      placeholder: label,
      "aria-label": label,
      value: filters[name],
      oninput: ({ target }) => change({ [name]: target.value.trim() }),
    });
  const searches = [search("event_id", "Event ID"), search("text", "Words, or a run ID")];

  const refresh = poll(signal, 1.5, load, (error) => ((problem = error?.message), drawTrouble()));
  poll(signal, 3, async () => ((pulse = (await api.get("status")).monitor), drawTrouble()));
  poll(signal, 10, async () => ((choices = await api.get("run-filters")), drawFilters()));

  drawFilters();
  const liveness = h(
    "span.liveness",
    h("span.live", badge("live", "good")),
    h("span.held", { title: "While you point at the list" }, badge("frozen")),
  );
  return [
    h(".filters.run-filters", selects, searches),
    trouble,
    h(".row.run-count", total, chips, h(".grow"), liveness),
    list,
  ];
}

/** A figure of steps agrees with `hits`, since one run may have several. */
function totalOf({ total, hits }, { guardrail, tool_error: toolError }) {
  const noun = guardrail ? "guardrail matches" : toolError ? "tool errors" : "such steps";
  return plural(total, "run") + (hits > total ? `, with ${count(hits)} ${noun}` : "");
}
