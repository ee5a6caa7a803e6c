import { api, poll } from "../../api.js";
import { draft } from "../../flow/draft.js";
import { href } from "../../routes.js";
import { h, redraw } from "../../ui/dom.js";
import { clock } from "../../ui/format.js";
import { notice, select, tabs } from "../../ui/widgets.js";
import { alertsPage, firingAlerts, loadAlerts } from "./alerts.js";
import { chartsOf } from "./charts.js";
import { monitorNotice } from "./monitor_notice.js";
import { labelTable, nodeTable, tenantTable } from "./tables.js";
import { allTimeTiles, periodTiles, presentTiles } from "./tiles.js";

const PERIODS = [
  [15, "Last 15 minutes"],
  [60, "Last hour"],
  [1440, "Last 24 hours"],
  [10_080, "Last 7 days"],
];
const FEW_FAILURES = 2000;

export function overviewView(route) {
  const isAlerts = route.parts[0] === "alerts";
  const links = { "#/overview": "Figures", "#/overview/alerts": "Alerts" };
  return h(
    ".view",
    h(".toolbar", tabs(links, href(isAlerts ? ["overview", "alerts"] : ["overview"]))),
    h(".page.overview", isAlerts ? alertsPage(route) : figuresPage(route)),
  );
}

function figuresPage({ query, signal, note }) {
  const [trouble, firing, present, since, tiles, nodes, labels, allTime, tenants] = Array.from(
    { length: 9 },
    () => h(".stack"),
  );
  const charts = h(".charts");
  let minutes = PERIODS.find(([each]) => each === Number(query.minutes))?.[0] ?? 15;
  // What could not be read is null, so that no old figure stands as a current one.
  const known = { ledger: null, overview: null, alerts: null, letters: null, tenants: null };
  const errors = {};

  function draw() {
    const { ledger, overview, letters } = known;
    const said = [...new Set(Object.values(errors)), monitorNotice(overview?.monitor)];
    redraw(trouble, said, () => said.map((text) => text && notice("caution", text)));
    redraw(firing, known.alerts, firingAlerts);
    redraw(present, [ledger, letters], () => presentTiles(ledger, letters));
    redraw(allTime, [ledger, overview?.retried_ever], () => allTimeTiles(ledger, overview));
    redraw(tenants, known.tenants, tenantTable);
    const { monitor, points, ...period } = overview ?? {};
    redraw(since, period.since ?? null, (time) => time && h("span.muted", `since ${clock(time)}`));
    redraw(tiles, period, periodTiles);
    redraw(nodes, [period, ledger?.nodes], () => nodeTable(period, ledger?.nodes ?? {}));
    redraw(labels, period, labelTable);
    // Bars that moved would open other runs than those that are pointed at.
    if (!points || !charts.querySelector("svg:hover, :focus-visible"))
      redraw(charts, points ?? null, () => points && chartsOf(points));
  }

  const follow = (name, seconds, load) =>
    poll(
      signal,
      seconds,
      async () => (known[name] = await load()),
      (error) => {
        errors[name] = error?.message;
        if (error) known[name] = null;
        draw();
      },
    );

  async function loadOverview() {
    const asked = minutes;
    const overview = await api.get("metrics/overview", { minutes });
    return asked === minutes ? overview : null;
  }

  // Many dead letters take long to read. While they are few, each change has them counted anew.
  const recount = follow("letters", 30, async () => {
    const { causes } = await api.get("dead-letters");
    return causes.reduce((sum, cause) => sum + cause.count, 0);
  });
  follow("ledger", 2, async () => {
    const ledger = await api.get("ledger");
    const { failed, received } = known.ledger ?? ledger;
    const mayDiffer = ledger.failed !== failed || (known.letters && ledger.received !== received);
    if (mayDiffer && ledger.failed < FEW_FAILURES) recount();
    return ledger;
  });
  follow("alerts", 3, loadAlerts);
  follow("tenants", draft.saved.content?.input?.tenant ? 3 : 60, () => api.get("tenants"));
  const refresh = follow("overview", 3, loadOverview);

  const period = select("Period", PERIODS, minutes, (value) => {
    [minutes, known.overview] = [Number(value), null];
    note(["overview"], { minutes });
    draw();
    refresh();
  });
  draw();
  const part = (name, heading, ...body) =>
    h("section.stack", { "aria-label": name }, h(".row", heading ?? h("h2", name)), body);
  return [
    trouble,
    firing,
    part("Right now", null, present),
    part("The period", [period, since], tiles, charts, nodes, labels),
    part("Since the flow began", null, allTime, tenants),
  ];
}
