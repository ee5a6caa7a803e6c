// The overview's three rows of figures: the present, the chosen period, and all time.

import { href } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { NONE, cost, count, duration, titled, tokensOf } from "../../ui/format.js";
import { toneOf } from "../../ui/widgets.js";

/** The ways for a run to end, each with its filter in the run list and its part of some figures. */
export const OUTCOMES = [
  { name: "succeeded", filter: { status: "succeeded" }, read: (of) => of.succeeded },
  { name: "blocked", filter: { status: "blocked" }, read: (of) => of.blocked },
  {
    name: "failed",
    about: "Runs that failed, and have not been retried.",
    filter: { status: "failed", retried: "false" },
    read: (of) => of.failed - of.retried,
  },
  {
    name: "retried",
    about: "Runs that failed, and have been retried. Each retry is a run of its own.",
    filter: { status: "failed", retried: "true" },
    read: (of) => of.retried,
  },
];
const NO_RUN = {
  skipped: "Records that input.when or input.tombstones passed over.",
  duplicates: "Events whose ID had been seen already.",
  merged: "Events that went into another event's run, as part of its burst.",
  delivered: "Events that a wait took.",
  expired: "Input that expired before it was read.",
};

/** The list of the runs that the flow's figures count, which child runs are not among. */
export const flowRuns = (filter) => href(["runs"], { ...filter, children: "false" });

export function presentTiles(ledger, letters) {
  const status = (name) =>
    tile(name, ledger?.[name], { tone: toneOf(name), link: flowRuns({ status: name }) });
  return row([
    status("running"),
    status("waiting"),
    tile("backlog", ledger?.backlog, { about: "Input that no worker has taken yet." }),
    ledger?.queued > 0 &&
      tile("queued", ledger.queued, { about: "Events that wait for their conversation's turn." }),
    tile("dead letters", letters, {
      about: "Failures that wait for someone to retry them.",
      tone: letters ? "bad" : "plain",
      link: href(["runs", "dead"]),
    }),
  ]);
}

export function periodTiles({ since, totals }) {
  const flow = totals?.flow;
  const ended = { link: since && flowRuns({ since, by: "end" }) };
  const about = "From the event to the result, within 2%.";
  const spent = { link: since && href(["runs"], { since, by: "step", step: "model_call" }) };
  return row(
    [
      tile("started", flow?.started, { link: since && flowRuns({ since }) }),
      outcomeTiles(flow, { since, by: "end" }),
      tile("median", flow?.p50_ms, { ...ended, about, format: duration }),
      tile("95th percentile", flow?.p95_ms, { ...ended, about, format: duration }),
      tile("tokens", flow && tokensOf(flow.usage), spent),
      tile("cost", flow?.usage.cost, {
        ...spent,
        about: "Of the calls to models that have a price.",
        format: cost,
      }),
    ],
    sharesOf(flow),
  );
}

export function allTimeTiles(ledger, overview) {
  // The ledger may be a few seconds older than the monitor's count.
  const all = ledger && {
    ...ledger,
    retried: Math.min(overview?.retried_ever ?? 0, ledger.failed),
  };
  return row(
    [
      tile("received", all?.received, { about: "Runs that have begun.", link: flowRuns() }),
      outcomeTiles(all),
      Object.entries(NO_RUN).map(
        ([name, about]) => all?.[name] > 0 && tile(name, all[name], { about }),
      ),
    ],
    sharesOf(all),
  );
}

const outcomeTiles = (figures, period) =>
  OUTCOMES.map(({ name, about, filter, read }) =>
    tile(name, figures && read(figures), {
      about,
      tone: toneOf(name),
      link: figures && flowRuns({ ...filter, ...period }),
    }),
  );

function sharesOf(figures) {
  const bar = ({ name, read }) =>
    figures &&
    read(figures) > 0 &&
    h("span.bar", { "data-tone": toneOf(name), style: { "flex-grow": read(figures) } });
  return h(".shares", OUTCOMES.map(bar));
}

const row = (tiles, shares) => h(".card", h(".tiles", tiles), shares);

function tile(name, value, { about, tone, link, format = count }) {
  return h(
    link ? "a.tile" : ".tile",
    { href: link, title: about },
    h("span", tone && h("span.dot", { "data-tone": tone }), titled(name)),
    h("strong", value === null || value === undefined ? NONE : format(value)),
  );
}
