// Saving the draft, and what the toolbar says of its state.

import { draft } from "../../flow/draft.js";
import { graphOf, ownerOf } from "../../flow/structure.js";
import { h, redraw } from "../../ui/dom.js";
import { plural } from "../../ui/format.js";
import { sameJson } from "../../ui/json.js";
import { dialog, toast } from "../../ui/overlays.js";
import { button, notice, prose } from "../../ui/widgets.js";
import { confirmSave } from "./confirm_save.js";

export function createSaving(select) {
  const [verdict, warnings] = [h(".row.grow"), h("div")];
  const discard = button("Discard", askToDiscard, { kind: "quiet" });
  const saving = button("Save", save, { kind: "primary", title: "Ctrl+S" });

  function showProblems() {
    function open({ path }) {
      const node = ownerOf(graphOf(draft.content), path);
      shown.close();
      select(node?.name, path.slice(node?.path.length));
    }
    const shown = dialog("Problems", problemList(draft.problems, open), { wide: true });
  }

  function drawVerdict({ isPending, isChecked, failure, errors, all, isDirty }) {
    const status = (label, tone, action, title) =>
      button(label, action, {
        icon: { good: "check", plain: "clock" }[tone] ?? "warning",
        kind: "quiet",
        "data-tone": tone,
        disabled: !action,
        title,
      });
    const shown = () => {
      if (isPending) return status("Not applied", "caution", () => draft.typed.apply());
      if (failure) return status("Not checked: try again", "bad", checkAgain, failure);
      if (!isChecked) return status("Checking…", "plain");
      if (errors) return status(plural(errors, "error"), "bad", showProblems);
      return all
        ? status(plural(all, "warning"), "caution", showProblems)
        : status("Valid", "good");
    };
    return [shown(), isDirty && h("span.muted", "Unsaved changes")];
  }

  function update() {
    const { isChecked, checkFailure: failure, problems, isDirty } = draft;
    const counts = { errors: errorCount(problems), all: problems.length };
    const isPending = draft.typed.isPending();
    saving.disabled = discard.hidden = !isDirty;
    redraw(verdict, { isPending, isChecked, failure, isDirty, ...counts }, drawVerdict);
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
    draft.typed.apply();
    if (await confirmSave(problemList)) reportSaved(await draft.save());
  } catch (error) {
    const stale = `Not saved: ${draft.saved.file} has changed. Reload it, and keep your edits.`;
    toast(error.status === 409 ? stale : error.message, "bad");
  }
}

function reportSaved(sent) {
  const { file, content, problems } = draft.saved;
  const followed = differences(sent, content).join(", ");
  if (followed) toast(`Through a YAML anchor, this also changed ${followed}.`, "caution");
  if (errorCount(problems))
    toast("Saved with errors. The studio's workers stay on the last valid version.", "caution");
  else if (draft.isDirty)
    toast("What you have changed since pressing Save is not saved.", "caution");
  else toast(`Saved ${file}.`);
}

/** The paths at which the file differs from what was sent, other than by a credential's mark. */
function differences(sent, saved, path = []) {
  if (sameJson(sent, saved) || (typeof saved === "string" && saved.includes("[secret "))) return [];
  if (![sent, saved].every((each) => each && typeof each === "object")) return [path.join(".")];
  return Object.keys({ ...sent, ...saved }).flatMap((key) =>
    differences(sent[key], saved[key], [...path, key]),
  );
}

async function checkAgain() {
  await draft.check();
  if (draft.checkFailure) throw new Error(draft.checkFailure);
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

const errorCount = (problems) => problems.filter((problem) => !problem.warning).length;

function askToDiscard() {
  dialog(
    "Discard the unsaved changes?",
    h("p", `The canvas will show ${draft.saved.file} as it is on disk.`),
    { confirm: "Discard", submit: () => draft.load() },
  );
}
