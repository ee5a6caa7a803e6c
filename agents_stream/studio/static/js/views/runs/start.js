import { api } from "../../api.js";
import { draft } from "../../flow/draft.js";
import { eventForm } from "../../forms/values.js";
import { go } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { dialog } from "../../ui/overlays.js";
import { labelled, notice } from "../../ui/widgets.js";

let lastEvent;

export function unsavedNotice() {
  return (
    draft.isDirty && notice("caution", "The canvas has unsaved changes. This uses the saved flow.")
  );
}

/** An input for the Kafka record's key, or null if the flow doesn't read that. */
export function keyInput() {
  const isRead = /\$metadata\??\.key\b/.test(JSON.stringify(draft.saved.content ?? {}));
  return isRead ? h("input", { spellcheck: "false" }) : null;
}

export function askToStartRun() {
  const [form, key] = [eventForm(draft.saved.content, lastEvent), keyInput()];
  const asRow =
    draft.saved.content?.conversation &&
    h("p.muted", "As with a file's row, the event joins no burst and cancels no waiting run.");

  async function submit() {
    lastEvent = form.read();
    const { run_id: id } = await api.post("runs", { event: lastEvent, key: key?.value || null });
    go(["runs", id]);
  }

  const parts = [unsavedNotice(), form.element, key && labelled("Record key", key), asRow];
  dialog("Start a run", parts, { confirm: "Start", submit });
}
