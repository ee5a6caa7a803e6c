// The flow as it is being edited. It outlives the views, so that leaving the canvas loses nothing.

import { api } from "../api.js";

const CHECK_AFTER_MS = 350;
const ONE_UNDO_MS = 1000;

/** Events: `edit` for any change, `replace` for one that no form made, `verdict` and `saved`. */
class Draft extends EventTarget {
  saved = null;
  content = null;
  problems = [];
  /** By node, as of the last valid version. */
  outputs = {};
  /** The file has changed on disk under unsaved edits. */
  isStale = false;
  #history = [];
  #typedAt = 0;
  #timer;
  #isSaving = false;

  get isDirty() {
    return JSON.stringify(this.content) !== JSON.stringify(this.saved.content);
  }

  get canUndo() {
    return this.#history.length > 0;
  }

  async load() {
    this.saved = await api.get("flow");
    this.content = structuredClone(this.saved.content);
    [this.#history, this.isStale] = [[], false];
    this.#tell("replace", "edit");
    this.#judge(this.saved);
  }

  /** Follows the file on disk, unless that would lose edits. */
  async notice(revision) {
    if (revision === this.saved.revision || this.#isSaving) return;
    const known = this.saved;
    const current = await api.get("flow"); // the status may be from before a save
    if (known !== this.saved || this.#isSaving || current.revision === known.revision) return;
    if (!this.isDirty) return this.load();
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
    this.#become(after, typed);
  }

  undo() {
    if (this.canUndo) this.#become(this.#history.pop(), false);
  }

  async save() {
    const content = this.content;
    this.#isSaving = true;
    try {
      this.saved = await api.put("flow", { revision: this.saved.revision, content });
    } finally {
      this.#isSaving = false;
    }
    // Marks for credentials are numbered anew with each revision, so older drafts can't be used.
    const isSame = JSON.stringify(content) === JSON.stringify(this.saved.content);
    if (!isSame) {
      [this.content, this.#history] = [structuredClone(this.saved.content), []];
      this.#tell("replace");
    } else if (JSON.stringify(this.#history).includes("[secret ")) this.#history = [];
    this.#tell("edit", "saved");
    this.#judge(this.saved);
  }

  #become(content, typed) {
    this.content = content;
    this.#tell(...(typed ? [] : ["replace"]), "edit");
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#check(), CHECK_AFTER_MS);
  }

  async #check() {
    if (this.isStale) return;
    const { content, saved } = this;
    const verdict = await api.post("flow/check", { revision: saved.revision, content }).catch((error) => ({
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
