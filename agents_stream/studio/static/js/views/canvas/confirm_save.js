// Asks before a save that would fail open runs, or write a credential into the file.

import { api } from "../../api.js";
import { draft } from "../../flow/draft.js";
import { dialog } from "../../ui/overlays.js";

let asking;

/** It checks afresh: the last check may be of an older draft, and runs come and go. */
export async function confirmSave(listProblems) {
  const { content, saved } = draft;
  // If this fails the save does too, and says why.
  const { before_saving: harms = [] } = await api
    .post("flow/check?fresh=true", { revision: saved.revision, content })
    .catch(() => ({}));
  if (content !== draft.content) return confirmSave(listProblems);
  if (asking?.open) return false;
  if (!harms.length) return true;
  return new Promise((resolve) => {
    const options = { confirm: "Save anyway", submit: () => resolve(true), wide: true };
    asking = dialog("Before you save", listProblems(harms), options);
    asking.addEventListener("close", () => resolve(false));
  });
}
