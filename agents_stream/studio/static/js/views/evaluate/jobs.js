// Starts evaluations, and shows those that are under way.

import { api, poll } from "../../api.js";
import { draft } from "../../flow/draft.js";
import { nodeNames } from "../../flow/structure.js";
import { go } from "../../routes.js";
import { h, redraw } from "../../ui/dom.js";
import { count } from "../../ui/format.js";
import { button, notice, select } from "../../ui/widgets.js";
import { unsavedNotice } from "../runs/start.js";

let [awaited, refresh] = [null, () => {}];

export function launcher({ name, content }, given) {
  const own = content?.node;
  let node = given ?? own ?? "";
  // A data set that names a node holds that node's expectations, which no whole flow would meet.
  const scopes = [
    ...(own ? [] : [["", "The whole flow"]]),
    ...nodeNames(draft.saved.content).map((each) => [each, `${each} alone`]),
  ];
  const realTools = h("input", { type: "checkbox" });

  async function start() {
    awaited = (
      await api.post("evaluation-jobs", {
        data_set: name,
        node: node || null,
        real_tools: realTools.checked,
      })
    ).id;
    refresh();
  }

  const about = "Also run tools that are neither simulated nor idempotent.";
  return [
    h(
      ".row",
      h("h2.page-title.grow", name),
      h("label.row", { title: about }, realTools, "Real tools"),
      select("What to evaluate", scopes, node, (value) => (node = value)),
      button("Run evaluation", start, { icon: "play", kind: "primary" }),
    ),
    unsavedNotice(),
  ];
}

export function jobList(signal) {
  const element = h(".banners");

  async function load() {
    const jobs = await api.get("evaluation-jobs");
    const done = jobs.find((job) => job.id === awaited && job.evaluation);
    if (done && !signal.aborted) {
      awaited = null;
      go(["evaluate", "history", done.evaluation]);
    }
    redraw(
      element,
      jobs.filter((job) => !job.evaluation),
      (open) => open.map(banner),
    );
  }

  refresh = poll(signal, 0.7, load);
  return element;
}

function banner({ id, data_set: name, done, total, error }) {
  const dismiss = button(error ? "Dismiss" : "Stop", () =>
    api.delete(`evaluation-jobs/${id}`).then(refresh),
  );
  if (error) return notice("bad", `${name} could not be evaluated. ${error}`, dismiss);
  const progress = h("progress", { max: total, value: done, "aria-label": "Cases done" });
  return h(
    ".notice",
    { "data-tone": "busy" },
    h("p", `Evaluating ${name}: ${count(done)} of ${count(total)}`),
    progress,
    dismiss,
  );
}
