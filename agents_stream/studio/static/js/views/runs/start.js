import { api } from "../../api.js";
import { draft } from "../../flow/draft.js";
import { eventForm } from "../../forms/values.js";
import { go } from "../../routes.js";
import { dialog } from "../../ui/overlays.js";
import { notice } from "../../ui/widgets.js";

let lastEvent;

export function unsavedNotice() {
  return (
    draft.isDirty && notice("caution", "The canvas has unsaved changes. This uses the saved flow.")
  );
}

export function askToStartRun() {
  const form = eventForm(draft.saved.content, lastEvent);

  async function submit() {
    const { run_id: id } = await api.post("runs", { event: (lastEvent = form.read()) });
    go(["runs", id]);
  }

  dialog("Start a run", [unsavedNotice(), form.element], { confirm: "Start", submit });
}
