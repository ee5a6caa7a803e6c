import { api } from "../../api.js";
import { h } from "../../ui/dom.js";
import { plural } from "../../ui/format.js";
import { dialog, toast } from "../../ui/overlays.js";
import { confirmation, signatureForm } from "./signature.js";

const EFFECT =
  "A cancelled run ends as blocked, and its escalations are withdrawn. Nothing that it has done is undone.";

/** Counts the runs of `{run}`, `{batch}`, `{key}` or `{all}`, and asks. It throws if there are none. */
export async function askToCancel(target, onDone = () => {}) {
  const { runs } = await api.post("cancel", { ...target, dry_run: true });
  if (!runs) throw new Error("No run is unfinished, so there is nothing to cancel.");
  const signature = signatureForm();

  async function submit() {
    const done = await api.post("cancel", { ...target, ...signature.read(), yes: true });
    const [said, tone] = confirmation(done);
    const amount = `${done.is_complete ? "" : "over "}${plural(done.runs, "run")}`;
    toast(`Cancelling ${amount}. ${said}`, tone);
    onDone(done);
  }

  const what = target.run ? "this run" : plural(runs, "run");
  dialog(`Cancel ${what}?`, [h("p", EFFECT), signature.element], {
    confirm: `Cancel ${what}`,
    dismiss: "Keep going",
    submit,
  });
}
