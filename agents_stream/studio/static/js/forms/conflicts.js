// Merges a file's unsaved edits with what it holds now, and asks where both changed one thing.

import { rebase } from "../flow/rebase.js";
import { data } from "../ui/data.js";
import { h, newId } from "../ui/dom.js";
import { plural } from "../ui/format.js";
import { dialog } from "../ui/overlays.js";

/** Resolves to the merged content, or to undefined if the user cancels. */
export async function mergeOrAsk(base, mine, theirs, file, merge = rebase) {
  const conflicts = [];
  const merged = merge(base, mine, theirs, (conflict) => (conflicts.push(conflict), "mine"));
  if (!conflicts.length) return merged;
  const choices = await askToChoose(conflicts, file);
  return choices && merge(base, mine, theirs, () => choices.shift());
}

function askToChoose(conflicts, file) {
  const groups = conflicts.map(choiceBetween);
  const places = plural(conflicts.length, "place");
  const text = `In ${places}, you changed what has also changed in ${file}. All else is merged.`;
  return new Promise((resolve) => {
    const submit = () => resolve(groups.map((group) => group.querySelector(":checked").value));
    dialog("Choose what to keep", [h("p.muted", text), groups], {
      confirm: "Keep these",
      submit,
      wide: true,
    }).addEventListener("close", () => resolve());
  });
}

function choiceBetween({ path, about, line, mine, theirs }) {
  const name = newId();
  const option = (value, label, shown) =>
    h(
      "label.choice",
      h("input", { type: "radio", name, value, required: true, "aria-label": label }),
      h(".grow", h("strong", label), shown),
    );
  const version = (value) =>
    h(".version", value === undefined ? h("em.muted", "Deleted") : data(value));
  const place = path.map((key) => (typeof key === "number" ? key + 1 : key)).join(" › ");
  const detail = { lines: `line ${line}`, name: "its name", order: "the order" }[about];
  return h(
    "fieldset.conflict",
    h("legend", h("code", place), detail && h("span.muted", ` ${detail}`)),
    option("mine", "Mine", version(mine)),
    option("theirs", "On disk", version(theirs)),
    about === "lines" && mine && theirs && option("both", "Both", h("small", "Mine come last.")),
  );
}
