// Which sample data the previews use, and the dialog that chooses it.

import { api } from "../api.js";
import { draft } from "../flow/draft.js";
import { fill, h } from "../ui/dom.js";
import { ago } from "../ui/format.js";
import { dialog } from "../ui/overlays.js";
import { labelled, select } from "../ui/widgets.js";
import { eventForm } from "./values.js";

const RUNS = 20;
const HELP = {
  run: "The run's data, as its trace shows it: what is masked there is masked here.",
  types: "Each field gets a value of its declared type.",
  event: "No node runs on this event, so the nodes' outputs are made up from their types.",
};

/** `choice` has the keys that `flow/previews` takes. */
export const sample = { choice: {} };
let typedEvent;

const nameOf = (run) => String(run.event_id ?? run.run_id.slice(0, 8));

export function describeSample({ source, run }, madeUp = []) {
  if (!source) return "Sample data…";
  if (source === "types") return "On made-up data";
  const given = run ? `On run ${nameOf(run)}, ${ago(run.started_at)}` : "On your event";
  return madeUp.length ? `${given}, with ${madeUp.join(" and ")} made up` : given;
}

export async function askForSample(node, onChange) {
  let { runs } = await api.get("runs", { node, limit: RUNS });
  if (!runs.length) ({ runs } = await api.get("runs", { limit: RUNS }));
  const { sample: current, run_id: runId } = sample.choice;
  const options = [
    ["run", runs.length ? "The latest run" : "The latest run, once there is one"],
    ["types", "Made up from the declared types"],
    ["event", "An event that I type"],
    ...runs.map((run) => [run.run_id, `Run ${nameOf(run)}: ${run.status}, ${ago(run.started_at)}`]),
  ];
  if (runId && !runs.some((run) => run.run_id === runId))
    options.push([runId, `Run ${runId.slice(0, 8)}`]);
  const [form, details] = [eventForm(draft.content, typedEvent), h(".stack")];
  let chosen = runId ?? (typeof current === "object" ? "event" : (current ?? "run"));

  function choose(value) {
    chosen = value;
    fill(details, h("p.help", HELP[value] ?? HELP.run), value === "event" && form.element);
  }

  function submit() {
    if (chosen === "event") sample.choice = { sample: (typedEvent = form.read()) };
    else sample.choice = chosen in HELP ? { sample: chosen } : { run_id: chosen };
    onChange();
  }

  choose(chosen);
  const picker = labelled("Preview on", select("Preview on", options, chosen, choose));
  dialog("Sample data", [picker, details], { confirm: "Use it", submit });
}
