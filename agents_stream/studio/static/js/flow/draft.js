// The flow as it is being edited. It outlives the views, so that leaving the canvas loses nothing.

import { api } from "../api.js";
import { rebase } from "./rebase.js";

const CHECK_AFTER_MS = 350;
const ONE_UNDO_MS = 1000;

/** Events: `edit` for any change, `replace` for one that no form made, `verdict` and `saved`. */
class Draft extends EventTarget {
  saved = null;
  content = null;
  problems = [];
  /** Each node's output schema, as of the last valid version. */
  outputs = {};
  /** The file has changed on disk under unsaved edits. */
  isStale = false;
  #history = [];
  #undone = [];
  #typedAt = 0;
  #timer;
  #isSaving = false;

  get isDirty() {
    return JSON.stringify(this.content) !== JSON.stringify(this.saved.content);
  }

  get canUndo() {
    return this.#history.length > 0;
  }

  get canRedo() {
    return this.#undone.length > 0;
  }

  async load() {
    this.#take(await api.get("flow"));
  }

  /** Reads the file again, and makes the unsaved edits in what it holds now. */
  async reloadKeepingEdits() {
    const current = await api.get("flow");
    if (!current.content)
      throw new Error(`${current.file} can't be read. Fix it in an editor first.`);
    const merged = rebase(this.saved.content, this.content, current.content);
    this.#take(current);
    this.#history.push(this.content);
    this.#become(merged, false);
  }

  /** Follows the file on disk, unless that would lose edits. */
  async notice({ revision, version }) {
    const known = this.saved;
    const isKnown = revision === known.revision && version === known.version;
    if (isKnown || this.#isSaving || this.isStale) return;
    const current = await api.get("flow"); // the status may be from before a save
    if (known !== this.saved || this.#isSaving) return;
    if (current.revision === known.revision) {
      // Only a file that the flow names has changed, so the forms stay as they are.
      known.version = current.version;
      return this.#check();
    }
    if (!this.isDirty) return this.#take(current);
    this.isStale = true;
    this.#tell("verdict");
  }

  /** `typed` changes come from a form, which must not be rebuilt under the cursor. */
  change(mutate, { typed = false } = {}) {
    const before = this.content;
    const after = structuredClone(before);
    mutate(after);
    if (!typed || Date.now() - this.#typedAt > ONE_UNDO_MS) this.#history.push(before);
    this.#typedAt = typed ? Date.now() : 0;
    this.#undone = [];
    this.#become(after, typed);
  }

  undo() {
    this.#move(this.#history, this.#undone);
  }

  redo() {
    this.#move(this.#undone, this.#history);
  }

  async save() {
    const content = this.content;
    this.#isSaving = true;
    try {
      this.saved = await api.put("flow", { revision: this.saved.revision, content });
    } finally {
      this.#isSaving = false;
    }
    // A credential that was typed in is now a placeholder, but older drafts still hold its value.
    if (JSON.stringify(content) !== JSON.stringify(this.saved.content)) {
      [this.content, this.#history, this.#undone] = [structuredClone(this.saved.content), [], []];
      this.#tell("replace");
    }
    this.#tell("edit", "saved");
    this.#judge(this.saved);
  }

  #move(from, to) {
    if (!from.length) return;
    to.push(this.content);
    this.#typedAt = 0;
    this.#become(from.pop(), false);
  }

  #take(saved) {
    [this.saved, this.content] = [saved, structuredClone(saved.content)];
    [this.#history, this.#undone, this.isStale] = [[], [], false];
    this.#tell("replace", "edit");
    this.#judge(saved);
  }

  #become(content, typed) {
    this.content = content;
    this.#tell(...(typed ? [] : ["replace"]), "edit");
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#check(), CHECK_AFTER_MS);
  }

  async #check() {
    const { content, saved } = this;
    const verdict = await api
      .post("flow/check", { revision: saved.revision, content })
      .catch((error) => ({
        problems: [{ path: [], message: error.message, warning: false }],
      }));
    if (content === this.content && saved === this.saved) this.#judge(verdict);
  }

  #judge({ version, problems, outputs }) {
    this.problems = problems;
    if (version) this.outputs = outputs;
    this.#tell("verdict");
  }

  #tell(...names) {
    for (const name of names) this.dispatchEvent(new Event(name));
  }
}

export const draft = new Draft();

addEventListener("beforeunload", (event) => draft.saved && draft.isDirty && event.preventDefault());
