// Saving the draft, and what the toolbar says of its state.

import { draft } from "../../flow/draft.js";
import { graphOf, ownerOf } from "../../flow/structure.js";
import { h, redraw } from "../../ui/dom.js";
import { plural } from "../../ui/format.js";
import { dialog, toast } from "../../ui/overlays.js";
import { button, notice, prose } from "../../ui/widgets.js";

export function createSaving(select) {
  const [verdict, warnings] = [h(".row.grow"), h("div")];
  const discard = button("Discard", askToDiscard, { kind: "quiet" });
  const saving = button("Save", save, { kind: "primary", title: "Ctrl+S" });

  function showProblems() {
    const open = ({ path }) => (shown.close(), select(ownerOf(graphOf(draft.content), path)?.name));
    const shown = dialog("Problems", problemList(draft.problems, open), { wide: true });
  }

  function drawVerdict([errors, all, isDirty]) {
    const label = errors ? plural(errors, "error") : all ? plural(all, "warning") : "Valid";
    const look = {
      icon: all ? "warning" : "check",
      kind: "quiet",
      "data-tone": errors ? "bad" : all ? "caution" : "good",
    };
    return [
      button(label, showProblems, { ...look, disabled: !all }),
      isDirty && h("span.muted", "Unsaved changes"),
    ];
  }

  function update() {
    saving.disabled = discard.hidden = !draft.isDirty;
    redraw(verdict, [errorCount(), draft.problems.length, draft.isDirty], drawVerdict);
    const changed = `${draft.saved.file} has changed on disk, so these edits can't be saved over it.`;
    redraw(
      warnings,
      draft.isStale,
      (isStale) =>
        isStale &&
        notice(
          "caution",
          changed,
          button("Reload it, and keep my edits", () => draft.reloadKeepingEdits()),
        ),
    );
  }

  return { verdict, discard, save: saving, warnings, update };
}

export async function save() {
  if (!draft.isDirty) return;
  try {
    await draft.save();
  } catch (error) {
    return toast(error.message, "bad");
  }
  if (errorCount())
    toast("Saved with errors. The studio's workers stay on the last valid version.", "caution");
  else toast(`Saved ${draft.saved.file}.`);
}

export function problemList(problems, open) {
  const item = (problem) =>
    h(
      "li",
      { "data-tone": problem.warning ? "caution" : "bad" },
      h("span.dot"),
      h(
        ".grow",
        h(
          "code",
          problem.path.join(".") ||
            (problem.file && `${problem.file.split("/").at(-1)}, line ${problem.line}`),
        ),
        h("p", prose(problem.message)),
      ),
      open && problem.path.length > 0 && button("Show", () => open(problem)),
    );
  return h("ul.problems", problems.map(item));
}

const errorCount = () => draft.problems.filter((problem) => !problem.warning).length;

function askToDiscard() {
  dialog(
    "Discard the unsaved changes?",
    h("p", `The canvas will show ${draft.saved.file} as it is on disk.`),
    { confirm: "Discard", submit: () => draft.load() },
  );
}
