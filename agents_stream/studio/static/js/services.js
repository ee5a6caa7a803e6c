// The state of the workers, the monitor and the flow file, as every view shows it.

import { api, poll } from "./api.js";
import { draft } from "./flow/draft.js";
import { health } from "./health.js";
import { h, redraw } from "./ui/dom.js";
import { titled } from "./ui/format.js";
import { icon } from "./ui/icons.js";
import { dialog } from "./ui/overlays.js";
import { button, notice, toneOf } from "./ui/widgets.js";

let latest = null;

/** Why the monitor's figures may be missing or old, or null. */
export function monitorGap() {
  if (!latest || latest.monitor.alive) return null;
  if (latest.services.some(({ name }) => name === "monitor"))
    return "The monitor is not running yet.";
  return "No monitor is running. Start `agents-stream monitor FLOW` in the studio's folder.";
}

export function watchServices(chips, banners) {
  async function refresh() {
    latest = await api.get("status");
    health.isStarting = latest.services.some(
      ({ name, state }) => name === "workers" && state === "starting",
    );
    await draft.notice(latest);
  }

  function show(error) {
    const services = (latest?.services ?? []).map(({ name, state }) => ({
      name,
      state: error ? "unknown" : state,
    }));
    redraw(chips, services, (all) => all.map(chip));
    const failed = error ? [] : latest.services.filter((service) => service.error);
    const trouble = [
      error?.message,
      failed.map(({ name, error, log }) => ({ name, error, hasLog: log.length > 0 })),
    ];
    redraw(banners, trouble, ([message, services]) => [
      message && notice("bad", message),
      services.map(banner),
    ]);
  }

  draft.addEventListener("saved", poll(new AbortController().signal, 1.5, refresh, show));
}

function chip({ name, state }) {
  // A process that runs may be doing no work, so green is for the flow's health alone.
  const dot = state !== "running" && h("span.dot", { "data-tone": toneOf(state) });
  const label = `${titled(name)}: ${state}`;
  return button([dot || icon("terminal"), titled(name)], () => showLog(name), {
    kind: "quiet",
    title: label,
    "aria-label": label,
  });
}

function banner({ name, error, hasLog }) {
  const cause = error
    .split("\n")
    .at(-1)
    .replace(/^Error: /, "");
  return notice(
    "bad",
    `The ${name} can't run. ${cause}`,
    hasLog && button("Show the log", () => showLog(name)),
  );
}

function showLog(name) {
  const {
    state,
    flow_version: version,
    log,
    error,
  } = latest.services.find((each) => each.name === name);
  const about = h(
    "p.muted",
    titled(state),
    version && [", on version ", h("code", version), " of the flow"],
    ".",
  );
  dialog(titled(name), [about, h("pre.log", log.join("\n") || error || "Nothing is logged yet.")], {
    wide: true,
    confirm: "Restart",
    submit: () => api.post(`services/${name}/restart`),
  });
}
