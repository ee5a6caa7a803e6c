import { draft } from "../../flow/draft.js";
import { h } from "../../ui/dom.js";
import { button, iconButton } from "../../ui/widgets.js";
import { askToStartRun } from "../runs/start.js";
import { askToAddNode } from "./add_node.js";
import { createSaving } from "./saving.js";

export function createToolbar(select, selected) {
  const saving = createSaving(select);
  const adding = button("Add node", () => askToAddNode({ selected: selected() }, select), {
    icon: "plus",
  });
  const undo = iconButton("undo", "Undo", () => draft.undo(), { title: "Undo (Ctrl+Z)" });
  const redo = iconButton("redo", "Redo", () => draft.redo(), { title: "Redo (Ctrl+Shift+Z)" });
  const bar = h(
    ".toolbar",
    adding,
    undo,
    redo,
    saving.verdict,
    saving.discard,
    button("Start a run", askToStartRun, { icon: "play" }),
    saving.save,
  );

  function update() {
    adding.hidden = "agent" in draft.content;
    [undo.disabled, redo.disabled] = [!draft.canUndo, !draft.canRedo];
    saving.update();
  }

  return { element: h(".banners", bar, saving.warnings), update };
}
