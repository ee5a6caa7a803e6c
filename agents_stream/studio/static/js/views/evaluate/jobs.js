// Starts evaluations, and shows those that are under way.

import { api, poll } from "../../api.js";
import { draft } from "../../flow/draft.js";
import { nodeNames } from "../../flow/structure.js";
import { go, href } from "../../routes.js";
import { fill, h, redraw } from "../../ui/dom.js";
import { count, plural } from "../../ui/format.js";
import { dialog, toast } from "../../ui/overlays.js";
import { button, linkButton, notice, prose, select } from "../../ui/widgets.js";
import { agentsIn, askForPrompt } from "./prompt.js";
import { baselineOf, pathOf } from "./scores.js";

let [awaited, refresh] = [null, () => {}];

const place = () => location.hash.split("?")[0];

/** The job's evaluation opens once it is stored, or else the `trial` beside it. */
export async function startJob(path, body, trial) {
  const from = place();
  awaited = { id: (await api.post(path, body)).id, trial, from };
  refresh();
}

/** `beforeStart` is awaited before each start, and calls it off by throwing or returning false. */
export function launcher({ name, content }, given, { beforeStart = () => {} } = {}) {
  const own = content?.node;
  let node = given ?? own ?? "";
  // A data set that names a node holds that node's expectations, which no whole flow would meet.
  const scopes = [
    ...(own ? [] : [["", "The whole flow"]]),
    ...nodeNames(draft.saved.content).map((each) => [each, `${each} alone`]),
  ];
  const [realTools, askingForTools] = realToolsChoice();
  const trying = button("Try a prompt", () =>
    askForPrompt(agentsIn(node), (trial) => start({ trial })),
  );

  function choose(value) {
    node = value;
    trying.hidden = !agentsIn(node).length;
  }

  async function start(edits) {
    if ((await beforeStart()) === false) return;
    const asked = { data_set: name, node: node || null, real_tools: realTools.checked };
    await startJob("evaluation-jobs", { ...asked, ...edits });
  }

  const tryDraft = () =>
    start({ draft: { revision: draft.saved.revision, content: draft.content } });
  choose(node);
  return [
    h(
      ".row",
      h("h2.page-title.grow", name),
      askingForTools,
      select("What to evaluate", scopes, node, choose),
      trying,
      button("Run evaluation", start, { icon: "play", kind: "primary" }),
    ),
    draft.isDirty &&
      notice(
        "caution",
        "The canvas has unsaved changes. Run evaluation uses the saved flow.",
        button("Try the unsaved changes", tryDraft),
      ),
  ];
}

export function askToRerun(evaluation, title) {
  const [realTools, askingForTools] = realToolsChoice();
  const { errors, stopped, scored } = evaluation.counts;
  const kept = scored ? ` It keeps the ${plural(scored, "case")} that this one has scored.` : "";
  const text = `This runs ${plural(errors + stopped, "case")}, and stores a new evaluation.${kept}`;
  const submit = () => startJob(`${pathOf(evaluation)}/rerun`, { real_tools: realTools.checked });
  dialog(title, [h("p", text), askingForTools], { confirm: "Run", submit });
}

function realToolsChoice() {
  const input = h("input", { type: "checkbox" });
  const title = "Also run tools that are neither simulated nor idempotent.";
  return [input, h("label.row", { title }, input, "Real tools")];
}

export function jobList(signal) {
  const [underWay, finished] = [h(".banners"), h(".banners")];
  const banners = new Map();

  /** A user who has turned to other work gets a link, and stays there. */
  async function openResult(job) {
    const { trial, from } = awaited;
    awaited = null;
    const address = await addressOf(job, trial);
    const isWaiting = [from, href(["evaluate", "history"])].includes(place());
    if (isWaiting && !document.querySelector("dialog[open]")) go(...address);
    else fill(finished, finishedBanner(job, address));
  }

  async function load() {
    const jobs = await api.get("evaluation-jobs");
    const done = jobs.find((job) => job.id === awaited?.id && job.evaluation);
    if (done && !signal.aborted) await openResult(done);
    const open = jobs.filter((job) => job.status === "running" || job.error);
    // A banner is kept while its job runs, or a click on Stop could fall between two drawings.
    for (const job of open) {
      if (!banners.has(job.id)) banners.set(job.id, progressBanner(job));
      banners.get(job.id).show(job);
    }
    redraw(
      underWay,
      open.map(({ id, error }) => [id, error]),
      () => open.map((job) => (job.error ? failureBanner(job) : banners.get(job.id).element)),
    );
  }

  refresh = poll(signal, 0.7, load);
  return [underWay, finished];
}

async function addressOf({ evaluation: id, is_trial: isTrial }, trial) {
  if (trial) return [["evaluate", "history", trial], { before: id }];
  const stored = isTrial ? await api.get("evaluations") : [];
  const own = stored.find((each) => each.id === id);
  return [["evaluate", "history", id], { before: own && baselineOf(own, stored)?.id }];
}

function finishedBanner({ data_set: name }, address) {
  const opening = linkButton("Show the results", href(...address));
  return notice("good", `The evaluation of ${name} is stored.`, opening);
}

function failureBanner({ id, data_set: name, error }) {
  const dismiss = () => api.delete(`evaluation-jobs/${id}`).then(refresh);
  return notice("bad", `${name} could not be evaluated. ${error}`, button("Dismiss", dismiss));
}

function progressBanner({ id, data_set: name, total, is_trial: isTrial }) {
  const [text, progress] = [h("p"), h("progress", { max: total, "aria-label": "Cases done" })];

  async function stop() {
    awaited = { ...(awaited?.id === id && awaited), id, from: place() };
    const { evaluation, error } = await api.post(`evaluation-jobs/${id}/stop`);
    if (!evaluation && !error) toast("Stopped before any case had finished. Nothing was stored.");
    refresh();
  }

  const stopping = button("Stop", stop, { title: "The cases that have finished are kept." });
  const element = h(".notice", text, progress, stopping);

  function show({ done, errors, paused }) {
    [element.dataset.tone, progress.value] = [paused ? "caution" : "busy", done];
    fill(
      text,
      `Evaluating ${isTrial ? "a trial on " : ""}${name}: ${count(done)} of ${count(total)}`,
      errors > 0 && `, ${plural(errors, "error")}`,
      paused && prose(`\nWaiting out an outage. ${paused}`),
    );
  }

  return { element, show };
}
